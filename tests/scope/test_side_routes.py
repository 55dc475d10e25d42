"""Ways by which an excluded project could reach the store, other than its transcripts."""

import os
import sqlite3
import uuid
from contextlib import closing

from tests.rig.waiting import wait_for
from tests.scope.projects import EXCLUDING, dashed, everything, prompt, stored
from tests.simulator import lines


def session(home, project, *rows):
    name = f".claude/projects/{dashed(project)}/{uuid.uuid4()}.jsonl"
    return home.write(name, lines({"type": "user", "cwd": str(project), "message": {"content": "Hi"}}, *rows))


def test_the_sessions_that_are_left_out_are_counted(sentinel, home, acme, blog):
    everything(home, acme, "hidden")
    home.write(f".claude/projects/{dashed(blog)}/{uuid.uuid4()}.jsonl", lines({"cwd": str(acme)}))  # forged
    printed = " ".join(sentinel("scan", "--home", home.path).stderr.split())
    assert "2 sessions of claude-code" in printed and "3 sessions of opencode" in printed
    with sentinel.daemon():
        session(home, acme)
        wait_for(lambda: any("3 sessions of claude-code" in note for note in sentinel.notes()), "the count")
        assert "acme" not in sentinel("status").stdout


def test_an_excluded_projects_retention_settings_are_not_read(sentinel, home, acme, blog):
    inside = home.folder("clients/acme/merger")
    sentinel.configure("")
    early = session(home, acme)
    sentinel.scan()
    sentinel.configure(EXCLUDING)
    for project in (acme, inside):
        home.write(project / ".claude/settings.json", b'{"cleanupPeriodDays": 7654321}')
    session(home, inside)
    visitor = session(home, blog, {"type": "user", "cwd": str(acme), "message": {"content": "After a cd"}})
    sentinel.scan()
    early.unlink(), visitor.unlink()
    assert len(sentinel.scan()) == 1
    assert "7654321" not in stored(sentinel) and "merger" not in stored(sentinel)


def test_what_cannot_be_sealed_in_an_excluded_project_is_not_named(sentinel, home, acme):
    folder = session(home, acme).parent
    with home.as_owner():
        os.mkfifo(folder / "merger-pipe.jsonl")
        (folder / "merger-link.jsonl").symlink_to("/etc/passwd")
    home.write(folder / "merger.pem", b"key")
    home.write(folder / "merger.bin", b"\0\1")
    home.write(folder.joinpath(*["merger"] * 40, "deep.txt"), b"deep")
    scanned = sentinel("scan", "--home", home.path)
    printed = scanned.stdout + scanned.stderr
    with sentinel.daemon():
        sentinel.scan()
        printed += sentinel("status").stdout
    assert "merger" not in printed + stored(sentinel)


def test_rows_that_outlast_an_excluded_session_stay_out(sentinel, home, acme):
    hidden = everything(home, acme, "hidden")
    with sentinel.daemon():
        sentinel.scan()
        for name, table in (("opencode.db", "session"), ("opencode-beta.db", "session_v2")):
            with closing(sqlite3.connect(home.path / ".local/share/opencode" / name)) as db, home.as_owner(), db:
                db.execute(f"DELETE FROM {table}")
        assert sentinel.scan() == []
    printed = " ".join(sentinel("scan").stderr.split())
    text = stored(sentinel)
    assert [mark for mark in hidden if mark in text] == [] and "rows of 2 missing sessions of opencode" in printed


def test_rows_that_outlast_a_watched_session_are_sealed(sentinel, home, acme, blog):
    everything(home, blog, "shown")
    sentinel.scan()
    with closing(sqlite3.connect(home.path / ".local/share/opencode/opencode.db")) as db, home.as_owner(), db:
        db.execute("DELETE FROM session")
        db.execute("UPDATE novel SET text = 'written afterwards'")
    assert "transcript-deleted" in [finding["kind"] for finding in sentinel.scan()]
    assert "written afterwards" in stored(sentinel)


def test_an_erased_secret_and_an_excluded_line_are_both_masked(sentinel, home, acme, blog, tmp_path):
    secret = "made-up-key-4Tq9Zp2"
    prompt(home, acme, str(uuid.uuid4()), "merger one")
    prompt(home, blog, session(home, blog).stem, f"use {secret}")
    sentinel.scan()
    (tmp_path / "secret").write_text(secret)
    (tmp_path / "passphrase").write_text("correct horse")
    for command in (["enrol"], ["erase", "--secret-file", tmp_path / "secret", "--yes"]):
        done = sentinel(*command, "--passphrase-file", tmp_path / "passphrase")
        assert done.returncode == 0, done.stderr
    prompt(home, acme, str(uuid.uuid4()), "merger two")
    prompt(home, blog, session(home, blog).stem, "a later prompt")
    assert sentinel.scan() == []
    text = stored(sentinel)
    assert "a later prompt" in text and "merger" not in text and secret not in text
