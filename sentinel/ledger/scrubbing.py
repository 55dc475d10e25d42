"""Clears the ledger's files of the copies that erased bodies leave behind.

Deleting a row is not enough, even with `secure_delete`: when SQLite rebalances a tree it leaves old copies of cells in
the unused part of pages. So the file is rebuilt, and then the WAL is emptied.
"""

import sqlite3
from contextlib import suppress
from pathlib import Path

from sentinel.ledger import database
from sentinel.ledger.keys import sync_folder

MARKER = "scrub-pending"


class Scrubber:
    def __init__(self, store: Path, connection: sqlite3.Connection) -> None:
        self._marker, self._db = store / MARKER, connection
        self.pending = self._rebuild_due = self._marker.exists()
        self._rebuilt = False

    def expect_erasure(self) -> None:
        """Leave a durable note first, so that the work is taken up again after a crash."""
        self._marker.touch(0o600)
        sync_folder(self._marker.parent)
        self.pending, self._rebuild_due, self._rebuilt = True, True, False

    def advance(self) -> None:
        """Do what can be done now. Call it only when no erasure is waiting to be committed."""
        if self._rebuild_due:
            self._rebuild_due = False
            try:
                self._db.execute("VACUUM")
                self._rebuilt = True
            except sqlite3.DatabaseError:
                # Too costly to try at every commit, so it waits for the next start or erasure. Give the room back.
                database.empty_wal(self._db)
        if self.pending and self._rebuilt and database.empty_wal(self._db):
            self.pending = False
            with suppress(OSError):  # a marker that stays costs only another rebuild
                self._marker.unlink()
