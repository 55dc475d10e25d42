"""Chooses what is parsed next, and has it parsed in other processes before its order comes."""

import sqlite3
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from itertools import islice

from sentinel.index import backlog
from sentinel.index.parser_pool import Pool
from sentinel.index.transcripts import Transcripts
from sentinel.ledger.reader import Reader
from sentinel.model.entries import Entry, Kind
from sentinel.model.parsing import Order, Turn, decode_parsing_record
from sentinel.system import process_pool

_ORDER_BYTES, _ORDER_FILES = 4 << 20, 200
_SCAN_FACTOR = 8  # no ruling waits behind a scan's orders, and each costs a commit of the ledger and of the index
_WORTH_A_POOL = 24 << 20  # less is parsed before one has started
_AHEAD = 3 * process_pool.SIZE  # orders that are parsed, or being parsed, and not indexed yet
_LOOKED_AHEAD = 4 * _AHEAD
_OLDEST_TURN = 5  # one order in so many begins with what has waited longest, so that no flood starves a file


@dataclass
class _Prepared:
    future: Future[bytes] | None  # None: it is parsed in this process
    ordered: bool


class Orders:
    def __init__(self, db: sqlite3.Connection, ledger: Reader) -> None:
        self._db, self._ledger = db, ledger
        self.may_start_pool = True  # in a scan
        self._pool: Pool | None = None
        self._prepared: dict[Order, _Prepared] = {}
        self._coming: list[tuple[int, Order]] = []  # the next ones in the ledger
        self._chosen = 0
        self.urgent_only = False

    def close(self) -> None:
        self._prepared.clear()
        if self._pool:
            self._pool.close()
            self._pool = None

    def forget(self, file: int | None = None) -> None:
        """Discards what was parsed ahead for that file, or for all files."""
        for order in [each for each in self._prepared if file is None or file in _files(each)]:
            del self._prepared[order]

    def carry_out(self, transcripts: Transcripts, order: Order, entry: int) -> None:
        if order not in self._prepared:
            self._prepare_sealed(transcripts, entry - 1, entry)
        prepared, files = self._prepared.pop(order, None), _files(order)
        self._prepared = {each: value for each, value in self._prepared.items() if files.isdisjoint(_files(each))}
        transcripts.carry_out(
            order, entry, process_pool.result(prepared.future) if prepared and prepared.future else None
        )
        self._prepare_sealed(transcripts, entry, entry)

    def pass_over(self, transcripts: Transcripts | None, order: Order, entry: Entry) -> None:
        """Retries a failed order's files a step at a time, until the failing step is alone and can be skipped."""
        self.forget()
        (turn, *others) = order.turns
        if not transcripts:  # not even the file's state can be kept
            backlog.drop(self._db, turn.file)
        elif not others and len(transcripts.steps(turn)) == 1:
            transcripts.skip_turn(turn, entry.number)
        else:
            self._db.executemany("UPDATE backlog SET suspect = 1 WHERE file = ?", [(each,) for each in _files(order)])

    def prepare(self, transcripts: Transcripts) -> None:
        """Gives the parser processes the most urgent files that they are not working on already."""
        while len(self._prepared) < _AHEAD and (self._pool.has_room if self._pool else not self._prepared):
            if not (order := self._choose(transcripts)):
                return
            # A daemon's rulings would wait for this process, and even a small file can be slow to parse.
            future = self._submit(transcripts, order, 0 if transcripts.live else _WORTH_A_POOL)
            self._prepared[order] = _Prepared(future, ordered=False)

    def ready(self, seconds: float) -> list[Order]:
        """Returns the orders that need no more waiting, for the caller to seal. Waits up to `seconds` for the first."""
        if self._pool:
            self._pool.end_stuck()
        waiting = {order: each for order, each in self._prepared.items() if not each.ordered}
        if all(each.future for each in waiting.values()):
            wait([each.future for each in waiting.values() if each.future], seconds, FIRST_COMPLETED)
        orders = [order for order, each in waiting.items() if not each.future or each.future.done()]
        for order in orders:
            waiting[order].ordered = True
        return orders

    def _choose(self, transcripts: Transcripts) -> Order | None:
        taken = {file for order in self._prepared for file in _files(order)}
        turns: list[Turn] = []
        size = room = _ORDER_BYTES * (_SCAN_FACTOR if self._pool and not transcripts.live else 1)
        choose = backlog.by_urgency if (self._chosen + 1) % _OLDEST_TURN else backlog.by_age
        choose = backlog.urgent if self.urgent_only else choose
        for file, suspect in choose(self._db, len(taken) + _ORDER_FILES):
            if file in taken:
                continue
            through, cost, is_all = transcripts.extent(file, 0 if suspect else size)
            if turns and (suspect or cost > room):
                break
            taken.add(file)
            turns.append(Turn(file, through))
            room -= cost
            if suspect or not is_all or len(turns) == _ORDER_FILES:
                break
        self._chosen += 1
        return Order(tuple(turns), _ORDER_BYTES) if turns else None

    def _prepare_sealed(self, transcripts: Transcripts, after: int, indexed: int) -> None:
        """Starts parsing ahead for the orders sealed after entry `after`, with one order at a time for each file."""
        self._coming = [each for each in self._coming if each[0] > after]
        if len(self._coming) < _AHEAD:
            later = self._ledger.of_kind(Kind.PARSING, after=self._coming[-1][0] if self._coming else after)
            records = ((entry.number, decode_parsing_record(entry.body)) for entry in later if entry.body)
            self._coming += islice(((n, each) for n, each in records if isinstance(each, Order)), _LOOKED_AHEAD)
        earlier: set[int] = set()
        for _, order in self._coming:
            if len(self._prepared) >= _AHEAD:
                return
            files = _files(order)
            is_next = files.isdisjoint(earlier) and all(files.isdisjoint(_files(each)) for each in self._prepared)
            if is_next and all(turn.through < indexed for turn in order.turns):
                self._prepared[order] = _Prepared(self._submit(transcripts, order, _WORTH_A_POOL), ordered=True)
            earlier |= files

    def _submit(self, transcripts: Transcripts, order: Order, least: int) -> Future[bytes] | None:
        is_allowed = self.may_start_pool or transcripts.live
        is_wanted = is_allowed and not self._pool and backlog.exceeds(self._db, least)
        if is_wanted and (store := self._ledger.store):
            self._pool = Pool(store)
        return self._pool.submit(transcripts.job(order)) if self._pool else None


def _files(order: Order) -> set[int]:
    return {turn.file for turn in order.turns}
