"""OpenCode 2, the upgrade to it, and what a database holds beyond its sessions."""

import json
import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest

from sentinel.agents.opencode import OpenCode
from sentinel.model.calls import Call, UnknownShape
from tests.agents.transcripts import events, explain, outcomes
from tests.rig.waiting import wait_for

OPENCODE = OpenCode()
FOLDER = ".local/share/opencode"
STEPS = [
    step.split("\n", 1) for step in Path(__file__).with_name("opencode_upgrade.sql").read_text().split("-- step ")
][1:]
MAIN = "ses_d35d43700ffeuewTzJMLK9CgZ5"
UPGRADED = "ses_d35d44fe2ffesSsjroPgBwN7Hl"


def through(label):
    return max(number for number, (name, _) in enumerate(STEPS, 1) if name == label)


def play(db, start, end):
    db.executescript("BEGIN;" + "".join(sql for _, sql in STEPS[start:end]) + "COMMIT;")


def exported(db):
    return {f"opencode.db/{name}": [line.rstrip(b"\n") for line in lines] for name, lines in OPENCODE.export(db)}


@cache
def readings():
    with closing(sqlite3.connect(":memory:")) as db:
        return [play(db, number, number + 1) or exported(db) for number in range(len(STEPS))]


@pytest.fixture
def db(home):
    with closing(sqlite3.connect(home.write(f"{FOLDER}/opencode.db", b""), isolation_level=None)) as connection:
        connection.execute("PRAGMA synchronous = OFF")
        yield connection


@pytest.mark.parametrize("stride", [1, 4])
def test_all_that_opencode_did_is_explained(stride):
    commands = [f"opencode session delete {session}" for session in (MAIN, UPGRADED)]
    marked = through("stage") - 1
    for number, (old, new) in enumerate(zip(readings(), readings()[stride:], strict=False)):
        assert not any("unknown" in name for name in new)
        for name, lines in old.items():
            if name.endswith("+state.jsonl"):
                continue
            if new.get(name, [])[: len(lines)] != lines and not number < marked < number + stride:
                assert explain(OPENCODE, name, lines, new.get(name), commands=commands), (number, name)


def test_an_undo_whose_mark_was_missed_has_its_shape_and_no_more():
    name = f"opencode.db/{MAIN}+v2.jsonl"
    before, after = readings()[through("fork") - 1][name], readings()[through("undo") - 1][name]
    assert explain(OPENCODE, name, before, after, commands=["opencode"]) is None
    assert explain(OPENCODE, name, before, after, by_agent=True) == "OpenCode's undo"
    assert explain(OPENCODE, name, before, before[:-3], by_agent=True) is None


def test_calls_and_their_outcomes():
    lines = readings()[through("move") - 1]
    lines = lines[f"opencode.db/{MAIN}+v2.jsonl"]
    assert outcomes(OPENCODE, lines) == [
        ("echo a; sleep 1; echo b", "ran", (0,)),
        ("pwd", "ran", (0,)),
        ("sleep 1; echo bg", "ran", ()),
        ("execute", "ran", ()),
        ("sleep 5", "ran", ()),
        ("subagent", "ran", ()),
        ("echo typed; sleep 0.3; exit 2", "ran", (2,)),
        ("echo four", "ran", (0,)),
        ("sleep 20", "unknown", ()),
    ]
    assert events(OPENCODE, lines, Call)[1].cwd == "/tmp"
    assert not events(OPENCODE, lines, UnknownShape)


def test_a_refusal_and_a_patch():
    error = {"status": "error", "input": {"command": "rm x"}, "error": {"type": "permission.rejected", "message": "No"}}
    patch = {"status": "completed", "input": {"patchText": "*** Begin Patch\n*** Delete File: a.py\n*** End Patch"}}
    tools = [
        {"type": "tool", "id": name, "name": name, "state": state}
        for name, state in (("shell", error), ("patch", patch))
    ]
    lines = [{"type": "session_message", "id": "m", "kind": "assistant", "data": {"content": tools}}]
    assert outcomes(OPENCODE, lines) == [("rm x", "not-run", ()), ("patch", "ran", ())]
    assert events(OPENCODE, lines, Call)[1].paths == ("a.py",)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"command":"pwd"', b'"command":"ls"'),
        (b"sleep 1; echo b", b"true"),
        (b'"text":"/tmp', b'"text":"/var'),
        (b'"kind":"user"', b'"kind":"system"'),
        (b"new job", b"old job"),
    ],
)
def test_a_change_is_not_explained_while_a_reply_is_unfinished_or_after(old, new):
    name = f"opencode.db/{MAIN}+v2.jsonl"
    unfinished = next(each[name] for each in readings() if b'"text":"/tmp' in b"".join(each.get(name, [])))
    for lines in unfinished, readings()[through("v2") - 1][name]:
        assert explain(OPENCODE, name, lines, [line.replace(old, new) for line in lines], commands=["opencode"]) is None


