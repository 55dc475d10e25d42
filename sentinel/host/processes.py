"""Looks at one user's live processes. Polling misses short ones, so this names suspects and never proves absence."""

import io
import os
import re
import select
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

import msgspec
import psutil

from sentinel.model import clock
from sentinel.model.host import Actor, Bystanders, Process, name_digest
from sentinel.model.text import shorten, to_text
from sentinel.system.platform import HERE
from sentinel.system.safe_files import read_owned

IsAgent = Callable[[str, Sequence[str]], bool]

_MAX_SCRIPT = 16 << 10
_MAX_WORDS = 64
_MAX_WORD = 8 << 10
_MAX_ANCESTORS = 16
_MAX_ENDED = 16
_MAX_HELD = 1024
_MAX_AWAITED = 32  # each takes a thread and a descriptor
_REMEMBERED_SECONDS = 3
_TRUSTED_SECONDS = 30  # some containers make up the kernel's counts
_MAX_TEXT = 64 << 10  # twice this, escaped as JSON, still fits an entry
_UID = re.compile(rb"\nUid:\t(\d+)\t")  # the kernel escapes a line end in the name above it
# psutil raises the last two, and not its own error, for a process that ends while it is read.
_UNREADABLE = (psutil.Error, OSError, SystemError)
_RUNS_SCRIPTS = ("sh", "bash", "zsh", "dash", "ksh", "python", "perl", "ruby", "node", "bun", "deno")
_RUN_COMMANDS = (("bun", "run"), ("deno", "run"))
_TAKES_SETTINGS = ("--env-file", "--env-file-if-exists")  # the file after these holds credentials, and is no script
_TAKES_VALUE = {"python": ("-W", "-X"), "node": ("-r", "--require", "--import", "--loader"), "ruby": ("-I", "-r")}


