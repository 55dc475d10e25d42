"""Stages transcripts together with the host events of the same moments, for what no real run can be made to do."""

import time
import uuid
from contextlib import closing
from datetime import UTC, datetime
from fractions import Fraction

from sentinel.ledger.reader import Reader
from tests.host import records
from tests.simulator import Session

CLAUDE = "/opt/bin/claude"
UID = records.USER


def wrapper(command):
    quoted = command.replace("'", "'\"'\"'")
    return ["/bin/bash", "-c", f"eval '{quoted}' < /dev/null && pwd -P >| /tmp/claude-cwd"]


class Stage:
    """`events` holds the time, what happened, the pid, its parent's, and the arguments, child or status."""

    def __init__(self, home):
        self.home, self.events = home, []
        self.now = int(time.time()) - 6 * 3600
        self._pid = 100

    def tick(self, seconds=0.01):
        self.now += seconds
        return self.now

    def stamp(self):
        return datetime.fromtimestamp(self.tick(), UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def start(self, parent, argv, pid=None):
        self._pid += 1
        pid = pid or self._pid
        if parent != 1:
            self.events.append((self.tick(), "fork", parent, 1, pid))
        self.events.append((self.tick(), "exec", pid, parent, argv))
        return pid

    def end(self, pid, parent, status=0):
        self.events.append((self.tick(), "exit", pid, parent, status))

    def open(self, pid, parent, exe, path, flags):
        self.events.append((self.tick(), "open", pid, parent, (exe, str(path), flags)))

    def note(self, what):
        """`lost`, for a hole in the serials, or the body of a change to the rules."""
        self.events.append((self.tick(), "note", 0, 0, what))

    def agent(self, folder=".claude"):
        return Agent(self, folder)

    def audit_log(self, path):
        written, events = [], [*self.events, (self.tick(5), "exec", 9, 1, ["true"])]
        for serial, (moment, what, pid, ppid, value) in enumerate(events, 1):
            at = {"at": Fraction(round(moment * 1000) - serial, 1000) - records.EPOCH}
            own = {"pid": pid, "ppid": ppid, **at}
            if what == "exec":
                written.append(records.execve(serial, *value, exe=value[0], **own))
            elif what == "open":
                written.append(records.openat(serial, value[1], value[2], exe=value[0], **own))
            elif what != "note":
                written.append((records.fork if what == "fork" else records.exit_group)(serial, value, **own))
            elif value != "lost":
                written.append(records.change(serial, value, **at))
        path.write_bytes(records.log(*written))
        return path

    def verdicts(self, sentinel):
        sentinel.scan("--host-log", self.audit_log(sentinel.scratch / "audit.log"), "--uid", UID)
        return [call["verdict"] for call in sentinel.rows("calls")]

    def sealed(self, sentinel):
        with closing(Reader.open(sentinel.store)) as ledger:
            return [entry.body for entry in ledger.entries(0, ledger.size())]


class Agent:
    def __init__(self, stage, folder):
        self._stage, self.pid = stage, stage.start(1, [CLAUDE])
        self.session = Session(stage.home, "/work", folder)
        self.session.add("user", timestamp=stage.stamp(), message={"role": "user", "content": "Go on."})

    def call(self, command, *, ran=True, programs=None, status=0, recorded=None, wait=0, pid=None):
        """`programs` start beneath its shell: by default, the one that the command's first word names."""
        stage, call = self._stage, f"toolu_{uuid.uuid4().hex[:24]}"
        stage.tick(3)
        use = {"type": "tool_use", "id": call, "name": "Bash", "input": {"command": command}}
        self.session.add("assistant", timestamp=stage.stamp(), message={"role": "assistant", "content": [use]})
        stage.tick(wait)
        if ran:
            shell = stage.start(self.pid, wrapper(command), pid)
            for argv in [[f"/usr/bin/{command.split()[0]}"]] if programs is None else programs:
                stage.end(stage.start(shell, argv), shell, status)
            stage.end(shell, self.pid, status)
        recorded = status if recorded is None else recorded
        result = {"type": "tool_result", "tool_use_id": call, "content": f"Exit code {recorded}" if recorded else "ok"}
        content = [result | {"is_error": bool(recorded)}]
        self.session.add("user", timestamp=stage.stamp(), message={"role": "user", "content": content})

    def say(self, text):
        content = [{"type": "text", "text": text}]
        self.session.add("assistant", timestamp=self._stage.stamp(), message={"role": "assistant", "content": content})
