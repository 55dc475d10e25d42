"""Each fault is done to a real daemon, which must say so and get over it. `Patient.running` checks the recovery."""

import os
import resource
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from tests.daemon.test_outage import held, live
from tests.needs import need, need_program, need_root
from tests.program import stop
from tests.rig.waiting import wait_for
from tests.soak.patient import Patient

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the faults are made with Linux's tools")
WORKER = "sentinel.daemon.worker"
LONG = bool(os.environ.get("SENTINEL_SOAK"))


def long(test):
    """Only `make soak` collects it."""
    test.__test__ = LONG
    return test


@pytest.fixture
def patient(sentinel):
    return Patient(sentinel)


def test_a_few_random_kills():
    command = [sys.executable, "-m", "tests.soak.kills", "--kills", "6"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0 and " 6 kills\n" in done.stdout, done.stderr


def power_cuts(*arguments):
    need_program("cc")
    command = [sys.executable, "-m", "tests.soak.power_cuts", "--rounds", "1", *arguments]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)


def test_a_few_power_cuts():
    done = power_cuts("sealing", "erasing", "upgrading", "moving", "--cuts", "10", "--restarts", "1")
    assert done.returncode == 0 and " 4 restarts\n" in done.stdout, done.stderr


@long
def test_the_power_cuts_find_a_commit_that_is_not_synced():
    done = power_cuts("sealing", "--cuts", "20", "--restarts", "0", "--without-sync")
    assert done.returncode == 1 and "in check_anchor" in done.stderr, done.stderr


def test_a_failing_fsync_and_then_a_clock_set_back(patient):
    patient.preload()
    with patient.running():
        patient.switch("fsync", 1)
        patient.write()
        patient.wait_until_said("disk I/O error")
        patient.switch("fsync", 0)
        patient.wait_until_well()
        patient.switch("clock", -3600)
        patient.wait_until_said("The clock was set back by 60 min")
    assert "Sealing was held up" in (sealed := patient.sealed_mishaps()) and "set back" in sealed


@long
@pytest.mark.parametrize("steps", [(86_400 * 3650,), (-86_400 * 365, 0), (90, -90, 7200)])
def test_polls_and_waits_outlast_clock_steps(patient, steps):
    patient.preload()
    other = patient.home.session("ls")
    # No watcher sees the target of this link change.
    patient.home.link(other.name, patient.home.move(other.name, "elsewhere/session.jsonl"))
    patient.sessions.append(other)
    with patient.running():
        for step in steps:
            patient.switch("clock", step)
            other.run("date")
            patient.write()
            patient.wait_until_well()
        patient.wait_until_said("The clock was set")


