"""Writes as lines what OpenCode's database holds and no reader takes: unknown tables and columns, rows with no session.

They go into a file of their session's, where they name one, so that exclusion and erasure take them with it.
"""

import re
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from hashlib import sha256
from itertools import chain
from urllib.parse import quote

import msgspec

from sentinel.agents.base import Loss
from sentinel.agents.evidence import rows
from sentinel.agents.fields import Json, as_object, as_text, try_object
from sentinel.agents.opencode import schema
from sentinel.model.rows import Row, Value, quoted
from sentinel.model.text import to_bytes, to_text

SUFFIX = "+unknown.jsonl"
_WITHHELD = "[not sealed]"
_MEMBER = re.compile(r'("([\w.-]{1,64})"\s*:\s*)"[^"\\]*(?:\\.[^"\\]*)*"')
_NAMING = ("key", "name", "id", "type", "kind")  # the columns that say what a row of settings is
_NAME = re.compile(rb"[\w.:/-]{1,64}")
_NOTES = (b"agent-switched", b"model-switched")  # OpenCode 1 keeps these beside its messages, and 2 replaces them


def files(
    database: sqlite3.Connection,
    tables: Mapping[str, list[str]],
    taken: Mapping[str, Collection[str]],
    folders: Mapping[str, object],
) -> Iterator[tuple[str, Iterable[bytes]]]:
    """`taken` gives for each table the sessions whose rows are in a transcript."""
    for group, named in _groups(database, tables, taken).items():
        table, _, folder = group.removeprefix(schema.NO_SESSION).partition("\0")
        if not group.startswith(schema.NO_SESSION):
            name, header = quote(to_bytes(group), safe=""), {"session": group, "directory": folders.get(group) or named}
        else:
            place = f"+{sha256(to_bytes(folder)).hexdigest()[:12]}" if folder else ""
            name, header = f"+{quote(table, safe='')}{place}", {"directory": folder or None}
        lines = (_line(*each[1:]) for each in _unknown(database, tables, taken) if each[0] == group)
        yield name + SUFFIX, chain([msgspec.json.encode({"type": "unknown", **header}) + b"\n"], lines)


def explain(loss: Loss) -> str | None:
    """Nothing is known of these rows, except that all their text is still there."""
    if loss.how == "deleted" or not loss.name.endswith(SUFFIX):
        return None
    added = Counter((row.get("table"), *text) for row in rows(loss.added) for text in _texts(row))
    lost = [row for row in rows(loss.lost) if row.get("type") != "unknown"]
    if Counter((row.get("table"), *text) for row in lost for text in _texts(row)) - added or len(lost) > len(
        loss.added
    ):
        return None
    return "new rows or numbers in a table that Sentinel does not know; no text was lost"


def _texts(row: Json) -> list[tuple[str, str]]:
    return [(name, value) for name, value in as_object(row.get("values")).items() if isinstance(value, str)]


def _groups(
    database: sqlite3.Connection, tables: Mapping[str, list[str]], taken: Mapping[str, Collection[str]]
) -> dict[str, str | None]:
    """Each with the first folder that its rows name. The mirror hands over one group at a time."""
    found: dict[str, str | None] = {}
    for group, _, row in _unknown(database, tables, taken):
        found[group] = found.get(group) or _folder(row)
    return found


def _folder(row: Row) -> str | None:
    if named := next((value for column in schema.FOLDERS if isinstance(value := row.get(column), bytes)), None):
        return to_text(named)
    data = row.get("data")
    return as_text(as_object(try_object(data if isinstance(data, bytes) else None).get("path")).get("cwd"))


def _unknown(
    database: sqlite3.Connection, tables: Mapping[str, list[str]], taken: Mapping[str, Collection[str]]
) -> Iterator[tuple[str, str, Row]]:
    for table, columns in tables.items():
        unknown, is_read = schema.unknown_columns(table, columns), schema.is_read(table, columns)
        if is_read and not unknown:
            owners = database.execute(
                f"SELECT DISTINCT {'id' if table in schema.SESSIONS else 'session_id'} FROM {table}"
            )
            if all(owner is not None and str(owner) in taken[table] for (owner,) in owners):
                continue
        for row in _rows(database, table, columns):
            group = schema.group_of(table, row)
            if not is_read:
                yield group, table, {column: row[column] for column in unknown}
            elif group in taken[table] and (table in schema.SESSIONS or row["session_id"] is not None):
                if values := {column: row[column] for column in unknown if row[column] is not None}:
                    yield group, table, {"id": row["id"], **values}
            elif row.get("type") not in _NOTES:
                yield group, table, {name: row[name] for name in (*schema.SEALED, *unknown) if name in row}


def _rows(database: sqlite3.Connection, table: str, columns: list[str]) -> Iterator[Row]:
    order = ", ".join(map(quoted, sorted(columns, key=lambda column: column != "id")[:3]))  # VACUUM may change rowids
    for values in database.execute(f"SELECT * FROM {quoted(table)} ORDER BY {order}"):
        yield {
            column: to_bytes(value)
            if isinstance(value, str)
            else memoryview(value)
            if isinstance(value, bytes)
            else value
            for column, value in zip(columns, values, strict=True)
        }


def _line(table: str, row: Row) -> bytes:
    names = [
        to_text(value) for column in _NAMING if isinstance(value := row.get(column), bytes) and _NAME.fullmatch(value)
    ]
    is_secret = any(schema.SECRET.search(name) for name in names if not name.startswith(("ses_", "msg_", "prt_")))
    values = {
        column: _WITHHELD if is_secret and column not in (*_NAMING, "session_id") else _plain(value)
        for column, value in row.items()
    }
    identity = f"{table} {values.get('id', next(iter(values.values()), ''))}"[:100]
    return msgspec.json.encode({"type": "row", "id": identity, "table": table, "values": values}) + b"\n"


def _plain(value: Value) -> object:
    """A BLOB is written as text is, which loses no byte and lets a search or an erasure find what it holds."""
    if not isinstance(value, bytes | memoryview):
        return value
    text = to_text(bytes(value))
    return _MEMBER.sub(
        lambda member: (
            f'{member[1]}"{_WITHHELD}"' if schema.SECRET.search(member[2]) or member[2] == "key" else member[0]
        ),
        text,
    )
