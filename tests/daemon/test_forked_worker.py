"""The worker that a scan forks before it opens the store."""

import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from sentinel.config.store import Store
from sentinel.index import database
from tests.rig.waiting import wait_for


def test_a_scan_that_is_refused_leaves_no_worker_and_no_index(sentinel, home):
    """A worker that was left would keep the output open, and the command from returning."""
    with Store.at(sentinel.store).claimed():
        done = sentinel("scan", "--home", home.path)
    assert (done.returncode, "already writing" in done.stderr) == (3, True)
    assert [path.name for path in sentinel.store.iterdir()] == ["lock"]


def test_a_scan_with_its_input_closed_judges(sentinel, home):
    home.session("ls")
    command = ["sh", "-c", 'exec "$@" <&-', "sh", *sentinel.command("scan", "--home", home.path)]
    done = subprocess.run(command, env=sentinel.env, capture_output=True, text=True)
    assert (done.returncode, done.stderr, "Found 1 shell call" in done.stdout) == (0, "", True)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc/locks")
def test_a_worker_that_is_busy_ends_when_its_scan_is_killed(sentinel, home):
    home.session("ls")
    sentinel.store.mkdir(mode=0o700)
    with database.locked(sentinel.store, wait=True):
        with subprocess.Popen(sentinel.command("scan", "--home", home.path), env=sentinel.env) as scan:
            try:
                (worker,) = wait_for(psutil.Process(scan.pid).children, "the worker")
                waiting = re.compile(rf"-> FLOCK +ADVISORY +WRITE +{worker.pid} ")
                wait_for(lambda: waiting.search(Path("/proc/locks").read_text()), "the worker to wait for the index")
            finally:
                scan.kill()
        wait_for(lambda: has_ended(worker), "the worker to end")


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
