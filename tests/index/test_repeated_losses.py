"""A transcript that loses a record in every round."""

from contextlib import closing

from sentinel.config.store import Store
from sentinel.daemon.startup import started
from sentinel.daemon.tasks import Tasks
from sentinel.detect import restored_files
from sentinel.detect.tampering import notices
from sentinel.index import database
from sentinel.index.builder import Builder
from sentinel.index.record import Record
from sentinel.index.round import Round
from sentinel.model import clock
from sentinel.model.runs import Horizon
from sentinel.scope.plan import Options
from tests.index.test_growth import python_steps


def test_a_round_costs_no_more_for_the_versions_before_it_and_a_restore_is_still_told(tmp_path, home, monkeypatch):
    monkeypatch.setattr("sentinel.index.files._MANY_GENERATIONS", 4)
    monkeypatch.setattr("sentinel.index.round.LISTED", 1)  # so that the finding's lists are full from the start
    session, store = home.session("echo first"), Store.at(tmp_path / "own")
    with (
        started(Options(store, home=home.path), Tasks(), live=False) as parts,
        closing(database.writable(store.path, ledger := parts.writer.reader)) as db,
        closing(Builder(db, ledger)) as builder,
    ):

        def cost_of_judging(content):
            home.replace(session.name, content)
            parts.files.mirror.rescan()
            while parts.files.behind:
                parts.writer.append(parts.files.take())
            builder.catch_up(ledger.size())
            horizon = Horizon(ledger.size(), clock.now(), complete=True, final=True)
            round = Round(Record(db, ledger), 0, horizon, lambda *_: None)
            steps = python_steps(lambda: notices.rule(round))
            parts.writer.append(round.drafts)
            return steps, round.drafts

        cost_of_judging(session.written)
        costs = [cost_of_judging(session.written.replace(b"Tidy", bytes([65 + number])))[0] for number in range(25)]
        assert costs[-1] < costs[-10] + 100, costs  # to list one more version takes over 50 steps
        (ruling,) = cost_of_judging(session.written)[1]
        assert restored_files.EXPLANATION.encode() in ruling.body
