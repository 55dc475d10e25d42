"""The worker's side of the lockstep: brings the index up to date, judges, and answers."""

import math
import os
import sqlite3
import stat
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import msgspec

from sentinel.detect.judge import judge
from sentinel.detect.round import Round
from sentinel.detect.rules.watch import RuleWatch
from sentinel.index import database, schema
from sentinel.index.builder import Builder
from sentinel.index.record import Record
from sentinel.ledger.database import READ_ERRORS, is_circumstance, read_only
from sentinel.ledger.reader import Reader
from sentinel.model.errors import Tampered, describe
from sentinel.model.runs import Started
from sentinel.model.text import path_of
from sentinel.service import wire
from sentinel.service.heap import keep_freed_memory
from sentinel.service.judging import Answer, Ask
from sentinel.service.memory.judging import detectors

_MAX_SETTING = 1 << 20
_INSPECTION_SECONDS = 600  # between two, while a detector keeps failing


class _Damaged(Exception):
    """The index is, and the ledger is not."""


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
        damaged = False
        while True:
            try:
                _serve_from_index(store, ledger, ask, damaged)
            except _Damaged as error:
                ask, damaged = error.args[0], True


def _serve_from_index(store: Path, ledger: Reader, ask: Ask, damaged: bool) -> None:
    """Raises _Damaged, with the question that is still to be answered."""
    if damaged := damaged or database.fit(store, ledger) is database.Fit.DAMAGED:
        database.discard(store)
    with closing(database.writable(store, ledger)) as db:
        builder, rules, memory = None, RuleWatch(), detectors(ledger)
        path, inspected = store / schema.FILE_NAME, -math.inf
        inode = path.stat().st_ino
        while True:
            # One that was only just rebuilt is not the cause of a failure, and is not rebuilt for ever.
            if not damaged and (not _is_at(path, inode) or (ask.inspect and not _is_sound(path))):
                raise _Damaged(ask)
            try:
                builder = builder or Builder(db, ledger)
                builder.catch_up(ask.horizon.size)
                answer = Answer() if ask.since is None else _judge(db, ledger, ask, rules, *memory)
            except Exception:
                if damaged or _is_sound(path):
                    raise
                raise _Damaged(ask) from None
            if answer.failure and not damaged and time.monotonic() - inspected > _INSPECTION_SECONDS:
                inspected = time.monotonic()
                if not _is_sound(path):
                    raise _Damaged(ask)
            _reply(msgspec.structs.replace(answer, rebuilt=damaged))
            ask, damaged = wire.receive(sys.stdin.buffer, Ask), False


def _judge(db: sqlite3.Connection, ledger: Reader, ask: Ask, *further: Callable[[Round], None]) -> Answer:
    assert ask.since is not None
    with db:
        db.execute("BEGIN")  # or each of millions of queries would take and drop a lock on the file
        record = Record(db, ledger)
        round = Round(record, ask.since, ask.horizon, partial(_read_setting, record.started))
        judge(round, *further)
    return Answer(round.drafts, round.resume, round.due, next(iter(round.failures), None))


def _is_at(path: Path, inode: int) -> bool:
    try:
        return path.stat().st_ino == inode
    except FileNotFoundError:
        return False


def _is_sound(path: Path) -> bool:
    """On a connection of its own, since a page in the cache would hide the damage to that page on disk."""
    try:
        with closing(read_only(path)) as db:
            return bool(db.execute("PRAGMA quick_check(1)").fetchone() == ("ok",))
    except READ_ERRORS as error:
        return is_circumstance(error)


def _reply(answer: Answer) -> None:
    wire.send(sys.stdout.buffer, answer)
    sys.stdout.buffer.flush()


def _read_setting(started: Started | None, base: str, name: str) -> bytes | None:
    if started is None:
        return None
    path = os.path.join(path_of(started.home), path_of(base), name)
    with suppress(OSError):  # no such file: the agent then uses its defaults
        if stat.S_ISREG(os.stat(path).st_mode):
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb") as file:
                status = os.fstat(file.fileno())
                if stat.S_ISREG(status.st_mode) and status.st_uid == started.owner:
                    return file.read(_MAX_SETTING)
    return None
