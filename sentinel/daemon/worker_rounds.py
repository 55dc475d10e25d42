"""The worker's main loop: on each request it updates the index, runs the detectors and answers."""

import math
import os
import sqlite3
import stat
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

import msgspec

from sentinel.daemon import rebuilding
from sentinel.daemon.large_losses import LargeLosses
from sentinel.daemon.worker_link import Answer, Ask
from sentinel.detect.judge import judge
from sentinel.detect.rules.detector import RuleDetector
from sentinel.detect.tampering.notices import BATCH
from sentinel.index import backlog, database, schema, scrubbing
from sentinel.index.builder import Builder
from sentinel.index.record import Record
from sentinel.index.round import Round
from sentinel.ledger import earlier_runs
from sentinel.ledger.reader import Reader
from sentinel.memory.history.detector import detectors
from sentinel.model.clock import SECOND
from sentinel.model.entries import Kind, draft
from sentinel.model.errors import Tampered, describe
from sentinel.model.runs import Horizon, Started
from sentinel.model.text import path_of
from sentinel.system import privacy, wire
from sentinel.system.heap import keep_freed_memory
from sentinel.system.sqlite_files import READ_ERRORS, empty_wal, is_circumstance, read_only

_MAX_SETTING = 1 << 20
_INSPECTION_SECONDS = 600  # between two integrity checks of the index, while a detector keeps failing
_IDLE_SECONDS = 30  # after which the parsers give their memory back
_PARSER_SECONDS = 0.1  # for which a round with nothing to tell waits for the parsers
_CHECKPOINT_PAGES = 100  # the ledger's next commit waits for the disk while a checkpoint of the index syncs them
_FLOOD = 100  # entries in one round
_RULED_WITHIN = 5 * SECOND  # or the loss waits for something other than the processor
_LONGEST_HOLD_SECONDS = 15
_KEPT_HORIZONS, _HORIZONS_APART = 500, 10 * SECOND


class _Damaged(Exception):
    """The index is damaged and must be rebuilt from the ledger."""


def serve(store: Path) -> None:
    keep_freed_memory()
    try:
        _serve(store)
    except (wire.Garbled, BrokenPipeError):
        os._exit(0)  # the daemon has gone, and nobody is left to flush a reply to
    except Exception as error:
        with suppress(BrokenPipeError):
            _reply(Answer(failure=describe(error), fatal=True, tampered=isinstance(error, Tampered)))


def _serve(store: Path) -> None:
    with database.locked(store, wait=True), closing(Reader.open(store)) as ledger:
        ask: Ask = wire.receive(sys.stdin.buffer, Ask)
        started = earlier_runs.last_start(ledger)
        privacy.guard([store, path_of(started.home)] if started else [store])
        damaged = False
        while True:
            try:
                ask, damaged = _serve_from_index(store, ledger, ask, damaged), False
            except _Damaged as error:
                ask, damaged = error.args[0], True


def _serve_from_index(store: Path, ledger: Reader, ask: Ask, damaged: bool) -> Ask:
    """Answers questions until one needs the index opened again, and returns that one.

    If the index is damaged, `_Damaged` is raised with the unanswered question.
    """
    if damaged := damaged or database.fit(store, ledger) is database.Fit.DAMAGED:
        database.discard(store)
    if rebuilding.is_slow(store, ledger, ask):
        ask = rebuilding.serve(store, ledger, ask, _exchange, _read_setting)
    with ExitStack() as cleanup:
        db = cleanup.enter_context(closing(database.writable(store, ledger)))
        db.execute(f"PRAGMA wal_autocheckpoint = {_CHECKPOINT_PAGES}")
        weighing = cleanup.enter_context(closing(LargeLosses(store, db, ledger)))
        builder, rounds = None, _Rounds(db, ledger, weighing)
        path, inspected = store / schema.FILE_NAME, -math.inf
        inode = path.stat().st_ino
        while True:
            # An index that was only just rebuilt is not blamed for a failure, or it would be rebuilt for ever.
            if not damaged and (not _is_at(path, inode) or (ask.inspect and not _is_sound(path))):
                raise _Damaged(ask)
            try:
                builder = builder or cleanup.enter_context(closing(Builder(db, ledger)))
                builder.catch_up(ask.horizon.size)
                builder.limit_pool(reads_host_log=ask.horizon.reads_host_log)
                answer = rounds.answer(ask, builder)
            except Exception:
                if damaged or _is_sound(path):
                    raise
                raise _Damaged(ask) from None
            if answer.failure and not damaged and time.monotonic() - inspected > _INSPECTION_SECONDS:
                inspected = time.monotonic()
                if not _is_sound(path):
                    raise _Damaged(ask)
            ask, damaged = _exchange(msgspec.structs.replace(answer, rebuilt=damaged)), False
            # A reader blocked the scrub. If the WAL can be emptied, that reader has gone.
            if scrubbing.is_scrub_pending(store) and empty_wal(db):
                return ask


