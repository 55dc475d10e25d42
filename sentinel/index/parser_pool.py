"""Processes that parse parts of the backlog, while the one that started them writes the index."""

from collections import OrderedDict, deque
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from sentinel.index.files import File
from sentinel.index.parsing import Parsed, Parser, Position, Step
from sentinel.ledger.reader import Reader
from sentinel.model.runs import Limits
from sentinel.system.process_pool import SIZE, Process

_KEPT_PARSERS = 4


class Task(msgspec.Struct):
    """The steps of one file that a parser process is to work through."""

    file: File
    steps: list[Step]
    positions: dict[int, Position]  # by generation
    linked: bool

    @property
    def is_midway(self) -> bool:
        """Whether the file was left in the middle of a decompression, or of a very long record."""
        step = self.steps[0]
        return bool(step.done) or step.size - self.positions[step.generation].parsed > 4 * step.cost


class Done(msgspec.Struct):
    file: int
    parsed: list[Parsed]
    positions: dict[int, Position]


class Job(msgspec.Struct):
    tasks: list[Task]
    most: int
    limits: Limits
    last_erasure: int


class Pool:
    def __init__(self, store: Path) -> None:
        # Each with the files whose parsers it has kept.
        self._processes = {Process(partial(_Parsers, store)): deque[int](maxlen=_KEPT_PARSERS) for _ in range(SIZE)}

    def close(self) -> None:
        for process in self._processes:
            process.close()

    def end_stuck(self) -> None:
        for process in self._processes:
            process.end_if_stuck()

    @property
    def has_room(self) -> bool:
        """Whether a process can take another job. Each is given one job in advance."""
        return any(process.load < 2 for process in self._processes)

    def submit(self, job: Job) -> Future[bytes]:
        """Submits a job. A file that was left midway goes to the same process, since another would read it again."""
        begun = {task.file.id for task in job.tasks if task.is_midway}
        process = min(self._processes, key=lambda each: (begun.isdisjoint(self._processes[each]), each.load))
        self._processes[process].extend(task.file.id for task in job.tasks)
        return process.submit(job)


class _Stopped(NamedTuple):
    """A parser and where it stopped. It is reused only if the index took all that it yielded."""

    parser: Parser
    state: object
    next_entry: int


class _Parsers:
    """Runs parsing jobs inside a pool process, and keeps the last few parsers for reuse."""

    def __init__(self, store: Path) -> None:
        self._ledger = Reader.open(store)
        self._kept: OrderedDict[int, _Stopped] = OrderedDict()

    def __call__(self, job: Job) -> list[Done] | None:
        """Parses the job, or returns None if an erasure has come since the job was made."""
        with self._ledger.snapshot():
            is_current = self._ledger.last_erasure() == job.last_erasure
            return [self._do(job, task) for task in job.tasks] if is_current else None

    def _do(self, job: Job, task: Task) -> Done:
        same, old = (job.limits, task.file.history.location), self._kept.pop(task.file.id, None)
        if old and old.state == (same, task.positions) and old.next_entry <= task.steps[0].entry:
            parser = old.parser
        else:
            parser = Parser(self._ledger, job.limits, task.positions.__getitem__)
        parsed = list(parser.turn(task.file, task.steps, job.most, task.linked))
        positions = {generation: parser.position(generation) for generation in task.positions}
        next_entry = parsed[-1].step.entry + (parsed[-1].done is None)
        self._kept[task.file.id] = _Stopped(parser, (same, positions), next_entry)
        if len(self._kept) > _KEPT_PARSERS:
            self._kept.popitem(last=False)
        return Done(task.file.id, parsed, positions)
