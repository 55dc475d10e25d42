"""Decides which of the mirror's jobs goes on next. Live files go first, and no file or folder can hold up others."""

import time
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from sentinel.mirror.roots import Item, Root
from sentinel.mirror.tracked import Steps

WALK = ""  # the key of every walk
LONG = 16 << 20  # a job that has handled this much gives up its place, and goes on between the others
MAX_RUNNING = 32
_RESERVED = 8  # of those, for files that are followed already
_MAX_OF_A_LANE = 8
_LANE_DEPTH = 3  # of a session's own folder below its root
_HEAD_START, _LEAST_COST = 3 << 20, 64 << 10
_MAX_LONG = 256  # each has a descriptor
_LARGE_IMPORT, _LONG_IMPORTS = 4 << 20, 8  # no such import begins beside that many long jobs
_LONG_TURN = 4  # one turn in so many is a long job's
_MOST_IN_A_ROW = 16  # turns of the more urgent kind, after which the other kind has one
_SHARE = 4 << 20  # the weight that one file, or one folder's new files, may add while restrained
_HUGE = 128 << 20  # an import does not wait for the end of a job that has handled that much


class Lane(NamedTuple):
    root: str
    folder: tuple[str, ...]
    followed: bool  # such files do not wait behind the new ones in their folder


@dataclass(eq=False)
class Job:
    key: str  # two jobs with one key never overlap
    steps: Steps
    lane: Lane | None = None  # of a live look
    follows: bool = False  # it is a look at a live file that is followed already
    item: Item | None = None  # of a look
    imports: bool = False  # it is the first look at a file that a walk found
    spent: int = 0
    began: float = field(default_factory=time.monotonic)  # when it was asked for

    @property
    def accounts(self) -> tuple[Hashable, ...]:
        """The keys that this job's bytes are charged to: its file and, for a new file, its folder too."""
        return (self.key, self.lane) if self.lane and not self.follows else (self.key,)

    @property
    def is_ahead(self) -> bool:
        """Whether this job goes before all others, as a look at a followed file does until it proves long."""
        return self.follows and self.spent < _HEAD_START


class FairQueue:
    """The files that wait for a live look. Folders take turns, so that a flood in one session holds up no other."""

    def __init__(self) -> None:
        self.since: dict[str, float] = {}  # by path, the longest wait first
        self._lanes: OrderedDict[Lane, OrderedDict[str, Item]] = OrderedDict()
        self._in_a_row = 0

    def __len__(self) -> int:
        return len(self.since)

    def __iter__(self) -> Iterator[Item]:
        return (item for waiting in self._lanes.values() for item in waiting.values())

    @property
    def has_followed(self) -> bool:
        return any(lane.followed for lane in self._lanes)

    def add(self, item: Item, *, followed: bool) -> None:
        if item.path not in self.since:
            self.since[item.path] = time.monotonic()
            lane = Lane(item.root.folder, tuple(item.name.split("/")[:-1][:_LANE_DEPTH]), followed)
            self._lanes.setdefault(lane, OrderedDict())[item.path] = item

    def take(self, barred: Collection[str], is_open: Callable[[Lane], bool]) -> tuple[Item, Lane, float] | None:
        """Returns the next file to look at, its lane, and the time since when it has waited."""
        lanes = list(self._lanes)
        if self._in_a_row < _MOST_IN_A_ROW:
            lanes.sort(key=lambda lane: not lane.followed)
        for lane in filter(is_open, lanes):
            waiting = self._lanes[lane]
            if path := next((each for each in waiting if each not in barred), None):
                self._in_a_row = self._in_a_row + 1 if lane.followed else 0
                item = waiting.pop(path)
                self._lanes.move_to_end(lane)
                if not waiting:
                    del self._lanes[lane]
                return item, lane, self.since.pop(path)
        return None