def test_the_upgrade_raises_nothing_and_tells_nothing_twice(sentinel, db):
    play(db, 0, through("v1"))
    sentinel.scan()
    play(db, through("v1"), through("migrate"))
    sentinel.scan()
    assert sentinel.findings(everything=True) == []
    assert [each["id"] for each in sentinel.rows("sessions")] == [UPGRADED]
    assert [each["command"] for each in sentinel.rows("calls")] == ["echo old", "echo again"]
    shown = sentinel("show", UPGRADED).stdout
    assert (shown.count("Old done."), shown.count("echo old"), shown.count("echo again")) == (1, 1, 1)

    db.executescript("DELETE FROM session_message; DELETE FROM session_v2")
    sentinel.scan()
    assert [each["kind"] for each in sentinel.findings()] == ["transcript-deleted"]


def test_what_is_not_understood_is_sealed_named_and_missed(sentinel, db):
    play(db, 0, through("migrate"))
    db.executescript(f"""
        CREATE TABLE turn (id, session_id, body, api_key, beats);
        INSERT INTO turn VALUES (1, '{UPGRADED}', 'of a new table', 'hunter1', 0);
        CREATE TABLE note (key PRIMARY KEY, value) WITHOUT ROWID;
        INSERT INTO note VALUES ('plan', '{{"text": "of no session", "refreshToken": "hunter2"}}');
        INSERT INTO note VALUES ('gh.token', 'hunter3');
        CREATE TABLE provider_auth (value);
        INSERT INTO provider_auth VALUES ('hunter4');
        INSERT INTO session_share (session_id, secret) VALUES ('{UPGRADED}', 'hunter5');
        ALTER TABLE session_message ADD COLUMN aside;
        UPDATE session_message SET aside = 'of a new column' WHERE seq = 0;
        INSERT INTO part (id, message_id, session_id, data) VALUES ('prt_x', 'msg_x', 'ses_gone', 'of an orphan');
    """)
    sentinel.scan()
    sealed = b"".join(sentinel.restored().values())
    assert all(text in sealed for text in (b"of a new table", b"of no session", b"of a new column", b"of an orphan"))
    assert b"hunter" not in sealed
    assert all(name in str(sentinel.notes()) for name in (f"{UPGRADED}+unknown", "+note+unknown", "ses_gone+unknown"))

    db.execute("UPDATE turn SET beats = 1")
    sentinel.scan()
    assert sentinel.findings() == []
    db.executescript("UPDATE turn SET body = 'another'; DROP TABLE note")
    sentinel.scan()
    assert sorted(each["kind"] for each in sentinel.findings()) == ["transcript-deleted", "transcript-rewritten"]


def test_every_row_of_an_excluded_project_stays_out(home, sentinel, db):
    sentinel.configure('excluded_projects = ["/home/dev/proj"]')
    play(db, 0, through("v2"))
    db.executescript(f"""
        CREATE TABLE turn (about, body);
        INSERT INTO turn VALUES ('{MAIN}', 'private'), ('nothing', 'public');
        CREATE TABLE session_v3 (id, directory);
        CREATE TABLE entry (session_id, body);
        INSERT INTO session_v3 VALUES ('ses_3', '/home/dev/proj/src');
        INSERT INTO entry VALUES ('ses_3', 'private');
        DELETE FROM session;
    """)
    home.write(f"{FOLDER}/storage/session/p1/ses_1.json", b'{\n"directory": "/home/dev/proj"}')
    for name in ("message/ses_1/msg_1.json", "part/msg_1/prt_1.json"):
        home.write(f"{FOLDER}/storage/{name}", b'{\n"sessionID": "ses_1"}')
    sentinel.scan()
    assert list(sentinel.restored()) == [f"{FOLDER}/opencode.db/+turn+unknown.jsonl"]


@pytest.mark.parametrize(
    ("value", "path"),
    [("", f"{FOLDER}/opencode-dev.db"), ("mine.sqlite", f"{FOLDER}/mine.sqlite"), ("{home}/data/oc", "data/oc")],
)
def test_a_database_by_another_name(home, sentinel, value, path):
    for name in (path, "data/other.db"):
        with closing(sqlite3.connect(home.write(name, b""))) as db:
            play(db, 0, through("v1"))
    sentinel.env["OPENCODE_DB"] = value.format(home=home.path)
    sentinel.scan()
    assert list(sentinel.restored()) == [f"{path}/{UPGRADED}.jsonl"]

    del sentinel.env["OPENCODE_DB"]
    (home / path).unlink()
    sentinel.scan()
    assert [each["kind"] for each in sentinel.findings()] == ["transcript-deleted"]


