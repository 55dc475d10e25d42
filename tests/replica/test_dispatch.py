"""When the daemon starts an upload. The clock is the test's, and the uploader a bell."""

import pytest

from sentinel.config.replica import ReplicaSettings
from sentinel.daemon import upload_schedule
from sentinel.model.entries import Kind
from sentinel.replica import progress
from sentinel.replica.erased_copies import unsent_from
from sentinel.replica.progress import Progress
from tests.replica.hosts import Host, beat, data, finding


@pytest.fixture
def daemon(scratch, monkeypatch):
    host, bell, now = Host(scratch / "store"), scratch / "bell", [10_000.0]
    progress.folder_for(host.store).mkdir()
    monkeypatch.setattr(upload_schedule.time, "monotonic", lambda: now[0])
    with host.writer() as writer:
        dispatcher = upload_schedule.UploadSchedule(host.store, writer, ReplicaSettings(url="s3://bucket"), bell)

        def seconds_to_next(*drafts, failures=0, answered=True):
            """After an upload that left that many failures, and these new entries."""
            if answered:
                sent = 0 if failures else writer.size
                progress.save(host.store, Progress(entries=sent, settled=sent, failures=failures))
            writer.append(drafts)
            if any(each.kind is Kind.FINDING for each in drafts):
                dispatcher.hurry()
            for waited in range(1, 4000):
                now[0] += 1
                dispatcher.advance()
                if bell.exists():
                    bell.unlink()
                    return waited
            return None

        assert seconds_to_next() == 1  # at the start
        dispatcher.seconds_to_next, dispatcher.writer = seconds_to_next, writer
        yield dispatcher


def test_findings_go_at_once_work_every_few_minutes_and_heartbeats_every_hour(daemon):
    assert daemon.seconds_to_next(data(b"work")) == 300
    assert daemon.seconds_to_next(beat()) == 3600
    assert daemon.seconds_to_next(finding("x")) == 5
    assert daemon.seconds_to_next(answered=False) <= 5  # the ring was missed
    assert 8 <= daemon.seconds_to_next(answered=False) <= 10
    assert (daemon.seconds_to_next(), daemon.pause) == (None, None)


def test_an_erasure_goes_at_once(daemon):
    number = daemon.writer.size
    assert daemon.seconds_to_next(data(b"work")) == 300
    daemon.seconds_to_next()
    daemon.writer.erase([number], "session")
    assert daemon.seconds_to_next(answered=False) == 1


def test_it_backs_off_and_never_gives_up(daemon):
    for failures, longest in ((1, 5), (2, 10), (5, 80), (9, 900), (5000, 900)):
        assert 0.8 * longest <= daemon.seconds_to_next(finding("x"), failures=failures) <= longest


def test_retention_does_not_wait_for_a_replica_that_left_the_settings(scratch):
    host = Host(scratch / "store")
    progress.folder_for(host.store).mkdir()
    progress.save(host.store, Progress(url="s3://bucket", recipient="a key", content_entries=1))
    assert unsent_from(host.store) == 1
    with host.writer() as writer:
        upload_schedule.UploadSchedule(host.store, writer, ReplicaSettings(), ["false"]).advance()
    assert unsent_from(host.store) is None
