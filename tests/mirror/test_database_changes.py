"""The mirror reads a database's pages by itself. SQLite is the judge of what they hold."""

import json
import os
import random
import sqlite3
import struct
from contextlib import closing

import pytest

from sentinel.agents.opencode import OpenCode
from sentinel.mirror import follower
from sentinel.mirror.sqlite import cells
from sentinel.mirror.sqlite.pages import Pages, _checksum
from sentinel.mirror.sqlite.row_map import RowMap
from sentinel.model.clock import SECOND

DATABASE = ".local/share/opencode/opencode.db"
TABLES = """
CREATE TABLE session (id TEXT PRIMARY KEY, directory TEXT);
CREATE TABLE message (id TEXT PRIMARY KEY, session_id TEXT, time_created INTEGER, data TEXT);
CREATE TABLE part (id TEXT PRIMARY KEY, message_id TEXT, session_id TEXT, data TEXT);
"""


@pytest.fixture
def connect(home):
    opened = []

    def connect(*pragmas):
        path = home / DATABASE if opened else home.write(DATABASE, b"")
        opened.append(db := sqlite3.connect(path, timeout=0, isolation_level=None))
        db.executescript("".join(f"PRAGMA {each};" for each in (*pragmas, "synchronous = OFF")))
        db.executescript(TABLES if len(opened) == 1 else "")
        return db

    yield connect
    for db in opened:
        db.close()


def say(db, session, number, text):
    db.execute("INSERT OR IGNORE INTO session VALUES (?, '/work')", (f"ses_{session}",))
    row = (f"msg_{number:05}", f"ses_{session}", number, json.dumps({"text": text}))
    db.execute("INSERT OR REPLACE INTO message VALUES (?, ?, ?, ?)", row)


def by_sqlite(db):
    with closing(sqlite3.connect(":memory:")) as copy:
        for statement in db.iterdump():
            copy.execute(statement)
        return {f"{DATABASE}/{name}": b"".join(lines) for name, lines in OpenCode().export(copy)}


def change(db, chance):
    number, text = chance.randrange(300), chance.randbytes(chance.choice([5, 100, 900, 4000])).hex()
    match chance.choice([*"sssssskkudd", "session", "checkpoint", "vacuum"]):
        case "s":
            for offset in range(chance.randrange(12)):
                say(db, chance.randrange(6), number + offset, text)
        case "k":
            rows = [(text[:300], f"ses_{number % 6}", each - 2**40, each / 7) for each in range(number, number + 9)]
            db.executemany("INSERT OR REPLACE INTO notes VALUES (?, ?, ?, ?)", rows)
        case "u":  # of the same length, which changes nothing but the last overflow page
            edit = "substr(data, 1, length(data) - 3) || ? || '\"}'"
            db.execute(f"UPDATE message SET data = {edit} WHERE time_created % 9 = ?", (text[0], number % 9))
        case "d":
            db.execute("DELETE FROM message WHERE time_created BETWEEN ? AND ?", (number, number + 40))
            db.execute("DELETE FROM notes WHERE number % 5 = ?", (-(number % 5),))
        case "session":
            db.execute("DELETE FROM session WHERE id = ?", (f"ses_{number % 6}",))
        case "checkpoint":
            db.execute(f"PRAGMA wal_checkpoint({chance.choice(['PASSIVE', 'RESTART', 'TRUNCATE'])})")
        case "vacuum":
            db.execute("VACUUM")