class _Rounds:
    def __init__(self, db: sqlite3.Connection, ledger: Reader, weighing: LargeLosses) -> None:
        self._db, self._ledger, self._weighing = db, ledger, weighing
        self._further: tuple[Callable[[Round], None], ...] = (RuleDetector(), *detectors(ledger))
        self._cursors: dict[int, int] = {}
        self._parsed_at = 0.0
        self._earlier: deque[Horizon] = deque(maxlen=_KEPT_HORIZONS)
        self._asked_at = self._size = 0
        self._free_at = time.monotonic()  # when bulk was last not held back

    def answer(self, ask: Ask, builder: Builder) -> Answer:
        if backlog.is_empty(self._db):
            self._earlier.clear()
            if ask.horizon.final or time.monotonic() > self._parsed_at + _IDLE_SECONDS:
                builder.close()
            return Answer() if ask.since is None else self._judge(ask.horizon, ask.since)
        self._parsed_at = time.monotonic()
        news = ask.horizon.size - self._size
        builder.hold_back_bulk(is_pressed := self._is_pressed(ask, news))
        builder.prepare()
        answer = Answer()
        if ask.since is not None and not ask.horizon.final:  # a scan judges once, when all is parsed
            self._remember(ask.horizon)
            half_read = (*ask.horizon.half_read, *backlog.unread_losses(self._db, BATCH))
            answer = self._judge(msgspec.structs.replace(ask.horizon, complete=False, half_read=half_read), ask.since)
        orders = [draft(Kind.PARSING, each) for each in builder.next_orders(0 if answer.drafts else _PARSER_SECONDS)]
        if is_pressed and not (news or orders or answer.drafts):
            time.sleep(_PARSER_SECONDS / 2)  # the next question comes at once
        return msgspec.structs.replace(answer, orders=orders, unparsed=True)

    def _is_pressed(self, ask: Ask, news: int) -> bool:
        """Whether a daemon's rulings need the processor: a flood of files is coming in, or a loss waits for one."""
        self._size, now = ask.horizon.size, time.monotonic()
        recent = "SELECT 1 FROM notices WHERE ruled = 0 AND +time > ?"
        waiting = news > _FLOOD or self._db.execute(recent, (ask.horizon.time - _RULED_WITHIN,)).fetchone()
        if ask.since is None or ask.horizon.final or not waiting or now > self._free_at + _LONGEST_HOLD_SECONDS:
            self._free_at = now
        return self._free_at != now

    def _remember(self, horizon: Horizon) -> None:
        """Keeps a horizon, which tells a ruling on its time which entries to wait for, however many come later."""
        if horizon.time < self._asked_at:  # the clock was set back
            self._earlier.clear()
        self._asked_at = horizon.time
        if horizon.sealed_until > (self._earlier[-1].sealed_until + _HORIZONS_APART if self._earlier else 0):
            self._earlier.append(horizon)

    def _judge(self, horizon: Horizon, since: int) -> Answer:
        with self._db:
            self._db.execute("BEGIN")  # or each of millions of queries would take and drop a lock on the file
            record = Record(self._db, self._ledger)
            setting = partial(_read_setting, record.started)
            round = Round(record, since, horizon, setting, cursors=self._cursors, earlier=self._earlier)
            round.hand_over = lambda drafts: _reply(Answer(drafts, continued=True))
            judge(round, *self._further, weigh=self._weighing.weigh)
        failure = next(iter(round.failures), None)
        return Answer(round.drafts, round.resume, round.due, failure, weighing=self._weighing.unfinished, judged=True)


def _is_at(path: Path, inode: int) -> bool:
    try:
        return path.stat().st_ino == inode
    except FileNotFoundError:
        return False


def _is_sound(path: Path) -> bool:
    """Checks the index's integrity on a new connection, since a cached page would hide damage on the disk."""
    try:
        with closing(read_only(path)) as db:
            return bool(db.execute("PRAGMA quick_check(1)").fetchone() == ("ok",))
    except READ_ERRORS as error:
        return is_circumstance(error)


def _exchange(answer: Answer) -> Ask:
    _reply(answer)
    ask: Ask = wire.receive(sys.stdin.buffer, Ask)
    return ask


def _reply(answer: Answer) -> None:
    wire.send(sys.stdout.buffer, answer)
    sys.stdout.buffer.flush()


def _read_setting(started: Started | None, base: str, name: str) -> bytes | None:
    if started is None:
        return None
    if base == "/" and started.mode == "scan" and os.path.realpath(Path.home()) != path_of(started.home):
        return None  # this machine's settings say nothing of a copied home
    path = os.path.join(path_of(started.home), path_of(base), name)
    with suppress(OSError, ValueError):  # no such file: the agent then uses its defaults
        if stat.S_ISREG(os.stat(path).st_mode):
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb") as file:
                status = os.fstat(file.fileno())
                public = status.st_uid == 0 and status.st_mode & stat.S_IROTH  # such as managed settings
                if stat.S_ISREG(status.st_mode) and (status.st_uid == started.owner or public):
                    return file.read(_MAX_SETTING)
    return None
