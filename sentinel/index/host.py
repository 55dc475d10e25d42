"""Writes the host's events into the tables. What two sources both saw is written once."""

import posixpath
import re
import sqlite3
import zlib

import msgspec

from sentinel.agents.registry import agent_named, agent_of_process, unwrap
from sentinel.index import erased_ranges
from sentinel.index.processes import WRITTEN, decode_batch, names_of
from sentinel.model.clock import MILLISECOND, SECOND
from sentinel.model.entries import Entry
from sentinel.model.erasure import MARK
from sentinel.model.host import Access, Exec, Exit, Fork, HostBatch, HostEvent, Span, Touch
from sentinel.shell.wrappers import plain_command

_decode_spans = msgspec.json.Decoder(list[Span]).decode
_SAME_MOMENT = 250 * MILLISECOND  # audit stamps a system call when it begins, and eBPF when it ends
_STEP = 5 * SECOND  # no exec takes this long, so one that is stamped this far back shows that the clock was set
_WHAT = {Exec: "exec", Fork: "fork", Exit: "exit", Touch: "touch", Access: "access"}
_SCRIPT = re.compile(r"\.?[^.]+|.*\.sh")  # or a program
_NOT_KEPT = "the events of that time have expired, or the store had no room for them"


def key_of(event: Exec) -> str:
    """Returns the key that names an exec in sealed verdicts."""
    return f"{event.pid}@{event.time}:{event.serial}"


def gap_after(db: sqlite3.Connection, time: int) -> str:
    """The cause of the first gap that ended after that time, as the end of a sentence."""
    row = db.execute("SELECT cause FROM spans WHERE start >= ? ORDER BY start LIMIT 1", (time,)).fetchone()
    return f": {row[0]}" if row and row[0] else ""


def add_spans(db: sqlite3.Connection, entry: Entry) -> None:
    for span in _decode_spans(entry.body or b"[]"):
        _add_span(db, entry, span, span.end)


def add_batch(db: sqlite3.Connection, entry: Entry) -> None:
    if entry.body is None:
        erased_ranges.add_lost_batch(db, entry)
        return
    batch: HostBatch = decode_batch(entry.body)
    span = add_coverage(db, entry, batch)
    follow_clock(db, span, add_events(db, entry, batch, span))


def add_coverage(db: sqlite3.Connection, entry: Entry, batch: HostBatch) -> int:
    """Records the time that the batch covers and which of its events lost text. Returns its span's id."""
    add_erased_events(db, entry, batch)
    return _add_span(db, entry, batch.span, min((each.time for each in batch.events), default=batch.span.end))


def add_erased_events(db: sqlite3.Connection, entry: Entry, batch: HostBatch) -> None:
    for event in batch.events if entry.resealed else ():
        if MARK.encode() in msgspec.json.encode(event):
            erased_ranges.add_event(db, event.time, entry)


def follow_clock(db: sqlite3.Connection, span: int, execs: list[int]) -> None:
    """Records where the clock was set back, given the times of the span's next execs."""
    (latest,) = db.execute("SELECT latest FROM spans WHERE id = ?", (span,)).fetchone()
    for time in execs:
        if time < latest - _STEP:
            db.execute("INSERT OR IGNORE INTO steps VALUES (?, ?)", (latest, time))
        latest = max(latest, time)
    db.execute("UPDATE spans SET latest = ? WHERE id = ?", (latest, span))


def add_events(db: sqlite3.Connection, entry: Entry, batch: HostBatch, span: int) -> list[int]:
    """Writes the batch's events that no other source has given, and returns the times of the execs among them."""
    others = "SELECT 1 FROM spans WHERE end >= ? AND source != ? AND earliest <= ?"
    overlaps = db.execute(others, (batch.span.earliest - SECOND, batch.span.source, batch.span.end + SECOND)).fetchone()
    rows, programs, execs = [], [], []
    for position, event in enumerate(batch.events):
        what, value, place = _WHAT[type(event)], _value(event), (entry.number, position)
        if overlaps and _note_twin(db, event, what, value, batch.span.source, span):
            continue
        rows.append((*place, span, event.time, what, event.pid, event.ppid, value))
        if isinstance(event, Touch):
            _add_touch(db, place, event)
        elif isinstance(event, Access) and event.action == "write" and not event.files:
            names = {posixpath.basename(path) for path in (event.target, event.alias) if path}
            programs += [(WRITTEN + name, event.time, *place) for name in names if _SCRIPT.fullmatch(name)]
        elif isinstance(event, Exec):
            programs += [(name, event.time, *place) for name in names_of(event)]
            _add_launch(db, place, span, event)
            execs.append(event.time)
    db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
    db.executemany("INSERT INTO programs VALUES (?, ?, ?, ?)", programs)
    return execs


