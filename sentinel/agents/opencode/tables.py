"""Writes each session of OpenCode's database as lines: the session, then each message followed by its parts.

OpenCode 2 copies the sessions of OpenCode 1 into tables of its own, and leaves the old rows. Such a session has a
file for each, so that neither file changes with the other.
"""

import sqlite3
import uuid
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from urllib.parse import quote

import msgspec

from sentinel.agents.opencode import other_rows, schema
from sentinel.model.rows import quoted
from sentinel.model.text import to_bytes, to_text

SECOND_FILE = "+v2.jsonl"  # `quote` leaves no plus sign in an id

_INDEXES = (
    ("message", "session_id, time_created, id"),
    ("message", "id"),
    ("part", "message_id, id"),
    ("session_message", "session_id, seq, id"),
)
_MESSAGE = (
    "iif(json_valid(data), iif(json_type(data, '$.summary') = 'object', json_remove(data, '$.summary'), data), data)"
)
_MESSAGES = f"SELECT id, CAST({_MESSAGE} AS BLOB) FROM message WHERE session_id = ? ORDER BY time_created, id"
_PARTS = "SELECT id, CAST(data AS BLOB) FROM part WHERE message_id = ? ORDER BY id"
_STRAY_PARTS = "SELECT id, message_id, CAST(data AS BLOB) FROM part WHERE session_id = ? AND {} ORDER BY id"
_NO_MESSAGE = "NOT EXISTS (SELECT 1 FROM message WHERE message.id = part.message_id)"
_NEWER_MESSAGES = "SELECT id, {}, {}, CAST(data AS BLOB) FROM session_message WHERE session_id = ? ORDER BY seq, id"
_IS_COPY = "EXISTS (SELECT 1 FROM message WHERE message.id = session_message.id)"

Header = dict[str, object]


def sessions(database: sqlite3.Connection) -> Iterator[tuple[str, Iterable[bytes]]]:
    database.text_factory = to_text
    names = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY 1")]
    tables = {name: _columns(database, name) for name in names if not schema.is_left_out(name)}
    read = {name: columns for name, columns in tables.items() if schema.is_read(name, columns)}
    for table, columns in _INDEXES:
        if table in read:
            database.execute(f'CREATE INDEX "{uuid.uuid4()}" ON {table} ({columns})')
    first, second = (_headers(database, table, read) for table in schema.SESSIONS)
    folders = {session: header.get("directory") for session, header in (second | first).items()}
    attached = [name for name, columns in tables.items() if schema.has_attachments(name, columns)]
    if any(database.execute(f"SELECT 1 FROM {name}").fetchone() for name in attached):
        # This excerpt holds an attachment, and only enough of its sessions to tell their projects.
        yield from other_rows.attachments(database, tables["blob"], folders) if len(attached) == 2 else ()
        return
    taken: dict[str, set[str]] = {"session": set(first), "session_v2": set(second)}
    taken["message"] = taken["part"] = set(first if "session" in read else second)
    taken["session_message"] = set(second)
    for session, header in first.items():
        # OpenCode 1 keeps a session in `session_message` only if it has no other messages.
        query = "SELECT 1 FROM message WHERE session_id = ?"
        alone = "message" not in read or not database.execute(query, (header["id"],)).fetchone()
        newer = _newer_lines(database, header, read, with_kinds=False) if alone else ()
        if alone:
            taken["session_message"].add(session)
        yield _name(session) + ".jsonl", chain([_encoded(header)], _older_lines(database, header, read), newer)
    for session, header in second.items():
        older = () if "session" in read else _older_lines(database, header, read)
        lines = chain([_encoded(header)], older, _newer_lines(database, header, read, with_kinds=True))
        yield _name(session) + (SECOND_FILE if "session" in read else ".jsonl"), lines
    yield from other_rows.files(database, tables, taken, folders)
    for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'view'"):
        if name in schema.READ:  # OpenCode would write through it, to a table that may not be sealed
            raise ValueError(f"it has no table named {name}, but something else of that name")


def _name(session: str) -> str:
    return quote(to_bytes(session), safe="")


def _columns(database: sqlite3.Connection, table: str) -> list[str]:
    return [row[1] for row in database.execute(f"PRAGMA table_info({quoted(table)})")]


def _headers(database: sqlite3.Connection, table: str, read: Mapping[str, list[str]]) -> dict[str, Header]:
    if table not in read:
        return {}
    columns = [name for name in schema.HEADER if name in read[table]]
    rows = database.execute(f"SELECT {', '.join(columns)} FROM {table} WHERE id IS NOT NULL ORDER BY id")
    return {str(values[0]): {"type": "session", **dict(zip(columns, values, strict=True))} for values in rows}


def _older_lines(database: sqlite3.Connection, header: Header, read: Mapping[str, list[str]]) -> Iterator[bytes]:
    for message, data in database.execute(_MESSAGES, (header["id"],)) if "message" in read else ():
        yield _line(data, type="message", id=message)
        for part, data in database.execute(_PARTS, (message,)) if "part" in read else ():
            yield _line(data, type="part", id=part, message=message)
    query = _STRAY_PARTS.format(_NO_MESSAGE if "message" in read else "1")
    for part, owner, data in database.execute(query, (header["id"],)) if "part" in read else ():
        yield _line(data, type="part", id=part, message=owner)


def _newer_lines(
    database: sqlite3.Connection, header: Header, read: Mapping[str, list[str]], *, with_kinds: bool
) -> Iterator[bytes]:
    if "session_message" not in read:
        return
    kinds = "type" if with_kinds and "type" in read["session_message"] else "NULL"
    query = _NEWER_MESSAGES.format(kinds, _IS_COPY if "message" in read else "0")
    for identity, kind, is_copy, data in database.execute(query, (header["id"],)):
        marks = {name: value for name, value in (("kind", kind), ("copy", bool(is_copy))) if value}
        yield _line(data, type="session_message", id=identity, **marks)


def _line(data: bytes | None, **columns: object) -> bytes:
    """The stored JSON goes in as it is, so that a damaged value is sealed too."""
    return _encoded({**columns, "data": msgspec.Raw((data or b"null").replace(b"\n", b" "))})


def _encoded(row: Mapping[str, object]) -> bytes:
    return msgspec.json.encode(row) + b"\n"