@pytest.mark.parametrize(
    "pragmas",
    [
        ("page_size = 512", "journal_mode = WAL", "wal_autocheckpoint = 150"),
        ("page_size = 65536", "encoding = 'UTF-16be'", "journal_mode = WAL"),
        ("page_size = 1024", "auto_vacuum = FULL", "journal_mode = PERSIST"),
        ("journal_mode = DELETE",),
    ],
)
def test_the_mirror_agrees_with_sqlite_whatever_happens_while_it_reads(live, connect, monkeypatch, pragmas):
    db, chance, read = connect(*pragmas), random.Random(os.environ.get("SEED", 1)), Pages.read_checkpointed
    db.execute("CREATE TABLE notes (note, session_id, number, share, PRIMARY KEY (number, session_id)) WITHOUT ROWID")
    pending = []

    def read_beside_a_writer(pages, page):
        if pending and chance.random() < 0.2:
            change(db, pending.pop())
        return read(pages, page)

    monkeypatch.setattr(Pages, "read_checkpointed", read_beside_a_writer)
    monkeypatch.setattr("sentinel.mirror.databases._TICK_NS", 0)
    for _ in range(15):
        for _ in range(chance.randrange(6)):
            change(db, chance)
        pending += [chance] * 4
        live.scan()
        pending.clear()
        live.scan()
        assert not live.skips()
        expected, present = by_sqlite(db), live.present()
        assert present.keys() == expected.keys()
        assert all(present[name] == expected[name] for name in present if "unknown" not in name)
        assert all(present[name].count(b"\n") == expected[name].count(b"\n") for name in present)


