"""Finds the witnesses' reports of each session. One that kept no transcript is known only by these."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from sentinel.index.schema import FOREVER
from sentinel.index.sessions import resolve_session
from sentinel.ledger.reader import Reader
from sentinel.model.entries import Kind
from sentinel.model.errors import SentinelError


class _Named(msgspec.Struct):
    session: str | None = None


def session_of(body: bytes | None) -> str | None:
    """Returns the session that a report names, or None for a record of coverage or an erased body."""
    with suppress(msgspec.DecodeError):  # the body is gone
        return msgspec.json.decode(body or b"", type=_Named).session
    return None


def by_stream(ledger: Reader) -> Iterator[tuple[str, bytes, list[tuple[int, int, int]]]]:
    """Each session that has reports left, their stream, and the number, time and stored size of each."""
    streams = defaultdict(list)
    for kept in ledger.kept_before(Kind.WITNESS, FOREVER):
        if head := ledger.head(kept[0]):
            streams[head.stream].append(kept)
    for stream, entries in streams.items():
        if session := session_of(ledger.body(entries[0][0])):
            yield session, stream, entries


def resolve(index: sqlite3.Connection, ledger: Reader, wanted: str) -> str:
    """As `resolve_session`, and also among the sessions that have only reports."""
    try:
        return resolve_session(index, wanted)
    except SentinelError:
        found = [session for session, _, _ in by_stream(ledger) if wanted and session.startswith(wanted)]
        has_file = index.execute("SELECT 1 FROM files WHERE instr(session, ?) = 1", (wanted,)).fetchone()
        if wanted in found or (len(found) == 1 and not has_file):
            return min(found)
        raise
