"""Decides what has expired. A session goes whole, with its verdicts and the host events of its time."""

import sqlite3
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path

import msgspec

from sentinel.config import RetentionSettings
from sentinel.erasure import reports
from sentinel.erasure.quota import Quota, store_bytes
from sentinel.index import findings
from sentinel.index.listing import OPEN
from sentinel.index.schema import FOREVER
from sentinel.ledger.operators import signed_actions
from sentinel.ledger.reader import Reader
from sentinel.model.clock import DAY, HOUR, rfc3339
from sentinel.model.entries import Kind
from sentinel.model.erasure import Hold, HoldView, Reason, RetentionView

_LOW_WATER = 0.9  # of `max_mib`; an expiry makes room for a while
_CITED = 30  # a finding with this much evidence may not list it all, so the host events of all its time stay
_SESSIONS = (
    "SELECT session, stream, grown, seen, min(grown, coalesce((SELECT min(time) FROM calls WHERE file = f.id), grown))"
    " FROM files f WHERE session IS NOT NULL"
)
_EVENT = "SELECT time FROM events WHERE entry = ?1 ORDER BY position {} LIMIT 1"


@dataclass
class Expiry:
    sessions: list[str] = field(default_factory=list)
    streams: set[bytes] = field(default_factory=set)  # of those sessions
    entries: list[int] = field(default_factory=list)
    stored: int = 0  # bytes of the ledger that it frees
    spared: list[str] = field(default_factory=list)  # old enough, but held, with an open finding, or not yet replicated


@dataclass
class _Session:
    streams: list[bytes] = field(default_factory=list)
    began: int = FOREVER
    last: int = 0
    spared: bool = False
    reports: list[tuple[int, int]] = field(default_factory=list)  # each entry, with its stored size


class _Judged(msgspec.Struct):
    session: str | None = None


def expired(
    store: Path, ledger: Reader, index: sqlite3.Connection, settings: RetentionSettings, now: int, keep_from: int | None
) -> Expiry:
    """Returns what has expired. Entries from `keep_from` on are spared, and so are the sessions that have one."""
    used, expiry = store_bytes(store, ledger), Expiry()
    limit = (settings.max_mib or FOREVER) << 20
    # The index shrinks with the ledger.
    wanted = (used - limit * _LOW_WATER) * ledger.stored_bytes() / used if used > limit else 0
    too_old = now - settings.max_days * DAY if settings.max_days else -FOREVER
    latest = max(too_old, now - settings.min_days * DAY if wanted else -FOREVER)
    sessions, cited = _sessions(ledger, index), set[int]()
    periods: list[tuple[int, int]] = []
    for filed in findings.select(index, OPEN):
        cited.update(filed.finding.evidence)
        if filed.finding.last and len(filed.finding.evidence) >= _CITED:
            periods.append((filed.finding.time, filed.finding.last))
    old = {name: session for name, session in sessions.items() if session.last < latest}
    bodies = {name: list(_bodies(ledger, session)) for name, session in old.items() if not session.spared}
    for name, own in list(bodies.items()):
        if any(number in cited or (keep_from is not None and number >= keep_from) for number, _ in own):
            sessions[name].spared = True
            del bodies[name]
    expiry.spared = sorted(name for name, session in old.items() if session.spared)
    # Each is when it was last needed, the session if it is one, and its entries with their stored sizes.
    candidates: list[tuple[int, str, list[tuple[int, int]]]] = []
    for time, owner, number, size in _records(ledger, index, sessions, periods, latest):
        if owner in bodies:
            bodies[owner].append((number, size))
        elif owner is None and time < latest and number not in cited and (keep_from is None or number < keep_from):
            candidates.append((time, "", [(number, size)]))
    candidates += [(sessions[name].last, name, own) for name, own in bodies.items() if own]
    # A session goes before the host events that waited for it.
    for time, name, own in sorted(candidates, key=lambda each: (each[0], not each[1])):
        if time >= too_old and expiry.stored >= wanted:
            break
        if name:
            expiry.sessions.append(name)
            expiry.streams.update(sessions[name].streams)
        expiry.entries += [number for number, _ in own]
        expiry.stored += sum(size for _, size in own)
    return expiry


