"""When the daemon starts an upload. The clock is the test's, and the uploader a bell."""

import pytest

from sentinel.config.replica import ReplicaSettings
from sentinel.service.replica import dispatch, progress
from sentinel.service.replica.progress import Progress
from tests.offsite.hosts import Host, beat, data


@pytest.fixture
def daemon(scratch, monkeypatch):
    host, bell, now = Host(scratch / "store"), scratch / "bell", [10_000.0]
    progress.folder_for(host.store).mkdir()
    monkeypatch.setattr(dispatch.time, "monotonic", lambda: now[0])
    with host.writer() as writer:
        dispatcher = dispatch.Dispatcher(host.store, writer, ReplicaSettings(url="s3://bucket"), bell)

        def seconds_to_next(*drafts, failures=0):
            """After an upload that left that many failures, and these new entries."""
            progress.save(host.store, Progress(settled=0 if failures else writer.size, failures=failures))
            writer.append(drafts)
            for waited in range(1, 4000):
                now[0] += 1
                dispatcher.advance()
                if bell.exists():
                    bell.unlink()
                    return waited
            return None

        assert seconds_to_next() == 1  # at the start
        dispatcher.seconds_to_next = seconds_to_next
        yield dispatcher


def test_findings_go_at_once_work_every_few_minutes_and_heartbeats_every_hour(daemon):
    assert daemon.seconds_to_next(data(b"work")) == 300
    assert daemon.seconds_to_next(beat()) == 3600
    daemon.hurry()
    assert daemon.seconds_to_next(data(b"work")) == 5
    assert (daemon.seconds_to_next(), daemon.pause) == (None, None)


def test_it_backs_off_and_never_gives_up(daemon):
    for failures, longest in ((1, 5), (2, 10), (5, 80), (9, 900), (5000, 900)):
        daemon.hurry()
        assert 0.8 * longest <= daemon.seconds_to_next(failures=failures) <= longest
