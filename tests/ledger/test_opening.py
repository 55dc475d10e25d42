import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from sentinel.ledger.database import FORMAT_VERSION
from sentinel.ledger.reader import Reader
from sentinel.ledger.writer import Writer
from sentinel.model.errors import SentinelError, Tampered
from sentinel.verify.ledger import verify
from tests.ledger.stores import bodies, data, tampering, verified


@pytest.mark.parametrize("open_store", [Reader.open, Writer.open])
def test_a_newer_format_is_refused_by_name_and_left_alone(store, open_store):
    with tampering(store) as db:
        db.executescript(f"PRAGMA user_version = {FORMAT_VERSION + 1}; CREATE TABLE novelty (x)")
    before = (store / "ledger.db").read_bytes()

    with pytest.raises(SentinelError, match=rf"format {FORMAT_VERSION + 1}\b.*Upgrade") as raised:
        open_store(store)

    assert not isinstance(raised.value, Tampered)
    assert (store / "ledger.db").read_bytes() == before


@pytest.mark.parametrize("make", [lambda path: None, os.mkdir, os.mkfifo], ids=["nothing", "folder", "fifo"])
def test_no_ledger_is_said_plainly(tmp_path, make):
    make(tmp_path / "ledger.db")
    with pytest.raises(SentinelError, match="no ledger"):
        Writer.open(tmp_path)


@pytest.mark.parametrize("content", [b"", b"not a database" * 100])
def test_an_overwritten_ledger_is_tampering(store, content):
    (store / "ledger.db").write_bytes(content)
    with pytest.raises(Tampered):
        Reader.open(store)


def test_a_locked_ledger_is_not_called_tampered(store):
    with tampering(store) as db:
        db.executescript("PRAGMA journal_mode = DELETE; BEGIN EXCLUSIVE")
        with (
            closing(sqlite3.connect(store / "ledger.db", timeout=0)) as impatient,
            pytest.raises(SentinelError, match="locked") as raised,
        ):
            verify(Reader(impatient))
    assert not isinstance(raised.value, Tampered)


def test_only_the_owner_can_read_the_files(store, writer):
    writer.append([data(b"private")])
    assert {path.stat().st_mode & 0o777 for path in store.iterdir()} == {0o600}


def test_creating_never_replaces_a_ledger(store, writer):
    writer.append([data(b"evidence")])
    with pytest.raises(SentinelError, match="already"):
        Writer.create(store)
    assert bodies(store) == [b"evidence"]


def test_creating_sets_a_deleted_ledgers_wal_aside(store, writer, tmp_path):
    writer.append([data(b"evidence")])
    remains = shutil.copytree(store, tmp_path / "remains")
    (remains / "ledger.db").unlink()
    (remains / "ledger.db.new").write_bytes(b"from an interrupted attempt")

    Writer.create(remains)

    assert verified(remains).entries == 1
    assert [b"evidence" in path.read_bytes() for path in remains.glob("orphan-*.wal")] == [True]


def test_a_store_on_read_only_media_is_verified_without_side_files(filled, monkeypatch):
    for side_file in filled.glob("ledger.db-*"):
        side_file.unlink()
    before = set(filled.iterdir())
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # root may write to any folder
    assert len(verified(filled).logs) == 2
    assert set(filled.iterdir()) == before
