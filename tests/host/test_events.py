import pytest

from sentinel.host.audit.log import users_who_ran
from sentinel.model.entries import MAX_BODY
from sentinel.model.host import Exec, Exit, Fork
from sentinel.model.text import to_bytes
from tests.host.records import (
    AT_FDCWD,
    USER,
    commands,
    execve,
    exit_group,
    fork,
    log,
    micros,
    openat,
    record,
    syscall,
)
from tests.host.sealing import Store

ARGV = ("sh", "-c", 'echo "é" a1=x\n', "", "k=v", "ABCD", "y" * 9000, "last")


def touches(store):
    return [(event.action, event.path, event.destination) for event in store.events]


@pytest.mark.parametrize(
    "dress",
    [
        lambda line: line,
        lambda line: line[:-1] + b'\x1dUID="dev" key="other" a0="other"\n',
        lambda line: b"node=desk " + line,
        lambda line: line[:-1] + b"\r\n",
    ],
    ids=["raw", "enriched", "node", "crlf"],
)
def test_every_format_gives_the_same_events(scan, dress):
    store = scan(map(dress, [*fork(1, 101), *execve(2, *ARGV, pid=101, ppid=100), *exit_group(3, 0xFFFFFF07)]))
    assert store.events == [
        Fork(micros(1), 1, 100, 1, 101),
        Exec(micros(2), 2, 101, 100, USER, "/bin/sh", ARGV, "/work"),
        Exit(micros(3), 3, 100, 1, 7),
    ]
    assert store.reader.problems == []


def test_bytes_that_are_not_text_survive(scan):
    split_character = b"x" * 3499 + "é".encode()
    [event] = scan(execve(1, b"\xff\x1d", split_character, exe=b"/a b\xfe", cwd=b"/\x80")).events
    assert [to_bytes(text) for text in (*event.argv, event.exe, event.cwd)] == [
        b"\xff\x1d",
        split_character,
        b"/a b\xfe",
        b"/\x80",
    ]


@pytest.mark.parametrize(("arch", "numbers"), [("40000003", (11, 120, 301, 252)), ("c00000b7", (221, 220, 35, 94))])
def test_other_architectures_are_read(scan, arch, numbers):
    store = scan(
        execve(1, "ls", number=numbers[0], arch=arch),
        syscall(2, numbers[1], result=5, arch=arch),
        syscall(3, numbers[2], paths=[("/a", "DELETE")], arch=arch),
        syscall(4, numbers[3], result=None, arch=arch),
    )
    assert [type(event).__name__ for event in store.events] == ["Exec", "Fork", "Touch", "Exit"]


def test_an_unknown_architecture_is_reported_and_not_covered(scan):
    store = scan(commands([1]), execve(2, "ls", arch="80000015"), commands([3]))
    assert store.ranges == [(1, 1), (3, 3)]
    assert "architecture" in store.reader.problems[0]


def test_failed_calls_threads_and_reads_are_covered_but_not_sealed(scan):
    store = scan(
        syscall(1, 59, result=-2, paths=[("/no/ls", "UNKNOWN")]),
        syscall(2, 56, args=[0x3D0F00], result=101),
        syscall(3, 87, result=-13, paths=[("/a", "DELETE")]),
        openat(4, "/a", 0),
        syscall(5, 435, args=[0x7FFD00010000], result=102),
    )
    assert (store.serials, store.ranges) == ([5], [(1, 5)])


def test_interleaved_records_come_out_in_serial_order(scan):
    store = scan(*zip(execve(3, "c"), execve(1, "a"), execve(2, "b"), strict=True))
    assert [event.argv for event in store.events] == [("a",), ("b",), ("c",)]
    assert store.ranges == [(1, 3)]


def test_old_kernels_need_no_proctitle(scan):
    store = scan(execve(1, "a")[:-1], [record("EOE", 1, "").rstrip() + b"\n"], execve(2, "b")[:-1])
    assert (store.serials, store.ranges) == ([1, 2], [(1, 2)])


@pytest.mark.parametrize("filler", [b"x", b"\x01", b"\xff"])
def test_a_command_too_long_for_a_body_is_cut_and_breaks_nothing(scan, filler):
    store = scan(commands([1]), execve(2, "cat", *[filler * 100_000] * 14), commands([3]))
    event = store.events[1]
    assert event.cut
    assert event.argv[0] == "cat"
    assert to_bytes(event.argv[1]) == filler * 100_000
    assert store.ranges == [(1, 3)]


