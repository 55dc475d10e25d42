"""Writes the host's events into the tables."""

import posixpath
import sqlite3

import msgspec

from sentinel.agents.registry import agent_of_process, unwrap
from sentinel.model.entries import Entry
from sentinel.model.host import Exec, Exit, Fork, HostBatch, Span, Touch

decode_batch = msgspec.json.Decoder(HostBatch).decode
_decode_spans = msgspec.json.Decoder(list[Span]).decode


def key_of(event: Exec) -> str:
    """Names an exec in sealed verdicts."""
    return f"{event.pid}@{event.time}:{event.serial}"


def add_spans(db: sqlite3.Connection, entry: Entry) -> None:
    for span in _decode_spans(entry.body or b"[]"):
        _add_span(db, entry, span)


def add_batch(db: sqlite3.Connection, entry: Entry) -> None:
    batch = decode_batch(entry.body or b"")
    span, rows = _add_span(db, entry, batch.span), []
    for position, event in enumerate(batch.events):
        value = None
        match event:
            case Fork():
                value = event.child
            case Exit():
                value = event.status
            case Touch():
                for path in {event.path, event.destination or event.path}:
                    action = event.action if path == event.path else "replace"
                    row = (entry.number, position, event.time, action, event.pid, path, posixpath.basename(path))
                    db.execute("INSERT INTO touches VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            case Exec():
                agent, command = unwrap(event.argv) or (agent_of_process(event.exe, event.argv), None)
                if agent:
                    launch = (entry.number, position, key_of(event), span, event.time, event.pid, agent.name, command)
                    db.execute("INSERT INTO launches VALUES (?, ?, ?, ?, ?, ?, ?, ?)", launch)
        what = type(event).__name__.lower()
        rows.append((entry.number, position, span, event.time, what, event.pid, event.ppid, value))
    db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)


def _add_span(db: sqlite3.Connection, entry: Entry, span: Span) -> int:
    identity = (span.source, span.first, span.start)
    known = db.execute(
        "UPDATE spans SET last = max(last, ?), end = max(end, ?), earliest = min(earliest, ?), entry = ?"
        " WHERE source = ? AND first = ? AND start = ? RETURNING id",
        (span.last, span.end, span.earliest, entry.number, *identity),
    ).fetchall()
    if known:
        return int(known[0][0])
    values = (*identity, span.last, span.end, span.earliest, entry.number)
    return db.execute("INSERT INTO spans VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", values).lastrowid or 0
