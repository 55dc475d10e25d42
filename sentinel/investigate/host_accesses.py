"""What the host saw agents' descendants read, write, delete and contact, by session and call."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import msgspec

from sentinel.agents.configuration import is_settings
from sentinel.host.folding import bulk_folder, folded, stands_out
from sentinel.index.processes import Lineage, decode_batch
from sentinel.index.schema import FOREVER
from sentinel.investigate import process_origins
from sentinel.investigate.process_origins import Origin
from sentinel.ledger.reader import Reader
from sentinel.model.entries import MAX_BODY, Kind
from sentinel.model.host import Access, Touch
from sentinel.system.spill import spilled_sort

_ROWS = 12  # of ordinary files, for each call and action


@dataclass(frozen=True, slots=True)
class TracedAccess:
    access: Access
    origin: Origin
    entry: int
    position: int


def traced(
    db: sqlite3.Connection, ledger: Reader, is_wanted: Callable[[Origin], bool], start: int = 0, end: int = FOREVER
) -> Iterator[TracedAccess]:
    """Yields the accesses that the host saw, including changes to watched files, in order of time."""
    query = "SELECT 1 FROM events WHERE what IN ('access', 'touch') AND time BETWEEN ? AND ?"
    if not db.execute(query, (start, end)).fetchone():
        return
    lineage = Lineage(db, ledger, process_origins.SWEPT_BATCHES)
    for seen in process_origins.sweep(db, process_origins.launches(db), start, end):
        if seen.what in ("access", "touch") and seen.origin and is_wanted(seen.origin):
            event = lineage.event(seen.entry, seen.position)
            if isinstance(event, Access):
                yield TracedAccess(event, seen.origin, seen.entry, seen.position)
            elif isinstance(event, Touch) and not seen.origin.own:
                yield from (TracedAccess(each, seen.origin, seen.entry, seen.position) for each in _of_touch(event))


def summarised(rows: Iterable[TracedAccess]) -> Iterator[TracedAccess]:
    """Keeps each call's first access to each target, and merges many ordinary files into their folders."""

    def doing(row: TracedAccess) -> str:
        return ascii((row.origin, row.access.action))

    merged = (row for _, group in groupby(spilled_sort(rows, doing), doing) for row in _merged(list(group)))
    return spilled_sort(
        spilled_sort(merged, lambda row: row.entry * MAX_BODY + row.position), lambda row: row.access.time
    )


def shortfalls(db: sqlite3.Connection, ledger: Reader, start: int, end: int) -> list[str] | None:
    """Why accesses of that time may be missing, whichever process made them. None if there is no host evidence."""
    query = "SELECT earliest, end, entry, cause FROM spans WHERE end >= ? AND earliest <= ? ORDER BY earliest"
    if not (spans := db.execute(query, (start, end)).fetchall()):
        return None
    reasons, reached = [], start
    for earliest, last, entry, cause in spans:
        head, body = ledger.head(entry), ledger.body(entry)
        if head and body and head.kind == Kind.HOST and decode_batch(body).span.accesses:
            reasons += [cause or "the sensor was not running"] if earliest > reached else []
            reached = max(reached, last)
    if reached == start:
        reasons.append("the host's log holds only the files and connections that it was set to record")
    elif reached < end:
        reasons.append("the sensor's record ends early")
    lineage = Lineage(db, ledger)
    for place in db.execute("SELECT entry, position FROM events WHERE pid = 0 AND time >= ?", (start,)).fetchall():
        if isinstance(event := lineage.event(*place), Access) and (event.since or event.time) <= end:
            reasons.append(event.target)
    return list(dict.fromkeys(reasons))


def _of_touch(touch: Touch) -> Iterator[Access]:
    where = (touch.time, touch.serial, touch.pid, touch.ppid)
    if touch.path:
        yield Access(*where, "delete" if touch.action in ("unlink", "rename") else "write", touch.exe, touch.path)
    if touch.destination:
        yield Access(*where, "write", touch.exe, touch.destination)


def _is_telling(access: Access) -> bool:
    path = access.target
    return bool(access.alias) or stands_out(path) or (is_settings(path) and not bulk_folder(path))


def _merged(rows: list[TracedAccess]) -> Iterator[TracedAccess]:
    ordinary = {
        each.target: bulk_folder(each.target) or each.target
        for each in (row.access for row in rows)
        if each.action in ("write", "delete") and not _is_telling(each)
    }
    shown = folded(set(ordinary.values()), _ROWS)
    members: defaultdict[tuple[str, int], list[TracedAccess]] = defaultdict(list)
    for row in rows:
        target = row.access.target
        members[shown[ordinary[target]] if target in ordinary else target, row.access.port].append(row)
    for (target, _), group in members.items():
        accesses = [row.access for row in group]
        named = {each.target for each in accesses if not each.files and each.target != target}
        files = len(named) + sum(each.files for each in accesses)
        yield replace(group[0], access=msgspec.structs.replace(accesses[0], target=target, files=files))
