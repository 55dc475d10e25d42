"""What the daemon still looks at while it rests, and what ends the rest."""

import os
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from sentinel.config import Settings
from sentinel.daemon.file_watching import FileWatching
from sentinel.daemon.pace import Pace
from sentinel.daemon.sealer import _Debounce
from sentinel.daemon.tasks import Tasks
from sentinel.host.processes import Processes
from sentinel.model import clock
from sentinel.model.entries import Draft, Kind
from sentinel.scope.folders import Folders
from tests.rig.waiting import PATIENCE_SECONDS, wait_for


def polls(pace, count):
    """How many of them are thorough."""
    return sum(pace.begin_poll() or pace.thorough for _ in range(count))


@pytest.fixture
def resting():
    pace = Pace()
    assert (polls(pace, 24), pace.resting) == (24, True)
    pace.wait_for_look()
    return pace


def test_at_rest_one_poll_in_twelve_is_thorough(resting):
    assert polls(resting, 120) == 10


def test_a_nudge_is_worth_one_thorough_poll_and_work_ends_the_rest(resting):
    resting.request_look()
    assert (polls(resting, 5), resting.resting) == (1, True)
    resting.note_activity()
    assert (polls(resting, 5), resting.resting) == (5, False)


@pytest.mark.parametrize(
    "cause", [Pace.note_activity, lambda pace: pace.request_look() or polls(pace, 1), lambda pace: polls(pace, 12)]
)
def test_the_search_for_cleaners_wakes_from_rest(resting, cause):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(resting.wait_for_look)
        cause(resting)
        try:
            waiting.result(PATIENCE_SECONDS)
        finally:
            resting.note_activity()


def test_each_new_process_of_the_users_is_noticed_twice(sentinel, home):
    processes, noticed = Processes(home.owner, lambda *_: False), []
    list(processes.new_agents(lambda: None))
    with sentinel.shell("sleep 900") as shell:
        for _ in range(3):
            list(processes.new_agents(lambda: noticed.append(shell.pid)))
    assert len(noticed) == 2 if os.geteuid() == 0 else len(noticed) >= 2


@pytest.mark.skipif(not hasattr(os, "pidfd_open"), reason="elsewhere an open agent keeps the daemon from resting")
def test_an_agent_that_ends_at_rest_is_remembered_from_its_end_though_nobody_looked(sentinel, home, monkeypatch):
    now = [0.0]
    monkeypatch.setattr("sentinel.host.processes.time", SimpleNamespace(**vars(time) | {"monotonic": lambda: now[0]}))
    processes = Processes(home.owner, lambda *_: True)

    def remembered_at(moment):
        now[0] = moment
        return [runs for actor, runs in processes.agents_lately() if actor.process.pid == agent.pid]

    with sentinel.shell("exec sleep 900") as agent:
        processes.glance({agent.pid})
        assert processes.await_agents()
        now[0] = 60
    wait_for(lambda: not processes._awaited, "its end to be noted")
    assert (remembered_at(62), remembered_at(64)) == ([False], [])


def test_a_daemon_rests_beside_an_idle_agent_and_still_seals_what_raises_no_event(sentinel, home):
    session = home.session("ls")
    program = shutil.copy(shutil.which("sleep"), home / "claude")
    os.link(session.path, home / "link")
    sentinel.configure("poll_seconds = 0.1")
    tells = "from sentinel.daemon import loop; loop.give_back_freed_memory = lambda: print('Resting', flush=True)"
    runs = "import sys; from sentinel.cli.main import main; del sys.argv[0]; main()"
    sentinel.launcher = [sys.executable, "-c", f"{tells}; {runs}"]
    with sentinel.shell(f"exec {program} 900"), sentinel.daemon():
        sentinel.launcher = []
        sentinel.scan()
        before = sentinel.log.read_text().count("Resting")
        wait_for(lambda: sentinel.log.read_text().count("Resting") > before, "the daemon to rest")
        os.truncate(home / "link", 0)
        sentinel.wait_for_alarms("transcript-truncated")


def test_whatever_makes_an_absent_agents_folder_changes_a_lookout(home):
    folders = Folders(str(home.path), Settings(), home.owner)
    assert folders.parents_to_watch() == {str(home.path)}
    home.folder(".config/Code/User")
    assert folders.parents_to_watch() >= {str(home / name) for name in ("", ".config", ".config/Code/User")}


def test_a_timer_that_is_nearly_due_runs_with_one_that_is(monkeypatch):
    now, tasks = [0.0], Tasks()
    monkeypatch.setattr("sentinel.daemon.tasks.steady", lambda: now[0])
    for seconds in (59, 60, 600):
        tasks.every(seconds, seconds)
    now[0] = 58.9
    assert list(tasks.due(0)) == []
    now[0] = 59
    assert list(tasks.due(0)) == [59, 60]


@pytest.mark.parametrize(
    ("kinds", "milliseconds", "waits"),
    [
        ([Kind.DATA], 50, True),
        ([Kind.DATA, Kind.HOST, Kind.VERDICT], 50, True),
        ([Kind.DATA, Kind.HOST], 100, False),
        ([Kind.DATA], -1, False),  # the clock was set back
        ([Kind.DATA, Kind.FILE], 50, False),
        ([Kind.DATA, Kind.FINDING], 50, False),
        ([Kind.HOST], 100, True),
    ],
)
def test_appends_are_judged_ten_times_a_second_and_a_loss_at_once(kinds, milliseconds, waits):
    debounce = _Debounce()
    debounce.asked = began = clock.now()
    debounce.note([Draft(kind, b"{}") for kind in kinds], now := began + milliseconds * clock.MILLISECOND)
    assert debounce.is_waiting(now, None) == waits
    assert not debounce.is_waiting(now, asked_for=now)


def test_a_folder_that_the_settings_name_is_looked_for_at_rest_too(home, resting):
    folders = Folders(str(home.path), Settings(extra_folders=("~/boxes/*/logs",)), home.owner)
    watching = Mock(_pace=resting, _plan=Mock(folders=folders), _parent_stamps={}, unwatched=())
    assert polls(resting, 1) == 0
    FileWatching.poll(watching)
    watching._match_settings.assert_called_once()
