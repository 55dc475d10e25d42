"""Tells whether the process that sent a report is an agent's own, and finds that process's ancestors."""

import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, takewhile

import psutil
from msgspec.structs import replace

from sentinel.agents.actors import Standing, standing
from sentinel.agents.base import Agent
from sentinel.agents.fields import arguments_of, is_runtime, script_of
from sentinel.agents.registry import agent_named, agent_of_editor, agent_of_process
from sentinel.host.processes import Processes
from sentinel.model.clock import SECOND
from sentinel.model.host import Actor, Process
from sentinel.model.text import path_of, shorten, text_of
from sentinel.witness.lookup import Lookup
from sentinel.witness.speakers import Imitation, Sender

_MOST_ANCESTORS, _MOST_KNOWN, _LONGEST_WORD = 64, 1024, 200
_MOST_LATEST = 16
_LINGER_SECONDS = 10  # a process can end just after its last report, and its pid is not given out again so soon
_LOOK_SECONDS = 0.5  # less than an agent takes from its start to its first result
_HOOK_ALONE = re.compile(r"[^|<;\n]*/client\.py[^|<;\n]* \|\| true")  # with nothing that gives it another input
_NO_AGENT = "its sender was not an agent's own process"


class AgentSenders:
    def __init__(self, processes: Processes, lookup: Lookup) -> None:
        self._processes, self._lookup, self._lock = processes, lookup, threading.Lock()
        self._known: dict[int, tuple[Sender, float]] = {}  # each with when it was last seen
        self._marks: dict[int, tuple[bytes, str] | None] = {}  # each pid's start and program before its check
        self._starts: dict[int, int] = {}  # start times that an earlier run sealed, since two readings differ a little
        self._unhooked: dict[int, str] = {}  # by pid, their agents' names
        self._looked = 0.0

    def remember(self, process: Process) -> None:
        self._starts[process.pid] = process.started or 0

    def identify(self, pid: int) -> Sender:
        with self._lock:
            known, seen = self._known.pop(pid, (None, 0))
            # The agent waits for this, so a process that is the same as when it was checked is not read again.
            mark, before = _mark_of(pid), self._marks.pop(pid, None)
            if known and mark and mark == before:
                self._known[pid], self._marks[pid] = (known, time.monotonic()), mark
                return known
            if not (process := self._described(pid)) or not process.argv:
                if known and time.monotonic() - seen < _LINGER_SECONDS:
                    self._known[pid] = known, seen
                    return known
                raise ProcessLookupError(pid)
            # An agent may change its title, and be left without its parent. It stays what it was when first seen.
            if not (known and _is_same(known.process, process) and known.process.exe == process.exe):
                known = self._sender(process, list(self._ancestors(pid)))
            self._known[pid], self._marks[pid] = (known, time.monotonic()), mark
            if len(self._known) > _MOST_KNOWN:
                del self._known[oldest := next(iter(self._known))]
                self._marks.pop(oldest, None)
            return known

    def above(self, pid: int) -> Sender:
        for process in self._ancestors(pid):
            if agent_of_process(process.exe, process.argv) or agent_of_editor(process.exe):
                return self.identify(process.pid)
        raise Imitation("no agent had started its sender")

    def latest(self, agent: str) -> list[Sender]:
        with self._lock:
            return [sender for sender, _ in self._known.values() if sender.agent == agent][-_MOST_LATEST:]

    def runs_as_hook(self, pid: int, sender: Sender) -> bool:
        agent, above = agent_named(sender.agent), list(islice(self._ancestors(pid), 2))
        is_direct = len(above) == 2 and above[1].pid == sender.process.pid
        return is_direct and not agent.plain_shell and agent.unwrap(above[0].argv) is None

    def is_in_a_tool(self, pid: int, sender: Sender) -> bool:
        below = list(takewhile(lambda each: each.pid != sender.process.pid, self._ancestors(pid)))
        return not (below and below[-1].argv and _HOOK_ALONE.fullmatch(below[-1].argv[-1]))

    def lives(self, process: Process) -> bool:
        return any(each.argv and _is_same(each, process) for each in self._processes.described([process.pid]))

    def gone(self) -> tuple[str, ...]:
        """Returns the agents that have reported, and have no process that may just have written unreported calls."""
        with self._lock:
            senders = [sender for sender, _ in self._known.values()]
        living = self._processes.known_pids() if senders else set()
        gone = {each.agent for each in senders} - {each.agent for each in senders if each.process.pid in living}
        heard = {pid for each in senders for pid in (each.process.pid, *each.above)} if gone else set()
        for actor, runs in self._processes.agents_lately() if gone else ():
            process = actor.process
            if (runs or process.pid not in heard) and (agent := agent_of_process(process.exe, process.argv)):
                gone.discard(agent.name)
        return tuple(sorted(gone))

    def unhooked(self) -> tuple[str, ...]:
        """Returns the agents with a process that has not reported, and that runs in a container or through an SDK."""
        if time.monotonic() - self._looked < _LOOK_SECONDS:
            return tuple(sorted(set(self._unhooked.values())))
        with self._lock:
            heard = {pid for sender, _ in self._known.values() for pid in (sender.process.pid, *sender.above)}
        before, self._unhooked, self._looked = self._unhooked, {}, time.monotonic()
        for actor, _ in self._processes.agents_lately():
            pid, argv = actor.process.pid, actor.process.argv
            agent = agent_of_process(actor.process.exe, argv)
            is_unheard = agent and pid not in heard and standing(actor, agent) is Standing.AGENT
            if agent and is_unheard and (pid in before or agent.is_embedded(argv) or _is_contained(pid)):
                self._unhooked[pid] = agent.name
        return tuple(sorted(set(self._unhooked.values())))

    def _sender(self, process: Process, ancestors: list[Process]) -> Sender:
        editor = agent_of_editor(process.exe)
        if not (agent := editor or agent_of_process(process.exe, process.argv)):
            raise Imitation(_NO_AGENT)
        outer = None
        if not editor and standing(Actor(process, tuple(ancestors)), agent) is not Standing.AGENT:
            outermost = next(each for each in reversed(ancestors) if agent_of_process(each.exe, each.argv))
            outer = self._sender(outermost, [])
        if abs((earlier := self._starts.get(process.pid, 0)) - (process.started or 0)) < SECOND:
            process = replace(process, started=earlier)
        sealed = Process(process.pid, tuple(_without_values(process, agent)), process.exe, process.started)
        program, changed = program_of(process), 0
        with suppress(OSError):  # an upgrade has removed it, or an imitator has
            changed = os.stat(program).st_ctime_ns // 1000
        above = tuple(each.pid for each in ancestors)
        return Sender(agent.name, sealed, program, changed or 1 << 62, above, outer, process, not process.cwd)

    def _ancestors(self, pid: int) -> Iterator[Process]:
        """Yields the watched user's ancestors of a process, skipping those of other users, such as `sudo`."""
        with suppress(psutil.Error, OSError, SystemError):  # one of them has ended
            for _ in range(_MOST_ANCESTORS):
                if (pid := psutil.Process(pid).ppid()) <= 1:
                    return
                if process := self._described(pid):
                    yield process

    def _described(self, pid: int) -> Process | None:
        if not (process := next(self._processes.described([pid]), None)):
            return None
        exe, cwd = self._lookup.program(pid)
        # Without the links, `exe` is guessed from the arguments, and the missing folder says so.
        return replace(process, exe=text_of(exe) or process.exe, cwd=text_of(cwd) or None, script=None)


