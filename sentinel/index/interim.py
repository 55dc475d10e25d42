"""A partial index that is ready in seconds. Losses are judged by it while the real one is rebuilt.

It has every file, finding and memory, and the evidence that can bear on a new loss. Only the files that have changed
lately are parsed, and the rest stay in its backlog. It has no verdicts, and follows no sealed order.
"""

import sqlite3
import time
from collections.abc import Iterable
from heapq import merge

from sentinel.index.builder import Builder
from sentinel.ledger.reader import Reader
from sentinel.model.clock import HOUR
from sentinel.model.entries import Entry, Kind
from sentinel.model.parsing import Order, Turn
from sentinel.model.runs import Started, decode_run_record

_ALWAYS = (Kind.FILE, Kind.FINDING, Kind.OPERATOR, Kind.MEMORY, Kind.SKIP)
_OF_THE_HOST = (Kind.HOST, Kind.SPANS, Kind.PROCESSES)
_TURN_BYTES = 1 << 20
_LOSSES = "what IN ('deleted', 'superseded')"
_CHANGED = (
    "SELECT file FROM backlog WHERE written >= ?1 AND (SELECT grown FROM files WHERE id = file) >= ?1"
    " OR file IN (SELECT file FROM notices WHERE ruled = 0) ORDER BY cost LIMIT 200"
)


class InterimBuilder(Builder):
    def __init__(self, db: sqlite3.Connection, ledger: Reader, since: int) -> None:
        """`since` is the first entry that has not been judged."""
        super().__init__(db, ledger, excerpt=True)
        self._since = since
        self._recent = (head.time if (head := ledger.head(since - 1)) else 0) - HOUR

    def take_judged(self) -> None:
        """Takes in what is needed of the entries that have been judged."""
        ledger = self._ledger
        starts = [(each, decode_run_record(each.body or b"")) for each in ledger.between(Kind.RUN, 0, self._since)]
        boots = [(entry.number, record.boot) for entry, record in starts if isinstance(record, Started)]
        # No process is older than the machine's last start, so all that tells whose it is was sealed after that.
        booted = next((number for number, boot in boots if boot == boots[-1][1]), 0)
        own = next(ledger.of_kind(Kind.WITNESS), None)  # the stream of the records of coverage
        kinds: list[Iterable[Entry]] = [
            (entry for entry, record in starts if isinstance(record, Started) or entry.time >= self._recent),
            ledger.sample(self._since, self._recent, own.stream if own else None),
            *map(ledger.of_kind, _ALWAYS),
            *(ledger.of_kind(kind, after=booted) for kind in _OF_THE_HOST),
        ]
        self.take(each for each in merge(*kinds, key=lambda each: each.number) if each.number < self._since)
        self.upto = self._since
        self._db.execute("UPDATE progress SET upto = ?, leaf = ?", (self.upto, ledger.leaf(self.upto - 1)))

    def parse_recent(self, seconds: float) -> bool:
        """Parses the files that changed lately, the smallest first. Returns whether some are left."""
        db, deadline = self._db, time.monotonic() + seconds
        with db:
            db.execute("BEGIN IMMEDIATE")
            while (files := db.execute(_CHANGED, (self._recent,)).fetchall()) and time.monotonic() < deadline:
                for (file,) in files:
                    through = self._transcripts.extent(file, 0)[0]
                    self._transcripts.carry_out(Order((Turn(file, through),), _TURN_BYTES), self.upto - 1, None)
                    if time.monotonic() > deadline:
                        break
            self._transcripts.flush()
            # Whether those have been ruled on, only the real index can tell.
            db.execute(f"UPDATE notices SET ruled = 1 WHERE ruled = 0 AND NOT {_LOSSES}")
        return bool(files)

    def defer(self, losses: Iterable[int]) -> None:
        """Leaves the notices of these entries for the real index to judge."""
        self._db.executemany("UPDATE notices SET ruled = 1 WHERE entry = ?", zip(losses))

    def _add(self, entry: Entry) -> None:
        if entry.kind not in (Kind.PARSING, Kind.VERDICT):
            super()._add(entry)
        if entry.kind == Kind.RUN:
            self._transcripts.set_deferring(True)
