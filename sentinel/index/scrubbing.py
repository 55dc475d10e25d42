"""Clears the index's file, and those beside it, of the copies that erased rows leave behind."""

import shutil
import sqlite3
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path

from sentinel.index import schema
from sentinel.ledger.scrubbing import Scrubber
from sentinel.system.safe_files import sync_folder

WORDS = f"{schema.FILE_NAME}.text"  # the search index
_SCRUBBED = (schema.FILE_NAME, WORDS)
_PENDING = "-scrub-pending"
_LEAST_ROOM = 64 << 10


def mark_of(db: sqlite3.Connection) -> int:
    """The last erasure that the file has taken in."""
    return int(db.execute("PRAGMA application_id").fetchone()[0])


def mark(db: sqlite3.Connection, erasure: int) -> None:
    db.execute(f"PRAGMA application_id = {erasure}")


def expect_erasure(store: Path, index: sqlite3.Connection, files: Collection[int], before: int, last: int) -> None:
    """Notes that a scrub is due, and takes the files that lost text out of the search index.

    Call it before the index goes from the mark `before` to the mark `last`. It removes the other files beside the
    index.
    """
    Scrubber(store, index, schema.FILE_NAME + _PENDING).expect_erasure("now")
    kept = _SCRUBBED if _forget_words(store, files, before, last) else (schema.FILE_NAME,)
    for path in store.glob(f"{schema.FILE_NAME}.*"):
        if path.name.partition("-")[0] not in kept:
            remove(path)
    sync_folder(store)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)  # a process that is being ended may still be at work there
    else:
        path.unlink(missing_ok=True)


def _forget_words(store: Path, files: Collection[int], before: int, last: int) -> bool:
    with suppress(sqlite3.DatabaseError), closing(_open(store / WORDS)) as db, db:  # it is missing, busy or damaged
        Scrubber(store, db, WORDS + _PENDING).expect_erasure("now")
        db.execute("BEGIN IMMEDIATE")
        if before <= mark_of(db) <= last:
            for table in ("words", "done", "secrets", "searched"):
                db.executemany(f"DELETE FROM {table} WHERE file = ?", zip(files))
            mark(db, last)
            return True
    return False


def is_scrub_pending(store: Path) -> bool:
    return any((store / (name + _PENDING)).exists() for name in _SCRUBBED)


def scrub(store: Path) -> bool:
    """Scrubs what is pending. False if that fails. A scrub stays pending while a reader has an old snapshot open."""
    if (store / (WORDS + _PENDING)).exists() and not _scrub(store, WORDS):
        for path in store.glob(f"{WORDS}*"):
            path.unlink(missing_ok=True)
    return not is_scrub_pending(store) or _scrub(store, schema.FILE_NAME) is not None


def _scrub(store: Path, name: str) -> bool | None:
    """Scrubs one database. Returns whether the scrub is finished, or None if it failed."""
    with suppress(sqlite3.DatabaseError), closing(db := _open(store / name)):
        # Searches write their words without the index's lock, so they are kept out.
        if name == WORDS:
            db.execute("PRAGMA locking_mode = EXCLUSIVE")
            db.executescript("BEGIN EXCLUSIVE; COMMIT")
        scrubber = Scrubber(store, db, name + _PENDING)
        try:
            scrubber.advance()
        finally:
            db.close()
            scrubber.close()
        # With no room, the WAL cannot move into the file, however long one waits.
        is_stuck = scrubber.has_failed or (scrubber.pending and shutil.disk_usage(store).free < _LEAST_ROOM)
        return None if is_stuck else not scrubber.pending
    return None


def _open(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True, isolation_level=None, timeout=0.2)
