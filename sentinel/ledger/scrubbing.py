"""Clears the ledger's files of the copies that erased bodies leave behind.

Deleting a row is not enough, even with `secure_delete`: when SQLite rebalances a tree it leaves old copies of cells in
the unused part of pages. So the file is rebuilt, and then the WAL is emptied.
"""

import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sentinel.ledger import database
from sentinel.ledger.keys import sync_folder

MARKER = "scrub-pending"
_STEPS = 1000  # of SQLite's virtual machine, which copies a row in a few


class Scrubber:
    def __init__(self, store: Path, connection: sqlite3.Connection) -> None:
        self._marker, self._db = store / MARKER, connection
        self.pending = self._rebuild_due = self._marker.exists()
        self.alive: Callable[[], None] | None = None  # called now and then during a rebuild, which can take minutes
        self.rebuilt = False

    def expect_erasure(self, *, last: bool = True) -> None:
        """Leave a durable note first, so that the work is taken up again after a crash. It waits for the `last`."""
        self._marker.touch(0o600)
        sync_folder(self._marker.parent)
        self.pending, self._rebuild_due, self.rebuilt = True, last, False

    def retry(self) -> None:
        """There may be room for a rebuild now."""
        self._rebuild_due = self.pending and not self.rebuilt

    def advance(self) -> None:
        """Do what can be done now. Call it only when no erasure is waiting to be committed."""
        if self._rebuild_due:
            self._rebuild_due = False
            self._db.set_progress_handler(self.alive, _STEPS)
            try:
                self._db.execute("VACUUM")
                self.rebuilt = True
            except sqlite3.DatabaseError:
                # Too costly to try at every commit, so it waits for the next start or erasure. Give the room back.
                database.empty_wal(self._db)
            finally:
                self._db.set_progress_handler(None, 0)
        if self.pending and self.rebuilt and database.empty_wal(self._db):
            self.pending = False
            with suppress(OSError):  # a marker that stays costs only another rebuild
                self._marker.unlink()