class Processes:
    def __init__(self, uid: int, is_agent: IsAgent, screen: Callable[[Actor], Actor] = lambda actor: actor) -> None:
        """`screen` takes out what may not be sealed."""
        self._uid, self._is_agent, self._screen = uid, is_agent, screen
        self._examined = set[int](), set[int]()  # all that there were at the last look, and those that were new
        self._first_seen: dict[int, float] = {}
        self._agents: dict[int, tuple[Actor, float]] = {}  # each with when it was last known to live
        self._awaited: set[int] = set()  # the agents whose end a thread will note
        self._listed: tuple[bytes | None, float, set[int]] = None, 0, set()
        self._lock = threading.Lock()

    def await_agents(self) -> bool:
        """Has the system say when each known agent ends. Returns False if only frequent glances can tell that."""
        with self._lock:
            try:
                for pid in self._agents.keys() - self._awaited:
                    if len(self._awaited) >= _MAX_AWAITED:
                        return False
                    ended = io.FileIO(os.pidfd_open(pid))
                    threading.Thread(target=self._await, args=(pid, ended), name="agent", daemon=True).start()
                    self._awaited.add(pid)
            except (AttributeError, OSError, RuntimeError):  # not Linux 5.3, or it has ended, or a shortage
                return False
        return True

    def _await(self, pid: int, ended: io.FileIO) -> None:
        with ended:
            waiting = select.poll()
            waiting.register(ended, select.POLLIN)
            waiting.poll()
        with self._lock:
            self._agents[pid] = self._agents[pid][0], time.monotonic()
            self._awaited.remove(pid)

    def bystanders(self, words: Collection[str]) -> Bystanders:
        """The agents, and the processes whose arguments, script or folder hold one of the words."""

        def is_wanted(process: Process) -> bool:
            text = "\0".join((*process.argv, process.cwd or "", process.script or ""))
            return self._is_agent(process.exe, process.argv) or any(word in text for word in words)

        now, living = clock.now(), self._actors(is_wanted)
        self.glance()
        pids = {actor.process.pid for actor in living}
        ended = [actor for pid, (actor, _) in dict(self._agents).items() if pid not in pids]
        held = {name_digest(path) for pid in pids & self._agents.keys() for path in _deleted_but_open(pid)}
        return Bystanders(now, (*living, *_fitting(ended[-_MAX_ENDED:])), held=tuple(sorted(held)[:_MAX_HELD]))

    def glance(self, pids: set[int] | None = None) -> None:
        """Remembers the agents that are running. One that deletes a session can be gone a millisecond later."""
        with self._lock:
            pids, moment = self.pids() if pids is None else pids, time.monotonic()
            self._first_seen = {pid: self._first_seen.get(pid, moment) for pid in pids}
            # A young process may yet change its user, or exec an agent.
            young = [pid for pid, first in self._first_seen.items() if moment - first < 1 and pid not in self._agents]
            for handle in self._own(sorted(young, reverse=True)):
                with suppress(*_UNREADABLE):  # it ended while we looked
                    if process := self._if_agent(handle):
                        self._agents[handle.pid] = self._with_ancestors(handle, process), moment
            living = (self._agents.keys() & pids) | self._awaited
            known = ((pid, actor, moment if pid in living else seen) for pid, (actor, seen) in self._agents.items())
            self._agents = {pid: (actor, seen) for pid, actor, seen in known if moment - seen < _REMEMBERED_SECONDS}

    def agents_lately(self) -> list[tuple[Actor, bool]]:
        """Returns the agents that are running or have just ended, each with whether it still runs."""
        self.glance(pids := self.known_pids())
        return [(actor, pid in pids) for pid, (actor, _) in dict(self._agents).items()]

    def agents_files(self) -> list[str]:
        """The regular files that the running agents have open."""
        self.glance()
        paths: list[str] = []
        for handle in self._own(list(self._agents)):
            with suppress(*_UNREADABLE):  # it ended while we looked
                paths += (file.path for file in handle.open_files())
        return paths

    def actors(self, pids: Collection[int]) -> tuple[Actor, ...]:
        return self._actors(lambda process: process.pid in pids) if pids else ()

    def pids(self) -> set[int]:
        """Returns the pids of every user's processes."""
        return {int(name) for name in os.listdir("/proc") if name.isdigit()} if HERE.has_proc else set(psutil.pids())

    def known_pids(self) -> set[int]:
        """Like `pids`, but cached until a task begins or ends. The caller must not change the set."""
        census, moment = _census(), time.monotonic()
        before, when, pids = self._listed
        if census is None or census != before or moment - when > _TRUSTED_SECONDS:
            self._listed = census, moment, (pids := self.pids())
        return pids

    def described(self, pids: Collection[int]) -> Iterator[Process]:
        """Describes the processes with these pids that belong to the user."""
        for handle in self._own(pids):
            with suppress(*_UNREADABLE):  # it ended while we looked
                yield self._describe(handle, with_script=True)

    def _actors(self, is_wanted: Callable[[Process], bool]) -> tuple[Actor, ...]:
        actors = []
        for handle in self._own(sorted(self.pids(), reverse=True)):
            with suppress(*_UNREADABLE):  # as above
                if is_wanted(process := self._describe(handle, with_script=True)):
                    actors.append(self._with_ancestors(handle, process))
        return _fitting(actors)

    def _with_ancestors(self, handle: psutil.Process, process: Process) -> Actor:
        ancestors: list[Process] = []
        parent = handle.ppid()
        with suppress(*_UNREADABLE):  # one of them has ended
            while len(ancestors) < _MAX_ANCESTORS and (above := next(self._own([parent]), None)):
                ancestors.append(self._describe(above, with_script=False))
                parent = above.ppid()
        actor = self._screen(Actor(process, tuple(ancestors)))
        return Actor(actor.process, tuple(msgspec.structs.replace(each, cwd=None) for each in actor.ancestors))

    def new_agents(self, on_any: Callable[[], None]) -> Iterator[tuple[Process, dict[str, str]]]:
        """Agents that started lately, with their environments. Those are for finding folders, and never sealed.

        `on_any` is called for each new process of the user's, agent or not.
        """
        # Twice each, since a process may be caught between its fork and its exec.
        pids, (before, again) = self.known_pids(), self._examined
        self._examined = pids, (new := set() if pids is before else pids - before)
        for handle in self._own([pid for pid in new | again if _may_act_as(pid, self._uid)]):
            on_any()
            with suppress(*_UNREADABLE):  # it ended, or only a privileged process may look
                if process := self._if_agent(handle):
                    yield process, handle.environ()

    def _own(self, pids: Collection[int]) -> Iterator[psutil.Process]:
        for pid in pids:
            with suppress(*_UNREADABLE):  # as above
                if pid != os.getpid() and _real_uid(pid) == self._uid:
                    yield psutil.Process(pid)

    def _if_agent(self, handle: psutil.Process) -> Process | None:
        """Describes only an agent. In a build, each look finds several new processes that are none."""
        return self._describe(handle, with_script=False) if self._is_agent(*_program(handle)) else None

    def _describe(self, handle: psutil.Process, *, with_script: bool) -> Process:
        (exe, argv), cwd = _program(handle), _if_allowed(handle.cwd)
        script = read_script(argv, cwd, self._uid) if with_script and not self._is_agent(exe, argv) else b""
        return Process(
            handle.pid,
            tuple(shorten(_text(word), _MAX_WORD) for word in argv[:_MAX_WORDS]),
            _text(exe),
            _started(handle),
            _text(cwd) or None,
            to_text(script) or None,
        )


