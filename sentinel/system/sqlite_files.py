"""Opens a SQLite file of ours for reading, empties its WAL, and tells its damage from the machine's troubles."""

import os
import shutil
import sqlite3
from pathlib import Path

_SIDE_FILES = 64 << 10
# These say something about the machine. Any other error from a fixed query says that the file is not as we left it.
_CIRCUMSTANCES = frozenset(
    {sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL, sqlite3.SQLITE_INTERRUPT}
    | {sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_FULL}
)
READ_ERRORS = (sqlite3.DatabaseError, UnicodeDecodeError)  # SQLite's own messages quote damaged text


def is_circumstance(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _CIRCUMSTANCES


def read_only(path: Path) -> sqlite3.Connection:
    """Open a database without changing it, also in a folder that cannot be written or on a full disk."""
    uri = path.absolute().as_uri()
    # SQLite needs to create side files to read a WAL database, unless it is told that nobody can be writing.
    frozen = not path.with_name(path.name + "-wal").exists() and (
        not os.access(path.parent, os.W_OK) or shutil.disk_usage(path.parent).free < _SIDE_FILES
    )
    connection = sqlite3.connect(f"{uri}?{'immutable=1' if frozen else 'mode=ro'}", uri=True, isolation_level=None)
    connection.execute("PRAGMA trusted_schema = OFF")
    return connection


def empty_wal(connection: sqlite3.Connection) -> bool:
    """Moves every commit into the main file, without waiting. False if a reader or the disk is in the way."""
    (patience,) = connection.execute("PRAGMA busy_timeout").fetchone()
    connection.execute("PRAGMA busy_timeout = 0")
    try:
        return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    except sqlite3.OperationalError:
        return False  # the commits are safe where they are
    finally:
        connection.execute(f"PRAGMA busy_timeout = {patience}")
