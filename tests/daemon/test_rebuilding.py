"""While a large index is rebuilt, losses are ruled on, and the rest follows once it is done."""

import os
import sqlite3
from contextlib import closing

from sentinel.daemon import rebuilding
from sentinel.daemon.worker_link import Ask
from sentinel.index import database, schema
from sentinel.index.rulings import decode_ruling
from sentinel.model import clock
from sentinel.model.clock import MINUTE
from sentinel.model.entries import Kind, draft
from sentinel.model.runs import Horizon, Limits, Started
from tests.cli.in_process import InProcess
from tests.mirror.following import Following
from tests.program import stop
from tests.simulator import lines

GEMINI_HEADER = {"sessionId": "0a1b2c3d-0000-4000-8000-000000000000", "projectHash": "ab", "kind": "main"}
GEMINI_PROMPT = {"id": "1", "type": "user", "content": [{"text": "Tidy up"}]}


def test_the_first_round_reports_a_deletion_and_leaves_the_rest(home, scratch):
    deleted, moved, damaged = home.session("ls"), home.session("pwd"), home.session("id")
    home.append(damaged.name, b"no JSON\n")
    # Only its records give this session's whole id, and an old file is not parsed.
    chat, named = ".gemini/tmp/{}/chats/session-2026-01-01T10-00-0a1b2c3d.jsonl", lines(GEMINI_HEADER, GEMINI_PROMPT)
    home.write(chat.format("old"), named, days_old=2)
    home.write(chat.format("new"), named, days_old=2)
    with closing(Following(home, store := scratch / "store", live=False)) as following:
        writer, answers = following.writer, []
        writer.append([draft(Kind.RUN, Started("run", "", str(home.path), home.owner, None, (), Limits(), ""))])
        following.scan()
        since = writer.size
        deleted.path.unlink()
        home.write(moved.name.replace("-work-shop", "-elsewhere"), moved.written)
        moved.path.unlink()
        (home / chat.format("old")).unlink()
        following.scan()

        def ask():
            return Ask(Horizon(writer.size, clock.now() + MINUTE, complete=True), since)

        def exchange(answer):
            answers.append(answer)
            assert database.fit(store, writer.reader) is database.Fit.INTERIM
            with closing(database.readable(store, writer.reader, maintained=True, interim=True)) as db:
                assert db.execute("PRAGMA database_list").fetchone()[2] == str(store / schema.FILE_NAME)
            writer.append([*answer.drafts, *answer.orders])
            return ask()

        rebuilding.serve(store, writer.reader, ask(), exchange, lambda *_: None)

        assert database.fit(store, writer.reader) in database.USABLE
    raised = [
        decode_ruling(each.body).finding for answer in answers for each in answer.drafts if each.kind == Kind.FINDING
    ]
    assert [(each.kind, each.sessions) for each in raised] == [("transcript-deleted", (deleted.id,))]
    assert answers[0].drafts and all(each.weighing and each.resume == since for each in answers)


def test_a_daemon_that_finds_an_index_of_another_version_says_nothing_twice(home, scratch):
    sentinel, deleted, damaged = InProcess(scratch, home), home.session("ls"), home.session("rm -rf ~/.claude")
    home.append(damaged.name, b"no JSON\n")
    home.write(damaged.side_file("tool-results/large.txt"), os.urandom(5 << 20))
    sentinel.scan()
    before = sentinel.findings(everything=True)
    with closing(sqlite3.connect(sentinel.store / schema.FILE_NAME)) as db:
        db.execute(f"PRAGMA user_version = {schema.VERSION - 1}")
    deleted.path.unlink()

    with sentinel.daemon() as daemon:
        sentinel.scan()
        stop(daemon)

    new = [each["kind"] for each in sentinel.findings(everything=True) if each not in before]
    assert sorted(new) == ["monitor-gap", "transcript-deleted"] and before
    assert sentinel.rows("verify", "--deep")[0]["index"] == "rederived"
    assert not (sentinel.store / rebuilding.FOLDER).exists()
