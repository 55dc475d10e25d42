"""The ledger's SQLite file: its schema, its format version, how it is opened, and what its errors mean."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sentinel.config.store import LEDGER_NAME
from sentinel.model.errors import SentinelError, Tampered
from sentinel.model.text import printable, shorten
from sentinel.system.sqlite_files import READ_ERRORS, is_circumstance

FORMAT_VERSION = 2  # format 1 has the same tables, and fewer kinds of record
APPLICATION_ID = 0x534E544C  # "SNTL"
PAGE = 4096
LOWEST_STORED_LEVEL = 4  # lower nodes are recomputed from at most eight leaves

SCHEMA = (
    "CREATE TABLE logs (first INTEGER PRIMARY KEY, key TEXT NOT NULL, checkpoint TEXT NOT NULL)",
    "CREATE TABLE streams (number INTEGER PRIMARY KEY, id BLOB NOT NULL UNIQUE)",
    "CREATE TABLE entries (number INTEGER PRIMARY KEY, time INTEGER NOT NULL, kind INTEGER NOT NULL,"
    " stream INTEGER NOT NULL, position INTEGER NOT NULL, commitment BLOB NOT NULL,"
    " offset INTEGER NOT NULL, size INTEGER NOT NULL)",
    "CREATE INDEX entries_by_stream ON entries (stream, offset)",
    "CREATE INDEX entries_by_kind ON entries (kind) WHERE kind != 5",
    "CREATE TABLE bodies (entry INTEGER PRIMARY KEY, salt BLOB NOT NULL, codec INTEGER NOT NULL,"
    " base INTEGER, data BLOB NOT NULL)",
    "CREATE TABLE nodes (log INTEGER NOT NULL, level INTEGER NOT NULL, position INTEGER NOT NULL,"
    " hash BLOB NOT NULL, PRIMARY KEY (log, level, position)) WITHOUT ROWID",
)
_WRITING = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "fullfsync = ON",
    "journal_size_limit = 8388608",
    "secure_delete = FAST",  # ON would put a page into the WAL for each that is freed
)
_TREE_PAGES = 128 << 10  # bytes of table and index pages that even the smallest commit may change
_CACHE = 2 << 20  # SQLite has already written whatever did not fit into its cache


def explain(error: Exception) -> Exception:
    """Returns Tampered for damage, SentinelError for a fault of the machine, and our own bugs unchanged."""
    if isinstance(error, sqlite3.ProgrammingError):
        return error
    detail = shorten(printable(str(error)), 200)
    if is_circumstance(error):
        return SentinelError(f"Cannot read the ledger: {detail}.")
    return Tampered(f"The ledger is damaged: {detail}.")


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except READ_ERRORS as error:
        raise explain(error) from None


def writable(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, isolation_level=None)
    for pragma in _WRITING:
        connection.execute(f"PRAGMA {pragma}")
    return connection


def create_schema(connection: sqlite3.Connection) -> None:
    for statement in SCHEMA:
        connection.execute(statement)
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def raise_format(connection: sqlite3.Connection) -> None:
    """Sets the format version. Call it in each commit, so that an older Sentinel never misreads the store."""
    if connection.execute("PRAGMA user_version").fetchone() != (FORMAT_VERSION,):
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def set_wal_aside(store: Path, now: int) -> None:
    """Renames a deleted ledger's WAL, which may be evidence, so that SQLite cannot replay it into a new ledger."""
    if (wal := store / f"{LEDGER_NAME}-wal").exists():
        wal.rename(store / f"orphan-{now}.wal")
    (store / f"{LEDGER_NAME}-shm").unlink(missing_ok=True)


def check_format(connection: sqlite3.Connection) -> None:
    (application,) = connection.execute("PRAGMA application_id").fetchone()
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if application == APPLICATION_ID and version > FORMAT_VERSION:
        raise SentinelError(
            f"The store has format {version}, and this Sentinel reads up to format {FORMAT_VERSION}. Upgrade it."
        )
    schema = {sql for (sql,) in connection.execute("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL")}
    # An added trigger, view or index could make queries lie.
    if application != APPLICATION_ID or version < 1 or schema != set(SCHEMA):
        raise Tampered(f"{LEDGER_NAME} does not have the tables of a Sentinel ledger.")


def try_wal(ledger: Path, size: int) -> None:
    """Raises OSError unless the WAL can durably grow by a commit of that size. Call it within the transaction.

    SQLite holds no lock on the WAL itself, so closing it drops none, and it takes no NULs for a frame.
    """
    descriptor = os.open(f"{ledger}-wal", os.O_WRONLY | os.O_APPEND)
    end = os.fstat(descriptor).st_size
    try:
        filler = bytes(_TREE_PAGES + min(size, _CACHE))
        while filler:
            filler = filler[os.write(descriptor, filler) :]
        os.fsync(descriptor)
    finally:
        try:
            os.ftruncate(descriptor, end)
        finally:
            os.close(descriptor)
