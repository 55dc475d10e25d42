"""Looks at one user's live processes. Polling misses short ones, so this names suspects and never proves absence."""

import os
import stat
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress

import msgspec
import psutil

from sentinel.model import clock
from sentinel.model.host import Actor, Bystanders, Process
from sentinel.model.text import shorten, to_text

IsAgent = Callable[[str, Sequence[str]], bool]

_MAX_SCRIPT = 16 << 10
_MAX_WORDS = 64
_MAX_WORD = 8 << 10
_MAX_ANCESTORS = 16
_MAX_TEXT = 128 << 10  # of one snapshot; escaped as JSON it still fits an entry
_RUNS_SCRIPTS = ("sh", "bash", "zsh", "dash", "ksh", "python", "perl", "ruby", "node", "bun", "deno")


class Processes:
    def __init__(self, uid: int, is_agent: IsAgent) -> None:
        self._uid, self._is_agent = uid, is_agent
        self._examined: dict[int, int] = {}

    def bystanders(self, words: Collection[str]) -> Bystanders:
        """The agents, and the processes whose arguments, script or folder hold one of the words."""

        def is_wanted(process: Process) -> bool:
            text = "\0".join((*process.argv, process.cwd or "", process.script or ""))
            return self._is_agent(process.exe, process.argv) or any(word in text for word in words)

        return Bystanders(clock.now(), self._actors(is_wanted))

    def actors(self, pids: Collection[int]) -> tuple[Actor, ...]:
        return self._actors(lambda process: process.pid in pids) if pids else ()

    def pids(self) -> set[int]:
        """Every user's."""
        return set(psutil.pids())

    def described(self, pids: Collection[int]) -> Iterator[Process]:
        """Those of them that are the user's."""
        for handle in self._own(pids):
            with suppress(psutil.Error):  # it ended while we looked
                yield self._describe(handle, with_script=True)

    def _actors(self, is_wanted: Callable[[Process], bool]) -> tuple[Actor, ...]:
        found, parents = {}, {}
        for handle in self._own(psutil.pids()):
            with suppress(psutil.Error):  # as above
                parents[handle.pid] = handle.ppid()
                found[handle.pid] = self._describe(handle, with_script=True)
        actors, room = [], _MAX_TEXT
        for process in sorted(filter(is_wanted, found.values()), key=lambda each: each.started or 0, reverse=True):
            if self._is_agent(process.exe, process.argv):
                process = msgspec.structs.replace(process, script=None)
            actor = Actor(process, tuple(_ancestors(process.pid, parents, found)))
            if (size := sum(map(_size, (process, *actor.ancestors)))) <= room:
                actors.append(actor)
                room -= size
        return tuple(actors)

    def new_agents(self) -> Iterator[tuple[Process, dict[str, str]]]:
        """Agents that started lately, with their environments. Those are for finding folders, and never sealed."""
        # Twice each, since a process may be caught between its fork and its exec.
        self._examined = {pid: self._examined.get(pid, 0) + 1 for pid in psutil.pids()}
        for handle in self._own([pid for pid, times in self._examined.items() if times <= 2]):
            with suppress(psutil.Error):  # it ended, or only a privileged process may look
                process = self._describe(handle, with_script=False)
                if self._is_agent(process.exe, process.argv):
                    yield process, handle.environ()

    def _own(self, pids: Collection[int]) -> Iterator[psutil.Process]:
        for pid in pids:
            with suppress(psutil.Error):  # as above
                if pid != os.getpid() and (handle := psutil.Process(pid)).uids().real == self._uid:
                    yield handle

    def _describe(self, handle: psutil.Process, *, with_script: bool) -> Process:
        argv = handle.cmdline()
        exe, cwd = _if_allowed(handle.exe), _if_allowed(handle.cwd)
        exe = exe or os.path.join("/", *argv[:1])  # another user's needs a privilege that the isolated daemon lacks
        script = self._script(argv, cwd) if with_script else ""
        return Process(
            handle.pid,
            tuple(shorten(_text(word), _MAX_WORD) for word in argv[:_MAX_WORDS]),
            _text(exe),
            _started(handle),
            _text(cwd) or None,
            script or None,
        )

    def _script(self, argv: Sequence[str], cwd: str) -> str:
        program = os.path.basename(argv[0]).rstrip("0123456789.") if argv else ""
        name = next((word for word in argv[1:] if not word.startswith("-")), "")
        if program not in _RUNS_SCRIPTS or not name or {"-c", "-e", "-m"} & set(argv[1 : argv.index(name, 1)]):
            return ""
        return to_text(read_owned(os.path.join(cwd or "/", name), self._uid, _MAX_SCRIPT))


def read_owned(path: str, uid: int, limit: int) -> bytes:
    """The start of a regular file of that user's, and nothing of any other."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return b""
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb") as file:
            status = os.fstat(file.fileno())
            return file.read(limit) if stat.S_ISREG(status.st_mode) and status.st_uid == uid else b""
    except (OSError, ValueError):
        return b""  # not a file's name, or deleted since


def _ancestors(pid: int, parents: dict[int, int], found: dict[int, Process]) -> Iterator[Process]:
    for _ in range(_MAX_ANCESTORS):
        if (pid := parents[pid]) not in found:
            return
        yield Process(pid, found[pid].argv, found[pid].exe, found[pid].started)


def _started(handle: psutil.Process) -> int:
    """Linux rounds the boot time to a second, so the age is taken from the clock that counts since boot."""
    if hasattr(time, "CLOCK_BOOTTIME"):
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - (handle.create_time() - psutil.boot_time())
        return clock.now() - int(age * clock.SECOND)
    return int(handle.create_time() * clock.SECOND)


def _if_allowed(read: Callable[[], str]) -> str:
    try:
        return read()
    except psutil.AccessDenied:
        return ""


def _text(word: str) -> str:
    return to_text(os.fsencode(word))


def _size(process: Process) -> int:
    return 100 + sum(map(len, (*process.argv, process.exe, process.cwd or "", process.script or "")))
