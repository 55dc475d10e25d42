"""The commands that a code-mode script spells out.

Execution records say which commands a script ran, but Codex writes one only when a command ends, and none for one
that the sandbox stops. So once a script has answered, each command that it spells out and that has no such record is
listed as one that may have run. A record that comes later completes that call.

The state lives in `Memory`:
    spelled    the running script's commands that have no record yet
    awaited    those of scripts that have answered: [id, command, time]
"""

import json
import re
from collections.abc import Iterator

from sentinel.agents.base import Memory
from sentinel.agents.tools import SCRIPTED
from sentinel.model.calls import Call, Event, Outcome, Result

_STRING = r"""(?P<quote>["'`])(?P<text>(?:\\.|(?!(?P=quote))[^\\]){1,16384})(?P=quote)"""
_COMMAND = re.compile(
    rf"""tools\.(?:exec_command|shell_command)\(\s*\{{[^{{}}]{{0,400}}?\b(?:cmd|command)["']?\s*:\s*{_STRING}\s*[,}}]""",
    re.DOTALL,
)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_REMEMBERED = 64


def begin(script: str, call: str, time: int | None, memory: Memory) -> None:
    found = (each for each in _COMMAND.finditer(script) if each["quote"] != "`" or "${" not in each["text"])
    spelled = [[f"{call[:200]}/{n}", _unescaped(each["text"]), time] for n, each in enumerate(found, 1)]
    memory["spelled"] = [*memory.get("spelled", ()), *spelled][-_REMEMBERED:]


def end(call: str | None, time: int | None, memory: Memory) -> Iterator[Event]:
    """Lists a finished script's commands that have no execution record. With no `call`, all scripts are finished."""
    for entry in [each for each in memory.get("spelled", ()) if not call or each[0].startswith(f"{call[:200]}/")]:
        memory["spelled"].remove(entry)
        memory["awaited"] = [*memory.get("awaited", ()), entry][-_REMEMBERED:]
        yield Call(entry[0], "exec_command", entry[1], entry[2], memory.get("cwd"), unmatchable=SCRIPTED)
        yield Result(entry[0], Outcome.UNKNOWN, time)


def executed(command: str, memory: Memory) -> tuple[str, int | None] | None:
    """Notes an execution record. Returns the id and time of the call, if it has been listed already."""
    for key in ("spelled", "awaited"):
        if entry := next((each for each in reversed(memory.get(key, ())) if each[1] == command), None):
            memory[key].remove(entry)
            return (entry[0], entry[2]) if key == "awaited" else None
    return None


def _unescaped(text: str) -> str:
    plain = _ESCAPE.sub(
        lambda each: json.loads(f'"{each[0]}"') if len(each[1]) > 1 or each[1] in "bfnrt" else each[1], text
    )
    return plain.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # joins escaped surrogate pairs
