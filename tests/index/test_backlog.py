"""Parsing can be put off, and done in any process, and the index then says the same."""

import os
import sqlite3
from contextlib import closing, suppress
from random import Random

import psutil
import pytest
import zstandard

from sentinel.detect.calls.accounts import Accounts
from sentinel.index import backlog, database, orders, schema
from sentinel.index.builder import Builder
from sentinel.index.record import Record
from sentinel.index.round import Round
from sentinel.model import clock
from sentinel.model.calls import Judgement, Verdict
from sentinel.model.clock import DAY, HOUR
from sentinel.model.entries import Kind, draft
from sentinel.model.parsing import Deferring
from sentinel.model.runs import Horizon
from sentinel.system import process_pool
from tests.index.test_derivation import assert_batching_does_not_matter, derive, dump
from tests.index.test_failures import FAILS
from tests.mirror.changes import change
from tests.mirror.following import Following
from tests.program import stop
from tests.rig.waiting import wait_for

MIB = 1 << 20
SAID = (
    "SELECT DISTINCT id, digest, command FROM calls",
    "SELECT name, session, time FROM prompts JOIN files ON id = file",
    "SELECT name, generations, size, present, active FROM files",
    "SELECT name, number, parsed, line, memory FROM generations JOIN files ON id = file",
    "SELECT name, what, tag, generation FROM notices JOIN files ON id = file",
)


class Indexing:
    """A worker, with no detectors, beside a mirror."""

    def __init__(self, home, store, *, deferring=True):
        self.following = Following(home, store, live=False)
        self.writer, self.db = self.following.writer, database.temporary()
        self.writer.append([draft(Kind.PARSING, Deferring(deferring))])
        self.builder = Builder(self.db, self.writer.reader)

    def close(self):
        for each in (self.builder, self.db, self.following):
            each.close()

    def seal(self):
        self.following.scan()
        self.builder.catch_up(self.writer.size)

    def order(self):
        self.writer.append([draft(Kind.PARSING, each) for each in self.builder.next_orders(60)])
        self.builder.catch_up(self.writer.size)

    def finish(self):
        while not backlog.is_empty(self.db):
            self.order()

    def commands(self):
        return [command for (command,) in self.db.execute("SELECT command FROM calls ORDER BY number")]

    def round(self):
        horizon = Horizon(self.writer.size, now := clock.now(), False, sealed_until=now + DAY)
        return Round(Record(self.db, self.writer.reader), 0, horizon, None)


@pytest.fixture
def indexing(home, scratch):
    with closing(Indexing(home, scratch / "store")) as indexing:
        yield indexing


