import re

import pytest

from sentinel.api.queries import answer
from sentinel.api.requests import Live, Status
from sentinel.config.store import Store
from tests.program import stop


def gaps(sentinel):
    sentinel.scan()
    return [
        (each["severity"], each["count"])
        for each in sentinel.findings(everything=True)
        if each["kind"] == "monitor-gap"
    ]


def test_kills_are_one_warning_and_a_clean_stop_is_none(sentinel):
    with sentinel.daemon() as daemon:
        stop(daemon)
    for _ in range(2):
        with sentinel.daemon() as daemon:
            daemon.kill()
    assert gaps(sentinel) == [("info", 1), ("warning", 2)]


@pytest.mark.parametrize(
    ("figures", "said"),
    [
        ({"silent": 11}, None),
        ({"silent": 30}, "held up for 30 s"),
        ({"silent": 90}, "is stuck"),
        ({"sealing_seconds": 15}, "Sealing is 15 s behind"),
        ({"judging_seconds": 15}, "Judging is 15 s behind"),
    ],
)
def test_a_daemon_that_is_behind_is_not_ok(sentinel, figures, said):
    sentinel.scan()
    live = Live(pid=1, sources=(), lag_bytes=0, unjudged_entries=0, **figures)
    (status,) = answer(Store.at(sentinel.store), Status(), live)
    assert [said in problem.text for problem in status.problems] == ([True] if said else [])
    assert (status.state == "ok") == (said is None)


def test_every_problem_comes_with_a_command(sentinel):
    sentinel.scan()
    (problem,) = sentinel.status()["problems"]
    assert "not running" in problem["text"] and problem["fix"] == sentinel.status()["next"] == "sentinel install"


def test_prometheus_gets_the_same_figures(sentinel, home):
    session = home.session("ls")
    sentinel.scan()
    session.path.unlink()
    sentinel.scan()
    done = sentinel("status", "--prometheus")
    samples = [line for line in done.stdout.splitlines() if not line.startswith("# ")]
    assert all(re.fullmatch(r'sentinel_\w+(\{\w+="[\w-]+"\})? \d+', line) for line in samples)
    assert {
        'sentinel_open_findings{severity="warning"} 1',
        "sentinel_running 0",
        'sentinel_state{state="warning"} 1',
    } < set(samples)


def test_monitoring_is_told_of_a_store_that_cannot_be_read(sentinel):
    missing = sentinel("status", "--prometheus")
    assert missing.returncode == 3 and 'sentinel_state{state="unknown"} 1' in missing.stdout
    sentinel.scan()
    (sentinel.store / "ledger.db").write_text("junk")
    ruined = sentinel("status", "--prometheus")
    assert ruined.returncode == 2 and 'sentinel_state{state="critical"} 1' in ruined.stdout
    assert "open_findings" not in missing.stdout + ruined.stdout
    assert sentinel.status()["state"] == "critical"