def _value(event: HostEvent) -> int:
    if isinstance(event, Fork):
        return event.child
    if isinstance(event, Exit):
        return event.status
    if isinstance(event, Exec):
        return zlib.crc32("\0".join([word[:200] for word in event.argv[:4]]).encode())
    if isinstance(event, Touch):
        return zlib.crc32(f"{event.action} {posixpath.basename(event.path)}".encode())
    return zlib.crc32(f"{event.action} {event.target} {event.port}".encode())


def _note_twin(db: sqlite3.Connection, event: HostEvent, what: str, value: int, source: str, span: int) -> bool:
    """Whether another source has given this event. If it is a launch, records that this span saw it too."""
    twin = db.execute(
        "SELECT e.entry, position FROM events e JOIN spans s ON s.id = span WHERE pid = ? AND time BETWEEN ? AND ?"
        " AND what = ? AND value = ? AND source != ?",
        (event.pid, event.time - _SAME_MOMENT, event.time + _SAME_MOMENT, what, value, source),
    ).fetchone()
    if twin and what == "exec":
        query = "INSERT OR IGNORE INTO sightings SELECT key, ? FROM launches WHERE entry = ? AND position = ?"
        db.execute(query, (span, *twin))
    return bool(twin)


def _add_touch(db: sqlite3.Connection, place: tuple[int, int], event: Touch) -> None:
    for path in filter(None, dict.fromkeys((event.path, event.destination))):
        action = event.action if path == event.path else "replace"
        row = (*place, event.time, action, event.pid, path, posixpath.basename(path))
        db.execute("INSERT INTO touches VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def _add_launch(db: sqlite3.Connection, place: tuple[int, int], span: int, event: Exec) -> None:
    agent, command = unwrap(event.argv) or (agent_of_process(event.exe, event.argv), None)
    plain = agent is None and (command := plain_command(event.argv)) is not None
    if plain:
        query = "SELECT agent FROM launches WHERE pid = ? AND time <= ? AND +entry <= ? AND command IS NULL"
        parent = db.execute(f"{query} ORDER BY time DESC LIMIT 1", (event.ppid, event.time, place[0])).fetchone()
        agent = agent_named(parent[0]) if parent and agent_named(parent[0]).plain_shell else None
    if agent:
        launch = (*place, key_of(event), span, event.time, event.pid, agent.name, command, plain)
        db.execute("INSERT INTO launches VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", launch)


def _add_span(db: sqlite3.Connection, entry: Entry, span: Span, resumes: int) -> int:
    """Adds or extends a span and returns its id. After a lost batch, a new span begins at `resumes`."""
    lost = erased_ranges.last_lost_batch(db)
    known = db.execute(
        "SELECT id, start, end, entry FROM spans WHERE source = ? AND first = ? AND start BETWEEN ? AND ?"
        " ORDER BY start DESC, entry DESC LIMIT 1",
        (span.source, span.first, span.start, max(span.start, span.end) if lost else span.start),
    ).fetchone()
    if known:
        number, start, end, last_entry = known
        if lost and last_entry < lost[0] and span.end <= end:
            return int(number)
        if not lost or last_entry > lost[0]:
            db.execute(
                "UPDATE spans SET last = max(last, ?), end = max(end, ?), earliest = min(earliest, ?), entry = ?"
                " WHERE id = ?",
                (span.last, span.end, span.earliest if start == span.start else resumes, entry.number, number),
            )
            return int(number)
    if lost and (known or span.start <= lost[1]) and resumes > span.start:
        span = msgspec.structs.replace(span, start=resumes, earliest=resumes, cause=_NOT_KEPT)
    values = (span.source, span.first, span.start, span.last, span.end, span.earliest, entry.number, span.cause)
    return db.execute("INSERT INTO spans VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, 0, ?)", values).lastrowid or 0
