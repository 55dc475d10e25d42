"""The index is a function of the ledger."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from random import Random

import pytest
import zstandard

from sentinel.api.requests import Verify
from sentinel.api.verification import verify_store
from sentinel.config.store import Store
from sentinel.index import database, file_counts, schema
from sentinel.index.builder import Builder
from sentinel.ledger.reader import Reader
from sentinel.model.memory import GLOBAL, PROJECT, VAULT
from sentinel.model.views import AgentView
from tests.mirror.changes import change
from tests.mirror.following import Following
from tests.program import Sentinel
from tests.simulator import Home, lines

pytestmark = pytest.mark.xdist_group("index")


def dump(db):
    return {table: sorted(db.execute(f"SELECT * FROM {table}"), key=repr) for table in schema.TABLES}


def derive(ledger, sizes, *, restarting):
    with closing(database.temporary()) as db:
        builder = Builder(db, ledger)
        for size in (*sizes, ledger.size()):
            builder = Builder(db, ledger) if restarting else builder
            builder.catch_up(size)
        return dump(db)


def assert_batching_does_not_matter(ledger, random):
    whole, size = derive(ledger, (), restarting=False), ledger.size()
    assert whole["calls"]
    for sizes in (range(1, size), sorted(random.sample(range(1, size), size // 5))):
        for restarting in (False, True):
            assert derive(ledger, sizes, restarting=restarting) == whole


@pytest.mark.parametrize("seed", range(8))
def test_the_index_is_the_same_however_the_entries_were_batched(home, scratch, seed):
    random, source = Random(seed), home.session(*(f"echo {number}" for number in range(20)), folder="elsewhere")

    def content(random):
        start = random.randrange(len(source.records))
        text = b"".join(source.records[start : start + random.randint(1, 6)])
        forms = (text[:-1], text[: len(text) // 2], b"\0\0" + text, text.decode().encode("utf-16"), text[:2])
        return random.choice((text, text, text, text, zstandard.compress(text), *forms))

    with closing(Following(home, scratch / "store", live=seed % 2)) as following:
        following.scan()
        for _ in range(60):
            following.hint(*change(home, random, content))
            following.settle()
        assert_batching_does_not_matter(following.writer.reader, random)


def test_a_file_rewritten_after_an_interrupted_import_is_indexed_alike(home, scratch):
    session = home.session("ls", "pwd")
    session.run("cat big", "x" * (9 << 20))
    home.write(session.name, session.without(1))
    with closing(Following(home, scratch / "store", live=False)) as following:
        while not following.data():
            following.step()
        following.restart(cleanly=False)
        home.write(session.name, session.records[0])
        following.scan()
        assert_batching_does_not_matter(following.writer.reader, Random(0))


@pytest.fixture(scope="module")
def specimen():
    """A store that has calls, copies, findings and skips."""
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder).resolve()
        scratch.chmod(0o755)
        home = Home(scratch / "home")
        sentinel, kept, lost, fork = Sentinel(scratch, home), home.session("ls"), home.session("pwd"), home.session()
        home.append(fork.name, kept.written + lost.records[2].replace(b"toolu_", b"other_"))
        home.write(".claude/history.jsonl", lines({"display": "hello", "sessionId": "gone", "timestamp": 10**12}))
        home.link(".claude/projects/loop", "loop")
        sentinel.scan()
        lost.path.unlink()
        assert sentinel.scan()
        yield sentinel


@pytest.fixture
def copy(specimen, sentinel):
    shutil.copytree(specimen.store, sentinel.store)
    sentinel.home = specimen.home
    return sentinel


def altered(value):
    return 1 if value is None else value + {int: 1001, str: "x", bytes: b" "}[type(value)]


def tamperings(db, random):
    """For each table: dropping a row, adding one, and altering each of its columns."""
    for table in schema.TABLES:
        columns = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
        rows = db.execute(f"SELECT * FROM {table}").fetchall()
        values = random.choice(rows) if rows else [None] * len(columns)
        that_row = " AND ".join(f'"{column}" IS ?' for column in columns)
        yield f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", [*map(altered, values)]
        if rows:
            yield f"DELETE FROM {table} WHERE {that_row}", values
            for column, value in zip(columns, values, strict=True):
                yield f'UPDATE {table} SET "{column}" = ? WHERE {that_row}', [altered(value), *values]


def test_altering_dropping_or_adding_any_row_fails_a_deep_verify(copy):
    path, store = copy.store / schema.FILE_NAME, Store.at(copy.store)
    assert verify_store(store, Verify(True, None, None)).index == "rederived"
    with closing(sqlite3.connect(path)) as db, closing(sqlite3.connect(":memory:")) as original:
        db.execute("PRAGMA synchronous = OFF")
        db.backup(original)
        for statement, values in tamperings(original, Random(0)):
            with db:
                assert db.execute(statement, values).rowcount == 1
            assert verify_store(store, Verify(True, None, None)).state == "tampered", statement
            original.backup(db)


@pytest.mark.parametrize("failure", [TypeError, KeyError, sqlite3.IntegrityError])
def test_a_failure_to_derive_accuses_nobody_and_hides_no_tampering(copy, monkeypatch, failure):
    def fail(*_):
        raise failure("a fault of the indexer")

    monkeypatch.setattr(Builder, "_add", fail)
    with pytest.raises(failure):
        verify_store(Store.at(copy.store), Verify(True, None, None))

    with closing(sqlite3.connect(copy.store / "ledger.db")) as db, db:
        (last,) = db.execute("SELECT max(entry) FROM bodies").fetchone()
        db.execute("UPDATE bodies SET salt = zeroblob(16) WHERE entry = ?", (last,))
    assert f"entry {last} " in verify_store(Store.at(copy.store), Verify(True, None, None)).problem


def test_tampering_that_the_indexer_meets_first_is_still_the_ledgers(copy):
    with closing(sqlite3.connect(copy.store / "ledger.db")) as db, db:
        (first,) = db.execute("SELECT min(number) FROM entries WHERE kind = 5").fetchone()
        db.execute("UPDATE bodies SET salt = zeroblob(16) WHERE entry = ?", (first,))
    assert f"entry {first} " in verify_store(Store.at(copy.store), Verify(True, None, None)).problem


def test_the_census_is_what_counting_every_file_gives(specimen):
    counted = (
        "SELECT agent, count(DISTINCT session), count(*) FROM files"
        " WHERE role != 'state' AND agent NOT IN (?, ?, ?) GROUP BY 1 ORDER BY 1"
    )
    with closing(sqlite3.connect(specimen.store / schema.FILE_NAME)) as db:
        expected = [AgentView(*row) for row in db.execute(counted, (GLOBAL, PROJECT, VAULT))]
        assert list(file_counts.agents(db)) == expected != []


def test_a_hidden_finding_fails_a_plain_verify(copy):
    with closing(sqlite3.connect(copy.store / schema.FILE_NAME)) as db, db:
        db.execute("UPDATE findings SET severity = 'info'")
    done = copy("verify")
    assert (done.returncode, "`findings` differs" in done.stdout) == (2, True)


def test_a_scan_says_that_it_rebuilt_a_damaged_index(specimen, copy):
    (copy.store / schema.FILE_NAME).write_bytes(b"not a database" * 1000)
    assert "was rebuilt from the ledger" in copy("scan").stderr
    assert copy.findings() == specimen.findings()


def test_an_index_of_another_version_is_rebuilt_with_no_accusation(specimen, copy):
    with closing(sqlite3.connect(copy.store / schema.FILE_NAME)) as db:
        db.executescript(f"DROP TABLE calls; PRAGMA user_version = {schema.VERSION + 1}")
    assert copy("verify", "--deep").returncode == 0
    assert copy.scan() == specimen.findings()
    assert copy.rows("calls") == specimen.rows("calls")
    with closing(Reader.open(copy.store)) as ledger:
        assert database.fit(copy.store, ledger) is database.Fit.CURRENT
