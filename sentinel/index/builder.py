"""Derives the index from the ledger, entry by entry."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import islice

import msgspec

from sentinel.index import backlog, failures, host, memory, overview, rulings, runs, witnesses
from sentinel.index.orders import Orders
from sentinel.index.parsing import with_body
from sentinel.index.transcripts import Transcripts
from sentinel.ledger.operators import Operators
from sentinel.ledger.reader import Reader
from sentinel.model.entries import Entry, Kind
from sentinel.model.errors import Tampered
from sentinel.model.host import Bystanders
from sentinel.model.parsing import Deferring, Order, decode_parsing_record
from sentinel.model.runs import Limits, Started, decode_run_record

_COMMIT_SECONDS = 1.0
_MUCH_EVIDENCE = 16 << 20  # bytes: about 150,000 host events, or 40,000 reports


class Builder:
    def __init__(
        self,
        db: sqlite3.Connection,
        ledger: Reader,
        passed_over: Mapping[int, str] | None = None,
        *,
        excerpt: bool = False,
    ) -> None:
        """`passed_over` gives the entries that another index failed on, and why, so that this one skips them too.

        An `excerpt`, such as a bundle, lacks most entries.
        """
        self._excerpt = excerpt
        self._db, self._ledger, self._passed_over = db, ledger, passed_over or {}
        self._operators = Operators(ledger)
        self.upto: int
        self.upto, self._time = db.execute("SELECT upto, time FROM progress").fetchone()
        self._taken = self.upto  # how far the last commit had read
        self._evidence_bytes = 0  # of the host events and the reports that this builder has added
        self._orders = Orders(db, ledger)
        self._transcripts = self._new_transcripts()

    def close(self) -> None:
        """Ends the parser processes. The builder starts new ones if it needs them again."""
        self._orders.close()

    def hold_back_bulk(self, on: bool) -> None:
        """While `on`, parses only the urgent part of the backlog, and begins no first import."""
        self._orders.urgent_only = on

    def limit_pool(self, *, reads_host_log: bool) -> None:
        """Forbids a parser pool in a scan with much host or witness evidence, where it adds more memory than speed."""
        self._orders.may_start_pool = not reads_host_log and self._evidence_bytes < _MUCH_EVIDENCE

    def prepare(self) -> None:
        """Has other processes begin on the most urgent of the backlog."""
        self._orders.prepare(self._transcripts)

    def next_orders(self, seconds: float) -> list[Order]:
        """Returns the next orders to parse, for the caller to seal. The index carries them out when it reaches them."""
        self.prepare()
        orders = self._orders.ready(seconds)
        self.prepare()
        return orders

    def parse_backlog(self) -> None:
        """Parses the whole backlog without sealing orders, which is allowed only for a temporary index."""
        with self._db:
            self._db.execute("BEGIN")
            while not backlog.is_empty(self._db):
                for order in self.next_orders(1):
                    self._orders.carry_out(self._transcripts, order, self.upto - 1)
            self._transcripts.flush()
            overview.update_verdict_counts(self._db, self.upto - 1)

    def catch_up(self, size: int, entries: Iterator[Entry] | None = None) -> None:
        """Indexes up to `size`, from `entries` if the caller is reading them anyway. Do not reuse after an error."""
        checking, entries = entries is not None, entries or self._ledger.skim(self.upto, size)
        while self.upto < size:
            start = self.upto
            if error := self._commit(islice(entries, size - start), self._add):
                if checking:  # `verify` could not tell then, and must not compare an index that lacks the entry
                    raise error
                # What is written is held back for the commit, so only one entry at a time shows which is at fault.
                for entry in self._ledger.skim(start, self._taken):
                    self._commit_alone(entry)

    def take(self, entries: Iterable[Entry]) -> None:
        """Indexes a selection of entries, which is allowed only for a temporary or interim index."""
        with self._db:
            self._db.execute("BEGIN")
            for entry in entries:
                self._add(entry)
            self._transcripts.flush()

    def _commit_alone(self, entry: Entry) -> None:
        if not (error := self._commit([entry], self._add)):
            return
        for transcripts in (self._transcripts, None):  # the second, if even its file's state cannot be kept
            if not self._commit([entry], partial(self._pass_over, transcripts, failures.reason(entry, error))):
                return
        raise error

    def _pass_over(self, transcripts: Transcripts | None, why: str, entry: Entry) -> None:
        if entry.kind == Kind.PARSING and isinstance(order := decode_parsing_record(entry.body or b""), Order):
            self._orders.pass_over(transcripts, order, entry)
        failures.pass_over(self._db, transcripts, why, entry)

    def _commit(self, entries: Iterable[Entry], add: Callable[[Entry], None]) -> Exception | None:
        """Adds as many entries as there is time for. If one causes an error, adds none and returns that error."""
        deadline, start, start_time = time.monotonic() + _COMMIT_SECONDS, self.upto, self._time
        self._taken = start
        try:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                for entry in entries:
                    if entry.number != self.upto and not self._excerpt:
                        raise Tampered(f"Entry {self.upto} is missing from the ledger.")
                    self._taken = entry.number + 1
                    add(entry)
                    self.upto, self._time = entry.number + 1, entry.time
                    if time.monotonic() > deadline:
                        break
                if self.upto == start:
                    raise Tampered(f"Entry {start} is missing from the ledger.")
                self._transcripts.flush()
                overview.update_verdict_counts(self._db, start)
                progress = (self.upto, self._ledger.leaf(self.upto - 1), self._time)
                self._db.execute("UPDATE progress SET upto = ?, leaf = ?, time = ?", progress)
        except Exception as error:
            if self._taken == start or not failures.is_of_entry(error) or not self._is_sound:
                raise
            self.upto, self._time, self._transcripts = start, start_time, self._new_transcripts()
            return error
        return None

    @cached_property
    def _is_sound(self) -> bool:
        """Whether the index passes SQLite's check. Damage is not blamed on an entry: the index is rebuilt."""
        return bool(self._db.execute("PRAGMA quick_check(1)").fetchone() == ("ok",))

    def _add(self, entry: Entry) -> None:
        db = self._db
        if entry.kind != Kind.DATA:
            entry = with_body(self._ledger, entry)
        if why := self._passed_over.get(entry.number):
            is_known = db.execute("SELECT 1 FROM files WHERE stream = ?", (entry.stream,)).fetchone()
            self._pass_over(self._transcripts if is_known or entry.kind == Kind.PARSING else None, why, entry)
            return
        match entry.kind:
            case Kind.DATA:
                self._transcripts.add_data(entry)
            case Kind.HOST:
                host.add_batch(db, entry)
                self._evidence_bytes += entry.size
            case Kind.WITNESS:
                witnesses.add_record(db, entry)
                self._evidence_bytes += entry.size
            case _ if entry.body is None:
                pass
            case Kind.FILE:
                self._transcripts.add_record(entry)
            case Kind.PARSING:
                record = decode_parsing_record(entry.body or b"")
                if isinstance(record, Deferring):
                    self._transcripts.set_deferring(record.on)
                else:
                    self._orders.carry_out(self._transcripts, record, entry.number)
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
                rulings.add_operator_record(db, entry, self._operators)
            case Kind.MEMORY:
                memory.add_record(db, entry)
            case Kind.SKIP:
                runs.add_skip(db, entry)
            case Kind.LOG:
                runs.add_log(db, entry)
            case Kind.RUN:
                runs.add_run(db, entry, self._time)
                if isinstance(decode_run_record(entry.body or b""), Started):
                    self._transcripts.set_deferring(False)
                if self._terms != self._sealed_terms():
                    self._transcripts.flush()
                    self._transcripts = self._new_transcripts()

    def _sealed_terms(self) -> tuple[Limits, bool]:
        started = runs.last_start(self._db)
        return (started.limits, started.defers) if started else (Limits(), False)

    def _new_transcripts(self) -> Transcripts:
        limits, live = self._terms = self._sealed_terms()
        self._orders.forget()
        return Transcripts(self._db, self._ledger, limits, self._orders.forget, live=live)