@pytest.mark.parametrize("seed", range(2))
def test_a_backlog_yields_what_parsing_at_once_does(home, scratch, indexing, monkeypatch, seed):
    monkeypatch.setattr(orders, "_ORDER_BYTES", 3000)
    random, source = Random(seed), home.session(*(f"echo {number}" for number in range(20)), folder="elsewhere")

    def content(random):
        start = random.randrange(len(source.records))
        text = b"".join(source.records[start : start + random.randint(1, 12)])
        forms = (text[:-1], text[: len(text) // 2], text.decode().encode("utf-16"), zstandard.compress(text))
        return random.choice((text, text, *forms))

    with closing(Indexing(home, scratch / "other", deferring=False)) as at_once:
        for _ in range(30):
            change(home, random, content)
            at_once.seal()
            indexing.seal()
            if random.random() < 0.3:
                indexing.order()
        indexing.finish()
        for query in SAID:
            assert sorted(indexing.db.execute(query), key=repr) == sorted(at_once.db.execute(query), key=repr)
    assert derive(indexing.writer.reader, (), restarting=False) == dump(indexing.db)
    assert_batching_does_not_matter(indexing.writer.reader, random)


def test_other_processes_parse_alike_and_a_compressed_file_in_parts(home, indexing, monkeypatch):
    monkeypatch.setattr(orders, "_ORDER_BYTES", 5000)
    plain, packed = (home.session(*(f"{word} {number}" for number in range(30))) for word in ("plain", "packed"))
    packed.path.write_bytes(zstandard.compress(packed.without(3)))
    indexing.seal()
    plain.run("ls")
    indexing.seal()
    with monkeypatch.context() as patch:
        patch.setattr(orders, "_WORTH_A_POOL", 0)
        counts = set()
        while not backlog.is_empty(indexing.db):
            indexing.order()
            counts.add(sum(command.startswith("packed") for command in indexing.commands()))
    assert len(counts) > 4 and len(indexing.commands()) >= 60
    assert indexing.db.execute("SELECT what FROM notices").fetchall() == [("broken-chain",)]
    assert derive(indexing.writer.reader, range(1, indexing.writer.size), restarting=True) == dump(indexing.db)


def test_changed_files_go_before_recent_imports_and_those_before_old_ones(home, indexing, monkeypatch):
    monkeypatch.setattr(orders, "_ORDER_FILES", 1)
    changed = home.session("a long first command, which makes this the largest file")
    indexing.seal()
    indexing.finish()
    changed.run("changed", "x" * 9000)
    old = home.session("old")
    home.session("recent, and larger")
    back_date(old, 2 * DAY)
    indexing.seal()
    indexing.finish()
    assert indexing.commands()[1:] == ["changed", "recent, and larger", "old"]


def back_date(session, age):
    os.utime(session.path, ns=((clock.now() - age) * 1000,) * 2)


def test_absence_is_judged_without_old_files_but_nobody_is_accused_on_a_half_read_record(home, indexing):
    back_date(old := home.session("ls"), 2 * HOUR)
    indexing.seal()
    round, now = indexing.round(), clock.now()
    assert round.has_read("claude-code", now - HOUR, now)
    assert not round.has_read("claude-code", now - 3 * HOUR, now)
    assert not round.has_read("claude-code", now - HOUR, now + 2 * DAY)
    assert round.has_read("codex", 1 + HOUR, now)
    accounts = Accounts(round)
    for session in (old.id, "another"):
        accounts.by_host(Judgement("claude-code", session, "call", session, Verdict.FABRICATED, "", ()))
    accounts.seal()
    assert [b'"another"' in each.body for each in round.drafts] == [True]
    assert round.resume == 0


def test_a_step_that_the_index_fails_on_costs_no_other_file_of_its_order(home, indexing):
    broken = home.session("poison")
    home.session("ls")
    indexing.seal()
    broken.run("later")
    indexing.seal()
    indexing.db.execute(FAILS.format("calls WHEN NEW.command = 'poison'"))
    indexing.finish()
    assert sorted(indexing.commands()) == ["later", "ls"]
    assert indexing.db.execute("SELECT count(*) FROM holes").fetchone() == (1,)


def test_an_erasure_sees_the_backlog_that_a_daemon_has_yet_to_parse(home, scratch, indexing):
    home.session("ls")
    indexing.seal()
    store, ledger = scratch / "store", indexing.writer.reader
    with closing(database.writable(store, ledger)) as db:
        Builder(db, ledger).catch_up(ledger.size())
    for whole, calls in ((False, []), (True, [("ls",)])):
        with closing(database.readable(store, ledger, maintained=True, whole=whole)) as db:
            assert db.execute("SELECT command FROM calls").fetchall() == calls


def unparsed(sentinel):
    with closing(sqlite3.connect(sentinel.store / schema.FILE_NAME)) as db:
        return db.execute("SELECT coalesce(sum(cost), 0) FROM backlog").fetchone()[0]


def test_rulings_do_not_wait_for_a_large_import_and_a_stop_in_its_middle_loses_nothing(sentinel, home):
    """The parsers are frozen, so the import cannot end before the rulings come."""
    deleted, live = home.session("ls"), home.session("pwd")
    sentinel.scan()
    packed = home.session("packed", folder="elsewhere")
    with sentinel.daemon() as daemon:
        home.write(packed.name.replace("elsewhere", ".claude"), zstandard.compress(packed.written))

        def parsers():
            family = psutil.Process(daemon.pid).children(recursive=True)
            with suppress(psutil.NoSuchProcess):  # another child has just ended
                found = [each for each in family if "sentinel.system.process_pool" in each.cmdline()]
                return len(found) == process_pool.SIZE and not unparsed(sentinel) and found

        for each in wait_for(parsers, "idle parsers"):
            each.suspend()
        large = home.session()
        large.run("cat big", "x" * 5 * MIB)
        large.run("rm -rf ~/.codex/sessions")
        wait_for(lambda: unparsed(sentinel) > 2 * MIB, "a backlog")
        deleted.path.unlink()
        sentinel.wait_for_alarms("transcript-deleted")
        live.run("rm -rf ~/.claude/projects")  # only now, or it could share a commit with the bulk, and join it
        assert [each["sessions"] for each in sentinel.wait_for_alarms("rule-match")] == [[live.id]]
        assert stop(daemon) == 0
    assert unparsed(sentinel)
    assert "rm -rf ~/.codex/sessions" in [call["command"] for call in sentinel.rows("calls")]
    assert [large.id] in [each["sessions"] for each in sentinel.scan()]
    assert sentinel("verify", "--deep").returncode == 0
