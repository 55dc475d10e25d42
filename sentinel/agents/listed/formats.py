"""What the records of a listed agent mean. `Format` itself finds no call, and shows any record for reading."""

import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, ClassVar
from urllib.parse import quote, unquote

import msgspec

from sentinel.agents import framing, parts
from sentinel.agents.base import Agent, Place, Role
from sentinel.agents.contents import Contents, call_of
from sentinel.agents.fields import Json, as_object, as_objects, as_time
from sentinel.agents.opencode import OpenCode
from sentinel.model.calls import Says
from sentinel.model.clock import MILLISECOND, SECOND, parse_time
from sentinel.model.rows import Row, RowSorter
from sentinel.model.runs import Limits
from sentinel.model.text import to_bytes, to_text

_TIMES = ("timestamp", "ts", "time", "created_at", "createdAt", "created_timestamp", "_audit_timestamp")
_FIRST_MILLISECOND = 10**11  # a smaller count is of seconds
_PACKED_EVENT = Limits(decompressed_bytes=4 << 20)  # the most that OpenClaw's schema allows


class Format(Agent):
    stated_folder = re.compile(
        rb'"(?:cwd|directory|working_dir|workspaceDirectory)"\s{0,4}:\s{0,4}"(?:file://)?(/(?:[^"\\]|\\.){0,4096})"'
    )
    aliases: ClassVar[Mapping[str, str]] = {}  # for its tools, the names under which `tools.py` knows their like

    def __init__(self, session: str = "") -> None:
        self.session = session

    def interpret(self, row: Json, out: Contents) -> None:
        super().interpret(row, out)
        # A block of an unknown kind is shown only by its type, and its text could then not be found.
        if not out.parts or any(part.text.startswith("[") and part.text.endswith("]") for part in out.parts):
            out.parts.clear()
            out.show(lambda: parts.said(Says.CONTEXT, parts.plain(row)))

    def time_of(self, record: Json, /) -> int | None:
        value = next((record[key] for key in _TIMES if key in record), None)
        if type(value) is int:
            return as_time(value, SECOND if value < _FIRST_MILLISECOND else MILLISECOND)
        return parse_time(value)

    def split(self, document: Any) -> Iterable[Any]:
        whole = as_object(document)
        messages = whole.get("messages", whole.get("history", document))
        return messages if isinstance(messages, list) else [document]

    def place_of_export(self, leaf: str, session: str | None) -> Place | None:
        """`session` is the one that the database's own path gives."""
        return Place(Role.TRANSCRIPT, session or unquote(leaf.removesuffix(".jsonl")))

    def call(self, out: Contents, call: str, tool: str, given: Json, usual: Json | None = None, **telling: Any) -> None:
        """Adds a call. `usual` holds its arguments under the names that `tools.py` knows, if `given` uses others."""
        out.show(parts.call, call, tool, given)
        if found := call_of(call, tool, usual or given, (), telling, self.aliases.get(tool)):
            out.add(found)


class Tables(Format):
    """A database of which only these columns are sealed: each table's first names the session, and the rest sort it."""

    tables: ClassVar[Mapping[str, tuple[str, ...]]]

    def sort_rows(self, table: str, columns: Sequence[str]) -> RowSorter | None:
        kept = self.tables.get(table)
        if not kept or kept[0] not in columns:
            return None
        return lambda row: (text_in(row, kept[0]), tuple(row.get(column) for column in kept))

    def export(self, database: sqlite3.Connection) -> Iterator[tuple[str, Iterable[bytes]]]:
        database.text_factory = to_text
        sessions: dict[str, list[bytes]] = {}
        for table, wanted in self.tables.items():
            present = {row[1] for row in database.execute(f"PRAGMA table_info({table})")}
            columns = [column for column in wanted if column in present]
            listed = ", ".join(columns)
            for values in database.execute(f"SELECT {listed} FROM {table} ORDER BY {listed}") if columns else ():
                row = dict(zip(columns, map(decoded, values), strict=True))
                sessions.setdefault(str(values[0]), []).append(line({"type": table, **row}))
        return ((file_of(session), lines) for session, lines in sessions.items())


class Goose(Tables):
    tables: ClassVar = {
        "sessions": ("id", "working_dir", "created_at"),
        "messages": ("session_id", "id", "role", "created_timestamp", "content_json"),
    }

    def interpret(self, row: Json, out: Contents) -> None:
        blocks = as_objects(row.get("content_json"))
        super().interpret({"role": row.get("role"), "content": blocks} if blocks else row, out)


class Kiro(Tables):
    tables: ClassVar = {
        "conversations_v2": ("conversation_id", "key", "created_at", "value"),
        "conversations": ("key", "value"),
    }


class OpenClaw(Tables):
    """Each row is a line of what was a file before version 2026.8. The same database holds its credentials."""

    tables: ClassVar = {"transcript_events": ("session_id", "seq", "event_json", "event_zstd")}

    def export(self, database: sqlite3.Connection) -> Iterator[tuple[str, Iterable[bytes]]]:
        """The excerpt holds one session."""
        if not (columns := {row[1] for row in database.execute("PRAGMA table_info(transcript_events)")}):
            return
        packed = "event_zstd" if "event_zstd" in columns else "NULL"
        wanted = ", ".join(f"CAST({column} AS BLOB)" for column in ("session_id", "event_json", packed))
        rows = database.execute(f"SELECT {wanted} FROM transcript_events ORDER BY seq")
        if first := rows.fetchone():
            yield file_of(to_text(first[0] or b"")), (_event(text, zstd) for _, text, zstd in chain([first], rows))


def _event(text: bytes | None, packed: bytes | None) -> bytes:
    """Returns an event as a line. Compressed bytes that cannot be unpacked are kept as they are."""
    text = text or b"".join(framing.decompressed(iter([packed or b""]), _PACKED_EVENT))
    return text.replace(b"\n", b" ") + b"\n" if text else line({"event_zstd": packed})


class Kilo(Format):
    """A fork of OpenCode."""

    _like = OpenCode()
    interpret = staticmethod(_like.interpret)
    time_of = staticmethod(_like.time_of)
    describe = staticmethod(_like.describe)
    export = staticmethod(_like.export)
    sort_rows = staticmethod(_like.sort_rows)

    def place_of_export(self, leaf: str, session: str | None) -> Place | None:
        """Each session has a row in Kilo's own table `kilo_board`, which is unknown to OpenCode's reader."""
        place = self._like.place(f"kilo.db/{leaf}")
        return Place(Role.STATE, place.session) if place and place.session and place.role is Role.UNKNOWN else place


def text_in(row: Row, column: str) -> str:
    value = row.get(column)
    return to_text(bytes(value)) if isinstance(value, bytes | memoryview) else str(value)


def decoded(value: object) -> object:
    """A column's JSON, or else its text."""
    text = to_text(value) if isinstance(value, bytes) else value
    try:
        return msgspec.json.decode(text) if isinstance(text, str) and text.startswith(("{", "[")) else text
    except (ValueError, RecursionError):
        return text


def line(row: object) -> bytes:
    return msgspec.json.encode(row) + b"\n"


def file_of(session: str) -> str:
    return quote(to_bytes(session), safe="") + ".jsonl"
