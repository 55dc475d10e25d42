"""The index's file: whether it fits the ledger, and how it is opened, locked and replaced."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from enum import Enum
from pathlib import Path

from sentinel.index import backlog, schema
from sentinel.ledger.reader import Reader
from sentinel.system.sqlite_files import is_circumstance, read_only

FOREIGN = "The index describes entries that the ledger does not hold: one was altered, replaced or rolled back."


class Fit(Enum):
    ABSENT = "missing, of another version, or older than an erasure"
    DAMAGED = "damaged"
    FOREIGN = "of entries that the ledger does not hold"
    BEHIND = "behind"
    CURRENT = "current"


def fit(store: Path, ledger: Reader) -> Fit:
    path = store / schema.FILE_NAME
    if not path.exists():
        return Fit.ABSENT
    try:
        with closing(read_only(path)) as db:
            if db.execute("PRAGMA user_version").fetchone() != (schema.VERSION,):
                return Fit.ABSENT
            rows = db.execute("SELECT upto, leaf FROM progress").fetchall()
            outdated = is_outdated(db, ledger)
    except sqlite3.DatabaseError as error:
        return Fit.ABSENT if is_circumstance(error) else Fit.DAMAGED
    if len(rows) != 1 or not isinstance(rows[0][0], int):
        return Fit.DAMAGED
    upto, leaf = rows[0]
    if upto and (leaf is None or ledger.leaf(upto - 1) != leaf):
        return Fit.FOREIGN
    return Fit.ABSENT if outdated else Fit.CURRENT if upto == ledger.size() else Fit.BEHIND


def is_outdated(db: sqlite3.Connection, ledger: Reader) -> bool:
    """An erasure changes what earlier entries say, so an index is marked with the last one before it was begun."""
    return bool(db.execute("PRAGMA application_id").fetchone() != (_mark(ledger),))


def _mark(ledger: Reader) -> int:
    return ledger.last_erasure() % 2**31


@contextmanager
def locked(store: Path, *, wait: bool) -> Iterator[bool]:
    """Yields whether this process is now the index's only writer."""
    with ExitStack() as cleanup:
        try:
            descriptor = os.open(store / "index.lock", os.O_RDWR | os.O_CREAT, 0o600)
            cleanup.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except OSError:
            if wait:
                raise
            yield False
        else:
            yield True


def writable(store: Path, ledger: Reader) -> sqlite3.Connection:
    """Begins a new index in the place of one that does not fit. The caller holds the lock."""
    path = store / schema.FILE_NAME
    if fit(store, ledger) not in (Fit.BEHIND, Fit.CURRENT):
        discard(store)
        unfinished = store / f"{schema.FILE_NAME}.new"
        os.close(os.open(unfinished, os.O_CREAT | os.O_EXCL, 0o600))
        with closing(sqlite3.connect(unfinished, isolation_level=None)) as db:
            db.execute("PRAGMA synchronous = OFF")
            with db:
                db.execute("BEGIN")
                schema.create(db)
            db.execute(f"PRAGMA application_id = {_mark(ledger)}")
            db.execute("PRAGMA synchronous = FULL")
            db.execute("PRAGMA journal_mode = WAL")
        unfinished.rename(path)
    db = sqlite3.connect(path, isolation_level=None)
    # A power cut may cost the last commits, which are then derived again.
    for pragma in (
        "synchronous = NORMAL",
        "trusted_schema = OFF",
        "cache_size = -16384",
        "journal_size_limit = 8388608",
    ):
        db.execute(f"PRAGMA {pragma}")
    return db


def discard(store: Path) -> None:
    for leftover in store.glob(f"{schema.FILE_NAME}*"):
        leftover.unlink(missing_ok=True)


def temporary() -> sqlite3.Connection:
    db = sqlite3.connect("", isolation_level=None)
    db.execute("PRAGMA cache_size = -32768")
    schema.create(db)
    return db


def readable(store: Path, ledger: Reader, *, maintained: bool, whole: bool = False) -> sqlite3.Connection:
    """An index that is up to date, or that somebody else (`maintained`) is bringing up to date.

    Only the second may have a backlog, and not if it is to be `whole`.
    """
    db = _caught_up(store, ledger, maintained)
    if (maintained and not whole) or backlog.is_empty(db):
        return db
    from sentinel.index.builder import Builder  # the parsers are slow to import

    # Only the ledger's writer can seal orders, so a copy does without them.
    with closing(db):
        db.backup(copy := sqlite3.connect("", isolation_level=None))
    with closing(Builder(copy, ledger)) as builder:
        builder.parse_backlog()
    return copy


def _caught_up(store: Path, ledger: Reader, maintained: bool) -> sqlite3.Connection:
    state = fit(store, ledger)
    if state is Fit.CURRENT or (maintained and state is Fit.BEHIND):
        db = read_only(store / schema.FILE_NAME)
        # One that is still being rebuilt after an erasure would seem to have lost findings.
        if not (erasure := ledger.last_erasure()) or db.execute("SELECT upto FROM progress").fetchone()[0] > erasure:
            return db
        db.close()
    from sentinel.index.builder import Builder  # the parsers are slow to import

    # A foreign one is evidence, which the next start seals.
    if not maintained and state is not Fit.FOREIGN and os.stat(store).st_uid == os.geteuid():
        with locked(store, wait=False) as mine:
            if mine:
                with closing(writable(store, ledger)) as db, closing(Builder(db, ledger)) as builder:
                    builder.catch_up(ledger.size())
                return read_only(store / schema.FILE_NAME)
    db = temporary()
    with closing(Builder(db, ledger)) as builder:
        builder.catch_up(ledger.size())
    return db
