"""Reads another program's SQLite file without locking or changing it: from a private copy."""

import os
import sqlite3
import tempfile
import time
from collections.abc import Generator, Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO

from sentinel.mirror.opening import Missing, Unreadable, fingerprint_of, open_item
from sentinel.mirror.roots import Item
from sentinel.model.entries import MAX_BODY
from sentinel.model.files import Fingerprint

SIDE_SUFFIX = "-wal"
_WAL_HEADER = 32
_ATTEMPTS = 5
_TURN_SECONDS = 0.005
_STALL_SECONDS, _SCANNED_A_SECOND = 1, 200 << 20  # of processor time from one row to the next, and more by its size
_STEPS = 1000  # of SQLite's, between two looks at the time
_GROWTH, _LEAST_ROOM = 16, 1 << 20  # the lines of the smallest rows, with every byte escaped, stay below this


class Unsettled(Exception):
    """The database was checkpointed during every attempt to copy it."""


class Copy:
    """The agent wrote the database. Its queries are held to the work and the output that a file of its size needs."""

    def __init__(self, path: Path) -> None:
        size = sum(each.stat().st_size for each in path.parent.iterdir())
        self._room, self._patience = _LEAST_ROOM + _GROWTH * size, _STALL_SECONDS + size / _SCANNED_A_SECOND
        self._resumed = time.thread_time()
        self.connection = sqlite3.connect(path)
        self.connection.set_progress_handler(lambda: time.thread_time() - self._resumed > self._patience, _STEPS)
        self.connection.execute("PRAGMA trusted_schema = OFF")
        self.connection.execute("PRAGMA query_only = ON")

    def write(self, lines: Iterable[bytes], file: IO[bytes]) -> Generator[int, None, None]:
        """Other files have their turns meanwhile, however slowly the rows come."""
        self.resume()
        turn = time.monotonic()
        for line in lines:
            self._room -= file.write(line)
            if self._room < 0:
                raise Unreadable("its sessions cannot be read: it gives more rows than it can hold")
            if time.monotonic() - turn > _TURN_SECONDS:
                yield 0
                self.resume()
                turn = time.monotonic()
        file.flush()

    def resume(self) -> None:
        """The time that other work took is not the database's."""
        self._resumed = time.thread_time()


def why_unreadable(error: Exception) -> str:
    if isinstance(error, Unreadable):
        return str(error)
    stalled = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_INTERRUPT
    return f"its sessions cannot be read: {'a query on it does not end' if stalled else error}"


def state_of(item: Item) -> tuple[Fingerprint | None, ...]:
    return tuple(_fingerprint(item.path + suffix) for suffix in ("", SIDE_SUFFIX))


def private_copy(item: Item, owner: int, scratch: Path, cleanup: ExitStack) -> Generator[int, None, Copy]:
    """A consistent copy, which `cleanup` removes. Raises as `open_item` does."""
    scratch.mkdir(mode=0o700, exist_ok=True)
    copy = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=scratch))) / "copy.db"
    for _ in range(_ATTEMPTS):
        if (yield from _copy(item, owner, copy)):
            opened = Copy(copy)
            cleanup.callback(opened.connection.close)
            return opened
    raise Unsettled


def _copy(item: Item, owner: int, copy: Path) -> Generator[int, None, bool]:
    """The pair is consistent if the main file did not change and the WAL was not restarted meanwhile."""
    side_copy = copy.with_name(copy.name + SIDE_SUFFIX)
    side_copy.unlink(missing_ok=True)
    with ExitStack() as opened:
        main = open_item(item, owner).descriptor
        opened.callback(os.close, main)
        before = fingerprint_of(os.fstat(main))
        yield from _copy_file(main, copy)
        side = replace(item, name=item.name + SIDE_SUFFIX)
        try:
            wal = open_item(side, owner).descriptor
        except Missing:
            return before == fingerprint_of(os.fstat(main))
        opened.callback(os.close, wal)
        header = os.pread(wal, _WAL_HEADER, 0)
        yield from _copy_file(wal, side_copy)
        return header == os.pread(wal, _WAL_HEADER, 0) and before == fingerprint_of(os.fstat(main))


def _copy_file(descriptor: int, target: Path) -> Generator[int, None, None]:
    try:
        with target.open("wb") as file:
            while chunk := os.pread(descriptor, MAX_BODY, file.tell()):
                file.write(chunk)
                yield len(chunk)
    except OSError as error:
        raise Unreadable(f"it cannot be copied: {error.strerror}") from None


def _fingerprint(path: str) -> Fingerprint | None:
    try:
        return fingerprint_of(os.stat(path))
    except OSError:
        return None  # opening it will say why