def read_script(argv: Sequence[str], cwd: str, uid: int, limit: int = _MAX_SCRIPT) -> bytes:
    """Returns the start of the file that an interpreter was given, if `uid` owns it."""
    program = os.path.basename(argv[0]).rstrip("0123456789.") if argv else ""
    with_value = (*_TAKES_SETTINGS, *_TAKES_VALUE.get(program, ()))
    words = (word for before, word in pairwise(argv) if before not in with_value)
    name = next((word for word in words if not word.startswith("-") and (program, word) not in _RUN_COMMANDS), "")
    if program not in _RUNS_SCRIPTS or not name:
        return b""
    options = set(argv[1 : argv.index(name, 1)])
    if program == "python" and "-m" in options:
        name = f"{name.replace('.', '/')}.py"
    elif options & {"-c", "-e", "-m"}:
        return b""
    return read_owned(os.path.join(cwd or "/", name), uid, limit)


def _program(handle: psutil.Process) -> tuple[str, list[str]]:
    argv = handle.cmdline()
    # Another user's `exe` needs a privilege that the isolated daemon lacks.
    return _if_allowed(handle.exe) or os.path.join("/", *argv[:1]), argv


def _deleted_but_open(pid: int) -> Iterator[str]:
    with suppress(OSError):  # it has ended, may not be looked into, or this is not Linux
        for number in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):  # it was closed meanwhile
                if (path := os.readlink(f"/proc/{pid}/fd/{number}")).endswith(" (deleted)"):
                    yield _text(path.removesuffix(" (deleted)"))


def _may_act_as(pid: int, uid: int) -> bool:
    """False if the process has ended, or has another effective uid, which is cheaper to learn than the real one."""
    try:
        return not HERE.has_proc or os.stat(f"/proc/{pid}").st_uid == uid
    except OSError:
        return False


def _real_uid(pid: int) -> int:
    """Reads a process's real uid from /proc, three times as fast as psutil, since most are other users'."""
    with suppress(OSError), open(f"/proc/{pid}/status", "rb", buffering=0) as status:  # else psutil says why not
        if found := _UID.search(status.read(1024)):
            return int(found[1])
    return psutil.Process(pid).uids().real


def _census() -> bytes | None:
    """How many tasks there are, and the last pid that was given out."""
    try:
        with open("/proc/loadavg", "rb", buffering=0) as file:
            tasks = file.read(128).partition(b"/")[2]
    except OSError:
        return None  # not Linux
    return None if not tasks or tasks.endswith(b" 0\n") else tasks


def _fitting(actors: list[Actor]) -> tuple[Actor, ...]:
    """Returns as many of the actors as fit in an entry, the newest first."""
    kept, room = [], _MAX_TEXT
    for actor in sorted(actors, key=lambda each: each.process.started or 0, reverse=True):
        if (size := sum(map(_size, (actor.process, *actor.ancestors)))) <= room:
            kept.append(actor)
            room -= size
    return tuple(kept)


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
