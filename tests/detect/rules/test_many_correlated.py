"""A correlation over very many events of one session."""

from functools import cache
from pathlib import Path
from random import Random

import pytest
from msgspec.structs import replace

from sentinel.config.rule_files import gather
from sentinel.detect.rules import precompiled, search, sql_runner
from sentinel.detect.rules.sql_runner import Seen
from sentinel.index.rule_inputs import Stretch
from sentinel.model.clock import DAY, SECOND, rfc3339
from sentinel.model.rules import Event

KINDS = {
    "read": Event("file_access", origin="call", effect="read", target="~/.ssh/id_rsa", target_kind="credential"),
    "sent": Event("network_connection", origin="call", effect="send", target="example.com"),
}


@cache
def rule():
    rules = precompiled.rules_of(gather(None, Path("/none")).files)
    return next(each for each in rules if each.name == "credential-sent-out")


def event(kind, number, time, session="s"):
    time += 20_000 * DAY
    return Seen(replace(KINDS[kind], session=session, time=rfc3339(time)), number, 0, time, session)


def matched(searching, events):
    stretch = Stretch(events[0].entry, events[-1].entry + 1)
    found = list(searching.matches(lambda asked, _: events if asked == stretch else [], stretch))
    assert not searching.failed
    return found


@pytest.fixture
def steps(monkeypatch):
    """Gains an item for every 2,000 steps of SQLite, and for each use of a pattern."""
    counted = []
    monkeypatch.setattr(sql_runner.Table, "_is_late", lambda _: counted.append(1))
    return counted


@pytest.mark.parametrize("in_a_round", [20, 2000], ids=["in many rounds", "at once"])
def test_reading_and_sending_by_turns_costs_linear_work(steps, monkeypatch, in_a_round):
    monkeypatch.setattr(search, "_MANY", 30)

    def cost(size):
        events, searching = (
            [event(("read", "sent")[n % 2], n, n * SECOND) for n in range(size)],
            search.Search([rule()]),
        )
        steps.clear()
        assert all(matched(searching, events[at : at + in_a_round]) for at in range(0, size, in_a_round))
        return len(steps)

    assert cost(400) < 5 * cost(100)


@pytest.mark.parametrize("seed", range(10))
def test_thinning_loses_no_occurrence_and_makes_none(monkeypatch, seed):
    random, events, time = Random(seed), [], 0
    for _ in range(4):  # runs of one kind, about a timespan apart
        kind, time = random.choice([*KINDS]), time + random.choice([29, 30, 31]) * DAY
        for _ in range(12):
            events.append(event(kind, len(events), time := time + random.randrange(1, DAY // 4)))
    rounds = [events[at : at + 8] for at in range(0, len(events), 8)]

    def answers():
        searching = search.Search([rule()])
        return [bool(matched(searching, each)) for each in rounds]

    expected = answers()
    monkeypatch.setattr(search, "_MANY", 0)
    monkeypatch.setattr(search, "_SPARE_STEPS", 0)
    assert answers() == expected
