"""Writes each session of OpenCode's database as lines: the session, then each message followed by its parts.

Only the columns named here are read. Titles, costs and times of update are left out, as is a message's summary of
file diffs, since OpenCode restates them all the time.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from urllib.parse import quote

import msgspec

from sentinel.model.text import to_text

_TABLES = ("session", "message", "part", "session_message")
_SESSION_COLUMNS = ("id", "parent_id", "directory", "version", "time_created", "revert")
_COLUMNS = {*_SESSION_COLUMNS, "data", "session_id", "message_id", "seq"}
_COMPUTED = 2  # what `table_xinfo` says of a column that is generated when it is read
_MESSAGE = (
    "iif(json_valid(data), iif(json_type(data, '$.summary') = 'object', json_remove(data, '$.summary'), data), data)"
)
_MESSAGES = f"SELECT id, CAST({_MESSAGE} AS BLOB) FROM message WHERE session_id = ? ORDER BY time_created, id"
_PARTS = "SELECT id, CAST(data AS BLOB) FROM part WHERE message_id = ? ORDER BY id"
_STRAY_PARTS = (
    "SELECT id, message_id, CAST(data AS BLOB) FROM part WHERE session_id = ?"
    " AND NOT EXISTS (SELECT 1 FROM message WHERE message.id = part.message_id) ORDER BY id"
)
_NEWER_MESSAGES = "SELECT id, CAST(data AS BLOB) FROM session_message WHERE session_id = ? ORDER BY seq, id"


def sessions(database: sqlite3.Connection) -> Iterator[tuple[str, Iterable[bytes]]]:
    database.text_factory = to_text
    if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
        return  # it has just been created
    tables = {name: stored for name in _TABLES if (stored := _stored_columns(database, name))}
    if missing := {"session", "message", "part"} - tables.keys():
        raise ValueError(f"it has no table named {min(missing)}")
    columns = [name for name in _SESSION_COLUMNS if name in tables["session"] or name == "id"]
    for values in database.execute(f"SELECT {', '.join(columns)} FROM session ORDER BY id"):
        header = {"type": "session", **dict(zip(columns, values, strict=True))}
        yield quote(str(values[0]), safe="") + ".jsonl", _lines(database, header, "session_message" in tables)


def _stored_columns(database: sqlite3.Connection, name: str) -> set[str]:
    """Empty if there is no such table. A view, a virtual table or a formula could read credentials, or never end."""
    # A forged schema can list a table beside a view of the same name, and SQLite then uses the first.
    query = (
        "SELECT sql LIKE 'CREATE TABLE %' FROM sqlite_master WHERE lower(CAST(name AS TEXT)) = ?"
        " AND sql NOT LIKE 'CREATE TRIGGER %'"  # a trigger may share its table's name
    )
    if not (plain := database.execute(query, (name,)).fetchall()):
        return set()
    if plain != [(1,)]:
        raise ValueError(f"it has no table named {name}, but something else of that name")
    columns = {row[1].lower(): row[6] for row in database.execute(f"PRAGMA table_xinfo({name})")}
    if computed := [column for column, kind in columns.items() if kind == _COMPUTED and column in _COLUMNS]:
        raise ValueError(f"its column {name}.{computed[0]} is computed, not stored")
    return set(columns)


def _lines(database: sqlite3.Connection, header: dict[str, object], newer: bool) -> Iterator[bytes]:
    yield msgspec.json.encode(header) + b"\n"
    session, message = header["id"], None
    for message, data in database.execute(_MESSAGES, (session,)):
        yield _line(data, type="message", id=message)
        for part, data in database.execute(_PARTS, (message,)):
            yield _line(data, type="part", id=part, message=message)
    for part, owner, data in database.execute(_STRAY_PARTS, (session,)):
        yield _line(data, type="part", id=part, message=owner)
    if newer and message is None:
        for identity, data in database.execute(_NEWER_MESSAGES, (session,)):
            yield _line(data, type="session_message", id=identity)


def _line(data: bytes | None, **columns: object) -> bytes:
    """The stored JSON goes in as it is, so that a damaged value is sealed too."""
    return msgspec.json.encode({**columns, "data": msgspec.Raw((data or b"null").replace(b"\n", b" "))}) + b"\n"
