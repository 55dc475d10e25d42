import json

import psutil
import pytest

from sentinel.host.processes import Processes
from sentinel.host.schedules import Schedules
from tests.rig.waiting import wait_for


def hooks(count, padding=0):
    return json.dumps({"hooks": [{"command": f"echo {n}"} for n in range(count)], "pad": " " * padding}).encode()


@pytest.mark.parametrize(
    ("content", "is_noted"), [(hooks(512), False), (hooks(513), True), (hooks(1, 300_000), True)], ids=range(3)
)
def test_hooks_past_the_limits_are_noted(home, content, is_noted):
    path = str(home.write(".claude/settings.json", content))
    schedules = Schedules(home.owner, str(home.path), in_use=False)
    for _ in ("read", "remembered"):
        assert len(schedules.jobs([path])) <= 512
        assert bool(schedules.notes) is is_noted
    schedules.jobs([])
    assert schedules.notes == []


def test_units_past_the_limit_are_noted(home):
    for number in range(513):
        home.write(f".config/systemd/user/{number}.service", b"ExecStart=/bin/true\n")
    schedules = Schedules(home.owner, str(home.path), in_use=False)
    assert len(schedules.jobs([])) == 512
    assert "incomplete in 1 place" in schedules.notes[0]


def test_status_says_which_limits_are_passed(sentinel, home):
    home.write(".claude/settings.json", hooks(513))
    assert "search for cleaners is incomplete" in sentinel("scan", "--home", home.path).stderr
    sentinel.configure("poll_seconds = 0.2")
    agents = "cp /bin/sleep claude; for n in {1..65}; do mkdir p$n; CLAUDE_CONFIG_DIR=~/p$n ./claude 300 & done; wait"
    with sentinel.daemon(), sentinel.shell(agents):
        for text in ("search for cleaners is incomplete", "have revealed 64 folders already"):
            wait_for(lambda text=text: any(text in note for note in sentinel.notes()), text)


def test_hooks_are_read_in_utf_16(home):
    path = home.write(".claude/settings.json", hooks(1).decode().encode("utf-16"))
    assert [job.command for job in Schedules(home.owner, str(home.path), in_use=False).jobs([str(path)])] == ["echo 0"]


def test_a_process_that_psutil_fails_on_hides_no_other(sentinel, home, monkeypatch):
    """psutil fails so only if the process ends in the middle of the call, which cannot be timed."""
    cmdline = psutil.Process.cmdline
    with sentinel.shell("exec sleep 60") as failing, sentinel.shell("exec sleep 60") as other:

        def fail(process):
            if process.pid == failing.pid:
                raise SystemError("returned a result with an exception set")
            return cmdline(process)

        monkeypatch.setattr(psutil.Process, "cmdline", fail)
        processes, pids = Processes(home.owner, lambda exe, argv: True), {failing.pid, other.pid}
        processes.glance(pids)
        assert [each.pid for each in processes.described(pids)] == [other.pid]
        assert [each.process.pid for each in processes.actors(pids)] == [other.pid]
