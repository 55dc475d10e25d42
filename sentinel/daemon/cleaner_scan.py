"""Scans processes and scheduled jobs for transcript cleaners. The result is sealed only when it has changed."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, islice
from operator import itemgetter

import msgspec

from sentinel.agents import cleaner_commands, transcript_paths
from sentinel.agents.registry import agent_named, agent_of_process
from sentinel.host.processes import Processes
from sentinel.host.schedules import Schedules
from sentinel.ledger.reader import Reader
from sentinel.model import clock
from sentinel.model.entries import Kind
from sentinel.model.host import Bystanders, Job, Process
from sentinel.model.runs import Base
from sentinel.model.text import text_of
from sentinel.scope.plan import Plan

_SETTLED = clock.SECOND // 2
_ROUNDS_PER_SWEEP = 30  # a process can become a cleaner long after it began, by an exec
_MAX_JOBS_SIZE = 512 << 10


class CleanerScan:
    def __init__(
        self,
        plan: Plan,
        processes: Processes,
        bases: Callable[[], Sequence[Base]],
        ledger: Reader,
        keeps: Callable[[Job], bool],
    ) -> None:
        self._plan, self._processes, self._bases, self._keeps = plan, processes, bases, keeps
        self.schedules = Schedules(plan.owner, plan.home, in_use=plan.in_use)
        self._examined: set[int] = set()
        self._suspects: set[int] = set()
        self._projects: dict[int, tuple[str, str]] = {}  # by the pid of a running agent: its name and its folder
        self._scheduled: tuple[tuple[Base, ...], list[Job]] = (), []
        self._suspect_jobs: list[Job] = []  # among those
        self._rounds = 0
        self._last = _last_seen(ledger)

    def look(self) -> Bystanders | None:
        """Returns the suspect processes and scheduled jobs, or None if they are the same as last time."""
        bases = tuple(self._bases())

        def is_suspect(found: Process | Job) -> bool:
            return transcript_paths.is_worth_a_look(found, transcript_paths.pattern(bases, text_of(self._plan.home)))

        if self._plan.in_use:
            self._sift(is_suspect)
        # Searching the scripts of one agent's hooks takes 30 ms, and they seldom change.
        if (scheduled := (bases, self.schedules.jobs(self._hook_files(bases)))) != self._scheduled:
            self._scheduled, self._suspect_jobs = scheduled, list(filter(is_suspect, scheduled[1]))
        found = filter(self._keeps, self._suspect_jobs)
        sealable = (_sealable(job, transcript_paths.pattern(bases, text_of(self._plan.home))) for job in found)
        jobs = _fitting(filter(None, sealable))
        if (seen := (frozenset(self._suspects), jobs)) == self._last:
            return None
        self._last = seen
        return Bystanders(clock.now(), self._processes.actors(self._suspects), jobs)

    def _sift(self, is_suspect: Callable[[Process], bool]) -> None:
        self._rounds += 1
        pids, now = self._processes.known_pids(), clock.now()
        self._processes.glance(pids)
        self._examined = self._examined & pids if self._rounds % _ROUNDS_PER_SWEEP else set()
        self._suspects &= pids
        self._projects = {pid: project for pid, project in self._projects.items() if pid in pids}
        new, self._examined = pids - self._examined, set(pids)
        for process in self._processes.described(new):
            if now - (process.started or 0) < _SETTLED:
                self._examined.remove(process.pid)
            elif agent := agent_of_process(process.exe, process.argv):
                self._projects |= {process.pid: (agent.name, process.cwd)} if process.cwd else {}
            elif is_suspect(process):
                self._suspects.add(process.pid)

    def _hook_files(self, bases: Sequence[Base]) -> Iterator[str]:
        folders = [(base.agent, self._plan.folders.folder_of(base)) for base in bases]
        folders += [(name, os.path.join(cwd, agent_named(name).folder)) for name, cwd in self._projects.values()]
        return (f"{folder}/{name}" for agent, folder in folders for name in agent_named(agent).hook_files)


@lru_cache(64)
def _sealable(job: Job, aimed: re.Pattern[str]) -> Job | None:
    """Drops the job's script unless that destroys transcripts. It may be a file of credentials, whatever its name.

    Returns None if what is left is no suspect.
    """
    job = job if cleaner_commands.script_cleans(job, aimed) else msgspec.structs.replace(job, script=None)
    return job if transcript_paths.is_worth_a_look(job, aimed) else None


def _fitting(jobs: Iterable[Job]) -> tuple[Job, ...]:
    """Returns the jobs that fit in one entry, shortest first, so that long ones cannot crowd out the rest."""
    sized = sorted(((len(msgspec.json.encode(job)), job) for job in jobs), key=itemgetter(0))
    totals = accumulate(size for size, _ in sized)
    return tuple(job for (_, job), total in zip(sized, totals, strict=True) if total <= _MAX_JOBS_SIZE)


def _last_seen(ledger: Reader) -> tuple[frozenset[int], tuple[Job, ...]] | None:
    """Returns the pids and jobs of the last sealed cleaner scan, or None if recent entries do not have it."""
    entries = list(islice(ledger.of_kind(Kind.PROCESSES, newest_first=True), 16))
    for seen in (msgspec.json.decode(entry.body, type=Bystanders) for entry in entries if entry.body):
        if seen.jobs is not None:
            return frozenset(actor.process.pid for actor in seen.actors), seen.jobs
    return None if entries else (frozenset(), ())
