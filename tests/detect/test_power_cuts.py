"""Agents do not sync their transcripts, so a power cut takes their newest bytes, which Sentinel has sealed."""

import time
from contextlib import closing
from unittest.mock import patch

import pytest

from sentinel.model.clock import MINUTE
from sentinel.model.entries import Kind, draft
from sentinel.model.runs import Limits, Started
from tests.cli.in_process import InProcess
from tests.mirror.following import Following
from tests.rig.waiting import wait_for


def test_only_the_last_minute_before_an_unclean_restart_is_excused(scratch, home):
    sentinel, now = InProcess(scratch, home), time.time_ns
    names = "cut torn zeroed holed too_far forged later".split()
    sessions = {name: home.session("ls", days_old=0.01) for name in names}
    earlier = len(sessions["cut"].written)
    with patch("time.time_ns", lambda: now() - 10 * MINUTE * 1000):
        sentinel.scan()
    for session in sessions.values():
        session.days_old = 0
        session.run("make", "failed")
    sessions |= {name: home.session("ls") for name in ("emptied", "missing")}
    sessions["imported"] = home.session("ls", days_old=1)
    with sentinel.daemon() as daemon:
        wait_for(lambda: len(sentinel.rows("calls")) == 2 * len(names) + 3, "every call to be sealed")
        daemon.kill()
    changes = {
        "cut": lambda data: data[:earlier],
        "torn": lambda data: data[: earlier + 99],
        "zeroed": lambda data: data[:earlier].ljust(len(data) + 50, b"\0"),
        "holed": lambda data: data[:earlier] + bytes(200) + data[earlier + 200 :],
        "emptied": lambda data: b"",
        "too_far": lambda data: data[: earlier - 9],
        "forged": lambda data: data.replace(b"failed", b"passed"),
        "imported": lambda data: b"",
    }
    for name, change in changes.items():
        home.write(sessions[name].name, change(sessions[name].written))
    sessions["missing"].path.unlink()

    def accused():
        with patch("sentinel.daemon.sealer._boot", lambda: "another"):
            found = {session for each in sentinel.scan() if each["severity"] != "info" for session in each["sessions"]}
        return {name for name, session in sessions.items() if session.id in found}

    assert accused() == {"too_far", "forged", "imported"}
    assert any("a power cut" in (each["explanation"] or "") for each in sentinel.findings(everything=True))
    home.write(sessions["later"].name, sessions["later"].written[:earlier])
    assert accused() == {"too_far", "forged", "imported", "later"}


@pytest.mark.parametrize("afterwards", ["nothing", "another session grew", "it was cut"])
def test_a_daemon_that_was_killed_long_before_the_restart_excuses_nothing(scratch, home, afterwards):
    sentinel, now, minute = InProcess(scratch, home), time.time_ns, 1 / 24 / 60
    session, other = home.session("ls", days_old=10 * minute), home.session("id", days_old=10 * minute)
    with (
        patch("time.time_ns", lambda: now() - 10 * MINUTE * 1000),
        closing(Following(home, sentinel.store, live=False)) as following,
    ):
        start = Started("run", "", str(home.path), home.owner, None, (), Limits(), "an earlier boot")
        following.writer.append([draft(Kind.RUN, start)])
        following.scan()
    if afterwards == "it was cut":
        home.write(session.name, b"", days_old=10 * minute)
    else:
        session.path.unlink()
    if afterwards == "another session grew":
        other.days_old = 5 * minute
        other.reply("Done")

    with patch("sentinel.model.clock.booted", lambda: now() // 1000 - MINUTE):
        accused = [each["sessions"] for each in sentinel.scan()]

    assert accused == ([] if afterwards == "nothing" else [[session.id]])
