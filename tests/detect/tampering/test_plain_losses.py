"""Which losses are reported after half a second. The clock is the round's, so nothing here waits."""

from contextlib import closing

import pytest

from sentinel.agents.registry import agent_named
from sentinel.detect.tampering import notices
from sentinel.index.record import Record
from sentinel.index.round import Round
from sentinel.model.clock import SECOND
from sentinel.model.entries import Kind, draft
from sentinel.model.findings import LOSSES, Severity
from sentinel.model.runs import Base, Horizon, Limits, Started
from tests.index.test_backlog import Indexing
from tests.rig.waiting import wait_for


@pytest.fixture
def indexing(home, scratch):
    with closing(Indexing(home, scratch / "store", deferring=False)) as indexing:
        start = Started("run", "0", str(home.path), home.owner, None, (Base("claude-code", ".claude"),), Limits(), "")
        indexing.writer.append([draft(Kind.RUN, start)])
        yield indexing


def alarms(indexing, seconds, *, closed=False, complete=True, **more):
    """Once a round has run that long after the last loss."""
    query = "SELECT max(time) FROM notices WHERE what IN ('deleted', 'superseded')"
    time = wait_for(lambda: indexing.seal() or indexing.db.execute(query).fetchone()[0], "the loss")
    streams = tuple(stream for (stream,) in indexing.db.execute("SELECT stream FROM files") if closed)
    horizon = Horizon(indexing.writer.size, time + int(seconds * SECOND), complete, closed=streams, **more)
    notices.rule(round := Round(Record(indexing.db, indexing.writer.reader), 0, horizon, lambda *_: None))
    indexing.writer.append(round.drafts)
    indexing.builder.catch_up(indexing.writer.size)
    found = (finding for _, finding in round.record.findings_since(LOSSES, 0))
    return [(each.kind.removeprefix("transcript-"), each.count) for each in found if each.severity is not Severity.INFO]


@pytest.mark.parametrize("how", ["deleted", "truncated", "rewritten"])
def test_a_plain_loss_is_reported_after_half_a_second_and_once(home, indexing, how):
    session = home.session("ls", "pwd")
    indexing.seal()
    if how == "deleted":
        session.path.unlink()
    else:
        home.write(session.name, session.without(1, 2) if how == "rewritten" else b"")
    closed = how == "truncated"
    assert alarms(indexing, 0.4, closed=closed) == alarms(indexing, 0.5, closed=closed, complete=False) == []
    assert alarms(indexing, 0.5, closed=closed) == alarms(indexing, 1) == [(how, 1)]


@pytest.mark.parametrize("how", ["in place", "elsewhere"])
def test_the_first_of_two_steps_still_gets_the_whole_second(home, indexing, how):
    session = home.session("ls", "pwd")
    name = session.name if how == "in place" else session.name.replace("-work-shop", "-work-other")
    whole = session.path.read_bytes()
    indexing.seal()
    if how == "elsewhere":
        session.path.unlink()
    home.write(name, b"")
    assert alarms(indexing, 0.9) == []
    home.append(name, whole)
    assert alarms(indexing, 1) == []


def test_a_rewrite_that_has_not_reached_the_last_record_gets_the_whole_second(home, indexing):
    session = home.session("ls", "pwd")
    indexing.seal()
    home.write(session.name, b"".join(session.without(1).splitlines(keepends=True)[:-1]))
    assert alarms(indexing, 0.9) == []
    assert alarms(indexing, 1) == [("rewritten", 1)]


def test_a_loss_waits_for_a_slow_look_at_the_processes_but_not_for_ever(home, indexing):
    session = home.session("ls")
    indexing.seal()
    session.path.unlink()
    assert alarms(indexing, 0.5, lacks_bystanders=True) == alarms(indexing, 2, lacks_bystanders=True) == []
    assert alarms(indexing, 2.5, lacks_bystanders=True) == [("deleted", 1)]


@pytest.mark.parametrize("name", ["opencode", "pi", "qwen-code"])
def test_an_agent_whose_report_explains_a_deletion_is_waited_for(name):
    assert agent_named(name).reports_deletions
