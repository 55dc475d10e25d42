"""Clears the ledger's files of the copies that erased bodies leave behind, and gives their room back.

Deleting a row is not enough: SQLite leaves old copies of cells in free pages, in the unused part of other pages and in
its WAL. `secure_delete` and VACUUM would each write as much as they clear, so the file is cleared in place.
"""

import os
import shutil
import sqlite3
import struct
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from sentinel.system.safe_files import sync, sync_folder
from sentinel.system.sqlite_files import empty_wal

MARKER = "scrub-pending"
# `later`: more erasures follow. `free`: only the free pages, which takes no time in proportion to the store. For that
# the caller has just called `Reader.check_pages`, which does.
Scrub = Literal["now", "later", "free", "no"]
_STEPS = 1000  # of SQLite's virtual machine, which copies a row in a few


class Scrubber:
    """Scrubs the ledger or, with another `marker`, a file that is derived from it."""

    def __init__(self, store: Path, connection: sqlite3.Connection, marker: str = MARKER) -> None:
        self._store, self._marker, self._db = store, store / marker, connection
        self.pending = self._due = self._whole = self._marker.exists()
        self.alive: Callable[[], None] = lambda: None  # called now and then during a scrub, which can take minutes
        self._descriptor: int | None = None
        self._path = Path(connection.execute("PRAGMA database_list").fetchone()[2])
        self._file = self._path.stat()  # the one that the connection has open

    def close(self) -> None:
        """Call this after closing the connection: closing any descriptor drops the process's locks on the file."""
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def expect_erasure(self, scrub: Scrub) -> None:
        """Writes a durable marker before an erasure, so that the scrub is resumed after a crash."""
        self._marker.touch(0o600)
        sync_folder(self._marker.parent)
        self.pending, self._due, self._whole = True, scrub != "later", self._whole or scrub != "free"

    @property
    def has_failed(self) -> bool:
        return self.pending and not self._due

    def retry(self) -> None:
        self._due = self.pending

    def advance(self) -> None:
        """Scrubs if a scrub is due and the WAL can be emptied. Call it only when no erasure awaits its commit."""
        # Until the WAL is empty, a reader may still need the pages that are now free.
        if not (self.pending and empty_wal(self._db) and self._due):
            return
        self._due = False
        try:
            self._clear()
        except (OSError, ValueError, IndexError, struct.error, sqlite3.DatabaseError):
            return  # `erase` says so. Too costly to try at every commit, so it waits for the next start or erasure.
        if self._whole:
            self._shrink()
        self.pending = self._whole = False
        with suppress(OSError):  # a marker that stays costs only another scrub
            # Or a power cut could bring back the WAL, and the old bytes in its pages. SQLite holds no lock on it.
            with open(f"{self._path}-wal", "rb") as wal:
                sync(wal)
            sync_folder(self._store)  # an earlier WAL may have been removed only just now
            self._marker.unlink()

    def _clear(self) -> None:
        from sentinel.ledger.unused_bytes import Pages  # brings in ctypes

        if self._descriptor is None:
            self._descriptor = os.open(self._path, os.O_RDWR)
        if not os.path.samestat(os.fstat(self._descriptor), self._file):
            raise ValueError("another file has taken the ledger's place")
        self._db.execute("PRAGMA shrink_memory")  # so that what is checked is the file, and not the cache
        if self._whole and self._run("PRAGMA quick_check(1)") != [("ok",)]:
            raise ValueError("the ledger is damaged")
        pages = Pages(self._descriptor, self.alive)
        if self._whole:
            pages.clear_unused(int(root) for (root,) in self._run("SELECT rootpage FROM sqlite_master"))
        pages.release_free()
        os.fsync(self._descriptor)
        self._db.execute("PRAGMA shrink_memory")  # or SQLite would write its cached pages back, with their old bytes

    def _shrink(self) -> None:
        """Runs VACUUM if over a quarter of the pages are free, since a copy of the file would fill in its holes."""
        count, free, size = map(self._number, ("page_count", "freelist_count", "page_size"))
        with suppress(sqlite3.DatabaseError, OSError):  # then the file stays as long as it is
            if free > count // 4 and shutil.disk_usage(self._store).free > 4 * (count - free) * size:
                self._run("VACUUM")
        empty_wal(self._db)

    def _number(self, pragma: str) -> int:
        return int(self._db.execute(f"PRAGMA {pragma}").fetchone()[0])

    def _run(self, statement: str) -> list[tuple[int | str, ...]]:
        self._db.set_progress_handler(self.alive, _STEPS)
        try:
            return self._db.execute(statement).fetchall()
        finally:
            self._db.set_progress_handler(None, 0)
