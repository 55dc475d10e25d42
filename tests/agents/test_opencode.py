import json
import sqlite3

import pytest

from sentinel.agents.base import Place, Role
from sentinel.agents.opencode import OpenCode
from sentinel.model.calls import Call, UnknownShape
from tests.agents.transcripts import distinct_calls, events, explain, outcomes, read_file

OPENCODE = OpenCode()
NAME = "opencode.db/s1.jsonl"
SCHEMA = """
CREATE TABLE session (id, parent_id, directory, title, version, revert, time_created);
CREATE TABLE message (id PRIMARY KEY, session_id, time_created, data);
CREATE TABLE part (id PRIMARY KEY, message_id, session_id, data);
CREATE TABLE session_message (id, session_id, seq, data);
CREATE TABLE credential (id, data);
INSERT INTO credential VALUES ('k', 'SECRET');
INSERT INTO session VALUES ('s1', NULL, '/work', 'A title', '1.0', NULL, 1000);
"""


class Database:
    def __init__(self, path=":memory:"):
        self.connection = sqlite3.connect(path, isolation_level=None)
        self.connection.executescript(SCHEMA)
        self.sql = self.connection.execute

    def message(self, number, role="assistant", *, done=True, **more):
        data = {"role": role, "time": {"created": 2000, **({"completed": 3000} if done else {})}, **more}
        self.sql("REPLACE INTO message VALUES (?, 's1', ?, ?)", (f"m{number}", number, json.dumps(data)))

    def part(self, identity, message, **data):
        self.sql("REPLACE INTO part VALUES (?, ?, 's1', ?)", (identity, f"m{message}", json.dumps(data)))

    def tool(self, call, message, command="ls", status="completed", **state):
        state = {"status": status, "input": {"command": command}, "time": {"start": 2000}, **state}
        self.part(f"p-{call}", message, type="tool", tool="bash", callID=call, state=state)

    def lines(self):
        return [line.rstrip(b"\n") for _, lines in OPENCODE.export(self.connection) for line in lines]


@pytest.fixture
def db():
    database = Database()
    database.message(1, "user")
    database.part("p-1", 1, type="text", text="Go.")
    database.message(3)
    database.tool("c1", 3, metadata={"exit": 2})
    yield database
    database.connection.close()


def test_only_the_database_and_its_exports_have_places():
    assert OPENCODE.place("opencode.db") == Place(Role.DATABASE)
    assert OPENCODE.place(NAME) == Place(Role.TRANSCRIPT, "s1")
    assert OPENCODE.place("opencode.db-wal") is OPENCODE.place("opencode.db-shm") is None


def test_tables_of_credentials_are_not_read(db):
    assert len(db.lines()) == 5
    assert OPENCODE.sort_rows("credential", ("id", "data")) is None


def test_a_view_cannot_stand_in_for_a_table(db):
    db.connection.executescript(
        "DROP TABLE part; CREATE VIEW part AS SELECT id, 'm1' AS message_id, 's1' AS session_id, data FROM credential"
    )
    with pytest.raises(ValueError, match="no table named part"):
        db.lines()


def test_a_session_id_cannot_leave_the_folder(db):
    db.sql("UPDATE session SET id = '../../x'")
    name, _ = next(OPENCODE.export(db.connection))

    assert "/" not in name
    assert OPENCODE.place(f"opencode.db/{name}").session == "../../x"


def test_damaged_and_stray_rows_are_exported_too(db):
    db.sql("INSERT INTO part VALUES ('p-0', 'm3', 's1', ?)", (b"not\njson \xff",))
    db.tool("c2", 99)
    content = b"\n".join(db.lines())
    found, problems = read_file(OPENCODE, NAME, content)

    assert b"not json \xff" in content
    assert [call.id for call in distinct_calls(found)] == ["c1", "c2"]
    assert len(problems) == 1


