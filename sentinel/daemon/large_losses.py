"""Compares the versions of files that lost records, smallest first. A slow comparison runs in a child process."""

import math
import pickle
import select
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from sentinel.agents.framing import Record as Line
from sentinel.detect.tampering import losses, notices
from sentinel.detect.tampering.loss_findings import Weighed
from sentinel.index import schema
from sentinel.index.files import File
from sentinel.index.notices import Notice
from sentinel.index.record import Record
from sentinel.index.round import Round
from sentinel.ledger.reader import Reader
from sentinel.model.clock import MINUTE, SECOND
from sentinel.model.errors import SentinelError, Tampered, describe
from sentinel.model.runs import Horizon
from sentinel.system.children import Child, Children, end_with_parent, read_job
from sentinel.system.sqlite_files import read_only

_LARGE = 64 << 20
_LOSS_SECONDS, _ROUND_SECONDS = 1, 2  # of processor time
_PROCESSES = 4
_LINES_BETWEEN_LOOKS = 64  # between two checks of the deadline
Setting = Callable[[str, str], bytes | None]


class _TooLong(BaseException):
    """Ends a comparison that passed its deadline. It is not an `Exception`, since the parsers catch those."""


class _Timed(Record):
    deadline = math.inf

    def weigh(self, round: Round, notice: Notice) -> Weighed | None:
        """The deadline ends with the call, since its result and the round's caches go on reading from this record."""
        untimed, round.record, self.deadline = round.record, self, time.thread_time() + _LOSS_SECONDS
        try:
            return losses.weigh(round, notice)
        finally:
            round.record, self.deadline = untimed, math.inf

    def lines(self, file: File, generation: int) -> Iterator[Line]:
        for count, line in enumerate(super().lines(file, generation)):
            if count % _LINES_BETWEEN_LOOKS == 0 and time.thread_time() > self.deadline:
                raise _TooLong
            yield line


class LargeLosses:
    def __init__(self, store: Path, db: sqlite3.Connection, ledger: Reader) -> None:
        self._store, self._db, self._ledger = store, db, ledger
        self._long: set[int] = set()  # the notice entries of the losses that need a child process
        self._running: dict[int, Child] = {}
        self._children = Children()
        self.unfinished = False  # the last round left some losses for later

    def close(self) -> None:
        self._children.close()

    def weigh(self, round: Round, lost: Sequence[Notice]) -> list[tuple[Notice, Weighed | None]]:
        """Returns the finished comparisons, in the order of `lost`. A scan's final round finishes them all."""
        if round.horizon.final or not lost:
            self.unfinished = bool(self._long)
            return notices.weigh_all(round, lost)
        sizes = {notice.entry: _size(round, notice) for notice in lost}
        timed, began, failed = _Timed(self._db, self._ledger), time.thread_time(), 0
        done: dict[int, Weighed | None] = {}
        for notice in sorted(lost, key=lambda each: sizes[each.entry]):
            try:
                if notice.entry in self._long or sizes[notice.entry] > _LARGE:
                    done |= self._in_child(round, notice)
                elif time.thread_time() - began < _ROUND_SECONDS:
                    done[notice.entry] = timed.weigh(round, notice)
                else:
                    round.wait(round.horizon.time)
            except _TooLong:
                done |= self._in_child(round, notice)
            except Tampered:
                raise
            except Exception as error:  # A file that defeats the comparison must not hide the loss of another.
                round.failures.append(describe(error))
                round.wait(round.horizon.time + MINUTE)
                failed += 1
        self.unfinished = len(done) + failed < len(lost) or bool(self._long)
        return [(notice, done[notice.entry]) for notice in lost if notice.entry in done]

    def _in_child(self, round: Round, notice: Notice) -> dict[int, Weighed | None]:
        self._long.add(entry := notice.entry)
        if entry not in self._running and len(self._running) < _PROCESSES:
            job = self._store, notice, round.horizon, round.setting
            self._running[entry] = self._children.start(__name__, job=job, nice=5, stdout=subprocess.PIPE)
        output = self._running[entry].stdout if entry in self._running else None
        if not output or not select.select([output], [], [], 0)[0]:
            round.wait(round.horizon.time + SECOND)
            return {}
        try:
            found: Weighed | str | None = pickle.load(output)
        except (EOFError, pickle.UnpicklingError):
            found = "The process that compares two versions of a large file ended."
        self._running.pop(entry).end()
        self._children.supervise()
        self._long.remove(entry)
        if isinstance(found, str):
            raise SentinelError(found)
        return {entry: found and replace(found, file=round.record.file(found.file.id))}


def _size(round: Round, notice: Notice) -> int:
    assert notice.file is not None
    generations = round.record.file(notice.file).history.generations
    return generations[notice.generation - 1].stored + generations[-1].stored


def _weigh(store: Path, notice: Notice, horizon: Horizon, setting: Setting) -> Weighed | str | None:
    try:
        with closing(Reader.open(store)) as ledger, closing(read_only(store / schema.FILE_NAME)) as db:
            if found := losses.weigh(Round(Record(db, ledger), notice.entry, horizon, setting), notice):
                # Drop what depends on this process's connections. The worker has its own copy of the file's history.
                difference = replace(found.difference, lost_from=None, added_from=None)
                found.file.history.generations = []
                found = replace(found, difference=difference)
            return found
    except Exception as error:  # The worker reports it.
        return describe(error)


def main() -> None:
    store, notice, horizon, setting = read_job()
    end_with_parent()
    pickle.dump(_weigh(store, notice, horizon, setting), sys.stdout.buffer)


if __name__ == "__main__":
    main()
