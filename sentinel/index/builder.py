"""Derives the index from the ledger, entry by entry."""

import sqlite3
import time
from collections.abc import Iterator
from itertools import islice

import msgspec

from sentinel.index import actions, host, memory, rulings, runs, tallies
from sentinel.index.transcripts import Transcripts
from sentinel.ledger.operators import Operators
from sentinel.ledger.reader import Reader
from sentinel.model.entries import Entry, Kind
from sentinel.model.errors import Tampered
from sentinel.model.host import Bystanders
from sentinel.model.runs import Limits

_COMMIT_SECONDS = 1.0


class Builder:
    def __init__(self, db: sqlite3.Connection, ledger: Reader) -> None:
        self._db, self._ledger = db, ledger
        self._operators = Operators(ledger)
        self.upto: int
        self.upto, self._time = db.execute("SELECT upto, time FROM progress").fetchone()
        self._transcripts = self._new_transcripts()

    def catch_up(self, size: int, entries: Iterator[Entry] | None = None) -> None:
        """`entries` are the next ones, if somebody is reading them anyway. After an error, use another builder."""
        entries = entries or self._ledger.sweep(self.upto, size)
        while self.upto < size:
            deadline, start = time.monotonic() + _COMMIT_SECONDS, self.upto
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                for entry in islice(entries, size - self.upto):
                    if entry.number != self.upto:
                        raise Tampered(f"Entry {self.upto} is missing from the ledger.")
                    self._add(entry)
                    self.upto, self._time = entry.number + 1, entry.time
                    if time.monotonic() > deadline:
                        break
                if self.upto == start:
                    raise Tampered(f"Entry {start} is missing from the ledger.")
                self._transcripts.flush()
                tallies.update(self._db, start)
                progress = (self.upto, self._ledger.leaf(self.upto - 1), self._time)
                self._db.execute("UPDATE progress SET upto = ?, leaf = ?, time = ?", progress)

    def _add(self, entry: Entry) -> None:
        db = self._db
        if entry.body is None and not self._ledger.erasures.of(entry.number):
            raise Tampered(f"The body of entry {entry.number} is missing, and no erasure accounts for it.")
        match entry.kind:
            case Kind.DATA:
                self._transcripts.add_data(entry)
            case Kind.HOST:
                host.add_batch(db, entry)
            case _ if entry.body is None:
                pass
            case Kind.FILE:
                self._transcripts.add_record(entry)
            case Kind.SPANS:
                host.add_spans(db, entry)
            case Kind.PROCESSES:
                seen = msgspec.json.decode(entry.body or b"", type=Bystanders)
                db.execute("INSERT INTO bystanders VALUES (?, ?)", (entry.number, seen.time))
            case Kind.VERDICT:
                rulings.add_verdict(db, entry)
            case Kind.FINDING:
                rulings.add_ruling(db, entry)
            case Kind.OPERATOR:
                actions.add_operator_record(db, entry, self._operators)
            case Kind.MEMORY:
                memory.add_record(db, entry)
            case Kind.SKIP:
                runs.add_skip(db, entry)
            case Kind.LOG:
                runs.add_log(db, entry)
            case Kind.RUN:
                runs.add_run(db, entry, self._time)
                if runs.last_start(db) and self._limits != self._sealed_limits():
                    self._transcripts.flush()
                    self._transcripts = self._new_transcripts()

    def _sealed_limits(self) -> Limits:
        started = runs.last_start(self._db)
        return started.limits if started else Limits()

    def _new_transcripts(self) -> Transcripts:
        self._limits = self._sealed_limits()
        return Transcripts(self._db, self._ledger, self._limits)
