"""The mirror and a file whose sealed bytes were erased or never kept."""

import os
import shutil

import pytest

from sentinel.model.entries import Kind
from tests.mirror.following import Following

NAME, OTHER = (f".claude/projects/-{project}/a.jsonl" for project in ("work", "shop"))
TEXT = b'{"a":"private"}\n' * 3


@pytest.fixture
def erased(home, scratch):
    home.write(NAME, TEXT)
    following = Following(home, scratch / "store", live=False)
    following.scan()
    (history,) = following.writer.reader.files()
    following.writer.erase([part.number for part in following.writer.reader.parts(history.stream)], "session")
    yield following
    following.close()


def test_a_file_that_is_moved_or_put_back_from_a_backup_is_not_mirrored_again(home, erased):
    home.move(NAME, OTHER)
    erased.scan()
    with home.as_owner():
        shutil.copy2(home / OTHER, home / "copy")
    (home / "copy").replace(home / OTHER)
    erased.restart()
    erased.scan()
    assert erased.files() == [(OTHER, True, [bytes(len(TEXT))])]


def test_a_copy_with_a_new_time_is_not_mirrored_again(home, erased):
    home.replace(NAME, TEXT)
    erased.scan()
    assert erased.generations(NAME) == [bytes(len(TEXT))]


@pytest.mark.parametrize("new", [b'{"b":"new"}\n', b'{"b":"new"}\n' * 9], ids=["shorter", "longer"])
def test_other_content_under_its_name_is_sealed_whole(home, erased, new):
    home.replace(NAME, new)
    erased.scan()
    assert erased.generations(NAME) == [bytes(len(TEXT)), new]


def test_another_file_that_gets_its_inode_is_sealed_whole(home, erased):
    home.move(NAME, OTHER)
    home.write(OTHER, new := b'{"b":"new"}\n' * 9)
    erased.scan()
    assert erased.present() == {OTHER: new}


def test_a_body_that_was_never_kept_is_compared_by_its_hash(home, scratch):
    path, following = home.write(NAME, TEXT), Following(home, scratch / "store", live=False)
    following.writer.unkept = lambda drafts: [n for n, item in enumerate(drafts) if item.kind == Kind.DATA]
    following.scan()
    following.restart()
    os.utime(path)
    following.scan()
    assert following.generations(NAME) == [bytes(len(TEXT))]

    home.write(NAME, edited := TEXT.replace(b"private", b"altered", 1))
    following.scan()
    assert following.generations(NAME) == [bytes(len(TEXT)), edited]
    following.close()
