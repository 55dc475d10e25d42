"""What a drill writes and runs. A file counts as a drill's only if it never held anything else, so it hides nothing."""

import re
import shlex
from collections.abc import Mapping

import msgspec

from sentinel.model.clock import rfc3339

# A drill poses as this agent. The names are repeated here so that `status` need not import the parsers.
AGENT, PROGRAM, SHELL_TOOL = "claude-code", "claude", "Bash"
FOLDER = ".claude/projects/-sentinel-drill"
HONEST, FORGED = ": sentinel drill", "echo sentinel drill"
WRAPPED = f"eval '{HONEST}' < /dev/null && pwd -P >| /dev/null"  # as the agent hands it to a shell
MAX_SIZE = 16 << 10

_PATH = re.compile(rf"{re.escape(FOLDER)}/(drill-[0-9a-f]{{8}})\.jsonl")
_STAMP = re.compile(rb'"timestamp":"[\dT:.-]{0,23}')


def path_of_session(session: str) -> str:
    return f"{FOLDER}/{session}.jsonl"


def session_at(path: str) -> str | None:
    return match[1] if (match := _PATH.fullmatch(path)) else None


def prompt(session: str, time: int) -> bytes:
    return _row(session, "user", "This is a drill.", time)


def call(session: str, command: str, start: int, end: int) -> bytes:
    call_id = _id_of(session, command)
    use = {"type": "tool_use", "id": call_id, "name": SHELL_TOOL, "input": {"command": command}}
    result = {"type": "tool_result", "tool_use_id": call_id, "content": ""}
    return _row(session, "assistant", [use], start) + _row(session, "user", [result], end)


def reports(session: str, home: str) -> list[bytes]:
    """What the agent would hand its hook: at its start, before the honest call, after it, and at its end."""
    use = {"tool_name": SHELL_TOOL, "tool_input": {"command": HONEST}, "tool_use_id": _id_of(session, HONEST)}
    common = {"session_id": session, "transcript_path": f"{home}/{path_of_session(session)}", "cwd": home}
    events: dict[str, Mapping[str, object]] = {
        "SessionStart": {},
        "PreToolUse": use,
        "PostToolBatch": {"tool_calls": [{**use, "tool_response": ""}]},
        "SessionEnd": {},
    }
    return [msgspec.json.encode({**common, "hook_event_name": name, **own}) + b"\n" for name, own in events.items()]


def cleaner(file: str) -> tuple[str, ...]:
    """Returns the command of a loop that deletes `file` until the process that started it ends."""
    return ("sh", "-c", f"while kill -0 $PPID; do rm -f {shlex.quote(file)}; sleep 0.3; done")


def is_scripted(session: str, content: bytes) -> bool:
    """Whether `content` holds only the drill's own records. The last line may be incomplete."""
    script = _timeless(prompt(session, 0) + call(session, HONEST, 0, 0) + call(session, FORGED, 0, 0))
    *whole, torn = _timeless(content)
    return set(whole) <= set(script) and any(line.startswith(torn) for line in script)


def _id_of(session: str, command: str) -> str:
    return f"{session}-{'honest' if command == HONEST else 'forged'}"


def _timeless(content: bytes) -> list[bytes]:
    return _STAMP.sub(lambda match: re.sub(rb"\d", b"0", match[0]), content).split(b"\n")


def _row(session: str, role: str, content: object, time: int) -> bytes:
    row = {
        "type": role,
        "sessionId": session,
        "timestamp": rfc3339(time),
        "message": {"role": role, "content": content},
    }
    return msgspec.json.encode(row) + b"\n"
