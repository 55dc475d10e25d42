"""Decides whose events are the watched user's: those with their uid or login id, and what they start through sudo.

A process leaves its user only by way of a privileged program, so only those and their descendants are remembered.
A process that is killed logs no exit, and its pid comes round again. So a remembered pid counts only within the same
login session and under the same parent, and not for ever.
"""

from typing import NamedTuple

from sentinel.host.audit.records import Call
from sentinel.model.clock import DAY

_SWITCHERS = (b'/sudo"', b'/su"', b'/doas"', b'/pkexec"')
_MAX_PROCESSES = 16384


class _Process(NamedTuple):
    ppid: int
    uid: int
    login: tuple[int, bytes]
    seen: int
    inherited: bool


class Lineage:
    def __init__(self, uid: int) -> None:
        self._uid = uid
        self._processes: dict[int, _Process] = {}

    def forget(self) -> None:
        self._processes.clear()

    def claims(self, call: Call, time: int) -> bool:
        """Whether the call is the watched user's. Call this for every system call of every user, in order."""
        if call.auid == self._uid:  # every descendant inherits it
            return True
        own = call.uid == self._uid
        switching = own and (call.euid != call.uid or call.exe.endswith(_SWITCHERS))
        if not self._processes and not switching:
            return own
        login = (call.auid, call.session)
        before = self._recall(call.pid, login, time)
        if before and before.ppid != call.ppid and not self._orphaned(before, call):
            before = None
        inherited = self._recall(call.ppid, login, time) is not None or (before is not None and before.inherited)
        tracked = switching or inherited or before is not None
        self._processes.pop(call.pid, None)
        family = call.syscall.family
        if tracked and family != "exit":
            self._remember(call.pid, _Process(call.ppid, call.uid, login, time, inherited))
        if family == "fork" and not call.failed:
            self._processes.pop(call.result, None)
            if tracked:
                self._remember(call.result, _Process(call.pid, call.uid, login, time, True))
        return own or tracked

    def _recall(self, pid: int, login: tuple[int, bytes], time: int) -> _Process | None:
        process = self._processes.get(pid)
        return process if process and process.login == login and time - process.seen < DAY else None

    def _orphaned(self, before: _Process, call: Call) -> bool:
        return before.inherited and before.uid == call.uid and before.ppid not in self._processes

    def _remember(self, pid: int, process: _Process) -> None:
        self._processes[pid] = process
        if len(self._processes) > _MAX_PROCESSES:
            del self._processes[next(iter(self._processes))]