def program_of(process: Process) -> str:
    script = os.path.join(process.cwd or "/", script_of(process.argv))
    return os.path.realpath(path_of(script if is_runtime(process.exe) else process.exe))


def _mark_of(pid: int) -> tuple[bytes, str] | None:
    """Returns a process's start in kernel ticks and its program, or None if it has ended or cannot be read."""
    with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb", buffering=0) as stat:
        return stat.read(4096).rpartition(b")")[2].split()[19], os.readlink(f"/proc/{pid}/exe")
    return None


def _is_contained(pid: int) -> bool:
    """Whether the process is in a pid namespace below the daemon's. The kernel lists its pid in each namespace."""
    with suppress(OSError), open(f"/proc/{pid}/status", "rb") as status:  # it has ended, or this is not Linux
        return any(line.startswith(b"NSpid:") and len(line.split()) > 2 for line in status)
    return False


def _is_same(one: Process, other: Process) -> bool:
    """Whether two readings are of one process. Clocks drift, but a pid is not reused within a minute."""
    return one.pid == other.pid and abs((one.started or 0) - (other.started or 0)) < 60 * SECOND


def _without_values(process: Process, agent: Agent) -> Iterator[str]:
    """Yields a process's program, options and subcommands. Other words, which may be prompts or secrets, are hidden."""
    arguments = arguments_of(process.argv)
    yield from (shorten(word, _LONGEST_WORD) for word in process.argv[: len(process.argv) - len(arguments)])
    for word in arguments:
        name = word.partition("=")[0]
        is_option = name.startswith("-") and name.replace("-", "").isalpha()
        yield shorten(name, _LONGEST_WORD) if is_option or word in (*agent.server_words, *agent.upkeep_words) else "…"