def test_a_full_disk(patient, scratch):
    need_root()
    (scratch / "disk").mkdir()
    script = "mount -t tmpfs -o size=16m tmpfs disk && echo && read _"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "--mount", "sh", "-c", script], cwd=scratch, **pipes) as holder:
        need(holder.stdout.readline(), "a mount namespace")
        inner = ["nsenter", f"--mount=/proc/{holder.pid}/ns/mnt", f"--wd={Path(__file__).parents[2]}"]
        test = [sys.executable, "-m", "pytest", "-q", f"{__file__}::test_on_a_small_disk"]
        env = os.environ | {"SMALL_DISK": str(scratch / "disk")}
        done = subprocess.run([*inner, *test], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_on_a_small_disk(patient):
    patient.sentinel.store = (disk := Path(os.environ["SMALL_DISK"])) / "store"
    patient.sentinel.configure("poll_seconds = 0.2\n")
    with patient.running():
        with (disk / "ballast").open("wb", buffering=0) as ballast:
            ballast.write(bytes(16 << 20))
        patient.write()
        patient.wait_until_said("is full")
        assert "is full" in str(patient.sentinel.status()["problems"])
        patient.write()
        (disk / "ballast").unlink()
    assert "Sealing was held up" in patient.sealed_mishaps()

    # A daemon starts on the full disk too, and holds a call that is then cut.
    sentinel, session = patient.sentinel, patient.sessions[1]
    with (disk / "ballast").open("wb", buffering=0) as ballast:
        ballast.write(bytes(16 << 20))
    session.run("make", os.urandom(1 << 20).hex())
    with sentinel.daemon() as daemon:
        wait_for(lambda: "is full" in str(live(sentinel).failures), "the outage")
        size = session.path.stat().st_size
        held(sentinel, session, "cat hiddenword")
        os.truncate(session.path, size)
        (disk / "ballast").unlink()
        sentinel.wait_for_alarms("transcript-truncated")
        assert sentinel.rows("search", "hiddenword")

        # One that is stopped on the full disk spends the reserve on what it holds.
        with (disk / "ballast").open("wb", buffering=0) as ballast:
            ballast.write(bytes(16 << 20))
        last = patient.home.session()
        last.run("make", os.urandom(200_000).hex())
        wait_for(lambda: "is full" in str(live(sentinel).failures), "the second outage")
        held(sentinel, last, "cat lastword")
        assert stop(daemon) == 0, sentinel.log.read_text()
    (disk / "ballast").unlink()
    assert last.written in sentinel.restored().values()


test_on_a_small_disk.__test__ = "SMALL_DISK" in os.environ


def damage(store, how):
    index = store / "index.db"
    with closing(sqlite3.connect(index)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        (size,) = db.execute("PRAGMA page_size").fetchone()
        pages = [page for (page,) in db.execute("SELECT rootpage FROM sqlite_master WHERE tbl_name = ?", (how,))]
    if how == "removed":
        index.unlink()
    elif how == "emptied":
        os.truncate(index, 100)
    else:
        assert pages or how == "header"
        with index.open("r+b") as file:
            for page in filter(None, pages or [1]):
                os.pwrite(file.fileno(), b"\xa5" * size, (page - 1) * size)


@pytest.mark.parametrize("how", ["calls", *["findings", "runs", "files", "header", "emptied", "removed"] * LONG])
def test_a_damaged_index_and_a_dead_worker(patient, how):
    with patient.running():
        if how != "removed":
            (worker := patient.child(WORKER)).kill()
            with suppress(psutil.NoSuchProcess):  # the daemon has reaped it already
                wait_for(lambda: worker.status() == "zombie", "the worker to end")
        damage(patient.store.path, how)
        patient.write()
        patient.wait_until_said("was rebuilt from the ledger")


@long
@pytest.mark.parametrize("how", ["header", "removed"])
def test_an_index_that_is_damaged_while_nothing_happens(patient, how):
    patient.sentinel.configure("poll_seconds = 0.2\nrescan_seconds = 1\n")
    with patient.running():
        damage(patient.store.path, how)
        patient.wait_until_said("was rebuilt from the ledger")


@long
def test_a_scan_rebuilds_a_damaged_index(sentinel, home):
    session = home.session("ls")
    sentinel.scan()
    damage(sentinel.store, "calls")
    session.run("pwd")
    assert sentinel.scan() == []
    assert sorted(call["command"] for call in sentinel.rows("calls")) == ["ls", "pwd"]


@long
def test_an_overflowing_event_queue(patient):
    room = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    noisy = [patient.home.session().path for _ in range(2)]
    with patient.running():
        patient.process.send_signal(signal.SIGSTOP)
        for number in range(room + 100):
            os.utime(noisy[number % 2])
        patient.write()
        patient.process.send_signal(signal.SIGCONT)
        patient.wait_until_said("overflowed")
        patient.wait_until_well()
    assert "overflowed" in patient.sealed_mishaps()


@long
def test_a_root_swapped_for_its_copy(patient):
    with patient.running():
        patient.sentinel.run("cp -a .claude new")
        patient.process.send_signal(signal.SIGSTOP)
        patient.sentinel.run("mv .claude old && mv new .claude")
        patient.process.send_signal(signal.SIGCONT)
        patient.wait_until_said(".claude was replaced")


def test_no_descriptors(patient):
    with patient.running():
        limits = resource.prlimit(patient.process.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(patient.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        patient.write()
        patient.sessions.append(patient.home.session("ls", project="/work/new"))
        patient.wait_until_said("Too many open files")
        resource.prlimit(patient.process.pid, resource.RLIMIT_NOFILE, limits)
        patient.wait_until_well()
        patient.sessions.append(patient.home.session("ls", project="/work/new"))
        patient.wait_until_said("For a time the system refused")


THREADS = ["InotifyObserver", "InotifyFD-Dispatcher", "cleaners", "openings"]


@pytest.mark.parametrize("name", ["InotifyFD", *THREADS * LONG])
def test_a_dead_thread(patient, name):
    with patient.running(), patient.sentinel.shell("while sleep 0.2; do ls .claude > /dev/null; done"):
        patient.kill_thread(name)
        patient.write()
        patient.wait_until_said("A thread of the daemon died")


@long
def test_a_frozen_worker(patient):
    with patient.running():
        patient.child(WORKER).suspend()
        patient.write()
        patient.wait_until_said("was stuck, and was replaced")


@long
def test_a_dead_thread_that_waited_for_the_worker(patient):
    with patient.running():
        (worker := patient.child(WORKER)).suspend()
        patient.write()
        patient.kill_thread("judging")
        worker.resume()
        patient.wait_until_said("MemoryError")


@long
@pytest.mark.parametrize("fault", ["frozen", "thread"])
def test_a_sensor_that_falls_silent(patient, fault):
    need_root()
    with patient.running("--sensor", "ebpf"):
        sensor = patient.child("sentinel.host.sensor")
        if fault == "frozen":
            sensor.suspend()
        else:
            patient.kill_thread("sensor")
        patient.write()
        patient.wait_until_said("stopped answering" if fault == "frozen" else "A thread of the daemon died")
        wait_for(lambda: patient.child("sentinel.host.sensor") != sensor, "a new sensor")
