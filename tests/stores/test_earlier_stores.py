"""Stores that earlier versions wrote, each with what that version said of it."""

import json
import tarfile

import pytest

from sentinel.index import schema
from tests.stores.keep import FOLDER, LISTS, answers


def test_one_is_kept_of_this_version():
    """It fails `verify --deep` once the tables or a parser change. Then raise the version, and keep another."""
    assert (FOLDER / f"index-{schema.VERSION}.tar.xz").exists()


@pytest.mark.parametrize("name", sorted(path.name for path in FOLDER.glob("*.tar.xz")))
def test_it_opens_whole_and_says_the_same(sentinel, name):
    sentinel.store.mkdir()
    with tarfile.open(FOLDER / name) as archive:
        for member in archive:
            (sentinel.store / member.name).write_bytes(archive.extractfile(member).read())
    then, now = json.loads((sentinel.store / "answers.json").read_text()), answers(sentinel)

    assert now["restore"] == then["restore"]
    for command in then.keys() & LISTS:
        kept = [{field: new[field] for field in old} for old, new in zip(then[command], now[command], strict=True)]
        assert kept == then[command]
    assert sentinel("verify", "--deep", "--key", then["key"]).returncode == 0
    assert sentinel("export", "--out", sentinel.scratch / "bundle.zip").returncode == 0
    assert sentinel("verify", sentinel.scratch / "bundle.zip", "--key", then["key"]).returncode == 0
