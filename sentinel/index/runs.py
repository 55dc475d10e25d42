"""What Sentinel sealed about itself: when it watched, what it could not, and when the machine's clock was set."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import msgspec

from sentinel.index import notices
from sentinel.index.notices import Detail, What
from sentinel.ledger.leaf import LogOpened
from sentinel.model.clock import MINUTE
from sentinel.model.entries import Entry
from sentinel.model.files import Skip
from sentinel.model.runs import Base, Started, decode_run_record

_SMALLEST_STEP = MINUTE


def with_later_bases(db: sqlite3.Connection, started: Started | None) -> Started | None:
    """A daemon also watches the folders that it finds after its start, such as a newly installed agent's."""
    if not started or started.mode != "run":
        return started
    after = "SELECT agent, base FROM files WHERE role = 'transcript' AND (agent, base) > (?, ?) ORDER BY 1, 2 LIMIT 1"
    known, later, row = {(base.agent, base.path) for base in started.bases}, [], ("", "")
    # No path sorts between a base and that base with a control character added, so this skips its other files.
    while row := db.execute(after, (row[0], row[1] + "\x01")).fetchone():
        if tuple(row) not in known and row[0] != "other":
            later.append(Base(*row))
    return msgspec.structs.replace(started, bases=(*started.bases, *later))


def last_start(db: sqlite3.Connection) -> Started | None:
    row = db.execute("SELECT body FROM runs WHERE what = 'started' ORDER BY entry DESC LIMIT 1").fetchone()
    return msgspec.json.decode(row[0], type=Started) if row else None


def add_run(db: sqlite3.Connection, entry: Entry, previous_time: int) -> None:
    record = decode_run_record(entry.body or b"")
    before = last_start(db)
    if isinstance(record, Started) and before and "run" in (record.mode, before.mode):
        (last,) = db.execute("SELECT what FROM runs ORDER BY entry DESC LIMIT 1").fetchone()
        went_down = before.boot != record.boot and not record.shut_down  # a shutdown would have stopped the daemon
        how = "stopped" if last == "stopped" else "rebooted" if went_down else "killed"
        notices.add(db, entry, What.RESTARTED, Detail(how if before.mode == "run" else "scanned", since=previous_time))
    row = (entry.number, entry.time, type(record).__name__.lower(), entry.body)
    db.execute("INSERT INTO runs VALUES (?, ?, ?, ?)", row)


def add_log(db: sqlite3.Connection, entry: Entry) -> None:
    opened = msgspec.json.decode(entry.body or b"", type=LogOpened)
    if opened.previous:
        notices.add(db, entry, What.NEW_LOG, Detail(opened.reason))


def add_skip(db: sqlite3.Connection, entry: Entry) -> None:
    skip = msgspec.json.decode(entry.body or b"", type=Skip)
    where = (skip.location.agent, skip.location.path)
    before = db.execute("SELECT blinding FROM skips WHERE agent = ? AND path = ?", where).fetchall()
    db.execute("DELETE FROM skips WHERE agent = ? AND path = ?", where)
    if skip.reason:
        db.execute("INSERT INTO skips VALUES (?, ?, ?, ?, ?)", (*where, skip.reason, skip.blinding, entry.number))
    if skip.blinding or before == [(1,)]:
        detail = Detail(skip.reason if skip.blinding else None, path=where[1], agent=where[0])
        notices.add(db, entry, What.SKIPPED, detail)


@dataclass(frozen=True)
class ClockStep:
    size: int  # negative if the clock was set back
    before: int  # its last reading before the step
    booted: int  # the boot time after the step, which identifies it


def clock_steps(db: sqlite3.Connection, now: int, booted_now: int) -> list[ClockStep]:
    """When the machine's clock was set, by the boot time that each of Sentinel's starts, heartbeats and stops records.

    Oldest first. No clock runs through a reboot, so across one only a step back shows.
    """
    readings: list[tuple[str, int, int]] = []
    boot = ""
    for time, body in db.execute("SELECT time, body FROM runs ORDER BY entry"):
        record = decode_run_record(body)
        boot = record.boot if isinstance(record, Started) else boot
        if record.booted is not None:
            readings.append((boot, time, record.booted))
    found = []
    for (old_boot, time, old), (new_boot, _, new) in pairwise([*readings, (boot, now, booted_now)]):
        size = new - old if new_boot == old_boot else min(new - time, 0)
        if abs(size) >= _SMALLEST_STEP:
            found.append(ClockStep(size, time, new))
    return found


def clock_steps_since(all_steps: Sequence[ClockStep], time: int, now: int) -> list[ClockStep]:
    """The steps that came after the clock read that time, newest first."""
    found, end = [], now
    for step in reversed(all_steps):
        if step.before + step.size <= time <= end:
            break
        found.append(step)
        # Nothing says when the step came, so the clock may have run on from its last reading.
        end = max(step.before, end - step.size)
    return found
