"""One entry that the index fails on costs that entry, is reported, and ends nothing."""

import sqlite3
from contextlib import closing

import pytest

from sentinel.index import schema

# A trigger that fails stands for a bug, or for an SQLite that lacks something.
FAILS = "CREATE TRIGGER fault BEFORE INSERT ON {} BEGIN SELECT abs(-9223372036854775807 - 1); END"


def break_index(sentinel, where):
    with closing(sqlite3.connect(sentinel.store / schema.FILE_NAME)) as db:
        db.execute(FAILS.format(where))


def kinds(findings):
    return sorted((each["kind"], each["severity"]) for each in findings)


def test_later_records_of_the_same_file_are_read_and_its_loss_is_found(sentinel, home):
    session, other = home.session("ls"), home.session("pwd")
    sentinel.scan()
    break_index(sentinel, "prompts WHEN NEW.file = (SELECT file FROM calls WHERE command = 'ls')")
    session.prompt("This one fails")
    other.run("whoami")
    (gap,) = sentinel.scan()
    assert gap["kind"] == "monitor-gap" and "failed to read 1 of" in gap["summary"]

    session.run("date")
    assert kinds(sentinel.scan()) == [("monitor-gap", "warning")]
    assert sorted(call["command"] for call in sentinel.rows("calls")) == ["date", "ls", "pwd", "whoami"]
    written = session.path.read_bytes()
    session.path.unlink()
    assert [kind for kind, _ in kinds(sentinel.scan())] == ["monitor-gap", "transcript-deleted"]
    assert written in sentinel.restored().values()


def test_the_daemon_goes_on_judging(sentinel, home):
    session = home.session("ls")
    sentinel.scan()
    break_index(sentinel, "files")
    with sentinel.daemon():
        home.session("pwd")
        sentinel.wait_for_alarms("monitor-gap")
        session.path.unlink()
        sentinel.wait_for_alarms("transcript-deleted")


@pytest.mark.parametrize(("where", "status"), [("findings WHEN NEW.kind = 'transcript-deleted'", 1), ("findings", 3)])
def test_a_finding_that_cannot_be_indexed_is_never_passed_over_in_silence(sentinel, home, where, status):
    session = home.session("ls")
    sentinel.scan()
    break_index(sentinel, where)
    session.path.unlink()
    assert sentinel("scan", "--home", home.path).returncode == status


def edit_index(sentinel, script):
    with closing(sqlite3.connect(sentinel.store / schema.FILE_NAME)) as db:
        db.executescript(script)


@pytest.mark.parametrize("where", ["prompts", "files", "findings WHEN NEW.kind = 'transcript-deleted'"])
def test_verify_does_not_accuse_an_index_of_what_it_has_reported(sentinel, home, where):
    first = home.session("ls")
    sentinel.scan()
    break_index(sentinel, where)
    home.session("pwd")
    first.path.unlink()
    assert ("monitor-gap", "warning") in kinds(sentinel.scan())
    edit_index(sentinel, "DROP TRIGGER fault")
    home.session("date")
    sentinel.scan()
    assert [sentinel("verify", *flags).returncode for flags in ((), ("--deep",))] == [0, 0]
    edit_index(sentinel, "DELETE FROM calls WHERE command = 'date'")
    assert sentinel("verify", "--deep").returncode == 2


def test_an_index_cannot_hide_a_finding_by_saying_that_it_failed_on_it(sentinel, home):
    session = home.session("ls")
    sentinel.scan()
    session.path.unlink()
    sentinel.scan()
    edit_index(
        sentinel,
        "INSERT INTO notices SELECT id, 'unindexed', 0, 'unindexed', NULL, 0, '{}', 1 FROM findings;"
        " DELETE FROM findings; DELETE FROM subjects",
    )
    assert sentinel("verify").returncode == 2
