"""Rebuilds a large index in a child process, while the worker judges losses with a small interim index."""

import sqlite3
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from sentinel.daemon.large_losses import LargeLosses
from sentinel.daemon.worker_link import Answer, Ask
from sentinel.detect.tampering import notices
from sentinel.detect.tampering.loss_findings import Weighed
from sentinel.index import backlog, database, schema
from sentinel.index.builder import Builder
from sentinel.index.interim import InterimBuilder
from sentinel.index.notices import Notice
from sentinel.index.record import Record
from sentinel.index.round import Round
from sentinel.ledger import earlier_runs
from sentinel.ledger.reader import Reader
from sentinel.model.clock import SECOND
from sentinel.model.entries import Kind, draft
from sentinel.model.parsing import Order
from sentinel.model.runs import Started
from sentinel.system.children import Children, end_with_parent, read_job
from sentinel.system.sqlite_files import empty_wal

FOLDER = f"{schema.FILE_NAME}.next"
_LARGE_BYTES, _MANY_ENTRIES = 4 << 20, 10_000  # a smaller ledger is indexed in about a second
_PARSER_SECONDS = 0.2  # in each round
_PAUSE = SECOND // 2  # between two looks at the rebuild
_CLOSE_ENOUGH = 1000  # entries, which the worker takes in itself
Setting = Callable[[Started | None, str, str], bytes | None]


def is_slow(store: Path, ledger: Reader, ask: Ask) -> bool:
    """Whether the daemon must rebuild an index so large that judging losses should not wait for it."""
    if not ask.since or (ask.since < _MANY_ENTRIES and ledger.stored_bytes() < _LARGE_BYTES):
        return False
    database.follow_erasures(store, ledger)
    started = database.fit(store, ledger) not in database.USABLE and earlier_runs.last_start(ledger)
    return bool(started and started.mode == "run")


def serve(store: Path, ledger: Reader, ask: Ask, exchange: Callable[[Answer], Ask], setting: Setting) -> Ask:
    """Answers the sealer from an interim index until the real one is built, and returns the next question.

    If anything fails, the caller builds the real index itself, and so meets the fault and reports it.
    """
    since, folder = ask.since or 0, store / FOLDER
    with closing(Children()) as children, suppress(Exception):  # if the daemon has gone, the caller finds that too
        with database.begun(store, ledger, interim=True) as db:
            InterimBuilder(db, ledger, since).take_judged()
        folder.mkdir(mode=0o700)
        child = children.start(__name__, job=(store,), nice=5, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        with closing(db := database.connect(store)), closing(LargeLosses(store, db, ledger)) as weighing:
            builder, status = InterimBuilder(db, ledger, since), None
            while status is None:
                builder.catch_up(ask.horizon.size)
                answer = Answer() if ask.since is None else _round(db, ledger, builder, weighing, ask, setting)
                status = child.poll()  # before the next question is put, so that the new index is not ahead of it
                ask = exchange(answer if status is None else replace(answer, due=ask.horizon.time))
        if status == 0:
            database.replace(store, folder)
    return ask


def _round(
    db: sqlite3.Connection, ledger: Reader, builder: InterimBuilder, weighing: LargeLosses, ask: Ask, setting: Setting
) -> Answer:
    """Reports only the losses that nothing explains. The real index later judges the same entries again."""

    def weigh(round: Round, lost: Sequence[Notice]) -> list[tuple[Notice, Weighed | None]]:
        weighed = weighing.weigh(round, lost)
        builder.defer(notice.entry for notice, loss in weighed if not loss or loss.explanation)
        return [(notice, loss) for notice, loss in weighed if loss and not loss.explanation]

    is_parsing, horizon = builder.parse_recent(_PARSER_SECONDS), ask.horizon
    horizon = replace(
        horizon, complete=False, half_read=(*horizon.half_read, *backlog.unread_losses(db, notices.BATCH))
    )
    with db:
        db.execute("BEGIN IMMEDIATE")
        record = Record(db, ledger)
        notices.rule(round := Round(record, ask.since or 0, horizon, partial(setting, record.started)), weigh)
    round.wait(horizon.time + (0 if is_parsing else _PAUSE))
    # An order after a loss tells the real index that the call behind it may have been unread.
    orders = [draft(Kind.PARSING, Order((), 0))] if round.drafts else []
    return Answer(round.drafts, ask.since, round.due, weighing=True, judged=True, orders=orders)


def main() -> None:
    (store,) = read_job()
    end_with_parent()
    with closing(Reader.open(store)) as ledger, closing(database.writable(store / FOLDER, ledger)) as db:
        with closing(Builder(db, ledger)) as builder:
            builder.catch_up(ledger.size())
            while ledger.size() - builder.upto > _CLOSE_ENOUGH:
                builder.catch_up(ledger.size())
        sys.exit(0 if empty_wal(db) else 1)


if __name__ == "__main__":
    main()
