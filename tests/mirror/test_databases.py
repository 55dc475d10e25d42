import json
import sqlite3
from contextlib import closing

import pytest

from tests.rig.waiting import wait_for

DATABASE = ".local/share/opencode/opencode.db"
SESSION = f"{DATABASE}/ses_1.jsonl"
_TABLES = """
PRAGMA journal_mode = WAL;
CREATE TABLE session (id TEXT PRIMARY KEY, directory TEXT, time_created INTEGER);
CREATE TABLE message (id TEXT PRIMARY KEY, session_id TEXT, time_created INTEGER, data TEXT);
CREATE TABLE part (id TEXT PRIMARY KEY, message_id TEXT, session_id TEXT, data TEXT);
CREATE TABLE account (access_token TEXT);
INSERT INTO account VALUES ('hunter2');
INSERT INTO session VALUES ('ses_1', '/work/shop', 1);
INSERT INTO message VALUES ('msg_1', 'ses_1', 2, '{"role":"assistant","time":{"created":2}}');
"""


@pytest.fixture
def opencode(home):
    """OpenCode's own connection, which fails at once if anything else holds a lock."""
    path = home.write(DATABASE, b"")
    with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as db:
        with home.as_owner():
            db.executescript(_TABLES)
        yield db


def put_call(db, number, command, status="completed"):
    state = {"status": status, "input": {"command": command}, "time": {"start": 3}}
    data = json.dumps({"type": "tool", "tool": "bash", "callID": f"call_{number}", "state": state})
    db.execute("INSERT OR REPLACE INTO part VALUES (?, 'msg_1', 'ses_1', ?)", (f"prt_{number:04}", data))


def test_rows_are_followed_as_they_change(live, opencode):
    for number, status in ((1, "running"), (1, "completed"), (2, "completed")):
        put_call(opencode, number, f"echo {number}", status)
        live.hint(f"{DATABASE}-wal")
        live.settle()
    first, second = live.generations(SESSION)
    assert (first.count(b"running"), first.count(b"completed")) == (1, 0)
    assert (second.count(b"running"), second.count(b"completed")) == (0, 2)

    opencode.execute("DELETE FROM session")
    live.scan()
    assert live.files() == [(SESSION, False, [first, second])]


def test_the_database_is_not_altered_and_no_credential_is_kept(home, scanning, opencode):
    def state():
        return {path: (path.stat().st_ctime_ns, path.read_bytes()) for path in (home / DATABASE).parent.iterdir()}

    put_call(opencode, 1, "ls")
    before = state()
    scanning.scan()
    assert state() == before
    assert b"call_1" in scanning.data()
    assert b"hunter2" not in scanning.bodies()
    assert not list((scanning.store / "scratch").iterdir())


def test_a_view_cannot_pass_credentials_off_as_a_session(scanning, opencode):
    opencode.executescript("DROP TABLE session; CREATE VIEW session AS SELECT access_token AS id FROM account")
    scanning.scan()
    assert b"hunter2" not in scanning.bodies()
    assert "no table named session" in scanning.skips()[DATABASE]


def test_a_damaged_database_deletes_no_session(home, scanning, opencode):
    scanning.scan()
    opencode.close()
    home.write(DATABASE, b"not a database" * 100)
    scanning.scan()
    assert list(scanning.present()) == [SESSION]
    assert "cannot be read" in scanning.skips()[DATABASE]


def test_a_live_daemon_never_blocks_the_writer_and_finds_an_edited_call(sentinel, opencode):
    def sealed_while_writing():
        opencode.execute("UPDATE account SET access_token = access_token || '!'")
        opencode.execute("BEGIN EXCLUSIVE")
        restored = sentinel.restored()
        opencode.execute("COMMIT")
        assert opencode.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0
        return b"rm -rf" in restored.get(SESSION, b"")

    with sentinel.daemon():
        put_call(opencode, 1, "rm -rf src")
        wait_for(sealed_while_writing, "the call to be sealed")
        put_call(opencode, 1, "ls")
        (finding,) = wait_for(sentinel.findings, "a finding")
    assert (finding["kind"], finding["calls"]) == ("transcript-rewritten", ["call_1"])
