"""Clearing a file behind SQLite's back changes nothing that SQLite reads, whatever the file is like."""

import os
import random
import shutil
import sqlite3
import struct
from contextlib import closing

import pytest

from sentinel.ledger.reader import Reader
from sentinel.ledger.unused_bytes import Pages
from sentinel.ledger.writer import Writer
from sentinel.model.entries import Draft, Kind, new_stream
from sentinel.model.errors import Tampered

GONE = b"<erased>"


def patch(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def clear(path, roots):
    with path.open("r+b") as file:
        pages = Pages(file.fileno(), lambda: None)
        pages.clear_unused(roots)
        pages.release_free()


def churned(path, page_size=4096, reserved=0):
    """A table from which rows of every size were deleted. Returns those that are left."""
    with closing(sqlite3.connect(path)) as db:
        db.executescript(f"PRAGMA page_size = {page_size}; PRAGMA user_version = 1")
    if reserved:
        patch(path, 20, bytes([reserved]))
        patch(path, 105, struct.pack(">H", page_size - reserved))
    chance, kept = random.Random(1), {}
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript("PRAGMA secure_delete = OFF; CREATE TABLE t (id INTEGER PRIMARY KEY, data)")
        for _ in range(3):
            doomed = []
            for _ in range(150):
                key, size = chance.getrandbits(64) - 2**63, int(2 ** chance.uniform(3, 17))
                if chance.random() < 0.5:
                    doomed.append((key,))
                else:
                    kept[key] = chance.randbytes(size)
                db.execute("INSERT INTO t VALUES (?, ?)", (key, kept.get(key) or GONE * (size // 8)))
            db.executemany("DELETE FROM t WHERE id = ?", doomed)
    return kept


@pytest.mark.parametrize(("page_size", "reserved"), [(4096, 0), (4096, 12), (512, 0), (65536, 0)])
def test_every_row_stays_and_no_deleted_one_does(tmp_path, page_size, reserved):
    kept = churned(path := tmp_path / "db", page_size, reserved)
    assert GONE in path.read_bytes()

    clear(path, [2])

    assert GONE not in path.read_bytes()
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert dict(db.execute("SELECT * FROM t")) == kept


def first_trunk(path):
    return (struct.unpack_from(">I", path.read_bytes(), 32)[0] - 1) * 4096


@pytest.mark.parametrize(("offset", "value"), [(8, 1), (8, 0), (8, 1 << 30), (4, 1), (0, 2)])
def test_a_damaged_list_of_free_pages_frees_nothing(tmp_path, offset, value):
    churned(path := tmp_path / "db")
    patch(path, first_trunk(path) + offset, struct.pack(">I", value))
    before = path.read_bytes()

    with path.open("r+b") as file, pytest.raises((ValueError, struct.error)):
        Pages(file.fileno(), lambda: None).release_free()

    assert path.read_bytes() == before


@pytest.fixture
def store(tmp_path):
    """Entries 1 to 8 are large, and the first has been erased and not yet cleared."""
    Writer.create(tmp_path)
    with closing(Writer.open(tmp_path)) as writer:
        writer.append([Draft(Kind.DATA, os.urandom(200_000), new_stream()) for _ in range(8)])
        writer.erase([1], "retention", scrub="no")
    return tmp_path


def test_a_page_that_is_both_free_and_in_use_is_found_and_left_alone(store):
    path = store / "ledger.db"
    patch(path, first_trunk(path) + 8, struct.pack(">I", path.stat().st_size // 4096 - 5))
    with closing(Writer.open(store)) as writer:
        last = writer.reader.body(8)
        with pytest.raises(Tampered):
            writer.reader.check_pages()
        writer.scrubber.expect_erasure("now")
        writer.flush()
        assert not writer.scrubbed
    with closing(Reader.open(store)) as ledger:
        assert ledger.body(8) == last


def test_a_file_that_took_the_ledgers_place_is_left_alone(store):
    backup = shutil.copy(store / "ledger.db", store / "backup")
    before = backup.read_bytes()
    with closing(Writer.open(store)) as writer:
        backup.rename(store / "ledger.db")
        writer.scrubber.expect_erasure("now")
        writer.flush()
    assert (store / "ledger.db").read_bytes() == before
