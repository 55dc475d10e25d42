"""A live daemon, where no rescan comes to the rescue."""

import shutil
import subprocess

import pytest

from tests.needs import need, need_program
from tests.rig.waiting import wait_for
from tests.simulator import lines


@pytest.fixture(autouse=True)
def no_rescans(sentinel):
    sentinel.configure("rescan_seconds = 86400\npoll_seconds = 0.2")


def wait_until_sealed(sentinel, *sessions):
    wanted = {session.name: session.written for session in sessions}
    wait_for(lambda: wanted.items() <= sentinel.restored().items(), "the sessions to be sealed")


def limited(name, value):
    """A launcher that lowers a limit of the kernel's for its command alone, in a user namespace."""
    need_program("unshare")
    script = f'echo {value} > /proc/sys/user/{name} && exec "$@"'
    launcher = ["unshare", "--user", "--map-root-user", "sh", "-c", script, "sh"]
    need(subprocess.run([*launcher, "true"], capture_output=True).returncode == 0, "user namespaces")
    return launcher


def test_an_agent_installed_later_is_picked_up_with_no_poll(sentinel, home):
    sentinel.configure("rescan_seconds = 86400\npoll_seconds = 86400")
    name, record = ".codex/sessions/2026/01/02/rollout-1.jsonl", lines({"type": "session_meta", "payload": {}})
    with sentinel.daemon():
        assert sentinel.scan() == []
        home.write(name, record)
        wait_for(lambda: sentinel.restored() == {name: record}, "the new agent's file")


def test_a_root_that_is_removed_and_made_again_is_followed(sentinel, home):
    sentinel.configure("rescan_seconds = 86400\npoll_seconds = 0.2\nlimits.open_files = 1")
    old = [home.session("ls", project=f"/work/{name}") for name in ("shop", "blog")]
    with sentinel.daemon():
        wait_until_sealed(sentinel, *old)
        shutil.rmtree(home / ".claude")
        first = home.session("pwd")
        wait_until_sealed(sentinel, first)
        wait_until_sealed(sentinel, home.session("id", project="/work/later"))
        findings = sentinel.scan()
    assert {finding["kind"] for finding in findings} == {"transcript-deleted"}
    assert sorted(each for finding in findings for each in finding["sessions"]) == sorted(each.id for each in old)


def test_a_linked_root_is_followed_to_its_new_target(sentinel, home):
    sessions = [home.session("ls", folder=folder) for folder in ("first", "second")]
    home.link(".claude", "first")
    with sentinel.daemon():
        wait_for(lambda: sessions[0].written in sentinel.restored().values(), "the first target")
        home.link("next", "second").replace(home / ".claude")
        wait_for(lambda: sessions[1].written in sentinel.restored().values(), "the second target")
        (finding,) = wait_for(sentinel.findings, "a finding")
    assert (finding["kind"], finding["session"]) == ("transcript-deleted", sessions[0].id)


@pytest.mark.parametrize(
    ("limit", "value"),
    [("max_inotify_instances", 0), ("max_inotify_watches", 1), ("max_inotify_watches", 4)],
    ids=["no-instance", "watches-out-at-the-start", "watches-out-later"],
)
def test_past_the_limits_of_inotify_it_polls_and_says_so(sentinel, home, limit, value):
    sentinel.launcher = limited(limit, value)
    home.session("ls")
    with sentinel.daemon():
        sessions = [home.session("ls", project=f"/work/{number}") for number in range(4)]
        said = limit.replace("inotify", "user")
        wait_for(lambda: any("is polled" in note and said in note for note in sentinel.notes()), "status to say so")
        wait_until_sealed(sentinel, *sessions, home.session("pwd", project="/work/3"))


def test_more_live_files_than_descriptors_are_all_sealed(sentinel, home):
    need_program("prlimit")
    sentinel.launcher = ["prlimit", "--nofile=100"]
    sessions = [home.session() for _ in range(150)]
    with sentinel.daemon():
        assert sentinel.scan() == []
        for session in sessions:
            session.run("ls")
        wait_until_sealed(sentinel, *sessions)
        assert sentinel.findings(everything=True) == []
