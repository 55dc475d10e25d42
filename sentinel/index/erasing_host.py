"""Updates the tables of host events after an erasure."""

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing
from heapq import merge
from itertools import count, takewhile

from sentinel.index import erased_ranges, host, schema
from sentinel.index.processes import decode_batch
from sentinel.index.table_copy import column, copy_renumbered, copy_rows, execute
from sentinel.ledger.reader import Reader
from sentinel.model.clock import SECOND
from sentinel.model.entries import Entry, Kind

BATCH_TABLES = ("events", "touches", "launches", "programs")
COVERAGE_TABLES = ("spans", "sightings", "steps")
_HOLES = "file < 0"
_AGENTS = "SELECT * FROM launches WHERE command IS NULL"
_OVERLAP = (
    "SELECT 1 FROM spans a JOIN spans b ON a.source != b.source"
    f" AND b.end BETWEEN a.earliest - {SECOND} AND a.end + {SECOND} LIMIT 1"
)


def update(db: sqlite3.Connection, ledger: Reader, erased: Collection[int], upto: int) -> None:
    """Derives the rows of the `erased` batches again. Those are the batches that lost some text, or are gone."""
    if not erased:
        return
    if db.execute(_OVERLAP).fetchone():
        _derive_all(db, ledger, upto)  # an event that two sources saw passes from one's batch to the other's
        return
    before, gone = set(db.execute(_AGENTS)), {number for number in erased if ledger.body(number) is None}
    _derive_batches(db, ledger, erased)
    # Whether a plain shell is a call's depends on which agent its parent is.
    at = list(schema.TABLES["launches"][0]).index("pid")
    parents = {row[at] for row in before ^ set(db.execute(_AGENTS))}
    _derive_batches(db, ledger, column(db, "SELECT entry FROM events WHERE what = 'exec' AND ppid IN ?", parents))
    if gone:
        _derive_spans(db, ledger, upto)


def _entries(ledger: Reader, upto: int) -> Iterator[Entry]:
    both = merge(ledger.of_kind(Kind.HOST), ledger.of_kind(Kind.SPANS), key=lambda each: each.number)
    return takewhile(lambda each: each.number < upto, both)


def _derive_all(db: sqlite3.Connection, ledger: Reader, upto: int) -> None:
    for table in (*BATCH_TABLES, *COVERAGE_TABLES):
        db.execute(f"DELETE FROM {table}")
    db.execute(f"DELETE FROM holes WHERE {_HOLES}")
    for entry in _entries(ledger, upto):
        if entry.kind == Kind.HOST:
            host.add_batch(db, entry)
        elif entry.body:
            host.add_spans(db, entry)


def _derive_batches(db: sqlite3.Connection, ledger: Reader, numbers: Collection[int]) -> None:
    spans = {number: _span_of(db, number) for number in numbers}
    for table in BATCH_TABLES:
        execute(db, f"DELETE FROM {table} WHERE entry IN ?", numbers)
    for number, span in sorted(spans.items()):
        if span is not None and (head := ledger.head(number)) and (entry := ledger.with_body(head)).body:
            host.add_events(db, entry, batch := decode_batch(entry.body), span)
            host.add_erased_events(db, entry, batch)


def _span_of(db: sqlite3.Connection, batch: int) -> int | None:
    """The id of a batch's span, or None if the batch has no events."""
    return next((span for (span,) in db.execute("SELECT span FROM events WHERE entry = ? LIMIT 1", (batch,))), None)


def _derive_spans(db: sqlite3.Connection, ledger: Reader, upto: int) -> None:
    """Derives the spans again, since a lost batch splits one. Its last part keeps the id, so few events change."""
    held: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)  # by new span: its batches, and their old spans
    with closing(schema.temporary()) as derived:
        derived.execute("BEGIN")
        for entry in _entries(ledger, upto):
            if entry.kind == Kind.SPANS:
                host.add_spans(derived, entry)
            elif entry.body is None:
                erased_ranges.add_lost_batch(derived, entry)
            else:
                span = host.add_coverage(derived, entry, decode_batch(entry.body))
                execs = "SELECT time FROM events WHERE entry = ? AND what = 'exec' ORDER BY position"
                host.follow_clock(derived, span, [time for (time,) in db.execute(execs, (entry.number,))])
                if (old := _span_of(db, entry.number)) is not None:
                    held[span].append((entry.number, old))
        last_parts = {batches[-1][1]: span for span, batches in sorted(held.items())}
        numbers, unused = {span: old for old, span in last_parts.items()}, count(max(last_parts, default=0) + 1)
        numbers |= {span: next(unused) for (span,) in derived.execute("SELECT id FROM spans") if span not in numbers}
        db.execute("DELETE FROM spans")
        copy_renumbered(derived, db, "spans", "id", numbers)
        copy_rows(derived, db, "steps", "1")
        copy_rows(derived, db, "holes", _HOLES)
    moved = [(numbers[span], batch) for span in held for batch, old in held[span] if old != numbers[span]]
    for table in ("events", "launches"):
        db.executemany(f"UPDATE {table} SET span = ? WHERE entry = ?", moved)