@pytest.mark.parametrize("mode", ["WAL", "WAL, closed after each write", "WAL, cut after each write", "DELETE"])
def test_a_new_row_is_sealed_without_reading_the_others(live, connect, monkeypatch, mode):
    db = connect(f"journal_mode = {mode.partition(',')[0]}")
    db.execute("BEGIN")
    for number in range(3000):
        say(db, number // 10, number, "x" * 3000)
    db.execute("COMMIT")
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    live.scan()
    reads, read = [], Pages.read
    monkeypatch.setattr(Pages, "read", lambda pages, page: reads.append(page) or read(pages, page))
    monkeypatch.setattr("sentinel.mirror.databases._URGENT_SWEEP_BYTES", 1 << 10)
    monkeypatch.setattr("sentinel.mirror.databases._SWEEP_BYTES", 1 << 10)

    say(db, 7, 5000, "a brief word")
    if "cut" in mode:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    if "closed" in mode:
        db.close()
    live.ahead += 1_000_000
    live.hint(DATABASE)
    live.drain()

    assert b"a brief word" in live.present()[f"{DATABASE}/ses_7.jsonl"]
    assert len(set(reads)) < 700


def test_an_edit_of_the_file_itself_is_found(home, live, connect):
    db = connect("journal_mode = WAL")
    for number in range(600):
        say(db, number // 10, number, f"word{number}." + "x" * 3000)
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    live.restart()
    live.scan()
    with (home / DATABASE).open("r+b") as file:
        file.seek(file.read().index(b"word305."))
        file.write(b"WORD")
    live.hint(DATABASE)
    live.settle()
    assert b"WORD305." in live.present()[f"{DATABASE}/ses_30.jsonl"]


@pytest.mark.parametrize("mode", ["WAL", "DELETE"])
def test_what_is_not_committed_is_not_seen(live, connect, mode):
    db = connect(f"journal_mode = {mode}", "cache_size = 1")
    db.execute("PRAGMA synchronous = FULL")
    for number in range(40):
        say(db, 1, number, "kept" * 900)
    live.scan()
    before = live.files()
    db.execute("BEGIN")
    db.execute("UPDATE message SET data = replace(data, 'kept', 'gone')")
    live.hint(DATABASE)
    live.ahead += 1_000_000
    live.drain()
    assert live.files() == before
    db.execute("COMMIT")
    live.scan()
    assert b"kept" not in live.present()[f"{DATABASE}/ses_1.jsonl"]


def test_a_frame_that_sqlite_would_ignore_is_ignored(home, scanning, connect):
    db = connect("journal_mode = WAL")
    say(db, 1, 1, "first")
    say(db, 1, 1, "second")
    wal = home / f"{DATABASE}-wal"
    wal.write_bytes(wal.read_bytes().replace(b"second", b"forged"))
    scanning.scan()
    assert b"first" in scanning.data()
    assert b"forged" not in scanning.data()


def test_a_damaged_page_keeps_no_other_session_from_being_sealed(home, scanning, connect):
    db = connect()
    for number in range(30):
        say(db, number, number, f"word{number}." + "x" * 3000)
    with (home / DATABASE).open("r+b") as file:
        file.seek(file.read().index(b"word9.") // 4096 * 4096)
        file.write(b"\xff")
    scanning.scan()
    assert b"word29." in scanning.data()
    assert "malformed" in scanning.skips()[DATABASE]


def test_a_counter_that_runs_costs_the_store_nothing(live, connect):
    db = connect()
    db.executescript("CREATE TABLE heartbeat (host, beats); INSERT INTO heartbeat VALUES ('devbox', 0)")
    live.scan()
    before = live.files()
    db.execute("UPDATE heartbeat SET beats = beats + 1")
    live.scan()
    assert live.files() == before != []


def test_pages_that_are_read_torn_are_not_called_damaged(live, connect, monkeypatch):
    db, read = connect(), Pages.read_checkpointed
    say(db, 1, 1, "first")

    def torn(pages, page):
        say(db, 1, 2, os.urandom(8).hex())
        return read(pages, page) if page == 1 else bytes(pages.size)

    with monkeypatch.context() as patch:
        patch.setattr(Pages, "read_checkpointed", torn)
        live.mirror.rescan()
        live.drain()
    assert not live.skips()
    live.settle()
    assert live.present() == by_sqlite(db)


@pytest.mark.parametrize("mode", ["WAL", "DELETE"])
def test_a_row_that_comes_and_goes_while_the_file_is_mapped_is_sealed(live, connect, monkeypatch, mode):
    db, learn, learnt = connect(f"journal_mode = {mode}"), RowMap._learn, []
    for number in range(40):
        say(db, number // 10, number, "x" * 3000)

    def learn_beside_a_writer(*given):
        learnt.append(given)
        if len(learnt) == 20:
            say(db, 1, 100, "a brief word")
            say(db, 9, 101, "a brief session")
        elif len(learnt) == 30:
            db.executescript("DELETE FROM message WHERE data LIKE '%brief%'; DELETE FROM session WHERE id = 'ses_9'")
        elif len(learnt) == 35:
            say(db, 2, 102, "a lasting word")
        learn(*given)

    monkeypatch.setattr(RowMap, "_learn", learn_beside_a_writer)
    monkeypatch.setattr("sentinel.mirror.databases._REST", 0)
    monkeypatch.setattr("sentinel.mirror.databases._TURN_SECONDS", 0)
    live.scan()
    assert live.present() == by_sqlite(db)
    assert b"a brief word" in live.generations(f"{DATABASE}/ses_1.jsonl")[0]
    assert b"a brief session" in live.generations(f"{DATABASE}/ses_9.jsonl")[0]
    assert len(live.generations(f"{DATABASE}/ses_2.jsonl")) == 1


@pytest.mark.parametrize(
    "sql",
    [
        'CREATE TABLE "É" ("É", "é"); CREATE TABLE "é" (a)',
        "CREATE TABLE t (a COLLATE theirs CHECK (of_theirs(a)), b AS (also_theirs(a)) STORED)",
        'CREATE TABLE "excerpt 0" (a)',
        "ANALYZE",
    ],
)
def test_an_odd_table_keeps_no_session_from_being_sealed(scanning, connect, sql):
    db = connect()
    db.create_collation("theirs", lambda *_: 0)
    for name in ("of_theirs", "also_theirs"):
        db.create_function(name, 1, str, deterministic=True)
    say(db, 1, 1, "said")
    db.executescript(sql)
    scanning.scan()
    assert not scanning.skips()
    assert b"said" in scanning.data()


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16le"])
def test_values_and_added_columns_read_as_in_sqlite(scanning, connect, encoding):
    db = connect(f"encoding = '{encoding}'", "page_size = 512", "auto_vacuum = INCREMENTAL")
    db.execute("CREATE TABLE plain (id INTEGER PRIMARY KEY, value)")
    db.execute("CREATE TABLE keyed (value, id, PRIMARY KEY (id DESC)) WITHOUT ROWID")
    values = [None, 0, 1, -1, 2**23, -(2**47), 2**63 - 1, 0.1, "", "é😀" * 700, b"\0\xff" * 900]
    for table in ("plain", "keyed"):
        db.executemany(f"INSERT INTO {table} (id, value) VALUES (?, ?)", enumerate(values, -3))
        for number, default in enumerate(["'it''s'", "-5", "+1.5", "x'00ff'", "true", "NULL"]):
            db.execute(f"ALTER TABLE {table} ADD COLUMN added{number} DEFAULT {default}")
    scanning.scan()
    expected = {f"{DATABASE}/{name}": b"".join(lines) for name, lines in OpenCode().export(db)}
    assert len(expected) == 2
    for name, data in scanning.present().items():
        assert list(map(json.loads, data.splitlines())) == list(map(json.loads, expected.pop(name).splitlines()))
    assert not expected


def test_rows_that_move_under_unchanged_parents_are_not_called_lost(live, connect, monkeypatch):
    """VACUUM numbers the rows of a table with no index afresh."""
    db = connect()
    db.executescript("DROP TABLE message; CREATE TABLE message (id, session_id, time_created, data)")
    for number in range(1000, 1600):
        say(db, number, number, "x" * 1500)
    live.scan()
    monkeypatch.setattr("sentinel.mirror.sqlite.row_map.RowMap.likely_pages", lambda rows: list(rows._branches)[:1])
    db.executescript("DELETE FROM message WHERE rowid = 1; VACUUM")
    live.scan()
    assert [path for path, _, generations in live.files() if generations[1:]] == [f"{DATABASE}/ses_1000.jsonl"]


def test_a_huge_row_is_refused_and_costs_no_other_session(scanning, connect, monkeypatch):
    monkeypatch.setattr(cells, "MAX_RECORD", 100_000)
    db = connect()
    for session in (1, 2):
        say(db, session, session, "said")
    scanning.scan()
    before = scanning.generations(f"{DATABASE}/ses_1.jsonl")
    say(db, 1, 3, "x" * 200_000)
    say(db, 2, 4, "later")
    scanning.scan()
    assert "a row of `message` is larger than" in scanning.skips()[DATABASE]
    assert scanning.generations(f"{DATABASE}/ses_1.jsonl") == before
    assert b"later" in scanning.data()


def test_terabytes_of_holes_in_the_file_or_its_wal_cost_nothing(home, scanning, connect):
    db = connect()
    say(db, 1, 1, "said")
    header = struct.pack(">IIIIII", 0x377F0683, 3007000, 4096, 0, 0, 0)  # a hole's frames have this salt too
    wal = home.write(f"{DATABASE}-wal", header + struct.pack(">II", *_checksum(">", header, (0, 0))))
    for path in (wal, home / DATABASE):
        os.truncate(path, 1 << 40)
    scanning.scan()
    assert b"said" in scanning.data()

    with (home / DATABASE).open("r+b") as file:
        os.pwrite(file.fileno(), b"\xff" * 4, 28)
    scanning.scan()
    assert "pages" in scanning.skips()[DATABASE]
    assert len(scanning.present()) == 1


def test_a_session_is_half_read_until_its_new_version_is_whole(connect, live, monkeypatch):
    """Otherwise the rows that are yet to be sealed would be judged as lost."""
    db = connect("journal_mode = WAL")
    for number in range(3):
        say(db, 1, number, "first")
    live.scan()
    before = live.present()
    say(db, 1, 1, "second")
    for limit in ("_STEP_SECONDS", "_SHORT_STEP_SECONDS"):  # as on a machine so busy that each step does one thing
        monkeypatch.setattr(follower, limit, 0)
    live.ahead += SECOND
    live.hint(DATABASE)
    were_half_read = []
    while live.mirror.busy:
        live.step()
        if live.present() not in (before, by_sqlite(db)):
            were_half_read.append(len(live.mirror.half_read))
    assert set(were_half_read) == {1}
    assert (live.present(), live.mirror.half_read) == (by_sqlite(db), ())
