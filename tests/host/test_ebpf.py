"""The eBPF programs in the real kernel, limited to a uid that nobody has."""

import os
import select
import subprocess
import sys
from contextlib import closing

import pytest

from sentinel.host.ebpf.source import Ebpf
from sentinel.host.links import Links
from sentinel.host.live import Gap, WallClock
from sentinel.model.host import Access, Exec, Exit, Fork
from tests.needs import need_root


@pytest.fixture
def uid(home):
    need_root()
    return home.owner


def events_of(uid, *argv, ring_size=1 << 22, **options):
    with closing(Ebpf(uid, WallClock(), ring_size)) as source:
        subprocess.run(["true"], user=uid + 1)
        subprocess.run(argv, **{"user": uid, "cwd": "/tmp"} | options)
        return [item for item in source.read().items if not isinstance(item, Access)]


def test_a_command_gives_its_fork_exec_and_exit_and_nobody_elses(uid):
    shell, fork, child, child_ended, ended = events_of(uid, "/bin/sh", "-c", "/bin/true 'a b' ''; exit 7")

    assert (shell.argv, shell.cwd, shell.uid) == (("/bin/sh", "-c", "/bin/true 'a b' ''; exit 7"), "/tmp", uid)
    assert (type(fork), fork.pid, fork.child) == (Fork, shell.pid, child.pid)
    assert (child.argv, child.exe, child.ppid) == (("/bin/true", "a b", ""), os.path.realpath("/bin/true"), shell.pid)
    assert [(each.pid, each.status) for each in (child_ended, ended)] == [(child.pid, 0), (shell.pid, 7)]


def test_long_arguments_are_whole_and_longer_ones_are_marked_cut(uid):
    words = [chr(ord("a") + number) * 100_000 for number in range(12)]

    whole, cut = (events_of(uid, "/bin/true", *words[:count])[0] for count in (9, 12))

    assert (whole.argv[1:], whole.cut, cut.cut) == (tuple(words[:9]), False, True)


def test_a_kill_is_told_from_an_exit(uid):
    assert events_of(uid, "/bin/sh", "-c", "kill -9 $$")[-1].signal == 9


def test_threads_are_no_processes(uid):
    script = "import threading; threading.Thread(target=int).start()"
    assert list(map(type, events_of(uid, "/usr/bin/python3", "-c", script))) == [Exec, Exit]


def test_a_descendant_is_followed_into_another_user(uid):
    script = f"import os; os.setresuid({uid}, 0, 0); os.fork() or (os.setuid(0), os.execv('/bin/true', ['as-root']))"
    events = events_of(uid, sys.executable, "-c", script + "; os.wait()", user=None)
    assert [(each.argv, each.uid) for each in events if isinstance(each, Exec)] == [(("as-root",), 0)]


def test_a_pid_namespace_changes_no_pid(uid):
    inside = ["setpriv", f"--reuid={uid}", "sh", "-c", "/bin/true; :"]
    shell, fork, child, *_ = events_of(uid, "unshare", "--pid", "--fork", *inside, user=None)
    assert (fork.pid, fork.child, child.ppid) == (shell.pid, child.pid, shell.pid) and shell.pid > 2


def test_every_lost_event_is_counted(uid):
    items = events_of(uid, "/bin/sh", "-c", "for i in $(seq 200); do /bin/true; done", ring_size=1 << 14)
    gaps = [item for item in items if isinstance(item, Gap)]
    assert gaps and len(items) - len(gaps) + sum(gap.lost for gap in gaps) == 2 + 3 * 201


def test_a_folder_that_a_link_replaces_is_not_deleted_from_the_links_target(uid, home):
    home.write("modules/a", b"")
    home.write("shared/a", b"")
    with closing(Ebpf(uid, WallClock(), 1 << 20)) as source:
        subprocess.run(["/bin/sh", "-c", "rm -r modules; ln -s shared modules"], user=uid, cwd=home.path, check=True)
        deleted = {each.target for each in source.read().items if isinstance(each, Access) and each.action == "delete"}
    assert deleted == {f"{home.path}/modules", f"{home.path}/modules/a"}


def test_the_alarm_sounds_only_for_events_that_cannot_wait(uid, home):
    home.write(".ssh/id_rsa", b"made-up")
    (links := Links(uid)).look(str(home.path), [])
    sounds = {
        "echo > a; cat a > b; rm a": False,
        "ln -s b c": True,
        "mv b d": True,
        "cat .ssh/id_rsa > /dev/null": True,
        "/bin/true $(seq 10000)": True,  # which fills the buffer past its level
    }
    with closing(Ebpf(uid, WallClock(), 1 << 20, links)) as source:
        alarm = source.alarm
        for script, expected in sounds.items():
            subprocess.run(["/bin/sh", "-c", script], user=uid, cwd=home.path, env={"PATH": "/usr/bin"}, check=True)
            assert bool(select.select([alarm], [], [], 0)[0]) == expected, script
            assert source.read().items and not select.select([alarm], [], [], 0)[0]
            assert expected or source.alarm == alarm
