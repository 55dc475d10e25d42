"""Sentinel's use of the system's programs, against scripts that behave as their manuals and users' reports say."""

import errno
import json
import os
import plistlib
import socket
import stat
import struct
from base64 import b64encode
from contextlib import closing
from pathlib import Path

import pytest

from sentinel.agents.connections import Connected
from sentinel.alerts import channels, delivery, progress
from sentinel.api import witness_status
from sentinel.config import AlertSettings
from sentinel.config.store import Store
from sentinel.daemon import loop, stopping
from sentinel.install import launchctl, service_managers, steps
from sentinel.install.program import copy_python
from sentinel.ledger.note import Checkpoint, Signer
from sentinel.ledger.writer import Writer
from sentinel.model.errors import SentinelError
from sentinel.replica import anchors
from sentinel.system import journal, platform
from sentinel.verify.anchors import CHECKPOINT_FIELD, STORE_FIELD, journal_name
from sentinel.witness.address import Address
from tests.rig.waiting import wait_for

# The job outlives `bootout`, and its label outlives the job (headroomlabs-ai/headroom#1289).
LAUNCHCTL = """
spend() { [ -s $1 ] && sed -i 1d $1; }
case $1 in
    bootout) rm loaded && seq 2 > ending && seq 2 > releasing ;;
    print) case $2 in gui/501) ;; gui/501/job) [ -e loaded ] || spend ending || exit 113 ;; *) exit 112 ;; esac ;;
    enable) rm -f disabled ;;
    bootstrap) if [ -e loaded -o -s ending -o -e disabled ] || spend releasing; then exit 5; fi; touch loaded ;;
esac
"""


def test_a_job_is_replaced_though_launchd_is_slow_to_release_it(program, tmp_path, monkeypatch):
    program("launchctl", LAUNCHCTL)
    monkeypatch.setattr(steps, "SYSTEM_PATH", str(tmp_path))
    monkeypatch.setattr(launchctl, "_PAUSE_SECONDS", 0)
    (tmp_path / "disabled").touch()
    for _ in ("install", "upgrade"):
        steps.carry_out(launchctl.load("gui/501", "job", Path("job.plist")), str, dry_run=False)
        assert (tmp_path / "loaded").exists()
    launchctl.unload("gui/501", "job").action()
    assert not (tmp_path / "loaded").exists() and not (tmp_path / "ending").read_text()
    steps.carry_out(launchctl.load("gui/502", "job", Path("job.plist"), needs_login=True), str, dry_run=False)
    with pytest.raises(SentinelError, match="next login"):
        steps.carry_out(launchctl.load("gui/502", "job", Path("job.plist")), str, dry_run=False)


def test_a_notification_that_fails_is_a_problem_until_it_is_shown(program, tmp_path, monkeypatch):
    script = 'test -e session || { echo "execution error: (-1713)" >&2; exit 1; }; printf "%s\\n" "$@" > shown'
    monkeypatch.setattr(channels, "_OSASCRIPT", program("osascript", script))
    monkeypatch.setattr(channels, "HERE", platform.MACOS)
    store, desktop = Store.at(tmp_path), channels.channels(["desktop"], AlertSettings())
    delivery.deliver(list, desktop, store.path / "alerts", failing=True)
    assert progress.problems(store) == [
        "1 alert could not be sent by desktop: osascript failed (execution error: (-1713))."
    ]
    (tmp_path / "session").touch()
    delivery.deliver(list, desktop, store.path / "alerts", failing=True)
    assert progress.problems(store) == []
    assert (tmp_path / "shown").read_text().startswith("-e\non run argv\n")


@pytest.mark.parametrize(("status", "problems"), [(0, 1), (1, 0)])
def test_on_linux_it_is_a_problem_only_if_there_is_a_desktop(program, tmp_path, monkeypatch, status, problems):
    program("busctl", f'test "$3" = status && exit {status}; echo "Call failed: Access denied" >&2; exit 1')
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    store = Store.at(tmp_path)
    delivery.deliver(list, channels.channels(["desktop"], AlertSettings()), store.path / "alerts", failing=True)
    problem = "1 alert could not be sent by desktop: busctl failed (Call failed: Access denied)."
    assert progress.problems(store) == [problem] * problems