def test_the_older_json_storage_is_sealed_without_its_share_secrets(home, sentinel):
    names = ["session/p1/ses_1.json", "message/ses_1/msg_1.json", "part/msg_1/prt_1.json"]
    for name in (*names, "session_share/ses_1.json"):
        home.write(f"{FOLDER}/storage/{name}", json.dumps({"id": name}, indent=2).encode())
    sentinel.scan()
    assert sorted(sentinel.restored()) == sorted(f"{FOLDER}/storage/{name}" for name in names)
    (home / f"{FOLDER}/storage/{names[2]}").unlink()
    sentinel.scan()
    assert [each["kind"] for each in sentinel.findings()] == ["transcript-deleted"]


def test_a_daemon_finds_a_new_channels_database_and_follows_it(home, sentinel, db):
    with sentinel.daemon(), closing(sqlite3.connect(home.write(f"{FOLDER}/opencode-dev.db", b""))) as channel:
        with home.as_owner():
            channel.execute("PRAGMA journal_mode = WAL")
            play(channel, 0, through("migrate"))
        wait_for(lambda: len(sentinel.rows("calls")) == 2, "its calls")
        channel.executescript("UPDATE session_message SET data = replace(data, 'echo again', 'true')")
        (finding,) = wait_for(sentinel.findings, "a finding")
    assert (finding["kind"], finding["severity"]) == ("transcript-rewritten", "critical")


def attach(db, session, data):
    db.execute("INSERT OR IGNORE INTO blob (hash, mime, data) VALUES ('ab12', 'text/plain', ?)", (data,))
    db.execute("INSERT INTO blob_ref VALUES (?, 'msg_1', 'ab12', 1)", (session,))


def test_attachments_queues_and_schedules_are_sealed_and_may_go(sentinel, db):
    play(db, 0, through("v2"))
    attach(db, MAIN, b"an attached \xff file")
    db.executescript(f"""
        INSERT INTO schedule (id, session_id, action) VALUES ('sch_1', '{MAIN}', 'every night');
        INSERT INTO session_inbox (id, session_id, payload) VALUES ('msg_2', '{MAIN}', 'never delivered');
    """)
    sentinel.scan()
    calls, sealed = sentinel.rows("calls"), sentinel.restored()
    states = b"".join(data for name, data in sealed.items() if f"{MAIN}+" in name and name.endswith("+state.jsonl"))
    assert all(text in states for text in (b"an attached", b"every night", b"never delivered"))
    assert "unknown" not in str(sentinel.notes())

    db.executescript("DELETE FROM blob_ref; DELETE FROM blob; DELETE FROM schedule; DELETE FROM session_inbox")
    sentinel.scan()
    assert sentinel.findings(everything=True) == []
    assert sentinel.rows("calls") == calls


def test_an_excluded_project_has_no_attachment_queue_or_oldest_storage_sealed(home, sentinel, db):
    sentinel.configure('excluded_projects = ["/home/dev/proj"]')
    play(db, 0, through("v2"))
    attach(db, MAIN, b"private")
    db.execute(f"INSERT INTO session_inbox (id, session_id, payload) VALUES ('msg_2', '{MAIN}', 'private')")
    for project in ("proj", "open"):
        storage, reply = f"{FOLDER}/project/{project}/storage/session", {"path": {"cwd": f"/home/dev/{project}"}}
        home.write(f"{storage}/message/ses_{project}/msg_1.json", json.dumps(reply).encode())
        for name in ("info/ses_{}.json", "part/ses_{}/msg_1/prt_1.json", "share/ses_{}.json"):
            home.write(f"{storage}/{name.format(project)}", b"{}")
    sentinel.scan()
    kept = ("info/ses_open.json", "message/ses_open/msg_1.json", "part/ses_open/msg_1/prt_1.json")
    assert sorted(sentinel.restored()) == [f"{storage}/{name}" for name in kept]


def test_erasing_a_session_takes_its_attachments_and_its_parts_in_storage(home, scratch, sentinel, db):
    play(db, 0, through("v2"))
    attach(db, MAIN, b"a private file")
    for number, (session, text) in enumerate([(MAIN, "a private part"), ("ses_other", "a public part")]):
        part = {"id": f"prt_{number}", "sessionID": session, "state": {"output": text}}
        home.write(f"{FOLDER}/storage/part/msg_{number}/prt_{number}.json", json.dumps(part, indent=2).encode())
    sentinel.scan()
    (phrase := scratch / "phrase").write_text("correct horse battery staple")
    assert sentinel("erase", MAIN, "--yes", "--passphrase-file", phrase).returncode == 0
    sentinel.scan()
    sealed = b"".join(sentinel.restored().values())
    assert b"a public part" in sealed
    assert b"a private" not in sealed
