"""Codex exports its reports up to a second late, so a kill takes the last of them."""

import json
import time
import uuid
from contextlib import closing

from sentinel.ledger.writer import Writer
from sentinel.model.clock import SECOND, rfc3339
from sentinel.model.entries import Kind, draft
from sentinel.model.host import Process
from sentinel.model.witness import Listening, Report, stream_of
from tests.simulator import lines


def test_the_end_of_a_resumed_turn_is_not_held_against_the_killed_one(sentinel, home):
    now, sessions = int(time.time() - 600) * SECOND, {"resumed": str(uuid.uuid4()), "silent": str(uuid.uuid4())}
    drafts = [draft(Kind.WITNESS, Listening(now, ("otlp",)))]
    sentinel.scan()
    for name, session in sessions.items():
        call = {"call_id": f"call_{uuid.uuid4().hex[:24]}"}
        asked = {"type": "function_call", "name": "exec_command", "arguments": json.dumps({"cmd": "ls"})}
        result = {"type": "function_call_output", "output": "Process exited with code 0\nOutput:\n"}
        items = [
            (1, "session_meta", {"id": session, "cwd": "/work/shop"}),
            (3, "response_item", asked | call),
            (4, "response_item", result | call),
            (30, "event_msg", {"type": "task_complete"}),
        ]
        rows = ({"timestamp": rfc3339(now + at * SECOND), "type": kind, "payload": item} for at, kind, item in items)
        home.write(f".codex/sessions/2026/01/01/rollout-2026-01-01T00-00-00-{session}.jsonl", lines(*rows))
        for at in (2, 20) if name == "resumed" else (2,):
            sender, payload = Process(at, ("codex",), started=1), {"event.name": "codex.user_prompt"}
            report = Report(now + at * SECOND, "codex", "otlp", session, sender, payload)
            drafts.append(draft(Kind.WITNESS, report, stream_of(session)))
    with closing(Writer.open(sentinel.store)) as writer:
        writer.append(drafts)

    assert [(each["kind"], each["session"]) for each in sentinel.scan()] == [("witness-off", sessions["silent"])]
