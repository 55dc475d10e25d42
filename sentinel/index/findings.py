"""Reads findings as they stand after their last revision."""

import sqlite3
from collections.abc import Sized

import msgspec

from sentinel.model.calls import ACCUSED
from sentinel.model.findings import LISTED, Finding
from sentinel.model.views import FindingView

decode_finding = msgspec.json.Decoder(Finding).decode


class Filed(msgspec.Struct, frozen=True):
    id: int  # the entry that first raised it
    raised: int
    revised: int
    finding: Finding


def is_cut(listed: Sized) -> bool:
    """Whether a finding's list may have been cut short. No decision may rest on such a list."""
    return len(listed) >= LISTED


def sessions_of(db: sqlite3.Connection, filed: Filed) -> tuple[str, ...]:
    """Returns all the finding's sessions, including those that it had no room to list."""
    listed = filed.finding.sessions
    rows = db.execute("SELECT session FROM subjects WHERE finding = ?", (filed.id,)) if is_cut(listed) else ()
    return tuple(dict.fromkeys((*listed, *(session for (session,) in rows))))


def calls_of(db: sqlite3.Connection, finding: Finding | FindingView) -> set[str]:
    """Returns all the finding's calls. For a cut list that is every call of its sessions that may be meant."""
    calls, verdict = set(finding.calls), finding.kind.removesuffix("-call")
    query = (
        "SELECT c.id FROM files f JOIN calls c ON c.file = f.id LEFT JOIN verdicts v ON v.call = c.number"
        " WHERE f.session = ?1 AND (?2 IS NULL OR v.verdict = ?2)"
    )
    for session in finding.sessions if is_cut(finding.calls) else ():
        calls.update(call for (call,) in db.execute(query, (session, verdict if verdict in ACCUSED else None)))
    return calls


def select(db: sqlite3.Connection, condition: str = "1", *values: object) -> list[Filed]:
    query = f"SELECT id, raised, revised, body FROM findings WHERE {condition} ORDER BY time, id"
    rows = db.execute(query, values)
    return [Filed(number, raised, revised, decode_finding(body)) for number, raised, revised, body in rows]
