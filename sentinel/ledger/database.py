"""The ledger's SQLite file: its schema, its format version, and how it is opened."""

import os
import sqlite3
from pathlib import Path

from sentinel.model.errors import SentinelError, Tampered

FORMAT_VERSION = 1
APPLICATION_ID = 0x534E544C  # "SNTL"
FILE_NAME = "ledger.db"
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


def read_only(path: Path) -> sqlite3.Connection:
    """Open a database without changing it, also in a folder that cannot be written."""
    uri = path.absolute().as_uri()
    # SQLite needs to create side files to read a WAL database, unless it is told that nobody can be writing.
    frozen = not os.access(path.parent, os.W_OK) and not path.with_name(path.name + "-wal").exists()
    connection = sqlite3.connect(f"{uri}?{'immutable=1' if frozen else 'mode=ro'}", uri=True, isolation_level=None)
    connection.execute("PRAGMA trusted_schema = OFF")
    return connection


def writable(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, isolation_level=None)
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON", "journal_size_limit = 8388608"):
        connection.execute(f"PRAGMA {pragma}")
    return connection


def create_schema(connection: sqlite3.Connection) -> None:
    for statement in SCHEMA:
        connection.execute(statement)
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def check_format(connection: sqlite3.Connection, path: Path) -> None:
    try:
        (application,) = connection.execute("PRAGMA application_id").fetchone()
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if application == APPLICATION_ID and version > FORMAT_VERSION:
            raise SentinelError(
                f"{path.parent} has store format {version}, and this Sentinel reads up to {FORMAT_VERSION}. Upgrade it."
            )
        schema = {sql for (sql,) in connection.execute("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL")}
    except sqlite3.OperationalError as error:
        raise SentinelError(f"Cannot read {path}: {error}.") from None
    except (sqlite3.DatabaseError, UnicodeError) as error:
        raise Tampered(f"{path} is damaged: {error}.") from None
    # An added trigger, view or index could make queries lie.
    if (application, version) != (APPLICATION_ID, FORMAT_VERSION) or schema != set(SCHEMA):
        raise Tampered(f"{path} does not have the tables of a Sentinel ledger.")
