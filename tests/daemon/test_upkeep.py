"""Upkeep by the calendar, in a real daemon."""

import sqlite3
import time
from contextlib import closing
from datetime import datetime

import pytest
from msgspec.structs import replace

from sentinel.api import upkeep_calendar
from sentinel.api.upkeep_calendar import Calendar
from sentinel.config.store import Store
from sentinel.daemon import upkeep
from sentinel.model import clock
from sentinel.model.clock import DAY, HOUR, SECOND
from tests.memory.gate import Gate
from tests.program import stop
from tests.rig.waiting import wait_for


@pytest.fixture
def store(sentinel, home):
    """It has one open finding."""
    sentinel.configure("poll_seconds = 0.2\n")
    home.session("ls")
    lost = home.session("pwd")
    sentinel.scan()
    lost.path.unlink()
    sentinel.scan()
    return Store.at(sentinel.store)


def next_calendar(store, before):
    return wait_for(lambda: (now := upkeep_calendar.load(store)) != before and now, "upkeep")


def run_a_missed_upkeep(sentinel, store, then=lambda: None):
    missed = Calendar("03:00", clock.now() - 9 * DAY, clock.now() - 8 * DAY)
    upkeep_calendar.save(store, missed)
    with sentinel.daemon() as daemon:
        calendar = next_calendar(store, missed)
        found = sentinel.scan()
        then()
        assert stop(daemon) == 0
    return calendar, sorted(each["kind"] for each in found)


def change(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        assert db.execute(statement).rowcount


def test_missed_runs_happen_once_and_a_healthy_store_raises_nothing(sentinel, store):
    assert sentinel.status()["last_verify"] is None
    calendar, kinds = run_a_missed_upkeep(sentinel, store)
    assert kinds == ["transcript-deleted"]
    assert calendar.last_run < calendar.due <= calendar.last_run + DAY + HOUR
    assert sentinel.status()["last_verify"]["state"] == "intact"
    assert "Verified       intact" in sentinel("status").stdout

    sentinel.configure('poll_seconds = 0.2\nupkeep_schedule = "sun 04:30"\n')
    with sentinel.daemon():
        planned = next_calendar(store, calendar)
    assert datetime.fromtimestamp(planned.due / SECOND).strftime("%w %H:%M") == "0 04:30"
    assert planned.last_verify == calendar.last_verify


def test_upkeep_expires_what_is_due_and_checks_the_vault(sentinel, home):
    """An expiry and a check have just taken place, so the daemon's start is no reason for another."""
    gate, store = Gate(sentinel), Store.at(sentinel.store)
    home.write("vault/MEMORY.md", b"# Memory\n")
    home.session("ls", days_old=40)
    home.session("pwd", days_old=20)
    sentinel.configure("[retention]\nmax_days = 30\n")
    gate.scan()
    gate.rows("memory watch", home / "vault")
    gate.scan()
    assert [call["command"] for call in gate.rows("calls")] == ["pwd"]
    home.write("vault/00_Inbox/a.md", b"[[Nowhere]]\n")
    sentinel.configure("poll_seconds = 0.2\n[retention]\nmax_days = 10\n")

    def both():
        wait_for(lambda: "Retention removed 1 session" in sentinel.log.read_text(), "the expiry")
        wait_for(lambda: "Nowhere" in gate("status").out, "the vault's check")

    run_a_missed_upkeep(sentinel, store, both)


def test_a_clock_that_was_far_ahead_does_not_put_upkeep_off(sentinel, store):
    ahead = Calendar("03:00", clock.now() + 900 * DAY, clock.now() + 901 * DAY)
    upkeep_calendar.save(store, ahead)
    with sentinel.daemon():
        planned = next_calendar(store, ahead)
    assert planned == replace(ahead, planned=planned.planned, due=planned.due)
    assert planned.due < clock.now() + DAY + HOUR


def test_an_altered_ledger_is_one_finding_with_an_alert(sentinel, store):
    change(store.ledger, "UPDATE bodies SET salt = zeroblob(length(salt)) WHERE entry = 1")

    def alerted():
        wait_for(lambda: "own store was changed" in sentinel.log.read_text(), "the alert")

    for _ in range(2):
        calendar, kinds = run_a_missed_upkeep(sentinel, store, alerted)
        assert (calendar.last_verify.state, kinds) == ("tampered", ["store-tampered", "transcript-deleted"])
    assert sentinel.status()["state"] == "critical"


def test_a_finding_that_was_hidden_in_the_index_comes_back(sentinel, store):
    change(store.path / "index.db", "DELETE FROM findings")
    assert run_a_missed_upkeep(sentinel, store)[1] == ["store-tampered", "transcript-deleted"]
    assert sentinel("verify").returncode == 0


def test_a_store_that_cannot_be_read_is_not_called_tampered(scratch):
    found = upkeep._verify(Store.at(scratch / "nothing"))
    assert found.state == "unknown" and found.problem


@pytest.mark.parametrize(
    ("schedule", "after", "due"),
    [
        ("03:00", "2026-06-01T02:59:59+02:00", "2026-06-01T03:00:00+02:00"),
        ("03:00", "2026-06-01T03:00:00+02:00", "2026-06-02T03:00:00+02:00"),
        ("3:00", "2026-10-24T03:00:05+02:00", "2026-10-25T03:00:00+01:00"),
        ("02:30", "2026-03-28T02:30:05+01:00", "2026-03-29T03:30:00+02:00"),  # that day has no 02:30
        ("*:*", "2026-10-25T02:10:05+01:00", "2026-10-25T02:11:00+01:00"),  # the second 02:10 of that day
        ("Mon,thu 12:30", "2026-06-02T00:00:00+02:00", "2026-06-04T12:30:00+02:00"),
    ],
)
def test_the_schedule_is_in_local_time(monkeypatch, request, schedule, after, due):
    request.addfinalizer(time.tzset)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        assert upkeep.next_run(schedule, clock.parse_time(after)) == clock.parse_time(due)


def test_a_bad_schedule_is_refused(sentinel):
    sentinel.configure('upkeep_schedule = "24:00"\n')
    assert "`upkeep_schedule`: expected a time such as" in sentinel("run").stderr


def test_a_damaged_ledger_stays_critical_when_its_finding_is_taken_out_of_the_index(sentinel, store):
    change(store.ledger, "UPDATE bodies SET salt = zeroblob(length(salt)) WHERE entry = 1")
    run_a_missed_upkeep(sentinel, store)
    change(store.path / "index.db", "DELETE FROM findings")
    assert sentinel.status()["state"] == "critical"
