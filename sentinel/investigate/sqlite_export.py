"""Writes the SQLite export: linked tables with full-text search. docs/sqlite-export.md describes them."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterable
from contextlib import closing
from typing import IO

from sqlite_utils import Database

from sentinel import __version__
from sentinel.investigate.records import TableRows
from sentinel.model import clock
from sentinel.model.errors import SentinelError

# Each table follows those that it links to. Datasette labels a link with the `name` of the row that it leads to.
_TABLES = {
    "sessions": "id name agent project trust last_active",
    "files": "id name session agent role present generations bytes",
    "calls": "id name session time tool command arguments verdict reason agent evidence",
    "findings": "id kind severity open time summary session explanation count last raised agent commands paths"
    " lost_records changed_records actor_pid actor_command actor_call guess inferred drill"
    " acknowledged acknowledged_by note false_alarm evidence",
    "turns": "id session time kind text tool call removed fate finding file generation line",
    "finding_sessions": "finding session",
    "finding_files": "finding file",
    "finding_calls": "finding call",
    "processes": "id time end command status session call parent depth pid ppid own unrecorded agent evidence",
    "file_changes": "id time text path file session call pid agent evidence",
    "footprint": "id time action target source sensitive sent files program session call pid own agent evidence",
    "gaps": "id time end text evidence",
    "about": "name value",
}
# A column means the same in every table that has it. Those that are not named here hold text.
_LINKS = {
    "session": "sessions",
    "file": "files",
    "call": "calls",
    "actor_call": "calls",
    "finding": "findings",
    "parent": "processes",
}
_NUMBERS = {
    *"id generations bytes generation line count lost_records changed_records actor_pid pid ppid status depth".split(),
    *"present removed open inferred drill false_alarm own unrecorded sensitive sent files".split(),
    *_LINKS,
}
_INDEXED = {"time", "name", "kind", "verdict", "removed", *_LINKS}
_SEARCHED = {
    "sessions": "name project",
    "files": "name",
    "turns": "text",
    "calls": "command arguments",
    "findings": "summary commands actor_command note",
    "processes": "command",
    "file_changes": "text",
    "footprint": "target",
}
_ARGUMENTS = (
    "UPDATE calls SET arguments = (SELECT substr(text, 1, 1000) FROM turns INDEXED BY idx_turns_call"
    " WHERE call = calls.id AND kind = 'call') WHERE command IS NULL"
)


def write(batches: Iterable[TableRows], out: IO[bytes], redacted: bool) -> dict[str, int]:
    """Writes the database, by way of a temporary file, and returns how many rows each table has."""
    descriptor, path = tempfile.mkstemp(prefix="sentinel-")
    try:
        with open(descriptor, "rb") as built, closing(sqlite3.connect(path)) as connection:
            connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            os.unlink(path)  # with no journal it needs no name, and even a kill then leaves nothing behind
            counts = _fill(Database(connection, execute_plugins=False), batches, redacted)
            shutil.copyfileobj(built, out)
    except sqlite3.OperationalError as error:
        folder = tempfile.gettempdir()
        raise SentinelError(f"Cannot build the database in {folder}: {error}. TMPDIR names another folder.") from None
    return counts


def _fill(db: Database, batches: Iterable[TableRows], redacted: bool) -> dict[str, int]:
    for name, columns in _TABLES.items():
        _create(db, name, columns.split())
    about = {"version": __version__, "made": clock.rfc3339(clock.now()), "redacted": "yes" if redacted else "no"}
    db.table("about").insert_all({"name": name, "value": value} for name, value in about.items())
    for batch in batches:
        db.table(batch.table).insert_all([list(batch.columns), *batch.rows], batch_size=len(batch.rows))
    for name, columns in _TABLES.items():
        _link(db, name, columns.split())
    with db.conn:
        db.execute(_ARGUMENTS)
    for name, columns in _SEARCHED.items():
        db.table(name).enable_fts(columns.split())
    db.analyze()
    db.conn.commit()
    return {name: db.table(name).count for name in _TABLES if name != "about"}


def _create(db: Database, name: str, columns: list[str]) -> None:
    db.table(name).create(
        {column: int if column in _NUMBERS else str for column in columns},
        pk="id" if "id" in columns else None,
        foreign_keys=[(column, _LINKS[column], "id") for column in columns if column in _LINKS],
    )


def _link(db: Database, name: str, columns: list[str]) -> None:
    """Drops each link to a row that the filters left out, and makes the indexes."""
    for column in columns:
        if other := _LINKS.get(column):
            change = f"UPDATE {name} SET {column} = NULL" if "id" in columns else f"DELETE FROM {name}"
            with db.conn:
                db.execute(f"{change} WHERE {column} NOT IN (SELECT id FROM {other})")
        if column in _INDEXED:
            db.table(name).create_index([column])
