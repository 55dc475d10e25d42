"""Chooses the entries that are about some sessions and no others, and proves each."""

import sqlite3
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import chain

from sentinel.index import findings
from sentinel.index.processes import decode_batch
from sentinel.index.rulings import decode_ruling
from sentinel.index.schema import FOREVER
from sentinel.investigate import filters, process_origins
from sentinel.ledger import merkle
from sentinel.ledger.reader import Leaf, Reader
from sentinel.model.bundle import Contents, Proved, Signed
from sentinel.model.entries import Kind
from sentinel.model.errors import SentinelError, Tampered
from sentinel.model.views import Selection
from sentinel.model.witness import stream_of
from sentinel.system.spill import SpilledDict, spilled_sort

_WITNESS_COVERAGE = "SELECT 1 FROM listening WHERE entry = ?1 UNION ALL SELECT 1 FROM configurations WHERE entry = ?1"


def prove(db: sqlite3.Connection, ledger: Reader, selection: Selection) -> Iterator[Contents | Proved]:
    """Yields the entries with their proofs, by stream id and position. Call it inside a snapshot of the ledger."""
    sessions = {each.id for each in filters.sessions(db, selection)}
    if not (sessions or selection.findings):
        raise SentinelError("No session matches that. See: sentinel sessions")
    sessions.update(selection.concerned)  # also those that were deleted before they were sealed
    logs, roots = ledger.logs(), process_origins.launches(db)
    own, left_out = _findings(db, ledger, sessions)
    last_revision = "SELECT entry FROM findings WHERE id = ?"
    own += [entry for number in selection.findings for (entry,) in db.execute(last_revision, (number,))]
    left_out = tuple(sorted({*left_out} - {*selection.findings}))
    rows: SpilledDict[int, Leaf] = SpilledDict()
    firsts = (log.first for log in logs)
    for number in chain(
        firsts, own, _verdicts(db, ledger, roots, sessions), _host_batches(db, ledger, roots, sessions)
    ):
        if number not in rows:
            rows[number] = next(ledger.leaves(number, number + 1))
    for stream, session in db.execute("SELECT stream, session FROM files WHERE session IS NOT NULL"):
        if session in sessions:
            rows.update((row.number, row) for row in ledger.leaves_of(stream))
    for session in sessions:
        rows.update((row.number, row) for row in ledger.leaves_of(stream_of(session)))
    absent = [number for number, row in rows.items() if row[-1] is None]
    while absent:
        if not (absence := ledger.erasures.of(number := absent.pop())):
            raise Tampered(f"The body of entry {number} is missing, and no erasure accounts for it.")
        for other in {absence.erasure, absence.stand_in or absence.erasure}:
            if other in rows:
                continue
            rows[other] = next(ledger.leaves(other, other + 1))
            if rows[other][-1] is None:
                absent.append(other)

    yield Contents(tuple(Signed(log.key, log.checkpoint) for log in logs), tuple(sorted(sessions)), left_out)
    trees = [(log.first, log.open()[1].size, lru_cache(1 << 12)(ledger.subtrees(log))) for log in logs]
    ordered = spilled_sort(rows.values(), lambda row: f"{row[3].hex()} {row[4]:016x}")
    for number, time, kind, stream, position, size, commitment, salt in ordered:
        first, leaves, subtrees = trees[bisect_right(trees, number, key=lambda tree: tree[0]) - 1]
        yield Proved(
            number=number,
            time=time,
            kind=kind,
            stream=stream,
            position=position,
            size=size,
            commitment=commitment,
            salt=salt,
            body=ledger.original(number),
            proof=tuple(merkle.prove_inclusion(number - first, leaves, subtrees)),
        )


def _findings(db: sqlite3.Connection, ledger: Reader, sessions: set[str]) -> tuple[list[int], tuple[int, ...]]:
    """Returns the entries of findings as they last stood on these sessions alone, and the ids of wider findings."""
    concerned = {each.finding.key: each for each in findings.select(db) if sessions & {*findings.sessions_of(db, each)}}
    alone = {key for key, each in concerned.items() if sessions >= {*findings.sessions_of(db, each)}}
    latest = {}
    for entry in ledger.of_kind(Kind.FINDING) if concerned else ():
        finding = decode_ruling(entry.body).finding if entry.body else None
        # A finding that has since spread to other sessions is given as it last stood without them.
        if finding and finding.key in concerned and finding.sessions and sessions >= {*finding.sessions}:
            latest[finding.key] = entry.number
    return list(latest.values()), tuple(each.id for key, each in concerned.items() if key not in alone)


def _verdicts(
    db: sqlite3.Connection, ledger: Reader, roots: Mapping[tuple[int, int], process_origins.Origin], sessions: set[str]
) -> Iterator[int]:
    """Yields the entries of the sessions' verdicts, and the coverage records that they cite, which name no process."""
    query = "SELECT f.session, v.entry, v.evidence FROM verdicts v JOIN calls c ON c.number = v.call JOIN files f"
    for session, entry, evidence in db.execute(f"{query} ON f.id = c.file"):
        if session in sessions:
            yield entry
            cited = [int(word) for word in evidence.split(",") if word]
            yield from (each for each in cited if (head := ledger.head(each)) and head.kind == Kind.SPANS)
            yield from (each for each in cited if db.execute(_WITNESS_COVERAGE, (each,)).fetchone())
    query = "SELECT l.entry, l.position, u.entry FROM unclaimed u JOIN launches l ON l.key = u.launch WHERE NOT claimed"
    yield from (entry for launch, at, entry in db.execute(query) if _is_theirs(roots.get((launch, at)), sessions))


def _host_batches(
    db: sqlite3.Connection, ledger: Reader, roots: Mapping[tuple[int, int], process_origins.Origin], sessions: set[str]
) -> Iterator[int]:
    """Yields the host batches with only these sessions' events. A batch is sealed whole, so it cannot be split."""
    if not any(_is_theirs(origin, sessions) for origin in roots.values()):
        return
    theirs = Counter(
        seen.entry for seen in process_origins.sweep(db, roots, 0, FOREVER) if _is_theirs(seen.origin, sessions)
    )
    for entry, count in theirs.items():
        if (body := ledger.body(entry)) and len(decode_batch(body).events) == count:
            yield entry


def _is_theirs(origin: process_origins.Origin | None, sessions: set[str]) -> bool:
    return origin is not None and bool(origin.sessions) and sessions.issuperset(origin.sessions)
