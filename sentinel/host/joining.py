"""Gives each file change its process. fanotify names only a pid, and the process has often ended by then."""

import os
from collections import deque
from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import replace

from sentinel.host.fanotify import Change
from sentinel.model.clock import MILLISECOND, SECOND
from sentinel.model.host import Exec, Exit, Fork, HostEvent, Touch
from sentinel.model.text import text_of

_MAX_PROCESSES = 65_536
_MAX_WAITING = 65_536
_AFTERLIFE = 10 * SECOND  # after which a pid is taken to be somebody else's
_REPEAT_TIME = 250 * MILLISECOND


class _Known(msgspec.Struct, frozen=True, gc=False):
    ppid: int
    exe: str
    seen: int = 0
    ended: int | None = None


class ProcessJoiner:
    def __init__(self, uid: int) -> None:
        self.overflowed = False
        self._uid = uid
        self._known: dict[int, _Known] = {}
        self._waiting: deque[tuple[int, Change]] = deque(maxlen=_MAX_WAITING)
        self._period = 0
        self._written: set[Change] = set()

    @property
    def waits(self) -> bool:
        return bool(self._waiting)

    def hold(self, changes: Iterable[Change], now: int) -> None:
        """Queues file changes until the process events have caught up. A run of writes counts once."""
        if now // _REPEAT_TIME != self._period:
            self._period, self._written = now // _REPEAT_TIME, set()
        for change in changes:
            if change not in self._written:
                self.overflowed |= len(self._waiting) == _MAX_WAITING
                self._waiting.append((now, change))
            if change.action == "write":
                self._written.add(change)

    def learn(self, event: HostEvent) -> None:
        own = self._known.get(event.pid)
        match event:
            case Fork():
                inherited, child = own.exe if own else "", self._known.get(event.child)
                # Audit reports a fork when it returns, by when the child may have run a program and ended.
                if child and child.ppid == event.pid and child.seen >= event.time:
                    self._remember(event.child, replace(child, exe=child.exe or inherited))
                else:
                    self._remember(event.child, _Known(event.pid, inherited))
            case Exec():
                self._remember(event.pid, _Known(event.ppid, event.exe, event.time))
            case Exit():
                self._remember(event.pid, replace(own or _Known(event.ppid, ""), seen=event.time, ended=event.time))

    def program_of(self, pid: int) -> str:
        known = self._known.get(pid) or self._older(pid)
        return known.exe if known else ""

    def forget(self) -> None:
        """Forgets the known processes, since after a gap any of them may be running another program."""
        self._known.clear()

    def release(self, until: int) -> Iterator[Touch]:
        """Yields a Touch for each queued change up to `until`. Other users' changes are dropped."""
        while self._waiting and not until < self._waiting[0][0] < until + _AFTERLIFE:
            time, (pid, action, path) = self._waiting.popleft()
            known = self._known.get(pid)
            if known is None or (known.ended and time - known.ended > _AFTERLIFE):
                known = self._older(pid)
            if known:
                where = (min(time, known.ended or time), 0, pid, known.ppid)
                if action == "replace":
                    yield Touch(*where, "rename", known.exe, "", text_of(path))
                else:
                    yield Touch(*where, action, known.exe, text_of(path), modified=action == "write")

    def _remember(self, pid: int, known: _Known) -> None:
        self._known.pop(pid, None)
        self._known[pid] = known
        if len(self._known) > _MAX_PROCESSES:
            del self._known[next(iter(self._known))]

    def _older(self, pid: int) -> _Known | None:
        """Looks in /proc for a process of the user's that was running before the sensor started."""
        try:
            with open(f"/proc/{pid}/status", "rb") as file:
                fields = {name: rest for name, _, rest in (line.partition(b":") for line in file)}
            if int(fields[b"Uid"].split()[0]) != self._uid:
                return None
            return _Known(int(fields[b"PPid"]), text_of(os.readlink(f"/proc/{pid}/exe")))
        except OSError:
            return None  # it has ended, and its exit was not the user's