def test_a_large_log_is_split_into_bodies_that_claim_only_what_they_hold(scan):
    batches = scan(*(execve(serial, "x" * 50_000) for serial in range(1, 3 * MAX_BODY // 50_000))).batches()
    assert len(batches) > 3
    assert all(batch.span.last == batch.events[-1].serial for batch in batches)


def test_file_changes_get_absolute_paths(scan):
    moved = [("/t/", "PARENT", 1), ("/u/", "PARENT", 2), ("a", "DELETE"), ("/u/b", "DELETE"), ("/u/b", "CREATE")]
    store = scan(
        openat(1, "../t/./a", 0o1101),
        openat(2, "/t/a b", 0o2),
        syscall(3, 264, args=[AT_FDCWD, 0, AT_FDCWD], paths=moved, cwd="/t"),
        syscall(4, 263, args=[0xFFFFFFFFFFFFFF9C], paths=[("sub/", "PARENT"), ("sub/c", "DELETE")]),
        syscall(5, 76, paths=[("/t/d", "NORMAL")]),
        syscall(6, 437, extra=[("OPENAT2", "oflag=0101001 mode=0 resolve=0x0")], paths=[("/t/e", "NORMAL")]),
        syscall(7, 77, paths=[(None, "NORMAL")]),
    )
    assert touches(store) == [
        ("truncate", "/t/a", None),
        ("write", "/t/a b", None),
        ("rename", "/t/a", "/u/b"),
        ("unlink", "/work/sub/c", None),
        ("truncate", "/t/d", None),
        ("truncate", "/t/e", None),
    ]


def test_a_name_under_a_descriptor_is_never_put_under_the_working_directory(scan):
    def remove(serial):
        return syscall(serial, 263, args=[4], paths=[("/work", "PARENT", 50), ("a", "DELETE")])

    store = scan(
        remove(1),
        syscall(2, 257, args=[AT_FDCWD, 0, 0o101], paths=[("/t/", "PARENT", 50), ("/t/a", "CREATE")]),
        remove(3),
        syscall(4, 82, paths=[("/", "PARENT", 2), ("/t", "DELETE", 50, "040755"), ("/u", "CREATE", 50, "040755")]),
        remove(5),
    )
    assert [event.path for event in store.events if event.action == "unlink"] == ["a", "/t/a", "a"]


def test_only_repeated_writes_are_folded(scan):
    store = scan(
        openat(1, "/a", 1),
        openat(2, "/a", 1),
        openat(3, "/a", 1, pid=101),
        openat(4, "/a", 0o1001),
        openat(5, "/a", 0o1001),
        openat(6, "/a", 1, at=1),
    )
    assert store.serials == [1, 3, 4, 5, 6]


def test_nobody_elses_arguments_are_sealed(scan):
    store = scan(execve(1, "mine"), execve(2, "secret", uid=0, pid=200), execve(3, "login", uid=0, auid=USER, pid=300))
    assert (store.serials, store.ranges) == ([1, 3], [(1, 3)])
    assert not any(b"secret" in draft.body for draft in store.drafts)


SUDO = [
    *execve(1, "sudo", "sh", euid=0, exe="/usr/bin/sudo"),
    *fork(2, 101, uid=0),
]


def test_descendants_are_followed_across_sudo_and_a_restart(audit_log):
    audit_log.write_bytes(log(SUDO))
    store = Store().scan(audit_log)
    later = [execve(3, "sh", uid=0, pid=102, ppid=101), exit_group(4, uid=0, pid=101, ppid=100)]
    audit_log.write_bytes(log(SUDO, *later, execve(5, "orphan", uid=0, pid=102, ppid=1)))
    assert store.scan(audit_log).serials == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    "reuse",
    [
        [exit_group(3, uid=0, pid=101, ppid=100), execve(4, "secret", uid=0, pid=102, ppid=101)],
        [fork(3, 101, uid=0, pid=50), execve(4, "secret", uid=0, pid=102, ppid=101)],
        [execve(4, "secret", uid=0, pid=101, ppid=50)],
        [execve(4, "secret", uid=0, pid=102, ppid=101, auid=1001, session=4)],
        [execve(4, "secret", uid=0, pid=102, ppid=101, at=200_000)],
    ],
    ids=["exited", "forked-again", "other-parent", "other-login", "days-later"],
)
def test_a_reused_pid_is_not_a_descendant(scan, reuse):
    assert 4 not in scan(SUDO, *reuse).serials


def test_users_who_ran_a_program_are_found(audit_log):
    failed = syscall(3, 59, result=-2, uid=3, exe="/bin/agent")
    audit_log.write_bytes(log(execve(1, "a", exe="/bin/agent", uid=1), execve(2, "node", "agent", uid=2), failed))
    assert users_who_ran([audit_log], lambda exe, argv: exe == "/bin/agent" or "agent" in argv) == {1, 2}
    assert users_who_ran([audit_log], lambda exe, argv: False) == set()
