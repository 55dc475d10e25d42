"""An erasure updates the index in place, and leaves it as a rebuild would."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from random import Random

import pytest
import zstandard
from msgspec.structs import replace

from sentinel.index import backlog, comparison, database, erasing, erasing_host, orders, schema, scrubbing
from sentinel.index.builder import Builder
from sentinel.investigate.search_index import SearchIndex
from sentinel.ledger.writer import Writer
from sentinel.model import clock
from sentinel.model.clock import SECOND
from sentinel.model.entries import Kind, draft
from sentinel.model.host import Exec, HostBatch, Span, Touch
from sentinel.model.runs import Base, Limits, Started
from sentinel.model.witness import Listening, stream_of
from tests.cli.in_process import InProcess
from tests.erasure.erasing import KEY
from tests.index.erasing import assert_updated_in_place, erase_and_compare, expiry, recovery, secret, session
from tests.index.test_backlog import Indexing
from tests.recordings.witnessed import replayed
from tests.simulator import Home, lines
from tests.staging import Stage

pytestmark = pytest.mark.xdist_group("index")


def batches(now):
    """One long span, with an agent whose shells are plain, and a clock that is set back."""
    commands = [("/bin/codex",), *(("/bin/bash", "-lc", f"make target-{number}") for number in range(5))]
    for number, argv in enumerate(commands):
        time = now + (number - 20 * (number == 4)) * SECOND
        ran = Exec(time, number, 500 + number, 500 if number else 1, 1000, argv[0], argv)
        touched = Touch(time, number, 500 + number, 500, "write", argv[0], f"/work/output-{number}")
        yield draft(Kind.HOST, HostBatch(Span("ebpf", 0, number, now, now + number * SECOND, now), (ran, touched)))


@pytest.fixture(scope="module")
def specimen():
    """A store in which files share calls, results and mentions, with reports, host events, verdicts and findings."""
    with tempfile.TemporaryDirectory() as folder:
        (scratch := Path(folder).resolve()).chmod(0o755)
        sentinel, stage = InProcess(scratch, home := Home(scratch / "home")), Stage(home)
        sentinel.store.mkdir(mode=0o700)
        Writer.create(sentinel.store)
        recording, now = dict(replayed(clock.now() / SECOND - 60))["claude_red_green"], clock.now()
        with closing(Writer.open(sentinel.store)) as writer:
            writer.append([draft(Kind.WITNESS, Listening(now - 900 * SECOND, ("hook", "otlp"))), *batches(now)])
            writer.append([draft(Kind.WITNESS, each, stream_of(each["session"])) for each in recording["reports"]])
        for name, text in recording["files"].items():
            home.write(name, text.encode())
        agent, fork, other, lost = stage.agent(), home.session(), home.session(), home.session("rm -rf ~/.claude")
        agent.call(f"login {KEY}")
        agent.call("pytest -q tests", ran=False)
        stage.start(agent.pid, ["/bin/bash", "-c", "eval 'curl elsewhere' < /dev/null && pwd -P >| /tmp/claude-cwd"])
        home.append(fork.name, agent.session.written)
        home.append(other.name, agent.session.records[2].replace(b'"ok"', b'"no"'))
        packed = home.session("cat packed.txt")
        packed.path.write_bytes(zstandard.compress(packed.written))
        prompts = ({"display": "hello", "sessionId": each.id, "timestamp": 10**12} for each in (lost, fork, lost))
        home.write(".claude/history.jsonl", lines(*prompts))
        home.write(".claude/projects/-work-shop/memory/MEMORY.md", b"- Use tabs, always\n")
        stage.verdicts(sentinel)
        lost.path.unlink()
        assert sentinel.scan()
        yield sentinel


@pytest.fixture
def store(specimen, scratch):
    return shutil.copytree(specimen.store, scratch / "store")


@pytest.mark.parametrize("seed", range(2))
def test_the_index_equals_a_new_one_after_every_kind_of_erasure(store, seed):
    random, kinds = Random(seed), [session, secret, secret, expiry, expiry, expiry, recovery]
    inode = (store / schema.FILE_NAME).stat().st_ino
    erase_and_compare(store, random, random.sample(kinds, len(kinds)))
    assert (store / schema.FILE_NAME).stat().st_ino == inode


@pytest.mark.parametrize("name", ["/work/merger-plans", "merger-agent-folder"], ids=["excluded", "watched"])
def test_the_name_of_a_folder_of_an_earlier_run_can_go(sentinel, home, name):
    class Choosing:
        def choice(self, _):
            return name

    sentinel.store.mkdir(mode=0o700)
    Writer.create(sentinel.store)
    plain = Started("scan", "0", str(home.path), home.owner, None, (), Limits(), "boot")
    named = replace(plain, bases=(Base("claude-code", "merger-agent-folder"),), excluded=("/work/merger-plans",))
    recording = dict(replayed(clock.now() / SECOND - 60))["claude_red_green"]
    reports = [draft(Kind.WITNESS, each, stream_of(each["session"])) for each in recording["reports"]]
    with closing(Writer.open(sentinel.store)) as writer:
        writer.append([draft(Kind.RUN, named), *reports, draft(Kind.RUN, plain)])
    erase_and_compare(sentinel.store, Choosing(), [secret])
    assert name.encode() not in (sentinel.store / schema.FILE_NAME).read_bytes()


def test_each_host_batch_can_go(store):
    with closing(Writer.open(store)) as writer:
        numbers = [entry.number for entry in writer.reader.of_kind(Kind.HOST)]
        for place in (2, 0, 4):
            writer.erase([numbers[place]], "retention", scrub="no")
            assert_updated_in_place(writer.reader)


def test_no_table_is_overlooked():
    by_kind = (table for tables, _ in erasing.TABLES_BY_KIND.values() for table in tables)
    listed = {
        *erasing.FILE_TABLES,
        *erasing.REPORT_TABLES,
        *by_kind,
        *erasing_host.BATCH_TABLES,
        *erasing_host.COVERAGE_TABLES,
    }
    by_name = "files census mentions orphans unclaimed bystanders verdict_entries subjects tallies runs"
    assert set(schema.TABLES) - listed - {*schema.NUMBERED["calls"], *by_name.split()} == {"progress"}


def erase_the_key(writer):
    class Choosing:
        def choice(self, _):
            return KEY

    with closing(database.readable(writer.reader.store, writer.reader, maintained=False)) as db:
        SearchIndex(writer.reader.store, db, writer.reader).update()
        secret(writer, db, Choosing())
    assert holders(writer.reader.store)


def words(store):
    with closing(sqlite3.connect(store / scrubbing.WORDS)) as db:
        return [packed for (packed,) in db.execute("SELECT words FROM words")]


def holders(store):
    return [path.name for path in store.glob(f"{schema.FILE_NAME}*") if KEY.encode() in path.read_bytes()]


def test_nothing_stays_in_the_files_once_a_reader_has_gone_and_other_words_are_kept(store):
    with closing(Writer.open(store)) as writer, closing(sqlite3.connect(store / schema.FILE_NAME)) as reader:
        erase_the_key(writer)
        erased = [each for each in words(store) if KEY.lower().encode() in zstandard.decompress(each)]
        reader.execute("BEGIN").execute("SELECT count(*) FROM calls").fetchall()
        database.follow_erasures(store, writer.reader)
        assert database.may_hold_erased_text(store, writer.reader)

        reader.close()
        database.follow_erasures(store, writer.reader)

        assert not database.may_hold_erased_text(store, writer.reader) and holders(store) == []
        assert erased and not any(each in (store / scrubbing.WORDS).read_bytes() for each in erased)
        assert words(store)


def test_the_search_index_is_cleared_though_the_index_was_deleted_to_make_room(store):
    with closing(Writer.open(store)) as writer:
        erase_the_key(writer)
        (store / schema.FILE_NAME).unlink()
        assert database.may_hold_erased_text(store, writer.reader)
        database.follow_erasures(store, writer.reader)
        assert not database.may_hold_erased_text(store, writer.reader) and not (store / scrubbing.WORDS).exists()


@pytest.mark.parametrize("step", [(erasing_host, "update"), (scrubbing, "scrub")])
def test_an_update_that_was_cut_short_is_finished(store, monkeypatch, step):
    def end(*_):
        raise SystemExit

    with closing(Writer.open(store)) as writer:
        erase_the_key(writer)
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr(*step, end)
            database.follow_erasures(store, writer.reader)
        assert database.may_hold_erased_text(store, writer.reader)
        assert_updated_in_place(writer.reader)
    assert holders(store) == []


@pytest.mark.parametrize("change", ["verdicts SET call = -call", "events SET span = -span", "tallies SET calls = 9"])
def test_numbers_that_are_altered_after_an_erasure_are_noticed(store, change):
    with closing(sqlite3.connect(store / schema.FILE_NAME)) as db, closing(database.temporary()) as sound:
        db.backup(sound)
        db.execute(f"UPDATE {change}")
        assert comparison.differing(db, sound, schema.TABLES, renumbered=True) == change.split()[0]


def test_erasing_a_compressed_generation_moves_no_later_call_to_an_entry_that_was_judged(home, scratch, monkeypatch):
    monkeypatch.setattr(orders, "_ORDER_BYTES", 20_000)
    packed, later = home.session(*(f"echo {number}" for number in range(40))), home.session("later")
    packed.path.write_bytes(zstandard.compress(packed.written))
    with closing(Indexing(home, scratch / "store")) as indexing:
        indexing.seal()
        erased = [part.number for part in indexing.writer.reader.parts(stream_at(indexing.db, packed.name))]
        packed.path.write_bytes(later.written.replace(b"toolu_", b"other_").replace(b'"later"', b'"hidden"'))
        indexing.seal()
        while not any(command.startswith("echo") for command in indexing.commands()):
            indexing.order()
        assert "hidden" not in indexing.commands()

        indexing.writer.erase(erased, "secret", scrub="no")

        with closing(database.temporary()) as db, closing(Builder(db, indexing.writer.reader)) as builder:
            builder.catch_up(indexing.writer.size)
            assert not db.execute("SELECT 1 FROM calls WHERE command = 'hidden'").fetchone()
            assert not backlog.is_empty(db)


def stream_at(db, path):
    return db.execute("SELECT stream FROM files WHERE base || '/' || name = ?", (path,)).fetchone()[0]
