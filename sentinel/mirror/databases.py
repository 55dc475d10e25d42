"""Reads another program's SQLite file without locking or changing it: from a private copy."""

import os
import sqlite3
import tempfile
from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from sentinel.mirror.opening import Missing, Unreadable, fingerprint_of, open_item
from sentinel.mirror.roots import Item
from sentinel.model.entries import MAX_BODY
from sentinel.model.files import Fingerprint

SIDE_SUFFIX = "-wal"
_WAL_HEADER = 32
_ATTEMPTS = 5


class Unsettled(Exception):
    """The database was checkpointed during every attempt to copy it."""


def state_of(item: Item) -> tuple[Fingerprint | None, ...]:
    return tuple(_fingerprint(item.path + suffix) for suffix in ("", SIDE_SUFFIX))


def private_copy(item: Item, owner: int, scratch: Path, cleanup: ExitStack) -> Generator[int, None, sqlite3.Connection]:
    """A connection to a consistent copy, which `cleanup` removes. Raises as `open_item` does."""
    scratch.mkdir(mode=0o700, exist_ok=True)
    copy = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=scratch))) / "copy.db"
    for _ in range(_ATTEMPTS):
        if (yield from _copy(item, owner, copy)):
            connection = sqlite3.connect(copy)
            cleanup.callback(connection.close)
            connection.execute("PRAGMA trusted_schema = OFF")
            connection.execute("PRAGMA query_only = ON")
            return connection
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
