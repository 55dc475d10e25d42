"""Stores that earlier versions wrote, each with what that version said of it."""

import json
import tarfile
from contextlib import closing

import pytest

from sentinel.index import schema
from sentinel.ledger.database import FORMAT_VERSION
from sentinel.ledger.writer import Writer
from tests.stores.keep import FOLDER, LISTS, answers


def unpacked(sentinel, name):
    """Makes it the store. Returns what its version said of it."""
    sentinel.store.mkdir()
    with tarfile.open(FOLDER / name) as archive:
        for member in archive:
            (sentinel.store / member.name).write_bytes(archive.extractfile(member).read())
    return json.loads((sentinel.store / "answers.json").read_text())


def test_one_is_kept_of_this_version():
    """It fails `verify --deep` once the tables or a parser change. Then raise the version, and keep another."""
    assert (FOLDER / f"index-{schema.VERSION}.tar.xz").exists()


@pytest.mark.parametrize("name", sorted(path.name for path in FOLDER.glob("*.tar.xz")))
def test_it_opens_whole_and_says_the_same(sentinel, name):
    then, now = unpacked(sentinel, name), answers(sentinel)

    assert now["restore"] == then["restore"]
    for said in (then, now):  # format 1 took `last_active`, and so the order, from files' times
        said["sessions"] = sorted((row | {"last_active": None} for row in said["sessions"]), key=lambda row: row["id"])
    for call in then["calls"]:  # an erasure leaves gaps in the numbers, which a rebuilt index closes
        call.pop("number", None)
    lost = {each["session"] for each in then["findings --all"] if each["kind"].startswith("transcript-")}
    for old in then["sessions"]:
        if "witnessed" not in old["verdicts"]:  # nor did that version have the trust `tampered`
            old["verdicts"]["witnessed"] = 0
            old["trust"] = "tampered" if old["id"] in lost else old["trust"]
    for command in then.keys() & LISTS:
        kept = [{field: new[field] for field in old} for old, new in zip(then[command], now[command], strict=True)]
        assert kept == then[command]
    assert sentinel("verify", "--deep", "--key", then["key"]).returncode == 0
    assert sentinel("export", "--out", sentinel.scratch / "bundle.zip").returncode == 0
    assert sentinel("verify", sentinel.scratch / "bundle.zip", "--key", then["key"]).returncode == 0


def test_a_bundle_of_format_1_verifies_and_gives_its_files(sentinel):
    then, folder = unpacked(sentinel, "format-1.tar.xz"), sentinel.scratch / "files"
    (found,) = sentinel.rows("verify", sentinel.store / "bundle.zip", "--key", then["key"], "--extract", folder)
    assert found["state"] == "intact" and found["verdicts"]["fabricated"] == 1
    assert len(list(folder.rglob("*.jsonl"))) >= 5


def test_a_store_of_format_1_takes_the_current_format_with_its_next_commit(sentinel):
    unpacked(sentinel, "format-1.tar.xz")
    with closing(Writer.open(sentinel.store)) as writer:  # it was kept without its key, so a new log begins
        assert writer.reader.db.execute("PRAGMA user_version").fetchone() == (FORMAT_VERSION,)
    assert sentinel("verify", "--deep").returncode == 0
