import os
import pty
import re
import subprocess
from contextlib import suppress


def test_scan_prints_findings_and_coverage_and_exits_by_severity(sentinel, home):
    def scan():
        return sentinel("scan", "--home", home.path)

    gone, cut = home.session("ls"), home.session("pwd")
    done = scan()
    assert (done.returncode, done.stderr) == (0, "")
    assert "Sealed 2 sessions of claude-code" in done.stdout
    assert "Found 2 shell calls: 2 unverifiable" in done.stdout
    gone.path.unlink()
    done = scan()
    assert (done.returncode, "transcript was deleted" in done.stdout) == (1, True)
    os.truncate(cut.path, 0)
    assert scan().returncode == 2


def test_scan_writes_nothing_in_the_home(sentinel, home):
    def state():
        return {path: path.stat().st_ctime_ns for path in (home.path, *home.path.rglob("*"))}

    home.session("ls")
    before = state()
    assert sentinel.scan() == []
    assert state() == before


def test_scan_shows_a_progress_bar_on_a_terminal(sentinel, home):
    home.session().reply("x" * (8 << 20))
    screen, terminal = pty.openpty()
    command, shown = sentinel.command("scan", "--home", home.path), b""
    with subprocess.Popen(
        command, env=sentinel.env | {"TERM": "xterm"}, stdout=subprocess.PIPE, stderr=terminal
    ) as scan:
        os.close(terminal)
        with open(screen, "rb", buffering=0) as reader, suppress(OSError):  # how Linux says that it has closed
            while chunk := reader.read(4096):
                shown += chunk
        printed = scan.stdout.read()
    assert "━" in shown.decode()
    assert re.search(r"/\d\.\d MiB", shown.decode())
    assert (scan.returncode, b"\x1b" in printed) == (0, False)


def test_a_critical_exit_status_outlasts_a_reader_that_has_left(sentinel, home):
    session = home.session("ls")
    sentinel.scan()
    os.truncate(session.path, 0)
    gone, pipe = os.pipe()
    os.close(gone)
    env = sentinel.env | {"PYTHONUNBUFFERED": "1"}  # as with more findings than a buffer holds
    with open(pipe, "wb") as unread:
        assert [subprocess.call(sentinel.command(name), env=env, stdout=unread) for name in ("scan", "status")] == [
            2,
            2,
        ]
