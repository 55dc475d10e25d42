import json
import sqlite3
import struct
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
    assert (SESSION, False, [first, second]) in live.files()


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


@pytest.mark.parametrize(
    ("definition", "reason"),
    [
        (
            "CREATE VIEW PART AS WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n)"
            " SELECT id, id message_id, id session_id, id data FROM n; PRAGMA writable_schema = ON;"
            " INSERT INTO sqlite_master VALUES ('table', 'part', 'part', 2, 'CREATE TABLE IF NOT EXISTS part (id)')",
            "already exists",
        ),
        ("CREATE VIRTUAL TABLE part USING fts5(id, message_id, session_id, data)", "no table named part"),
    ],
)
def test_no_formula_of_the_agents_is_run(home, scanning, opencode, definition, reason):
    opencode.executescript(f"DROP TABLE part; {definition}")
    other = home.session("ls")
    scanning.scan()
    assert reason in scanning.skips()[DATABASE]
    assert other.written in scanning.present().values()


def test_a_computed_column_is_not_computed(scanning, opencode):
    opencode.executescript("DROP TABLE part; CREATE TABLE part (id, message_id, session_id, Data AS (id || 'made up'))")
    opencode.execute("INSERT INTO part VALUES ('prt_1', 'msg_1', 'ses_1')")
    scanning.scan()
    assert b"prt_1" in scanning.data()
    assert b"made up" not in scanning.data()


def test_a_view_in_the_place_of_an_optional_table_is_reported(scanning, opencode):
    opencode.execute("CREATE VIEW session_message AS SELECT *, 1 seq FROM message")
    scanning.scan()
    assert "no table named session_message" in scanning.skips()[DATABASE]


def test_a_trigger_may_share_the_name_of_its_table(scanning, opencode):
    opencode.execute("CREATE TRIGGER part AFTER INSERT ON part BEGIN SELECT 1; END")
    put_call(opencode, 1, "ls")
    scanning.scan()
    assert b"call_1" in scanning.present()[SESSION]


def repeat_pages(path, table, depth=5):
    """Puts pages above the table's only one, each of which names the one below it 300 times."""
    with closing(sqlite3.connect(path)) as db:
        (root,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (table,)).fetchone()
    raw = path.read_bytes()
    pages = [raw[start : start + 4096] for start in range(0, len(raw), 4096)]
    pages.append(pages[root - 1])
    for _ in range(depth):
        header = struct.pack(">BHHHBI", 5, 0, 300, 4088, 0, len(pages)) + struct.pack(">H", 4088) * 300
        pages.append(header.ljust(4088, b"\0") + struct.pack(">IB3x", len(pages), 1))
    pages[root - 1] = pages[-1]
    path.write_bytes(pages[0][:28] + struct.pack(">I", len(pages)) + b"".join(pages)[32:])


def test_pages_that_repeat_without_end_are_given_up(home, scanning, opencode):
    put_call(opencode, 1, "ls")
    opencode.executescript("ALTER TABLE part RENAME TO old; CREATE TABLE part AS SELECT * FROM old")
    scanning.scan()
    opencode.close()
    repeat_pages(home / DATABASE, "part")
    scanning.scan()
    assert "malformed" in scanning.skips()[DATABASE]
    assert SESSION in scanning.present()


def test_rows_that_multiply_cannot_fill_the_disk(scanning, opencode):
    put_call(opencode, 1, "x" * 100_000)
    opencode.executescript("ALTER TABLE message RENAME TO old; CREATE TABLE message AS SELECT * FROM old")
    for _ in range(10):
        opencode.execute("INSERT INTO message SELECT * FROM message")
    scanning.scan()
    assert "more rows than it can hold" in scanning.skips()[DATABASE]
    assert b"xxx" not in scanning.data()


def test_a_slow_database_holds_up_no_other_file(home, live, opencode):
    """With no index, each message costs a look at every part."""
    numbers = "WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n LIMIT 2500)"
    opencode.execute(f"{numbers} INSERT INTO message SELECT 'msg_' || i, 'ses_1', i, '{{}}' FROM n")
    opencode.execute(f"{numbers} INSERT INTO part SELECT 'prt_' || i, 'msg_' || i, 'ses_1', '{{}}' FROM n")
    live.hint(DATABASE)
    for _ in range(3):
        live.step()
    other = home.session("ls")
    live.mirror.hint(str(other.path))
    while not live.data():
        live.step()
    assert live.data() == other.written
    live.settle()
    assert live.present()[SESSION].count(b"\n") == 5002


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
