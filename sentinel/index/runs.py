"""Writes what Sentinel sealed about itself into the tables: when it watched, and what it could not."""

import sqlite3

import msgspec

from sentinel.index import notices
from sentinel.index.notices import Detail, What
from sentinel.ledger.leaf import LogOpened
from sentinel.model.entries import Entry
from sentinel.model.files import Skip
from sentinel.model.runs import Started, decode_run_record


def last_start(db: sqlite3.Connection) -> Started | None:
    row = db.execute("SELECT body FROM runs WHERE what = 'started' ORDER BY entry DESC LIMIT 1").fetchone()
    return msgspec.json.decode(row[0], type=Started) if row else None


def add_run(db: sqlite3.Connection, entry: Entry, previous_time: int) -> None:
    record = decode_run_record(entry.body or b"")
    before = last_start(db)
    if isinstance(record, Started) and before and "run" in (record.mode, before.mode):
        (last,) = db.execute("SELECT what FROM runs ORDER BY entry DESC LIMIT 1").fetchone()
        how = "stopped" if last == "stopped" else "rebooted" if before.boot != record.boot else "killed"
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
