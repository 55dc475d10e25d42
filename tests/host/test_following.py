import gzip
import shutil

import pytest

from sentinel.host.audit.log import AuditLog
from sentinel.model.entries import Kind
from tests.host.records import USER, commands, daemon, execve, log, message, record
from tests.host.sealing import Store, append
from tests.rig.waiting import wait_for


@pytest.fixture
def store(audit_log):
    """A reader that is following the log, and has sealed event 1."""
    append(audit_log, commands([1]))
    store = Store().start(audit_log)
    store.work(after=store.reader.due)
    assert store.serials == [1]
    yield store
    store.stop()


def test_an_event_that_has_ended_is_released_at_once(store, audit_log):
    append(audit_log, commands([2]))
    assert store.work().serials == [1, 2]
    assert store.reader.due is None
    assert store.reader.folders == [audit_log.parent]


def test_an_event_with_no_end_is_released_when_due_and_its_late_end_breaks_nothing(store, audit_log):
    *event, end = execve(2, "a")
    append(audit_log, event)
    assert store.work().serials == [1]
    assert 0 < store.reader.due <= 0.2
    assert store.work(after=0.2).serials == [1, 2]
    append(audit_log, [end], commands([3]))
    assert (store.work().ranges, store.reader.problems) == ([(1, 3)], [])


def test_the_real_clock_releases_a_held_event(audit_log):
    append(audit_log, execve(1, "a")[:-1])
    reader = AuditLog([audit_log], USER, [], follow=True)
    assert wait_for(reader.step, "the event")[0].kind == Kind.HOST
    assert [draft.kind for draft in reader.close()] == [Kind.SPANS]


def test_a_torn_line_is_waited_for(store, audit_log):
    event = log(execve(2, "rm", "-r"))
    cut = event.index(b'"-r"')
    append(audit_log, [event[:cut]])
    assert store.work().work(after=100).serials == [1]
    append(audit_log, [event[cut:]])
    assert store.work().events[1].argv == ("rm", "-r")


def test_a_missing_event_is_awaited_and_then_given_up(store, audit_log):
    append(audit_log, commands([3]))
    assert store.work().work(after=1).serials == [1]
    append(audit_log, commands([2, 5]))
    assert store.work().serials == [1, 2, 3]
    assert store.work(after=2).ranges == [(1, 3), (5, 5)]


def test_stopping_while_an_event_is_missing_does_not_cut_the_span(store, audit_log):
    append(audit_log, commands([3]))
    store.work().stop()
    append(audit_log, commands([2]))
    assert (store.scan(audit_log).serials, store.ranges) == ([1, 2, 3], [(1, 3)])


def test_a_call_that_ends_long_after_its_first_record_is_sealed(store, audit_log):
    append(audit_log, [record("AVC", 2, 'apparmor="ALLOWED" operation="exec"')], commands([3]))
    assert store.work().work(after=1).serials == [1, 3]
    append(audit_log, commands([2, 4]))
    assert (store.work().serials, store.ranges) == ([1, 3, 2, 4], [(1, 4)])


def test_a_busy_machine_does_not_grow_the_store(store, audit_log):
    for serial in range(2, 700):
        append(audit_log, message(serial))
        store.work(after=1)
    assert [batch.span.last for batch in store.batches()] == [1, 3, 603]
    assert store.reader.due == pytest.approx(504)
    assert store.stop().ranges == [(1, 699)]


def test_the_end_of_auditd_closes_the_span_at_once(store, audit_log):
    append(audit_log, daemon("END"))
    assert store.work().drafts[-1].kind == Kind.SPANS


def test_a_writer_may_stay_with_the_rotated_file_for_a_while(store, audit_log):
    rotated = audit_log.rename(audit_log.with_name("audit.log.1"))
    audit_log.touch()
    store.work()
    append(rotated, commands([2]))
    rotated.unlink()
    append(audit_log, commands([3]))
    assert store.work().ranges == [(1, 3)]


@pytest.mark.parametrize("pack", [False, True])
def test_lines_that_were_copied_away_before_a_truncation_are_read_from_the_copy(store, audit_log, pack):
    append(audit_log, commands([2]))
    copy = audit_log.with_name("audit.log.1.gz" if pack else "audit.log.1")
    copy.write_bytes(gzip.compress(audit_log.read_bytes()) if pack else audit_log.read_bytes())
    audit_log.write_bytes(log(commands([3, 4, 5])))
    assert (store.work().serials, store.ranges) == ([1, 2, 3, 4, 5], [(1, 5)])


def test_a_truncation_that_loses_lines_breaks_the_span(store, audit_log):
    audit_log.write_bytes(log(commands([3])))
    assert store.work().work(after=2).ranges == [(1, 1), (3, 3)]


def test_a_log_that_vanishes_is_reported_until_it_is_back(store, audit_log):
    shutil.rmtree(audit_log.parent)
    assert store.work().reader.problems == [f"The audit log {audit_log} is gone."]
    audit_log.parent.mkdir()
    append(audit_log, commands([2]))
    assert (store.work().ranges, store.reader.problems) == ([(1, 2)], [])