def test_outcomes(db):
    db.tool("c2", 3, "rm x", "error", error="The user rejected permission to use this specific tool call.")
    db.tool("c3", 3, "sleep 9", "running")
    db.tool("c4", 3, "", "pending")
    assert outcomes(OPENCODE, db.lines()) == [("ls", "ran", (2,)), ("rm x", "not-run", ()), ("sleep 9", None, ())]


def test_a_call_older_than_its_session_is_a_forks_copy(db):
    db.sql("UPDATE session SET time_created = 5000")
    assert events(OPENCODE, db.lines(), Call)[0].copied


def test_calls_of_an_unknown_shape_in_the_newer_table_are_reported(db):
    db.connection.executescript("DELETE FROM part; DELETE FROM message")
    db.sql("INSERT INTO session_message VALUES ('n1', 's1', 1, ?)", (json.dumps({"content": [{"type": "tool"}]}),))
    assert events(OPENCODE, db.lines()) == [UnknownShape("1.0")]


def test_titles_and_summaries_change_no_line(db):
    before = db.lines()
    db.sql("UPDATE session SET title = 'Another'")
    db.message(1, "user", summary={"diffs": ["a"]})
    assert list(map(json.loads, db.lines())) == list(map(json.loads, before))


def test_a_reply_may_be_completed_around_a_queued_prompt(db):
    db.message(4, done=False)
    db.tool("c2", 4, status="running")
    db.message(5, "user")
    before = db.lines()
    db.tool("c2", 4)
    db.tool("c3", 4)
    db.message(4)
    db.message(6)
    db.tool("c1", 3, metadata={"exit": 2}, time={"start": 2000, "compacted": 9000})

    assert "unfinished" in explain(OPENCODE, NAME, before, db.lines())


@pytest.mark.parametrize(
    "tamper",
    [
        lambda db: db.tool("c1", 3, metadata={"exit": 0}),
        lambda db: db.tool("c1", 3, metadata={"exit": 2}, output="All passed"),
        lambda db: db.tool("c0", 3),
        lambda db: (db.message(2), db.tool("c0", 2)),
        lambda db: db.tool("c2", 4, "pwd"),
        lambda db: db.part("p-1", 1, type="text", text="Stop."),
        lambda db: db.sql("DELETE FROM part WHERE id = 'p-c1'"),
        lambda db: db.sql("DELETE FROM part WHERE id = 'p-c2'"),
        lambda db: db.sql("UPDATE message SET time_created = 0 WHERE id = 'm3'"),
    ],
    ids=["status", "output", "new call", "new message", "running command", "prompt", "removal", "last row", "order"],
)
def test_other_changes_are_not_explained(db, tamper):
    db.message(4, done=False)
    db.tool("c2", 4, status="running")
    before = db.lines()
    tamper(db)

    assert explain(OPENCODE, NAME, before, db.lines(), commands=["opencode"]) is None


@pytest.mark.parametrize(
    ("mark", "status", "commands", "explained"),
    [
        ("m4", "completed", ["opencode"], True),
        (None, "completed", ["opencode"], False),
        ("m5", "completed", ["opencode"], False),
        ("m4", "running", ["opencode"], False),
        ("m4", "completed", [], False),
    ],
)
def test_undo_needs_its_mark_sealed_first_and_no_call_running(db, mark, status, commands, explained):
    db.message(4, "user")
    db.message(5)
    db.tool("c2", 5, status=status)
    db.sql("UPDATE session SET revert = ?", (mark and json.dumps({"messageID": mark}),))
    before = db.lines()
    db.connection.executescript("DELETE FROM part WHERE message_id = 'm5'; DELETE FROM message WHERE id > 'm3'")
    db.sql("UPDATE session SET revert = NULL")
    db.message(6, "user")

    assert (explain(OPENCODE, NAME, before, db.lines(), commands=commands) is not None) == explained


def test_deletion(db):
    assert "session delete" in explain(OPENCODE, NAME, db.lines(), commands=["opencode session delete s1"])
    assert "no message" in explain(OPENCODE, NAME, db.lines()[:1])
    assert explain(OPENCODE, NAME, db.lines(), commands=["opencode session delete s2", "opencode"]) is None
