"""Verdicts do not depend on where a round's batches end, nor on a kill between them."""

import random
import time
from contextlib import closing

import pytest

from sentinel.detect.calls import clusters, verdicts, witnessed
from sentinel.detect.calls.reconcile import reconcile
from sentinel.detect.judge import judge
from sentinel.index import round as rounds
from sentinel.index import schema
from sentinel.index.builder import Builder
from sentinel.index.processes import Lineage
from sentinel.index.record import Record
from sentinel.index.rulings import decode_verdict
from sentinel.index.shell_calls import Claims
from sentinel.ledger.reader import Reader
from sentinel.ledger.writer import Writer
from sentinel.model import clock
from sentinel.model.calls import Judgement
from sentinel.model.entries import Kind
from sentinel.model.runs import Horizon
from sentinel.model.witness import Listening
from sentinel.system.number_set import NumberSet
from sentinel.system.sqlite_files import read_only
from tests.detect.calls.test_witnessed import Reporting
from tests.staging import UID, Stage, wrapper


def stage_everything(stage, records):
    chance = random.Random(5)
    agents = [stage.agent() for _ in range(3)]
    agents[0].call("forged before any tie is known", ran=False)
    for number in range(150):
        agent, command = chance.choice(agents), chance.choice(["ls", "ls", "make", f"cat {number}"])
        stage.now -= chance.choice([0, 0, 2.9])
        if chance.random() < 0.1:
            stage.end(stage.start(agent.pid, wrapper(command)), agent.pid)
        agent.call(command, ran=chance.random() > 0.1, recorded=int(chance.random() < 0.1))
    for number in range(90):
        stage.now -= 2
        agents[1].call("pwd", ran=number % 29 > 0)
    reporting = Reporting(stage, records)
    reporting.seal(Listening(reporting.now(), ("hook",)))
    twice = "toolu_01Xk9fQ2mZr7Lp4VbN8sTw3Y"
    reporting.use("forged", hooks=0, call=twice)
    for number in range(40):
        reporting.seen_by_host = number % 2
        odd = chance.choice([{}, {}, {}, {"hooks": 0}, {"rows": False}, {"told": "other"}, {"printed": "other"}])
        reporting.use("true", **odd)
    reporting.use("honest", call=twice)
    reporting.hook("Stop")


def test_small_batches_and_a_repeated_round_give_the_same_verdicts(sentinel, home, monkeypatch):
    stage, records = Stage(home), []
    stage.now = int(time.time()) - 3000
    sentinel.scan()
    stage_everything(stage, records)
    with closing(Writer.open(sentinel.store)) as writer:
        writer.append(records)
    sentinel.scan("--host-log", stage.audit_log(sentinel.scratch / "audit.log"), "--uid", UID)
    with closing(Reader.open(sentinel.store)) as ledger, closing(schema.temporary()) as db:
        sealed = list(ledger.of_kind(Kind.VERDICT))

        def index(size):
            with closing(Builder(db, ledger)) as builder:
                builder.catch_up(size)

        def judged(parts):
            horizon = Horizon(ledger.size(), clock.now(), complete=True, final=True)
            round = rounds.Round(Record(db, ledger), 0, horizon, lambda *_: None, hand_over=parts.append)
            judge(round)
            assert not round.failures
            return [each for part in (*parts, round.drafts) for each in part if each.kind is Kind.VERDICT]

        index(sealed[0].number)
        whole = judged([])
        found = [decode_verdict(each.body) for each in whole]
        kinds = {str(each.verdict) if isinstance(each, Judgement) else "unclaimed" for each in found}
        assert kinds >= {"confirmed", "unverifiable", "fabricated", "misreported", "unclaimed"}
        assert any(b'"witnessed"' in each.body for each in whole)
        monkeypatch.setattr(rounds, "_HELD_BYTES", 20_000)
        for size in (1, 14):
            monkeypatch.setattr(clusters, "BATCH", size)
            monkeypatch.setattr(witnessed, "BATCH", size)
            parts = []
            assert sorted(each.body for each in judged(parts)) == sorted(each.body for each in whole)

        assert len(parts) > 4
        index(sealed[120].number)
        assert sorted(each.body for each in (*sealed[:120], *judged([]))) == sorted(each.body for each in whole)


def test_a_scan_seals_each_verdict_of_a_long_round_once(sentinel, home):
    stage = Stage(home)
    agent = stage.agent()
    for number in range(200):
        agent.call(f"ls {number}{'a' * 3500}", ran=number != 150)
    assert stage.verdicts(sentinel) == ["confirmed"] * 150 + ["fabricated"] + ["confirmed"] * 49
    with closing(Reader.open(sentinel.store)) as ledger:
        sizes = [entry.size for entry in ledger.of_kind(Kind.VERDICT)]
    assert len(sizes) == 200
    assert sum(sizes) > rounds._HELD_BYTES


def test_what_is_remembered_of_an_ancestor_ends_when_its_pid_is_given_out_again():
    chance = random.Random(3)
    with closing(schema.temporary()) as db:
        for position in range(120):
            pid, ppid, child = (chance.randrange(1, 5) for _ in range(3))
            row = (
                position,
                chance.randrange(1, 200),
                chance.choice(["exec", "exec", "fork", "exit"]),
                pid,
                ppid,
                child,
            )
            db.execute("INSERT INTO events VALUES (1, ?, 1, ?, ?, ?, ?, ?)", row)
        lineage = Lineage(db, None)
        asked = [(pid, at) for pid in range(1, 5) for at in (*range(210), *range(210, 0, -3))]
        assert [lineage._ancestors_past(*each) for each in asked] == [lineage._past(*each) for each in asked]


@pytest.mark.parametrize("step", [1, 3, 1 << 16])
def test_a_number_set_holds_what_was_added(step):
    chance, numbers = random.Random(step), NumberSet(step)
    candidates = [row * step + place for row in range(2100) for place in (0, 1)]
    added = set(chance.sample(candidates, 900))
    for number in added:
        numbers.add(number)
    assert {number for number in candidates if number in numbers} == added


def test_a_command_that_is_run_again_and_again_has_only_its_latest_calls_judged(sentinel, home, monkeypatch):
    stage, judged, on_paired = Stage(home), [], verdicts.on_paired
    agent = stage.agent()
    for _ in range(20):
        agent.call("make")
    latest = int(stage.now * clock.SECOND)
    assert stage.verdicts(sentinel) == ["confirmed"] * 20

    def counted(call, *arguments, **options):
        judged.append(call.number)
        return on_paired(call, *arguments, **options)

    monkeypatch.setattr(verdicts, "on_paired", counted)
    monkeypatch.setattr(Claims, "changed_times", lambda *_: [(latest, latest)])
    with closing(Reader.open(sentinel.store)) as ledger, closing(read_only(sentinel.store / schema.FILE_NAME)) as db:
        reconcile(round := rounds.Round(Record(db, ledger), 0, Horizon(ledger.size(), clock.now(), True), None))
    assert (judged, round.drafts) == ([19, 20], [])
