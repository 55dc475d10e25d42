"""The commands that only read, on a store with one whole session and one that was cut."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.cli.in_process import InProcess


@pytest.fixture
def sentinel(scratch, home):
    return InProcess(scratch, home)


@pytest.fixture
def sessions(sentinel, home):
    whole, cut = home.session("ls"), home.session("pwd", "rm -rf src")
    sentinel.scan()
    home.write(cut.name, cut.without(3, 4))
    sentinel.scan()
    return whole, cut


def test_status(sentinel, home):
    session = home.session("ls")
    sentinel.scan()
    done = sentinel("status")
    assert (done.returncode, "The daemon is not running" in done.stdout) == (1, True)
    with sentinel.daemon():
        assert sentinel("status").returncode == 0
        os.truncate(session.path, 0)
        sentinel.scan()
        done = sentinel("status", "--json")
    expected = {"state": "critical", "running": True, "protection": "user", "host_evidence": [], "lag_bytes": 0}
    status = json.loads(done.stdout)
    assert ({key: status[key] for key in expected}, status["findings"]["critical"]) == (expected, 1)
    assert done.returncode == 2


def test_findings(sentinel, sessions):
    (finding,), cut = sentinel.findings(), sessions[1]
    expected = {"kind": "transcript-truncated", "agent": "claude-code", "session": cut.id, "path": cut.name}
    assert {key: finding[key] for key in expected} == expected
    assert (finding["actor"], finding["time"][-1], bool(finding["evidence"])) == (None, "Z", True)
    assert "lost, line 4: Bash call `rm -rf src`" in sentinel("findings").stdout


def test_sessions(sentinel, sessions):
    rows = {row["id"]: row for row in sentinel.rows("sessions")}
    for session, generations, trust in zip(sessions, (1, 2), ("unverified", "tampered"), strict=True):
        expected = {"path": session.name, "present": True, "generations": generations, "trust": trust}
        expected |= {"bytes": session.path.stat().st_size}
        assert {key: rows[session.id][key] for key in expected} == expected
    assert "generation 2" in sentinel("sessions").stdout


def test_calls(sentinel, sessions):
    rows = sentinel.rows("calls", sessions[1].id[:8])
    assert [(row["id"], row["tool"], row["verdict"]) for row in rows] == [
        (call, "Bash", "unverifiable") for call in sessions[1].calls
    ]
    assert "no host evidence covers this time" in sentinel("calls").stdout
    assert sentinel("calls", "no-such-session").returncode == 3


def test_restore(sentinel, home, sessions):
    cut = sessions[1]
    assert sentinel.restored(cut.id) == {cut.name: cut.without(3, 4), f"{cut.name}.generation-1": cut.written}
    done = sentinel("restore", "--to", home.path)
    assert (done.returncode, "is not empty" in done.stderr) == (3, True)
    assert cut.path.read_bytes() == cut.without(3, 4)


def test_verify_finds_an_altered_body_and_restore_gives_the_rest(sentinel, scratch, sessions):
    assert sentinel("verify", "--deep").returncode == 0
    with closing(sqlite3.connect(sentinel.store / "ledger.db")) as db, db:
        db.execute("UPDATE bodies SET data = x'00' WHERE entry = (SELECT min(number) FROM entries WHERE kind = 5)")
    done = sentinel("verify")
    assert (done.returncode, done.stdout.split()[0]) == (2, "TAMPERED")

    done = sentinel("restore", "--to", scratch / "out")
    restored = {path.read_bytes() for path in (scratch / "out").rglob("*") if path.is_file()}
    assert (done.returncode, len(restored & {session.written for session in sessions})) == (3, 1)


def test_key_tells_the_store_from_a_rebuilt_one(sentinel):
    sentinel.scan()
    key = sentinel("key").stdout.strip()
    assert sentinel("verify", "--key", key).returncode == 0
    shutil.rmtree(sentinel.store)
    sentinel.scan()
    assert [sentinel("verify", "--key", each).returncode for each in (key, "nonsense")] == [2, 3]


def test_checkpoint_tells_the_store_from_an_earlier_copy(sentinel, home, scratch):
    sentinel.scan()
    earlier = shutil.copytree(sentinel.store, scratch / "earlier")
    home.session("ls")
    sentinel.scan()
    (scratch / "kept").write_text(sentinel("checkpoint").stdout)
    assert sentinel("verify", "--checkpoint", scratch / "kept").returncode == 0
    sentinel.store = earlier
    done = sentinel("verify", "--checkpoint", scratch / "kept")
    assert (done.returncode, "rolled back" in done.stdout) == (2, True)
