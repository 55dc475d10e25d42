"""What is ruled while there is a backlog, and what is put right afterwards."""

import os
import signal
from contextlib import closing

import pytest
from msgspec.structs import replace

from sentinel.detect.tampering import late_calls, notices
from sentinel.index import backlog, orders
from sentinel.index.builder import Builder
from sentinel.index.record import Record
from sentinel.index.round import Round
from sentinel.model import clock
from sentinel.model.clock import DAY, MINUTE
from sentinel.model.entries import Kind, draft
from sentinel.model.errors import SentinelError
from sentinel.model.findings import Severity
from sentinel.model.parsing import Deferring
from sentinel.model.runs import Base, Horizon, Limits, Started
from sentinel.system import process_pool
from tests.index.test_backlog import Indexing
from tests.rig.waiting import wait_for


@pytest.fixture
def indexing(home, scratch):
    with closing(Indexing(home, scratch / "store", deferring=False)) as indexing:
        start = Started("run", "0", str(home.path), home.owner, None, (Base("claude-code", ".claude"),), Limits(), "")
        indexing.writer.append([draft(Kind.RUN, start)])
        yield indexing


def defer(indexing):
    indexing.writer.append([draft(Kind.PARSING, Deferring(True))])


def rule(indexing, detect, later=MINUTE):
    """One detector's round on all the record. Returns the findings as they then stand."""
    horizon = Horizon(indexing.writer.size, clock.now() + later, backlog.is_empty(indexing.db))
    detect(round := Round(Record(indexing.db, indexing.writer.reader), 0, horizon, lambda *_: None))
    indexing.writer.append(round.drafts)
    indexing.builder.catch_up(indexing.writer.size)
    return round.record.findings_revised("transcript-deleted", 0)


def delete(indexing, session):
    session.path.unlink()
    query = "SELECT 1 FROM notices WHERE what = 'deleted'"
    wait_for(lambda: indexing.seal() or indexing.db.execute(query).fetchone(), "the deletion")


@pytest.mark.parametrize("days_old", [0, 40])
def test_a_loss_is_tied_to_a_call_that_was_still_in_the_backlog(home, indexing, days_old):
    """The older session's deletion looks like the agent's own sweep."""
    lost, culprit = home.session("ls", days_old=days_old), home.session("pwd")
    indexing.seal()
    defer(indexing)
    call = culprit.run(f"rm {lost.path}")
    delete(indexing, lost)
    (first,) = rule(indexing, notices.rule)
    assert first.severity is (Severity.INFO if days_old else Severity.WARNING) and call not in first.summary
    assert rule(indexing, late_calls.tie) == [first]

    indexing.finish()
    found = rule(indexing, late_calls.tie)
    (warning,) = (each for each in found if each.severity is Severity.WARNING)
    assert call in warning.guess and call in warning.summary and warning.count == 1
    assert rule(indexing, late_calls.tie) == found


def test_a_ruling_on_a_damaged_last_record_does_not_stand_for_the_deletion(home, indexing):
    lost = home.session("ls")
    indexing.seal()
    delete(indexing, lost)
    indexing.db.execute(
        "INSERT INTO notices SELECT entry, 'torn', time, 'damaged', file, 1, CAST('{}' AS BLOB), 0 FROM notices"
    )
    (time,) = indexing.db.execute("SELECT time FROM notices").fetchone()
    assert rule(indexing, lambda round: notices.rule(_at(round, time))) == []
    assert len(rule(indexing, notices.rule)) == 1


def _at(round, time):
    round.horizon = replace(round.horizon, time=time)
    return round


def test_an_endless_flood_puts_off_no_ruling_on_what_came_before_it(home, indexing, monkeypatch):
    monkeypatch.setattr(orders, "_ORDER_FILES", 1)
    defer(indexing)
    flood, began = home.session(), clock.now()
    home.session("x" * 50_000)
    indexing.seal()
    then, answers = indexing.round().horizon, []
    for _ in range(2 * orders._OLDEST_TURN):
        indexing.order()
        flood.run("more")
        indexing.seal()
        (round := indexing.round()).earlier = [then]
        answers.append(round.has_read("claude-code", began, began + MINUTE))
    assert (answers[0], answers[-1]) == (False, True)
    assert not indexing.round().has_read("claude-code", began, began + MINUTE)
    assert not round.has_read("claude-code", began, began + 2 * DAY)


def test_a_frozen_parser_is_ended_and_its_bytes_stay_in_the_backlog(home, indexing, monkeypatch):
    monkeypatch.setattr(orders, "_WORTH_A_POOL", 0)
    monkeypatch.setattr(process_pool, "_STUCK_SECONDS", 0.05)

    class Frozen(process_pool.Child):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            os.kill(self.pid, signal.SIGSTOP)

    monkeypatch.setattr(process_pool, "Child", Frozen)
    defer(indexing)
    home.session("ls")
    indexing.seal()
    chosen = wait_for(lambda: indexing.builder.next_orders(0.01), "the end of the parser")
    indexing.writer.append([draft(Kind.PARSING, each) for each in chosen])
    with pytest.raises(SentinelError, match="ended"):
        indexing.builder.catch_up(indexing.writer.size)

    monkeypatch.undo()
    with closing(Builder(indexing.db, indexing.writer.reader)) as another:
        another.catch_up(indexing.writer.size)
    assert indexing.commands() == ["ls"]