@pytest.mark.parametrize(
    ("here", "agent", "channel", "is_said"),
    [
        (platform.MACOS, "qwen-code", "hook", True),
        (platform.MACOS, "claude-code", "hook", False),
        (platform.MACOS, "pi", "plugin", False),
        (platform.LINUX, "claude-code", "hook", False),
    ],
)
def test_status_says_whose_hooks_cannot_be_checked(tmp_path, monkeypatch, here, agent, channel, is_said):
    monkeypatch.setattr(witness_status, "HERE", here)
    address = Address.of_home(str(tmp_path))
    address.client.parent.mkdir(parents=True)
    address.client.touch()
    notes = witness_status._notes(agent, tmp_path, Connected("connected", channel), address, os.getuid(), True)
    assert ["neither confirm a call" in note.text for note in notes] == [True] * is_said


def test_a_job_keeps_a_log_and_downloads_no_file():
    for name in ("agent", "daemon"):
        job = plistlib.loads(service_managers.plist(name, "job", ["sentinel"], log=Path("/var/log/job.log")))
        assert (job["StandardErrorPath"], job["MaterializeDatalessFiles"]) == ("/var/log/job.log", False)


@pytest.mark.parametrize("is_admin", [True, False])
def test_the_log_is_searched_while_sealing_goes_on(program, tmp_path, monkeypatch, is_admin):
    store, note = Store.at(tmp_path / "store"), Signer("old", bytes(32)).sign(str(Checkpoint("old", 9, bytes(32))))
    fields = {STORE_FIELD: journal_name(store.path), CHECKPOINT_FIELD: b64encode(note.encode()).decode()}
    (tmp_path / "rows").write_text(json.dumps({"eventMessage": f"sentinel-fields {json.dumps(fields)}"}) + "\n")
    program("log", "until [ -e go ]; do sleep 0.02; done; cat rows" if is_admin else "exit 77")
    monkeypatch.setattr(journal, "HERE", platform.MACOS)
    monkeypatch.setattr(journal, "_PATH", str(tmp_path))
    monkeypatch.setattr(anchors, "_READS_LATER", True)
    store.path.mkdir()
    Writer.create(store.path)
    with closing(Writer.open(store.path)) as writer:
        assert anchors.check_at_start(store, writer) == []
        publisher = anchors.Publisher(store, writer)
        (tmp_path / "go").touch()
        if is_admin:
            wait_for(publisher.heed_log, "the search")
            assert list(anchors.finding_keys(writer.reader)) == ["replaced:old"] and not publisher.notes
        else:
            assert "only an administrator" in wait_for(lambda: publisher.notes, "the refusal")[0].text


@pytest.mark.parametrize("answer", ["0", "1"])
def test_a_stop_for_a_shutdown_is_expected(program, monkeypatch, answer):
    monkeypatch.setattr(stopping, "HERE", platform.MACOS)
    monkeypatch.setattr(stopping, "_SYSCTL", program("sysctl", f'[ "$2" = kern.willshutdown ] && echo {answer}'))
    assert stopping._is_expected(None) == (answer == "1")


@pytest.mark.parametrize("pid", [77, 0])
def test_a_peer_that_has_closed_keeps_its_user(monkeypatch, pid):
    class Connection:
        """As `uipc_ctloutput` in XNU's bsd/kern/uipc_usrreq.c."""

        def getsockopt(self, level, option, *size):
            if (level, option) == (0, 1):
                return struct.pack("II68x", 0, 501)
            if not pid:
                raise OSError(errno.ENOTCONN, "Socket is not connected")
            return pid

    monkeypatch.delattr(socket, "SO_PEERCRED")
    assert platform.peer_of(Connection()) == (pid, 501)


def test_the_user_can_reach_an_isolated_daemons_socket(tmp_path):
    before = os.umask(0o077)
    try:
        loop._make_socket_folder(Store(tmp_path, tmp_path / "run/501/daemon.sock", isolated_for=501))
    finally:
        os.umask(before)
    assert {stat.S_IMODE(each.stat().st_mode) for each in tmp_path.rglob("*")} == {0o755}


def test_the_copy_of_a_python_has_no_link_and_nothing_that_others_can_write(tmp_path):
    (source := tmp_path / "uv/bin").mkdir(parents=True)
    (source / "python3.12").touch()
    (source / "python3.12").chmod(0o777)
    (source / "python").symlink_to(source / "python3.12")
    copy_python(source.parent, tmp_path / "copy")
    assert [each.lstat().st_mode for each in (tmp_path / "copy/bin").iterdir()] == [stat.S_IFREG | 0o755] * 2


def test_one_module_asks_which_platform_it_runs_on():
    modules = Path(platform.__file__).parents[1].rglob("*.py")
    assert [path.name for path in modules if "sys.platform" in path.read_text()] == ["platform.py"]
