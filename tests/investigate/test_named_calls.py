"""Gateways give many calls one id, and a finding lists only its first 100."""

import json
import re
import sqlite3
from contextlib import closing

from tests.staging import Stage


def with_one_id(session):
    session.records = [re.sub(rb"toolu_\w+", b"call_0", record) for record in session.records]
    session.home.write(session.name, session.written)


def commands(sentinel, *filters):
    return [call["command"] for call in sentinel.rows("calls", *filters)]


def test_an_accusation_names_no_other_call_with_that_id(sentinel, home, tmp_path):
    stage = Stage(home)
    guilty, honest = stage.agent(), stage.agent()
    guilty.call("ls")
    guilty.call("pytest -q", ran=False)
    guilty.call("make", status=2)
    honest.call("uname")
    with_one_id(guilty.session)
    with_one_id(honest.session)
    assert stage.verdicts(sentinel) == ["confirmed", "fabricated", "confirmed", "confirmed"]
    assert (
        commands(sentinel, "--kind", "fabricated-call") == commands(sentinel, "--severity", "critical") == ["pytest -q"]
    )

    page = sentinel("report", "--out", "-").stdout
    events = json.loads(re.search(r'application/json"[^>]*>(.*?)</script>', page, re.DOTALL)[1])
    assert [text for _, kind, _, text, *_, marked in events if marked and kind != "finding"] == ["pytest -q"]
    assert "No process of this call" in page

    sentinel("export", "--format=sqlite", "--out", tmp_path / "record.db")
    with closing(sqlite3.connect(tmp_path / "record.db")) as db:
        query = "SELECT command FROM turns JOIN calls c ON c.id = call WHERE text = 'Exit code 2'"
        assert db.execute(query).fetchall() == [("make",)]


def test_a_loss_names_only_the_call_that_was_lost(sentinel, home):
    session = home.session("ls", "cat notes", "pwd")
    with_one_id(session)
    with_one_id(home.session("uname"))
    sentinel.scan()
    home.write(session.name, session.without(3, 4))
    sentinel.scan()
    assert commands(sentinel, "--kind", "transcript-rewritten") == ["cat notes"]


def test_a_rule_names_only_the_call_that_matched(sentinel, home):
    harmful = "rm -rf ~/.claude/projects"
    with_one_id(home.session("ls", harmful, "pwd"))
    sentinel.scan()
    assert commands(sentinel, "--kind", "rule-match") == [harmful]


def test_a_loss_of_more_calls_than_a_finding_lists(sentinel, home):
    every = [f"echo {number}" for number in range(130)]
    session = home.session(*every)
    sentinel.scan()
    home.write(session.name, b"".join(session.records[:21]))
    sentinel.scan()
    assert commands(sentinel, "--kind", "transcript-truncated") == every[10:]
