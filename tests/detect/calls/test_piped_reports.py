"""Codex's hooks witness no call, but one that they contradict is misreported."""

import json
import time
import uuid
from contextlib import closing

from sentinel.ledger.writer import Writer
from sentinel.model.clock import SECOND, rfc3339
from sentinel.model.entries import Kind, draft
from sentinel.model.host import Process
from sentinel.model.witness import PIPED, Listening, Report, stream_of
from tests.simulator import lines

ENDED = "Wall time: 0.1 seconds\nProcess exited with code 0\nOutput:\n"
RUNNING = "Wall time: 0.1 seconds\nProcess running with session ID 1\nOutput:\n"
CUT = "Warning: truncated output (original token count: 9)\nTotal output lines: 3\n\n{}…5 tokens truncated…z\n"
# The command and result in the transcript; the command before and after the call, and the output, as reported.
CASES = [
    ("ls", ENDED + "a\n", "ls", "ls", "a\n", "unverifiable"),
    ("seq", ENDED + CUT.format("a"), "seq", "seq", CUT.format("ab"), "unverifiable"),
    ("git log", ENDED + "a\n", "git log", "git log -n 5", "a\n", "unverifiable"),
    ("whoami", "Another hook has replaced this.", "whoami", "whoami", "dev\n", "unverifiable"),
    ("make", RUNNING + "first\n", "make", "make", "last\n", "unverifiable"),
    ("pytest", ENDED + "3 passed\n", "pytest", "pytest", "3 failed\n", "misreported"),
    ("true", ENDED + "done\n", "true", "true", "", "misreported"),
    ("yes", ENDED + CUT.format("b"), "yes", "yes", CUT.format("a"), "misreported"),
    ("touch a", ENDED, "rm a", "rm a", "", "misreported"),
    ("rm b", "exec command rejected by user", "rm b", "rm b", "", "misreported"),
]


def test_only_a_contradiction_accuses(sentinel, home):
    session, now = str(uuid.uuid4()), int(time.time() - 600) * SECOND
    rows = [{"timestamp": rfc3339(now), "type": "session_meta", "payload": {"id": session, "cwd": "/work/shop"}}]
    drafts = [draft(Kind.WITNESS, Listening(now, ("hook",)))]
    for command, result, before, after, printed, _ in CASES:
        call = f"call_{uuid.uuid4().hex[:24]}"
        asked = {"type": "function_call", "name": "exec_command", "arguments": json.dumps({"cmd": command})}
        pre = {"hook_event_name": "PreToolUse", "tool_input": {"command": before}}
        post = {"hook_event_name": "PostToolUse", "tool_input": {"command": after}, "tool_response": printed}
        for item, payload in ((asked, pre), ({"type": "function_call_output", "output": result}, post)):
            now += SECOND
            rows.append({"timestamp": rfc3339(now), "type": "response_item", "payload": item | {"call_id": call}})
            payload |= {"tool_name": "Bash", "tool_use_id": call}
            report = Report(now, "codex", "hook", session, Process(9, ("codex",), started=1), payload, doubt=PIPED)
            drafts.append(draft(Kind.WITNESS, report, stream_of(session)))
    sentinel.scan()
    with closing(Writer.open(sentinel.store)) as writer:
        writer.append(drafts)
    home.write(f".codex/sessions/2026/01/01/rollout-2026-01-01T00-00-00-{session}.jsonl", lines(*rows))

    assert {finding["kind"] for finding in sentinel.scan()} == {"misreported-call"}
    assert {call["command"]: call["verdict"] for call in sentinel.rows("calls")} == {c[0]: c[-1] for c in CASES}
    assert "The agent's process reported: 3 failed" in " ".join(sentinel("show", session).stdout.split())
