"""The worker that a scan forks before it opens the store."""

import subprocess

from sentinel.config.store import Store


def test_a_scan_that_is_refused_leaves_no_worker_and_no_index(sentinel, home):
    """A worker that was left would keep the output open, and the command from returning."""
    with Store.at(sentinel.store).claimed():
        done = sentinel("scan", "--home", home.path)
    assert (done.returncode, "already writing" in done.stderr) == (3, True)
    assert [path.name for path in sentinel.store.iterdir()] == ["lock"]


def test_a_scan_with_its_input_closed_judges(sentinel, home):
    home.session("ls")
    command = ["sh", "-c", 'exec "$@" <&-', "sh", *sentinel.command("scan", "--home", home.path)]
    done = subprocess.run(command, env=sentinel.env, capture_output=True, text=True)
    assert (done.returncode, done.stderr, "Found 1 shell call" in done.stdout) == (0, "", True)
