import gzip
import os
import random
from itertools import permutations
from pathlib import Path

import pytest

from sentinel.host.audit.log import AuditLog
from sentinel.model.errors import SentinelError
from tests.host.records import USER, change, commands, execve, exit_group, fork, log, openat
from tests.host.sealing import Store


def write(path, *events):
    path.write_bytes(gzip.compress(log(*events)) if path.suffix == ".gz" else log(*events))
    return path


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda path: None, "no such file"),
        (os.mkfifo, "not a regular file"),
        (lambda path: path.symlink_to("/dev/zero"), "not a regular file"),
        (lambda path: path.write_text("Dec 1 host sshd: hello\n"), "not a Linux audit log"),
        (lambda path: path.write_bytes(b"\0" * 100), "not a Linux audit log"),
        (lambda path: path.write_bytes(b"\x1f\x8bnonsense, not gzip"), "gzip"),
        (Path.mkdir, "holds no audit log"),
    ],
)
def test_a_bad_path_gets_one_clear_line(tmp_path, make, complaint):
    path = tmp_path / "new\nline"
    make(path)
    with pytest.raises(SentinelError, match=complaint) as caught:
        AuditLog([path], USER, [], follow=False)
    assert str(caught.value).isprintable()


def test_an_empty_log_is_fine(audit_log):
    store = Store().scan(audit_log)
    assert (store.drafts, store.reader.problems) == ([], [])


@pytest.mark.parametrize("given", ["audit.log", "."])
def test_rotated_files_are_read_oldest_first(tmp_path, given):
    names = ["audit.log-20240101.gz", "audit.log.10", "audit.log.2.gz", "audit.log.1", "audit.log"]
    for serial, name in enumerate(names, 1):
        write(tmp_path / name, commands([serial], at=10 * serial))
    (tmp_path / "notes.txt").write_text("not a log\n")
    os.mkfifo(tmp_path / "pipe")
    store = Store().scan(tmp_path / given)
    assert (store.serials, store.ranges, store.reader.problems) == ([1, 2, 3, 4, 5], [(1, 5)], [])


def test_overlapping_logs_may_come_in_any_order(tmp_path):
    lines = commands(range(1, 21))
    cuts = {"a": lines[:12], "b": lines[:33], "c.gz": lines[22:71], "d": lines[60:]}
    paths = [write(tmp_path / name, part) for name, part in cuts.items()]
    for order in permutations(paths):
        store = Store().scan(*order, order[0])
        assert (store.serials, store.ranges) == (list(range(1, 21)), [(1, 20)])


def test_a_long_overlap_is_sealed_once(tmp_path):
    lines = [line for serial in range(1, 9501) for line in fork(serial, 5)]
    store = Store().scan(write(tmp_path / "a", lines[:18001]), write(tmp_path / "b", lines[10:]))
    assert (store.serials, store.ranges) == (list(range(1, 9501)), [(1, 9500)])


def test_damaged_gzip_gives_what_it_can_and_is_reported(tmp_path):
    packed = gzip.compress(log(commands(range(1, 200))))
    (tmp_path / "audit.log.1.gz").write_bytes(packed[: len(packed) // 2])
    store = Store().scan(write(tmp_path / "audit.log", commands([200])))
    assert 50 < store.ranges[0][1] < 199
    assert store.ranges[-1] == (200, 200)
    assert "gzip data is damaged" in store.reader.problems[0]


def test_a_fifo_among_the_rotated_files_is_reported(tmp_path):
    os.mkfifo(tmp_path / "audit.log.1")
    store = Store().scan(write(tmp_path / "audit.log", commands([1])))
    assert store.serials == [1]
    assert "not a regular file" in store.reader.problems[0]


def test_an_endless_line_is_skipped(scan):
    store = scan(commands([1]), [execve(2, "a")[0][:-1] + b"x" * 3_000_000 + b"\n"], commands([3]))
    assert store.ranges == [(1, 1), (3, 3)]
    assert store.reader.problems == ["The audit log has 1 line that cannot be read as audit records."]


def test_another_machines_records_are_left_out(scan):
    store = scan(
        [b"node=a " + line for line in commands([1])],
        [b"node=b " + line for line in commands([2], at=1)],
        [b"node=a " + line for line in commands([3])],
    )
    assert store.ranges == [(1, 1), (3, 3)]
    assert "other machines" in store.reader.problems[0]


def test_no_damage_raises_or_seals_an_event_twice(scan, audit_log):
    rule = change(6, 'op=remove_rule key="file" list=4 res=1')
    intact = log(commands([1]), fork(2, 5), execve(3, "a b", "x" * 3000), openat(4, "a", 1), exit_group(5), rule)
    splices = [b"", b" ", b"\n", b'"', b"=", b"\x1d", b"\xff", b"9" * 5000, b"-", b"\r"]
    chance = random.Random(1)
    for _ in range(300):
        damaged = bytearray(intact)
        for _ in range(chance.randint(1, 6)):
            at = chance.randrange(500, len(damaged))
            damaged[at : at + chance.randint(0, 9)] = chance.choice(splices)
        store = scan([bytes(damaged)])
        events = store.events
        assert store.scan(audit_log).events == events
