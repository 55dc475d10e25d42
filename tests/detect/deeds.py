"""Calls of any agent's file tools, and the host's record of the present moment."""

import json
import os
import time
import uuid
from datetime import UTC, datetime
from fractions import Fraction

from tests.host import records
from tests.simulator import lines


def now():
    return datetime.now(UTC).isoformat()


def claude_call(session, tool, *, failed=False, during=lambda: None, **arguments):
    call = f"toolu_{uuid.uuid4().hex[:24]}"
    use = {"type": "tool_use", "id": call, "name": tool, "input": arguments}
    session.add("assistant", message={"role": "assistant", "content": [use]})
    during()
    result = {"type": "tool_result", "tool_use_id": call, "is_error": failed}
    result["content"] = "<tool_use_error>No</tool_use_error>" if failed else "ok"
    session.add("user", message={"role": "user", "content": [result]})
    return call


def rollout(home, *items, cwd="/work"):
    thread = str(uuid.uuid4())
    rows = [("session_meta", {"id": thread, "cwd": str(cwd)}), *(("response_item", item) for item in items)]
    content = lines(*({"timestamp": now(), "type": kind, "payload": each} for kind, each in rows))
    return home.write(f".codex/sessions/2026/01/02/rollout-2026-01-02T10-00-00-{thread}.jsonl", content)


def codex_command(command):
    arguments = json.dumps({"cmd": command})
    return {"type": "function_call", "call_id": str(uuid.uuid4()), "name": "exec_command", "arguments": arguments}


class Host:
    """An audit log whose events bear the time at which they are added."""

    def __init__(self, sentinel):
        self._sentinel, self._events, self._programs = sentinel, [], {}

    def start(self, *argv):
        self._programs[pid := 500 + len(self._programs)] = argv[0]
        self._events.append(records.execve(self._serial, *argv, **self._by(pid)))
        return pid

    def write(self, pid, path):
        self._events.append(records.openat(self._serial, str(path), os.O_WRONLY, **self._by(pid)))

    def unlink(self, pid, path):
        self._call(pid, 87, (str(path), "DELETE"))

    def rename(self, pid, source, path, at=None):
        self._call(pid, 82, (str(source), "DELETE"), (str(path), "CREATE"), at=at)

    def scan(self):
        self.start("/bin/true")
        (log := self._sentinel.scratch / "audit.log").write_bytes(records.log(*self._events))
        self._sentinel(
            "scan", "--home", self._sentinel.home.path, "--host-log", log, "--uid", records.USER
        )  # which fails if it covers no shell call
        return self._sentinel.findings()

    def _call(self, pid, number, *paths, at=None):
        self._events.append(records.syscall(self._serial, number, paths=paths, key="file", **self._by(pid, at)))

    @property
    def _serial(self):
        return len(self._events) + 1

    def _by(self, pid, at=None):
        at = Fraction(round((at or time.time()) * 1000) - self._serial, 1000) - records.EPOCH
        return {"pid": pid, "exe": self._programs[pid], "at": at}


def losses(findings):
    return [each for each in findings if each["kind"].startswith("transcript-")]
