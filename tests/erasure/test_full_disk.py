"""Erasing on a small disk of its own, which is filled to its last block."""

import os
import shutil
import subprocess
import time
from contextlib import nullcontext, suppress

import pytest

from tests.erasure.erasing import KEY
from tests.needs import need_root
from tests.rig.waiting import wait_for

SIZE = 12 << 20


@pytest.fixture
def disk(sentinel):
    need_root()
    sentinel.store.mkdir(mode=0o700, exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m,mode=0700", "tmpfs", sentinel.store], check=True)
    yield sentinel.store
    subprocess.run(["umount", "-l", sentinel.store], check=True)


def fill(disk):
    with suppress(OSError), (disk / "filler").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    assert shutil.disk_usage(disk).free == 0


def large_session(home):
    session = home.session(f"login {KEY}", "ls")
    home.write(session.side_file("tool-results/big.txt"), os.urandom(SIZE))
    return session


@pytest.mark.parametrize("how", ["daemon", "no daemon", "no reserve"])
def test_a_session_is_erased_on_a_full_disk_and_gives_its_room_back(sentinel, home, eraser, disk, how):
    session, other = large_session(home), home.session("pwd")
    sentinel.scan()
    if how == "no reserve":
        (disk / "reserve").unlink()
    with sentinel.daemon() if how == "daemon" else nullcontext():
        fill(disk)
        other.run("date")

        assert eraser.session(session.id)["scrubbed"]

        assert shutil.disk_usage(disk).free > SIZE // 2
        wait_for(lambda: sentinel("scan").returncode != 3, "sealing to go on")
    assert sentinel.restored(other.id) == {other.name: other.written}
    assert eraser.holders(KEY) == set()
    eraser.verified()


@pytest.mark.parametrize("daemon", [True, False])
def test_a_secret_is_erased_on_a_full_disk(sentinel, home, eraser, disk, daemon):
    large_session(home)
    sentinel.scan()
    with sentinel.daemon() if daemon else nullcontext(), (disk / "index.db").open("rb") as index:
        if daemon:
            sentinel.scan()  # a worker that starts on a full disk may replace the index
        fill(disk)
        assert eraser.secret()["scrubbed"]
        assert os.fstat(index.fileno()).st_nlink == 1  # it was updated in place
    (disk / "filler").unlink()
    assert eraser.holders(KEY) == set()
    eraser.verified()


def seal_an_old_session(sentinel, home):
    large_session(home)
    for path in (home / ".claude").rglob("*"):
        os.utime(path, (time.time() - 10 * 86400,) * 2)
        if path.suffix == ".jsonl":
            path.write_bytes(b"{}\n")
            os.utime(path, (time.time() - 10 * 86400,) * 2)
    sentinel.scan()
    sentinel.configure("[retention]\nmax_days = 5\n")


def test_old_sessions_expire_on_a_full_disk(sentinel, home, eraser, disk):
    seal_an_old_session(sentinel, home)
    fill(disk)

    sentinel.scan()

    assert shutil.disk_usage(disk).free > SIZE // 2
    assert [each["reason"] for each in eraser.verified()] == ["retention"]


def test_a_daemon_that_cannot_write_expires_old_sessions_and_goes_on(sentinel, home, eraser, disk):
    seal_an_old_session(sentinel, home)
    old = sentinel.rows("sessions")[0]["id"]
    sentinel.rows("hold", old, *eraser.phrase)
    with sentinel.daemon():
        sentinel.scan()  # its first check finds nothing to expire
        sentinel.rows("hold", "--release", old, *eraser.phrase)
        fill(disk)
        new = home.session("pwd")
        home.write(side := new.side_file("tool-results/new.txt"), written := os.urandom(200_000))

        wait_for(lambda: shutil.disk_usage(disk).free > SIZE // 2, "the old session to expire")
        wait_for(lambda: sentinel("scan").returncode != 3, "sealing to go on")

    assert sentinel.restored(new.id) == {new.name: new.written, side: written}
    assert [each["reason"] for each in eraser.verified()] == ["retention"]
