"""The real daemon, while no file of its own may grow."""

import os
import resource
import signal
from contextlib import contextmanager
from random import Random

import pytest

from sentinel.api import client
from sentinel.api.requests import Submit
from sentinel.config.store import Store
from sentinel.memory.records import Proposal
from sentinel.model.errors import SentinelError
from tests.program import stop
from tests.rig.waiting import wait_for
from tests.staging import UID, Stage

ROOM = 8192  # for its log, and for no commit
pytestmark = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")


@contextmanager
def refusing(daemon):
    limits = resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (ROOM, limits[1]))
    yield
    if daemon.poll() is None:
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, limits)


def live(sentinel):
    return client.probe(Store.at(sentinel.store))


def stall(sentinel, session):
    session.run("date")
    wait_for(lambda: "Cannot write" in str(live(sentinel).failures), "the outage")


def held(sentinel, session, command):
    """Returns once the daemon has read the call."""
    before = live(sentinel).unjudged_entries
    session.run(command)
    wait_for(lambda: live(sentinel).unjudged_entries > before, "the call to be read")


def gaps(sentinel):
    return [finding["summary"] for finding in sentinel.findings() if finding["kind"] == "monitor-gap"]


def test_a_call_that_is_cut_during_an_outage_is_sealed(sentinel, home):
    session = home.session("ls")
    with sentinel.daemon() as daemon:
        sentinel.scan()
        with refusing(daemon):
            stall(sentinel, session)
            size = session.path.stat().st_size
            held(sentinel, session, "cat hiddenword")
            os.truncate(session.path, size)
        sentinel.wait_for_alarms("transcript-truncated")
        assert sentinel.rows("search", "hiddenword")
        assert gaps(sentinel) == []
        assert stop(daemon) == 0
    assert sentinel("verify", "--deep").returncode == 0


def test_host_events_that_are_wiped_during_an_outage_are_sealed(sentinel, home):
    stage, log = Stage(home), sentinel.scratch / "audit.log"
    agent = stage.agent()
    agent.call("ls")
    agent.call("make", ran=False)
    events = stage.audit_log(log).read_bytes()
    first = events.index(b"\n") + 1
    log.write_bytes(events[:first])
    sentinel.scan("--uid", UID)
    with sentinel.daemon("--host-log", log) as daemon:
        sentinel.scan()
        with refusing(daemon):
            stall(sentinel, home.session("ls"))
            before = live(sentinel).unjudged_entries
            with log.open("ab") as file:
                file.write(events[first:])
            wait_for(lambda: live(sentinel).unjudged_entries > before, "the events to be read")
            log.write_bytes(b"")
        (finding,) = sentinel.wait_for_alarms("fabricated-call")
        assert finding["commands"] == ["make"]


def test_more_than_memory_holds_is_a_warning_and_other_files_are_still_read(sentinel, home):
    session = home.session("ls")
    with sentinel.daemon() as daemon:
        sentinel.scan()
        with refusing(daemon):
            stall(sentinel, session)
            before = live(sentinel).unjudged_entries
            flood = home.write(session.side_file("tool-results/flood.txt"), b"x" * (40 << 20))
            wait_for(lambda: live(sentinel).unjudged_entries > before + 32, "the flood to be read")
            held(sentinel, session, "pwd")
        assert "holds in memory" in wait_for(lambda: gaps(sentinel), "the warning")[0]
        wait_for(lambda: flood.read_bytes() in sentinel.restored().values(), "the rest of the flood")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_daemon_that_ends_in_an_outage_leaves_a_warning(sentinel, home, how):
    session = home.session("ls")
    with sentinel.daemon() as daemon:
        sentinel.scan()
        with refusing(daemon):
            stall(sentinel, session)
            daemon.send_signal(how)
            daemon.wait()
    sentinel.scan()
    sentinel.scan()
    assert sum("could not be written" in summary for summary in gaps(sentinel)) == 1


@pytest.fixture
def sign(sentinel, home, scratch):
    """One finding is open, and a key is enrolled."""
    session = home.session("ls")
    sentinel.scan()
    session.path.unlink()
    sentinel.scan()
    (scratch / "phrase").write_text(Random(0).randbytes(16).hex())
    assert sentinel("enrol", "--passphrase-file", scratch / "phrase").returncode == 0
    return "--passphrase-file", scratch / "phrase"


def test_a_refused_ack_or_enrolment_has_not_happened(sentinel, sign):
    with sentinel.daemon() as daemon:
        (finding,) = sentinel.scan()
        with refusing(daemon):
            assert "Cannot write" in sentinel("ack", finding["id"], *sign).stderr
            assert "Cannot write" in sentinel("enrol", "--reset", *sign).stderr
        assert [each["id"] for each in sentinel.scan()] == [finding["id"]]
        assert sentinel("ack", finding["id"], *sign).returncode == 0
        assert sentinel.scan() == []
    assert sentinel("verify", "--deep").returncode == 0


def test_a_request_that_timed_out_has_not_happened(sentinel):
    store = Store.at(sentinel.store)
    with sentinel.daemon() as daemon:
        daemon.send_signal(signal.SIGSTOP)
        with pytest.raises(SentinelError, match="does not answer"):
            list(client.ask(store, Submit(Proposal("Given up", "README.md", "2025-01-01")), 0.1))
        daemon.send_signal(signal.SIGCONT)
        list(client.ask(store, Submit(Proposal("Waited for", "README.md", "2025-01-01"))))
        sentinel.scan()
        assert [item["claim"] for item in sentinel.rows("memory list")] == ["Waited for"]


def test_a_low_limit_on_open_files_is_named(sentinel):
    sentinel.launcher = ["prlimit", "--nofile=128"]
    with sentinel.daemon():
        assert any("hold 32 live files open" in note for note in sentinel.notes())
