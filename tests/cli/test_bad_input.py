"""Each gets one clear line and exit status 3, and nothing sealed is lost."""

import os
import subprocess
from random import Random

import pytest

from tests.cli.in_process import run
from tests.needs import need, need_root
from tests.program import stop
from tests.rig.waiting import wait_for
from tests.simulator import Session


def refusal(done):
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (3, "", 1), done.stderr
    assert "Sentinel failed" not in done.stderr
    return done.stderr


@pytest.mark.parametrize("command", ["scan", "run"])
def test_a_missing_home_an_unreadable_log_or_a_bad_setting_creates_no_store(sentinel, home, scratch, command):
    assert "No such file" in refusal(sentinel(command, "--home", scratch / "nobody"))
    os.mkfifo(scratch / "fifo.log")
    for log in ("absent.log", "fifo.log"):
        assert log in refusal(sentinel(command, "--home", home.path, "--host-log", scratch / log))
    sentinel.configure("extra_folder = []")
    assert "the nearest is `extra_folders`" in refusal(sentinel(command, "--home", home.path))
    assert not sentinel.store.exists()


@pytest.mark.parametrize("option", ["--dry-run", "--missing"])
def test_a_rebuild_refuses_the_options_that_it_would_ignore(sentinel, option):
    assert "not with a rebuild" in refusal(run(sentinel, "restore", "--identity", "absent.key", option))


def test_reading_creates_no_store(sentinel):
    assert "There is no store" in refusal(sentinel("findings"))
    assert not sentinel.store.exists()


def test_a_home_that_has_gone_deletes_nothing(sentinel, home, scratch):
    home.session("ls")
    sentinel.scan()
    home.path.rename(scratch / "unmounted")
    assert "Cannot watch the home" in refusal(sentinel("scan"))
    assert [row["present"] for row in sentinel.rows("sessions")] == [True]


def test_a_store_refuses_another_home(sentinel, home):
    sentinel.scan()
    for command in ("scan", "run", "status"):
        assert f"belongs to the home {home.path}" in refusal(sentinel(command, "--home", home.folder("other")))


def test_a_second_daemon_is_refused_and_the_first_goes_on(sentinel, home):
    with sentinel.daemon() as first:
        assert "already" in refusal(sentinel("run"))
        session = home.session("ls")
        assert sentinel.scan() == []
        assert sentinel.status()["pid"] == first.pid
    assert sentinel.restored() == {session.name: session.written}


@pytest.fixture
def resize_disk(sentinel):
    """Puts the store on a tmpfs of 4 MiB."""
    need_root()
    sentinel.store.mkdir()
    mount = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", sentinel.store], capture_output=True)
    need(mount.returncode == 0, "the right to mount a tmpfs")
    yield lambda size: subprocess.run(["mount", "-o", f"remount,size={size}", sentinel.store], check=True)
    subprocess.run(["umount", "--lazy", sentinel.store], check=True)


def overflow(home):
    return home.write(home.session().side_file("tool-results/noise.bin"), Random(0).randbytes(12 << 20))


def is_stalled(status):
    return status["state"] == "unknown" and "full" in status["problems"][0]["text"]


def test_a_scan_on_a_full_disk_keeps_what_was_sealed(sentinel, home, resize_disk):
    session = home.session("ls")
    sentinel.scan()
    noise = overflow(home)

    assert "full" in refusal(sentinel("scan"))

    assert sentinel.restored()[session.name] == session.written
    assert sentinel("verify").returncode == 0
    resize_disk("64m")
    assert sentinel.scan() == []
    assert noise.read_bytes() in sentinel.restored().values()
    assert sentinel("verify", "--deep").returncode == 0


def test_a_daemon_on_a_full_disk_says_so_and_catches_up(sentinel, home, resize_disk):
    session = home.session("ls")
    with sentinel.daemon() as daemon:
        sentinel.scan()
        noise = overflow(home)
        wait_for(lambda: "full" in sentinel.log.read_text(), "the daemon to say so")
        wait_for(lambda: is_stalled(sentinel.status()), "`status` to say so")
        session.run("pwd")
        session.path.unlink()

        resize_disk("64m")

        wait_for(lambda: {noise.read_bytes(), session.written} <= set(sentinel.restored().values()), "the backlog")
        wait_for(lambda: [finding["path"] for finding in sentinel.findings()] == [session.name], "the one finding")
        assert stop(daemon) == 0
    assert sentinel("verify", "--deep").returncode == 0


def test_no_escape_character_reaches_the_terminal(sentinel, home):
    hostile = "\x1b]0;owned\x07\x9b2J\u202e\r"
    session = Session(home, "/work/shop", ".claude")
    session.name = session.name.replace(session.id, hostile)
    session.run(f"echo {hostile}")
    session.add(hostile)
    session.add("assistant", version=hostile, message={"content": [{"type": "tool_call"}]})
    os.mkfifo(session.path.with_name(f"fifo{hostile}"))
    sentinel.scan()
    session.path.unlink()

    for command in ("scan", "status", "findings", "sessions", "calls"):
        for options in ((), ("--json",)):
            printed = subprocess.run(sentinel.command(command, *options), env=sentinel.env, capture_output=True).stdout
            assert b"owned" in printed
            assert printed.decode().replace("\n", "").isprintable(), command