class Scheduler:
    def __init__(
        self,
        look: Callable[[Item, bool], Steps],
        walk: Callable[[Root, str], Steps],
        is_held: Callable[[str], bool],
        unsealed: Mapping[str, int],
    ) -> None:
        """`look` is told whether to be thorough. `unsealed` has the bytes that wait, by path."""
        self._look, self._walk, self._is_held, self._unsealed = look, walk, is_held, unsealed
        self.restrained = False
        self.shares: Counter[Hashable] = Counter()
        self.hinted = FairQueue()
        self.walks: OrderedDict[tuple[Root, str], None] = OrderedDict()
        self.backlog: OrderedDict[str, Item] = OrderedDict()  # what walks found of the files that are followed
        self.imports: OrderedDict[str, Item] = OrderedDict()  # and the new files that they found
        self.running: deque[Job] = deque()
        self.long: deque[Job] = deque()
        self._found_at = 0.0  # since when the backlog or the imports have had any
        self._turn = self._overtaken = 0

    @property
    def busy(self) -> bool:
        return bool(self.hinted or self.backlog or self.imports or self.walks or self.running or self.long)

    @property
    def jobs(self) -> list[Job]:
        """The jobs that have begun."""
        return [*self.running, *self.long]

    @property
    def keys(self) -> set[str]:
        return {job.key for job in self.jobs}

    @property
    def behind_seconds(self) -> float:
        now = time.monotonic()
        times = [job.began for job in self.jobs if job.item]
        times.append(next(iter(self.hinted.since.values()), now))
        times.append(self._found_at if self.backlog or self.imports else now)
        return now - min(times)

    def add_walks(self, roots: Iterable[Root]) -> None:
        self.walks.update(dict.fromkeys((root, top) for root in roots for top in root.watched))

    def put_first(self, item: Item, *, followed: bool) -> None:
        if not (self.backlog or self.imports):
            self._found_at = time.monotonic()
        queue = self.backlog if followed else self.imports
        self.imports.pop(item.path, None)
        queue[item.path] = item
        queue.move_to_end(item.path, last=False)

    def take(self) -> Job | None:
        self._turn += 1
        job = None
        if self.running and self.running[0].is_ahead:
            job = self._resumed(self.running)
        elif self._turn % _LONG_TURN == 0:
            job = self._resumed(self.long)
        return job or self._new_job() or self._resumed(self.running) or self._resumed(self.long)

    def charge(self, job: Job, weight: int) -> None:
        self.shares.update(dict.fromkeys(job.accounts, weight))

    def put_back(self, job: Job, cost: int) -> None:
        job.spent += max(cost, _LEAST_COST)
        is_long = job.spent > LONG or self._has_had_share(job.key)
        if is_long and job.key != WALK and len(self.long) < _MAX_LONG:
            self.long.append(job)
        elif job.is_ahead:
            self.running.appendleft(job)
        else:
            self.running.append(job)

    def _has_had_share(self, account: Hashable) -> bool:
        return self.restrained and self.shares[account] > _SHARE

    def _may_go_on(self, job: Job) -> bool:
        return not (self.restrained and (job.imports or any(map(self._has_had_share, job.accounts))))

    def _resumed(self, jobs: deque[Job]) -> Job | None:
        if job := next(filter(self._may_go_on, jobs), None):
            jobs.remove(job)
        return job

    def _new_job(self) -> Job | None:
        if len(self.running) >= MAX_RUNNING:
            return None
        keys, crowded = self.keys, len(self.running) >= MAX_RUNNING - _RESERVED
        if self._overtaken >= _MOST_IN_A_ROW:
            self._overtaken = 0
            if job := self._found_job(keys, crowded) or self._resumed(self.running):
                return job
        if job := self._live_job(keys, crowded):
            self._overtaken += 1
            return job
        self._overtaken = 0
        return self._found_job(keys, crowded)

    def _live_job(self, keys: set[str], crowded: bool) -> Job | None:
        running = Counter(job.lane for job in self.running)

        def is_open(lane: Lane) -> bool:
            return running[lane] < _MAX_OF_A_LANE and (lane.followed or not (crowded or self._has_had_share(lane)))

        if self.restrained:
            keys = keys | {each for each in self.shares if isinstance(each, str) and self._has_had_share(each)}
        if not (turn := self.hinted.take(keys, is_open)):
            return None
        item, lane, since = turn
        return Job(item.path, self._look(item, False), lane, follows=lane.followed, item=item, began=since)

    def _found_job(self, keys: set[str], crowded: bool) -> Job | None:
        """Starts a walk, or a look at a file that one found. Walks go first, so that moves are recognised."""
        if WALK in keys:
            return None
        if self.walks:
            (root, folder), _ = self.walks.popitem(last=False)
            return Job(WALK, self._walk(root, folder))
        if crowded:
            return None
        if path := next((path for path in self.backlog if path not in keys), None):
            item = self.backlog.pop(path)
            # A walk finds live files too, and their next appends wait for this look.
            return Job(path, self._look(item, True), follows=self._is_held(path), item=item)
        path = next((path for path in self.imports if path not in keys), None)
        if not path or self.restrained:
            return None
        if self._unsealed.get(path, 0) >= _LARGE_IMPORT:
            if sum(job.spent <= _HUGE for job in self.long) >= _LONG_IMPORTS:
                self.imports.move_to_end(path)
                return None
            if len(self.running) >= 2:
                return None
        item = self.imports.pop(path)
        return Job(path, self._look(item, True), item=item, imports=True)
