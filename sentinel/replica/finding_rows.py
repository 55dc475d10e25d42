"""Findings as lines of JSON in the bucket. They cannot be taken back, so by default they hold no transcript's text."""

import re
import sqlite3
from collections.abc import Callable, Iterator
from itertools import groupby

import msgspec

from sentinel.agents.fields import PREFIXED_SESSION_ID
from sentinel.index import listing
from sentinel.ledger.positions import Positions
from sentinel.model.findings import Severity
from sentinel.model.replica import OpenFinding
from sentinel.model.views import FindingView

Line = Callable[[FindingView], str]  # describes a finding without any of its text
_MOST_ROWS, _MOST_OPEN = 5000, 20
# The agent chooses a session's id, and could fill it with text.
_ID = re.compile("[0-9a-f-]{8,64}|" + PREFIXED_SESSION_ID, re.ASCII)
_CHANGED = (
    "SELECT max(f.entry, coalesce(a.entry, 0)) AS changed, f.id FROM findings f LEFT JOIN acks a ON a.finding = f.id"
    " WHERE changed >= ? ORDER BY changed"
)


class Row(msgspec.Struct, frozen=True, kw_only=True):
    log: str  # the origin of the log in which it was raised
    id: int
    revision: int
    kind: str
    severity: Severity
    open: bool
    time: str
    raised: str
    last: str | None
    count: int
    agent: str | None
    sessions: tuple[str, ...]
    summary: str
    evidence: tuple[int, ...]
    inferred: bool
    drill: bool
    acknowledged: str | None
    false_alarm: bool
    paths: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    argv: tuple[str, ...] = ()
    note: str | None = None


class Digest(msgspec.Struct, frozen=True):
    lines: bytes
    upto: int  # they are all that changed below this entry
    more: bool
    counts: dict[str, int]
    open: tuple[OpenFinding, ...]


def digest(index: sqlite3.Connection, points: Positions, start: int, line_for: Line, *, text: bool) -> Digest:
    (upto,) = index.execute("SELECT upto FROM progress").fetchone()
    revisions: dict[int, int] = {}
    more = False
    for entry, changed in groupby(index.execute(_CHANGED, (start,)).fetchall(), key=lambda row: row[0]):
        if len(revisions) >= _MOST_ROWS:
            upto, more = entry, True
            break
        revisions |= {number: entry for _, number in changed}
    every = listing.list_findings(index, everything=bool(revisions))
    opened = sorted(filter(_is_open, every), key=lambda each: (-each.severity.rank, -each.id))
    rows = _rows([each for each in every if each.id in revisions], revisions, points, line_for, text)
    return Digest(
        b"".join(msgspec.json.encode(row) + b"\n" for row in rows),
        max(upto, start),
        more,
        {str(severity): sum(each.severity is severity for each in opened) for severity in Severity},
        tuple(OpenFinding(each.id, each.kind, each.severity, each.time, each.count) for each in opened[:_MOST_OPEN]),
    )


def _is_open(finding: FindingView) -> bool:
    return finding.severity is not Severity.INFO and finding.acknowledged is None


def _rows(
    findings: list[FindingView], revisions: dict[int, int], points: Positions, line_for: Line, text: bool
) -> Iterator[Row]:
    if text:
        from sentinel.redaction.redactor import Redactor

        (redactor := Redactor()).learn(findings)
        findings = redactor.all(findings)
    for found in findings:
        ack = found.acknowledged
        same = ("id", "kind", "severity", "time", "raised", "last", "count", "agent", "evidence", "inferred", "drill")
        row = Row(
            log=next(signed.origin for log, signed in reversed(points.logs) if log.first <= found.id),
            revision=revisions[found.id],
            open=_is_open(found),
            sessions=found.sessions if text else tuple(filter(_ID.fullmatch, found.sessions)),
            summary=found.summary if text else line_for(found),
            acknowledged=ack.time if ack else None,
            false_alarm=bool(ack and ack.false_alarm),
            **{name: getattr(found, name) for name in same},
        )
        if text:
            argv, note = found.actor.argv if found.actor else (), ack.note if ack else None
            row = msgspec.structs.replace(row, paths=found.paths, commands=found.commands, argv=argv, note=note)
        yield row