def _sessions(ledger: Reader, index: sqlite3.Connection) -> dict[str, _Session]:
    accused = f"SELECT session FROM subjects WHERE finding IN (SELECT id FROM findings WHERE {OPEN})"
    spared = {*holds(ledger), *(session for (session,) in index.execute(accused))}
    sessions: defaultdict[str, _Session] = defaultdict(_Session)
    for name, stream, grown, seen, began in index.execute(_SESSIONS):
        session = sessions[name]
        session.streams.append(stream)
        session.began, session.last = min(session.began, began), max(session.last, grown)
        session.spared = session.spared or name in spared or not seen
    for name, stream, entries in reports.by_stream(ledger):
        session, times = sessions[name], [time for _, time, _ in entries]
        session.streams.append(stream)
        session.began, session.last = min(session.began, *times), max(session.last, *times)
        session.spared = session.spared or name in spared
        session.reports = [(number, size) for number, _, size in entries]
    return dict(sessions)


def _bodies(ledger: Reader, session: _Session) -> Iterator[tuple[int, int]]:
    yield from session.reports
    for stream in session.streams:
        for part in ledger.parts(stream):
            if part.stored is not None:
                yield part.number, part.stored
            elif (absence := ledger.erasures.of(part.number)) and (absence.stand_in or absence.reason == Reason.QUOTA):
                yield part.number, ledger.stored_size(absence.stand_in) if absence.stand_in else 0


def _records(
    ledger: Reader,
    index: sqlite3.Connection,
    sessions: dict[str, _Session],
    periods: list[tuple[int, int]],
    before: int,
) -> Iterator[tuple[int, str | None, int, int]]:
    """Host events, sightings of processes and verdicts: when each was last needed, its session, entry and size."""
    lives = sorted((each.began - HOUR, each.last, FOREVER if each.spared else each.last) for each in sessions.values())
    starts = [start for start, _, _ in lives]
    kept = [(start, end) for start, end, needed in lives if needed == FOREVER] + periods
    # Of the sessions that had begun by some time, the one that ended last.
    ends = list(accumulate((end for _, end, _ in lives), max))
    for kind in (Kind.HOST, Kind.PROCESSES, Kind.VERDICT):
        for number, sealed, size in ledger.kept_before(kind, FOREVER if kind is Kind.VERDICT else before):
            if kind is Kind.VERDICT:
                owner = msgspec.json.decode(ledger.body(number) or b"{}", type=_Judged).session
                if owner is not None:
                    yield sealed, owner, number, size
                    continue
            times = index.execute(f"SELECT ({_EVENT.format('ASC')}), ({_EVENT.format('DESC')})", (number,)).fetchone()
            first, last = (time or sealed for time in times)
            if not any(start <= last and first <= end + HOUR for start, end in kept):
                begun = bisect_right(starts, last)
                during = ends[begun - 1] if begun and ends[begun - 1] + HOUR >= first else 0
                yield max(sealed, during), None, number, size


def holds(ledger: Reader) -> dict[str, HoldView]:
    """The sessions that an operator has put on hold, by their ids."""
    held: dict[str, HoldView] = {}
    for entry, order in signed_actions(ledger):
        if not isinstance(order, Hold):
            continue
        for session in order.sessions:
            held.pop(session, None)
            if not order.release:
                held[session] = HoldView(session, rfc3339(entry.time), order.by, order.note)
    return held


def preview(
    store: Path, ledger: Reader, index: sqlite3.Connection, settings: RetentionSettings, now: int, keep_from: int | None
) -> RetentionView:
    """Returns what the store takes, and what these settings would expire."""
    quota, expiry = Quota(store, ledger, settings.quota_mib), Expiry()
    if settings.expires:
        expiry = expired(store, ledger, index, settings, now, keep_from)
    return RetentionView(
        bytes=quota.used,
        quota_bytes=quota.limit,
        unkept_bytes=sum(ledger.erasures.sizes(Reason.QUOTA).values()),
        expiring=tuple(expiry.sessions),
        expiring_bytes=expiry.stored,
        spared=tuple(expiry.spared),
    )
