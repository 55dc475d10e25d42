"""Writes as lines what OpenCode's database holds beside its transcripts.

That is a session's state and attachments, and all that is unknown: tables, columns, and messages with no session.
They go into a file of their session's, where they name one, so that exclusion and erasure take them with it.
"""

import re
import sqlite3
from collections import Counter, defaultdict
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

UNKNOWN, STATE = "+unknown.jsonl", "+state.jsonl"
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
    """Yields the name and lines of each such file. `taken` lists, by table, the sessions that have a transcript."""
    groups: defaultdict[str, set[str]] = defaultdict(set)  # the mirror hands over one at a time
    named: dict[str, str | None] = {}  # the first folder that its rows name
    for group, table, row in _other_rows(database, tables, taken):
        groups[group].add(_suffix(table))
        named[group] = named.get(group) or _folder(row)
    for group, suffixes in groups.items():
        table, _, folder = group.removeprefix(schema.NO_SESSION).partition("\0")
        if not group.startswith(schema.NO_SESSION):
            name = quote(to_bytes(group), safe="")
            header = {"session": group, "directory": folders.get(group) or named[group]}
        else:
            place = f"+{sha256(to_bytes(folder)).hexdigest()[:12]}" if folder else ""
            name, header = f"+{quote(table, safe='')}{place}", {"directory": folder or None}
        for suffix in sorted(suffixes):
            found = _other_rows(database, tables, taken)
            lines = (_line(table, row) for owner, table, row in found if (owner, _suffix(table)) == (group, suffix))
            yield name + suffix, chain([_header(suffix, header)], lines)


def attachments(
    database: sqlite3.Connection, columns: list[str], folders: Mapping[str, object]
) -> Iterator[tuple[str, Iterable[bytes]]]:
    """Yields an attachment once for each session that uses it, so that it is excluded and erased with the session."""
    users = "SELECT DISTINCT CAST(session_id AS TEXT) FROM blob_ref WHERE hash = CAST(? AS TEXT) AND session_id NOTNULL"
    for row in _rows(database, "blob", columns):
        digest = sha256(repr(row["hash"]).encode()).hexdigest()[:16]
        for (session,) in database.execute(users, (row["hash"],)).fetchall():
            header = _header(STATE, {"session": session, "directory": folders.get(session)})
            yield f"{quote(to_bytes(session), safe='')}+{digest}{STATE}", [header, _line("blob", row)]


def explain(loss: Loss) -> str | None:
    """Explains a change to rows of an unknown table, provided that none of their text was lost."""
    if loss.how == "deleted" or not loss.name.endswith(UNKNOWN):
        return None
    added = Counter((row.get("table"), *text) for row in rows(loss.added) for text in _texts(row))
    lost = [row for row in rows(loss.lost) if row.get("type") != "unknown"]
    texts = Counter((row.get("table"), *text) for row in lost for text in _texts(row))
    if texts - added or len(lost) > len(loss.added):
        return None
    return "new rows or numbers in a table that Sentinel does not know; no text was lost"


def _texts(row: Json) -> list[tuple[str, str]]:
    return [(name, value) for name, value in as_object(row.get("values")).items() if isinstance(value, str)]


def _suffix(table: str) -> str:
    return STATE if table in schema.STATE else UNKNOWN


def _header(suffix: str, fields: Mapping[str, object]) -> bytes:
    return msgspec.json.encode({"type": "state" if suffix == STATE else "unknown", **fields}) + b"\n"


def _folder(row: Row) -> str | None:
    if named := next((value for column in schema.FOLDERS if isinstance(value := row.get(column), bytes)), None):
        return to_text(named)
    data = row.get("data")
    return as_text(as_object(try_object(data if isinstance(data, bytes) else None).get("path")).get("cwd"))


def _other_rows(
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
        yield dict(zip(columns, map(_as_stored, values), strict=True))


def _as_stored(value: str | Value) -> Value:
    if isinstance(value, bytes):
        return memoryview(value)
    return to_bytes(value) if isinstance(value, str) else value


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
    return _MEMBER.sub(_without_secret, to_text(bytes(value)))


def _without_secret(member: re.Match[str]) -> str:
    return f'{member[1]}"{_WITHHELD}"' if schema.SECRET.search(member[2]) or member[2] == "key" else member[0]
