"""Agents do not sync their transcripts, so a power cut takes their newest bytes, which Sentinel has sealed."""

import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from datetime import UTC, datetime
from unittest.mock import patch

import pytest

from sentinel.model.clock import MINUTE, SECOND
from sentinel.model.entries import Kind, draft
from sentinel.model.runs import Limits, Started
from sentinel.system import shutdowns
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


def logins(path, *events):
    """A real wtmp file, from each event's kind, user and time in seconds."""
    lines = (
        f"[{kind}] [00000] [~~  ] [{user}] [~] [6] [0.0.0.0] [{datetime.fromtimestamp(at, UTC):%FT%T},000000+00:00]\n"
        for kind, user, at in events
    )
    made = subprocess.run(["utmpdump", "-r"], input="".join(lines).encode(), capture_output=True, check=True)
    path.write_bytes(made.stdout)


needs_utmpdump = pytest.mark.skipif(not shutil.which("utmpdump"), reason="needs utmpdump")
KILLED, DELETED, CUT = "monitor-gap", "transcript-deleted", "transcript-truncated"


@pytest.mark.parametrize(
    ("ended", "booted", "afterwards", "alarms"),
    [  # Times are in minutes from the loss. A folder's ctime cannot be set, so a true cut is staged in the future.
        (10, 15, "nothing", set()),
        (10, 15, "another session grew", {DELETED}),
        pytest.param(10, 15, "a shutdown", {KILLED, DELETED}, marks=needs_utmpdump),
        (-0.01, 5, "nothing", {DELETED}),
        (-10, -1, "nothing", {DELETED}),
        (-10, -1, "another session grew after the boot", set()),
        (-10, -1, "it was cut", {CUT}),
    ],
)
def test_a_daemon_that_was_killed_before_the_restart_excuses_nothing(
    scratch, home, tmp_path, monkeypatch, ended, booted, afterwards, alarms
):
    sentinel, now, minute = InProcess(scratch, home), time.time_ns, 1 / 24 / 60
    monkeypatch.setattr(shutdowns, "WTMP", tmp_path / "wtmp")
    monkeypatch.setattr(shutdowns, "DATABASES", ())
    session, other = (home.session(command, days_old=-ended * minute) for command in ("ls", "id"))

    def clock_at(minutes):
        return patch("time.time_ns", lambda: now() + round(minutes * MINUTE * 1000))

    with clock_at(ended), closing(Following(home, sentinel.store, live=False)) as following:
        start = Started("run", "", str(home.path), home.owner, None, (), Limits(), "an earlier boot")
        following.writer.append([draft(Kind.RUN, start)])
        following.scan()
    if afterwards == "it was cut":
        home.write(session.name, b"", days_old=-ended * minute)
    else:
        session.path.unlink()
    if afterwards.startswith("another session grew"):
        other.days_old = -(booted + (0.5 if "boot" in afterwards else -1)) * minute
        other.reply("Done")
    if afterwards == "a shutdown":
        logins(shutdowns.WTMP, (1, "shutdown", time.time() + 60 * (booted - 1)))

    boot = now() // 1000 + booted * MINUTE
    with clock_at(booted + 1), patch("sentinel.model.clock.booted", lambda: boot):
        assert {each["kind"] for each in sentinel.scan()} == alarms


@needs_utmpdump
def test_the_systems_records_say_how_each_boot_ended(tmp_path, monkeypatch):
    monkeypatch.setattr(shutdowns, "WTMP", tmp_path / "wtmp")
    monkeypatch.setattr(shutdowns, "DATABASES", (tmp_path / "absent.db", tmp_path / "wtmp.db"))

    def endings():
        return [shutdowns.was_shut_down(seconds * SECOND) for seconds in (150, 350, 450, 650)]

    assert not any(endings())
    with closing(sqlite3.connect(tmp_path / "wtmp.db")) as database, database:
        database.execute("CREATE TABLE wtmp (Type, Login, Logout)")
        rows = [(1, 100, 200), (1, 300, None), (3, 310, 390), (1, 400, 500), (1, 600, None)]
        database.executemany(f"INSERT INTO wtmp VALUES (?, ? * {SECOND}, ? * {SECOND})", rows)
    assert endings() == [True, False, True, False]
    (tmp_path / "wtmp.db").unlink()
    logins(tmp_path / "wtmp.1", (2, "reboot", 100), (1, "shutdown", 200), (2, "reboot", 300), (7, "shutdown", 360))
    logins(tmp_path / "wtmp", (2, "reboot", 400), (1, "shutdown", 500), (2, "reboot", 600), (1, "runlevel", 700))
    assert endings() == [True, False, True, False]
