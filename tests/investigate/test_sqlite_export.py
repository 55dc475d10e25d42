"""The export is read with plain sqlite3, as anybody else would."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from sentinel.api import client
from sentinel.api.requests import SqliteRows
from sentinel.config.store import Store
from sentinel.investigate import sqlite_export
from tests.investigate.conftest import HOSTILE, SECRET
from tests.program import NO_BYTECODE

pytestmark = pytest.mark.xdist_group("investigation")


@contextmanager
def opened(path):
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert db.execute("PRAGMA foreign_key_check").fetchall() == []
        yield lambda query, *values: [row if row[1:] else row[0] for row in db.execute(query, values)]


def exported(sentinel, folder, *options):
    done = sentinel("export", "--format=sqlite", "--out", folder / "record.db", *options)
    assert done.returncode == 0, done.stderr
    return opened(folder / "record.db")


def test_it_has_what_the_commands_list(incident, tmp_path):
    rows = incident.sentinel.rows
    with exported(incident.sentinel, tmp_path, "--no-redact") as ask:
        assert ask("SELECT name, trust FROM sessions") == [(each["id"], each["trust"]) for each in rows("sessions")]
        assert sorted(ask("SELECT name, command, verdict FROM calls")) == sorted(
            (each["id"], each["command"], each["verdict"]) for each in rows("calls")
        )
        assert ask("SELECT id FROM findings ORDER BY 1") == sorted(each["id"] for each in rows("findings", "--all"))
        for table, kind in (("processes", "process"), ("file_changes", "file"), ("gaps", "gap")):
            assert ask(f"SELECT count(*) FROM {table}") == [len(rows("timeline", "--kind", kind))] != [0]
        said = "SELECT text FROM turns JOIN sessions s ON s.id = session WHERE s.name = ? ORDER BY turns.id"
        assert ask(said, incident.guilty.id) == [turn["text"] for turn in rows("show", incident.guilty.id)]
    assert ((tmp_path / "record.db").stat().st_mode & 0o777, os.listdir(tmp_path)) == (0o600, ["record.db"])


def test_the_links_lead_from_a_finding_to_its_calls_turns_and_processes(incident, tmp_path):
    with exported(incident.sentinel, tmp_path) as ask:
        named = "SELECT command FROM findings f JOIN finding_calls ON finding = f.id JOIN calls c ON c.id = call"
        assert ask(f"{named} WHERE kind = 'fabricated-call' ORDER BY c.id") == ["pytest -q", HOSTILE]
        lost = "SELECT t.kind, f.kind, call IS NOT NULL FROM turns t JOIN findings f ON f.id = finding WHERE removed"
        assert ask(lost) == [
            (kind, "transcript-rewritten", linked) for kind, linked in (("call", 1), ("result", 1), ("reply", 0))
        ]
        beneath = "SELECT p.command, p.status, up.command FROM processes p JOIN processes up ON up.id = p.parent"
        beneath += " JOIN calls c ON c.id = p.call WHERE c.verdict = 'misreported' AND p.depth = 2"
        assert ask(beneath) == [("make", 2, "make test")]
        assert ask("SELECT name FROM file_changes JOIN files f ON f.id = file") == [incident.guilty.name]
        links = 'SELECT m.name, k."from" FROM sqlite_master m, pragma_foreign_key_list(m.name) k'
        assert {f"idx_{table}_{column}" for table, column in ask(links)} <= {*ask("SELECT name FROM sqlite_master")}


def test_it_can_be_searched_and_its_index_holds_no_secret(incident, tmp_path):
    search = "SELECT text FROM turns WHERE id IN (SELECT rowid FROM turns_fts(?))"
    with exported(incident.sentinel, tmp_path) as ask:
        assert [text[:10] for text in ask(search, "привет")] == ["Die Straße"]
        assert ask(search, "deploy") == ["curl -H 'Authorization: [redacted]' deploy.invalid"]
        assert (ask(search, SECRET[4:]), ask("SELECT value FROM about WHERE name = 'redacted'")) == ([], ["yes"])
    assert SECRET[4:12].lower().encode() not in (tmp_path / "record.db").read_bytes().lower()
    with exported(incident.sentinel, tmp_path, "--no-redact") as ask:
        assert len(ask(search, SECRET[4:])) == 1


def test_a_secret_goes_also_where_it_stood_before_it_was_named(sentinel, home, tmp_path):
    word = "Heron" + "41plum"
    home.session(f"unlock {word}", days_old=3).prompt(f"Try {word}")
    home.session().run("cat .env", f"DB_PASSWORD={word}")
    sentinel.scan()
    for options in ([], ["--until", "yesterday"]):
        with exported(sentinel, tmp_path, *options) as ask:
            assert "unlock [redacted]" in ask("SELECT command FROM calls")
        assert word.lower().encode() not in (tmp_path / "record.db").read_bytes().lower()


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        (["--verdict", "fabricated"], ["guilty"]),
        (["--kind", "transcript-rewritten"], ["guilty"]),
        (["--project", "billing"], ["old"]),
        (["--until", "20 days ago"], ["old"]),
        (["--since", "20 days ago"], ["guilty", "honest"]),
        (["--agent", "codex"], []),
    ],
)
def test_the_filters_leave_out_all_of_the_other_sessions(incident, tmp_path, options, wanted):
    with exported(incident.sentinel, tmp_path, *options) as ask:
        assert sorted(ask("SELECT name FROM sessions")) == sorted(getattr(incident, name).id for name in wanted)
    content = (tmp_path / "record.db").read_bytes()
    words = {"guilty": b"pytest", "honest": b"bystander", "old": b"uname"}
    assert [name for name, word in words.items() if word in content] == wanted


def test_a_time_that_parts_a_call_from_its_result_leaves_no_broken_link(incident, tmp_path):
    result = next(turn for turn in incident.sentinel.rows("show", incident.honest.id) if turn["kind"] == "result")
    with exported(incident.sentinel, tmp_path, incident.honest.id, "--since", result["time"]) as ask:
        assert ask("SELECT kind, call FROM turns") == [("result", None), ("reply", None)]


def test_another_tools_call_has_its_arguments(sentinel, home, tmp_path):
    use = {"type": "tool_use", "id": "toolu_1", "name": "Read", "input": {"file_path": "/work/shop/till.py"}}
    home.session().add("assistant", message={"role": "assistant", "content": [use]})
    sentinel.scan()
    with exported(sentinel, tmp_path) as ask:
        assert ask("SELECT tool FROM calls WHERE id IN (SELECT rowid FROM calls_fts('till'))") == ["Read"]


def test_a_failure_keeps_the_earlier_file_and_the_store_is_refused(incident, tmp_path):
    sentinel, out = incident.sentinel, tmp_path / "record.db"
    out.write_text("earlier")
    small = ["prlimit", "--fsize=65536", *sentinel.command("export", "--format=sqlite", "--out", out, "--no-redact")]
    env = sentinel.env | NO_BYTECODE | {"TMPDIR": str(tmp_path)}
    done = subprocess.run(small, env=env, capture_output=True, text=True)
    assert (done.returncode, "Cannot build the database" in done.stderr) == (3, True)
    assert (out.read_text(), list(tmp_path.iterdir())) == ("earlier", [out])
    (tmp_path / "link.db").symlink_to(sentinel.store / "ledger.db")
    assert "inside the store" in sentinel("export", "--format=sqlite", "--out", tmp_path / "link.db").stderr


def test_it_goes_through_a_pipe_and_to_no_terminal(incident, tmp_path):
    command, env = incident.sentinel.command("export", "--format", "sqlite", "--out", "-"), incident.sentinel.env
    (tmp_path / "piped.db").write_bytes(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout)
    with opened(tmp_path / "piped.db") as ask:
        assert ask("SELECT count(*) FROM sessions") == [3]
    ends = os.openpty()
    done = subprocess.run(command, env=env, stdout=ends[1], stderr=subprocess.PIPE, text=True)
    for end in ends:
        os.close(end)
    assert (done.returncode, "not for a terminal" in done.stderr) == (3, True)


def test_a_daemon_gives_the_same_rows(sentinel, home, tmp_path):
    home.session("ls", "pwd")
    sentinel.scan()
    with sentinel.daemon(), (tmp_path / "asked.db").open("wb") as out:
        sentinel.scan()  # until the daemon's start is indexed, since it adds a gap
        counts = sqlite_export.write(client.ask(Store.at(sentinel.store), SqliteRows()), out, False)
        told = json.loads(sentinel("export", "--format=sqlite", "--out", tmp_path / "read.db", "--json").stdout)
    assert (counts, counts["turns"]) == (told["tables"], 5)
    with opened(tmp_path / "asked.db") as asked, opened(tmp_path / "read.db") as read:
        assert asked("SELECT * FROM turns") == read("SELECT * FROM turns")


def test_every_table_and_column_is_documented(incident, tmp_path):
    page = (Path(__file__).parents[2] / "docs/sqlite-export.md").read_text()
    columns = "SELECT m.name, c.name FROM sqlite_master m, pragma_table_info(m.name) c"
    columns += " WHERE m.name NOT GLOB '*_fts*' AND m.name NOT GLOB 'sqlite_*'"
    with exported(incident.sentinel, tmp_path) as ask:
        names = {name for pair in ask(columns) for name in pair}
        assert [name for name in names if f"`{name}`" not in page] == []
        for query in page.split("```sql\n")[1].split("```")[0].split(";")[:-1]:
            assert ask(query), query
