"""No ruling waits for work on another file."""

from contextlib import closing

from sentinel.daemon.large_losses import LargeLosses
from sentinel.detect.tampering import losses
from sentinel.index.notices import What
from sentinel.index.record import Record
from sentinel.index.round import Round
from sentinel.model import clock
from sentinel.model.entries import Kind, draft
from sentinel.model.runs import Horizon, Limits, Started
from tests.index.test_backlog import Indexing

MIB = 1 << 20


def test_the_deadline_of_a_comparison_ends_with_it(home, scratch, monkeypatch):
    session = home.session("ls")
    with closing(Indexing(home, store := scratch / "store", deferring=False)) as indexing:
        db, writer = indexing.db, indexing.writer
        writer.append([draft(Kind.RUN, Started("run", "", str(home.path), home.owner, None, (), Limits(), ""))])
        indexing.seal()
        home.write(session.name.replace("-work-shop", "-work-other"), session.without(1))
        session.path.unlink()
        indexing.seal()
        round = Round(Record(db, writer.reader), 0, Horizon(writer.size, clock.now(), complete=True), lambda *_: None)
        lost = [notice for notice in round.record.unruled(10) if notice.what is What.DELETED]
        monkeypatch.setattr("time.thread_time", lambda: 0)
        with closing(LargeLosses(store, db, writer.reader)) as large:
            ((notice, first),) = large.weigh(round, lost)

        monkeypatch.setattr("time.thread_time", lambda: 3600)

        assert losses.weigh(round, notice).moved_to == first.moved_to is not None
        assert first.difference.lost_records == [session.records[1].rstrip(b"\n")]


def test_a_slow_comparison_holds_up_no_other_finding(sentinel, home):
    slow, small = home.session("ls"), home.session("ls")
    endless = home.write(slow.side_file("tool-results/lines.txt"), b"a\n" * 16 * MIB)
    with sentinel.daemon():
        sentinel.scan()
        endless.unlink()
        small.path.unlink()
        (finding,) = sentinel.wait_for_alarms("transcript-deleted")
        assert finding["path"] == small.name


def test_a_loss_that_is_weighed_apart_is_reported(sentinel, home):
    session = home.session("ls")
    large = home.write(session.side_file("tool-results/large.txt"), (b"x" * (MIB - 1) + b"\n") * 33)
    with sentinel.daemon():
        sentinel.scan()
        large.unlink()
        (finding,) = sentinel.scan()
        assert "33 records lost" in finding["summary"]
