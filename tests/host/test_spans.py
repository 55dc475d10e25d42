import pytest

from sentinel.host.audit.assembly import WINDOW
from sentinel.model.entries import Kind
from tests.host.records import change, commands, daemon, execve, log, message, micros, openat, record, syscall
from tests.host.sealing import Store, append

BREAKS = {
    "gap": [],
    "add": change(3, 'auid=0 ses=1 op=add_rule key="other" list=4 res=1'),
    "add-quoted": change(3, 'auid=0 ses=1 op="add_rule" key=(null) list=4 res=1'),
    "remove-process-rule": change(3, 'auid=0 ses=1 op=remove_rule key="process" list=4 res=1'),
    "remove-unseen-rule": change(3, 'auid=0 ses=1 op=remove_rule key="exec32" list=4 res=1'),
    "remove-keyless-rule": change(3, 'op=remove_rule dir="/t" key=(null) list=4 res=1'),
    "disable": change(3, "op=set audit_enabled=0 old=1 auid=0 ses=1 res=1"),
    "lost": change(3, "op=set lost=0 old=12 auid=0 ses=1 res=1"),
    "no-syscall": execve(3, "a")[1:],
    "no-path": [line for line in execve(3, "a", uid=0) if b"type=PATH" not in line],
    "no-arguments": [line for line in execve(3, "a", uid=0) if b"type=EXECVE" not in line],
    "bad-syscall": [record("SYSCALL", 3, "arch=c000003e syscall=59 succ")],
}
HARMLESS = {
    "message": message(3),
    "backlog": change(3, "op=set audit_backlog_limit=8192 old=64 auid=0 ses=1 res=1"),
    "lock": change(3, "op=set audit_enabled=2 old=1 auid=0 ses=1 res=1"),
    "refused": change(3, 'auid=0 ses=1 op=add_rule key="other" list=4 res=0'),
    "watched-folder-deleted": change(3, 'op=remove_rule dir="/t" key="file" list=4 res=1'),
    "rotation": daemon("ROTATE") + message(3),
    "blank-line": [b"\n", *message(3)],
    "lone-kernel-record": [record("BPF", 3, "prog-id=4 op=UNLOAD")],
}


@pytest.mark.parametrize("between", BREAKS.values(), ids=BREAKS)
def test_a_break_ends_the_span_for_good(scan, audit_log, between):
    store = scan(commands([1, 2]), between, commands([4, 5]))
    assert (store.ranges, store.serials) == ([(1, 2), (4, 5)], [1, 2, 4, 5])
    drafts = list(store.drafts)
    assert store.scan(audit_log).drafts == drafts


@pytest.mark.parametrize("between", HARMLESS.values(), ids=HARMLESS)
def test_ordinary_records_break_nothing(scan, between):
    store = scan(commands([1, 2]), between, commands([4]))
    assert (store.ranges, store.reader.problems) == ([(1, 4)], [])


@pytest.mark.parametrize("line", [*daemon("START"), *daemon("END"), *daemon("ABORT"), b"junk\n", b"type=X msg=?\n"])
def test_a_break_with_no_serial_holds_across_a_restart(scan, audit_log, line):
    store = scan(commands([1, 2]), [line])
    append(audit_log, commands([3]))
    assert store.scan(audit_log).ranges == [(1, 2), (3, 3)]


def test_removing_a_rule_seen_only_on_files_breaks_nothing(scan):
    removal = change(3, 'auid=0 ses=1 op=remove_rule key="file" list=4 res=1')
    assert scan(commands([1]), openat(2, "/a", 1), removal, commands([4])).ranges == [(1, 4)]


def test_a_span_reaches_a_change_of_rules_but_not_a_report_of_loss(scan):
    assert scan(commands([1, 2]), BREAKS["add"]).spans[0].end == micros(3)
    assert scan(commands([1, 2]), BREAKS["lost"]).spans[0].end == micros(2)


def test_a_slow_call_does_not_date_a_span_before_its_rules(scan):
    [span] = scan(BREAKS["add"], execve(4, "slow", at=-60), commands([5])).spans
    assert (span.start, span.earliest) == (micros(3), micros(4, -60))


def test_a_slow_call_that_overtakes_another_is_no_reboot(scan):
    assert scan(commands([1, 3]), commands([2], at=60), commands([4], at=60)).ranges == [(1, 4)]


def test_a_command_with_a_piece_missing_is_sealed_as_cut_in_a_span_of_its_own(scan, audit_log):
    store = scan(commands([1]), [line for line in execve(2, "cat", "x" * 9000) if b"a1[1]" not in line])
    append(audit_log, commands([3]))
    store.scan(audit_log)
    assert (store.events[1].argv, store.events[1].cut) == (("cat", "x" * 3500), True)
    assert store.ranges == [(1, 1), (2, 2), (3, 3)]
    assert scan(commands([1]), BREAKS["no-path"]).reader.problems == [
        "The audit log has 1 event with records missing or damaged."
    ]


@pytest.mark.parametrize("announced", [daemon("START"), []])
def test_a_reboot_reuses_serials_in_a_new_span(scan, audit_log, announced):
    store = scan(commands([1, 2, 3]), announced, commands([2, 3, 4, 5], at=90))
    assert (store.ranges, store.serials) == ([(1, 3), (2, 5)], [1, 2, 3, 2, 3, 4, 5])
    assert len(store.scan(audit_log).events) == 7


def test_a_span_of_an_earlier_boot_is_not_continued(scan, audit_log):
    store = scan(commands([1, 2, 3]), daemon("START"), commands([1], at=90))
    audit_log.write_bytes(log(commands([4], at=95)))
    assert store.scan(audit_log).ranges == [(1, 3), (1, 1), (4, 4)]


def test_a_span_keeps_its_identity_when_its_start_is_rotated_away(scan, audit_log):
    store = scan(commands([1, 2]))
    audit_log.write_bytes(log(commands([3])))
    [span] = store.scan(audit_log).spans
    assert (span.first, span.start, span.last) == (1, micros(1), 3)


def test_a_long_log_with_a_gap_is_read_past_the_window(scan, audit_log):
    last = WINDOW + 500
    store = scan(commands([1]), *(syscall(serial, 57, result=5) for serial in range(3, last + 1)))
    assert store.ranges == [(1, 1), (3, last)]
    assert len(store.scan(audit_log).events) == last - 1


def test_a_span_with_none_of_the_users_events_is_not_sealed(scan):
    assert scan(commands([1, 2], uid=0)).drafts == []


def test_a_kill_after_any_draft_loses_and_doubles_nothing(scan, audit_log):
    large = [execve(serial, "x" * 90_000) for serial in (*range(1, 8), *range(10, 17))]
    whole = scan(*large, commands([20]))
    for survived in range(len(whole.drafts)):
        store = Store()
        store.drafts = whole.drafts[:survived]
        store.scan(audit_log)
        assert (store.serials, store.spans) == (whole.serials, whole.spans)


def test_a_span_known_only_from_its_last_batch_is_listed_before_the_next(audit_log):
    append(audit_log, commands([1, 2]))
    store = Store().start(audit_log).work(after=1)
    assert [draft.kind for draft in store.drafts] == [Kind.HOST]
    append(audit_log, commands([9]))
    assert store.scan(audit_log).ranges == [(1, 2), (9, 9)]
