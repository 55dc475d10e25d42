"""Processes that parse parts of the backlog, while the one that started them writes the index."""

import gc
import os
import pickle
import signal
import subprocess
import sys
from collections import OrderedDict
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from sentinel.index.files import File
from sentinel.index.parsing import Parsed, Parser, Position, Step
from sentinel.ledger.reader import Reader
from sentinel.model.errors import SentinelError
from sentinel.model.runs import Limits
from sentinel.system import wire
from sentinel.system.heap import keep_freed_memory

SIZE = min(max(os.cpu_count() or 1, 2), 4)  # two even on one core, so that one slow file does not hold up the others
_KEPT_PARSERS = 4
_Kept = TypeVar("_Kept")


class Task(msgspec.Struct):
    """One file's turn."""

    file: File
    steps: list[Step]
    positions: dict[int, Position]  # by generation
    linked: bool


class Done(msgspec.Struct):
    file: int
    parsed: list[Parsed]
    positions: dict[int, Position]


class Job(msgspec.Struct):
    tasks: list[Task]
    most: int
    limits: Limits
    last_erasure: int


class _Stopped(NamedTuple):
    """Where a parser was left. It serves again only if the index took all that it yielded."""

    parser: Parser
    state: object
    next_entry: int


class _Child:
    def __init__(self, store: Path) -> None:
        self.process = subprocess.Popen(
            wire.python(__name__, str(store)), stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.thread = ThreadPoolExecutor(1, "parser")
        self.jobs: list[Future[bytes]] = []
        self.files: OrderedDict[int, None] = OrderedDict()  # whose parsers it has kept

    def exchange(self, job: bytes) -> bytes:
        assert self.process.stdin and self.process.stdout
        try:
            wire.send(self.process.stdin, job)
            self.process.stdin.flush()
            return bytes(wire.receive(self.process.stdout, bytes))
        except (wire.Garbled, BrokenPipeError):
            raise SentinelError("A process that parses transcripts ended.") from None


class Pool:
    """A process ends with its input, and so with the one that started it."""

    def __init__(self, store: Path) -> None:
        self._children = [_Child(store) for _ in range(SIZE)]

    def close(self) -> None:
        for child in self._children:
            child.process.kill()
        for child in self._children:
            child.thread.shutdown(cancel_futures=True)
            with suppress(BrokenPipeError), child.process:
                pass  # which closes its pipes, and waits for it

    @property
    def has_room(self) -> bool:
        """Each is given one job in advance."""
        return any(_load(child) < 2 for child in self._children)

    def submit(self, job: Job) -> Future[bytes]:
        """A file that was left in the middle of a record, or of a decompression, goes on in the same process."""
        begun = {task.file.id for task in job.tasks if _is_midway(task)}
        child = min(self._children, key=lambda each: (begun.isdisjoint(each.files), _load(each)))
        for task in job.tasks[-_KEPT_PARSERS:]:
            _remember(child.files, task.file.id, None)
        future = child.thread.submit(child.exchange, pickle.dumps(job))
        child.jobs = [each for each in (*child.jobs, future) if not each.done()]
        return future


def result(future: Future[bytes]) -> list[Done] | None:
    """None if the ledger's erasures were not the job's. Raises what the parser raised."""
    outcome: list[Done] | Exception | None = pickle.loads(future.result())
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _load(child: _Child) -> int:
    return sum(not each.done() for each in child.jobs)


def _is_midway(task: Task) -> bool:
    step = task.steps[0]
    return bool(step.done) or step.size - task.positions[step.generation].parsed > 4 * step.cost > 0


def _remember(kept: OrderedDict[int, _Kept], file: int, value: _Kept) -> None:
    kept[file] = value
    kept.move_to_end(file)
    if len(kept) > _KEPT_PARSERS:
        kept.popitem(last=False)


def _do(ledger: Reader, job: Job, kept: OrderedDict[int, _Stopped]) -> list[Done] | None:
    with ledger.snapshot():
        if ledger.last_erasure() != job.last_erasure:
            return None
        done = []
        for task in job.tasks:
            same = (job.limits, task.file.history.location)
            old = kept.pop(task.file.id, None)
            if old and old.state == (same, task.positions) and old.next_entry <= task.steps[0].entry:
                parser = old.parser
            else:
                parser = Parser(ledger, job.limits, task.positions.__getitem__)
            parsed = list(parser.turn(task.file, task.steps, job.most, task.linked))
            positions = {generation: parser.position(generation) for generation in task.positions}
            done.append(Done(task.file.id, parsed, positions))
            next_entry = parsed[-1].step.entry + (parsed[-1].done is None)
            _remember(kept, task.file.id, _Stopped(parser, (same, positions), next_entry))
        return done


def serve(store: Path) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    keep_freed_memory()
    gc.freeze()
    gc.set_threshold(50_000)
    kept: OrderedDict[int, _Stopped] = OrderedDict()
    with suppress(wire.Garbled, BrokenPipeError), closing(Reader.open(store)) as ledger:
        while True:
            job = pickle.loads(wire.receive(sys.stdin.buffer, bytes))
            outcome: list[Done] | Exception | None
            try:
                outcome = _do(ledger, job, kept)
            except Exception as error:  # The index deals with it, as if it had parsed the file itself.
                outcome = error
            wire.send(sys.stdout.buffer, pickle.dumps(outcome))
            sys.stdout.buffer.flush()
    os._exit(0)  # nobody is left to flush a reply to


if __name__ == "__main__":
    from sentinel.index import parser_pool  # or its classes would be pickled as those of `__main__`

    parser_pool.serve(Path(sys.argv[1]))
