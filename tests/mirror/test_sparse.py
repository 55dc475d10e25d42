"""A sparse file costs its data, and comes back byte for byte."""

import os
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sentinel.model.files import LEAST_GAP, Gap
from sentinel.system import sparse_files

HUGE = 1 << 40
NAME = ".claude/projects/p/s/tool-results/big.txt"


def put(path, offset, data):
    with path.open("r+b") as file:
        os.pwrite(file.fileno(), data, offset)


def layout(path):
    """Its size, and every byte that is not a NUL by its place."""
    found, offset = {}, 0
    with path.open("rb") as file:
        for chunk in sparse_files.chunks(file.fileno(), 0, path.stat().st_size):
            found |= {offset + place: byte for place, byte in enumerate(chunk) if byte}
            offset += len(chunk)
    return offset, found


def stored(path):
    return path.stat().st_blocks * 512


@settings(max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 3 << 20), st.binary(max_size=9))), st.integers(0, 3 << 20))
def test_what_is_read_and_written_again_is_the_same(writes, size):
    with tempfile.TemporaryFile() as file, tempfile.TemporaryFile() as copy:
        for offset, data in writes:
            os.pwrite(file.fileno(), data, offset)
        file.truncate(size)
        sparse_files.write(copy, sparse_files.chunks(file.fileno(), 0, size))
        copy.seek(0)
        assert copy.read() == file.read()


def test_a_file_that_was_cut_has_no_hole(tmp_path):
    (path := tmp_path / "file").write_bytes(bytes(2 * LEAST_GAP))
    with path.open("rb") as file:
        assert sum(map(len, sparse_files.chunks(file.fileno(), 0, HUGE))) == 2 * LEAST_GAP


def test_a_hole_is_not_sealed_as_data(home, scanning):
    path = home.write(NAME, b"head")
    for number in range(1, 50):
        put(path, number * (HUGE // 50), b"island")
    scanning.scan()
    assert len(scanning.data()) < 50 * 8192
    (history,) = scanning.writer.reader.files()
    assert history.size == path.stat().st_size


def test_filling_a_hole_with_nuls_is_no_change_and_anything_else_is(home, scanning):
    os.truncate(path := home.write(NAME, b"head"), 1 << 20)
    scanning.scan()
    put(path, 4, bytes((1 << 20) - 4))
    scanning.scan()
    assert len(scanning.writer.reader.files()[0].generations) == 1

    put(path, 500_000, b"x")
    scanning.scan()
    (history,) = scanning.writer.reader.files()
    versions = [history.read(scanning.writer.reader, number) for number in (1, 2)]
    old, new = (b"".join(bytes(len(each)) if isinstance(each, Gap) else each for each in one) for one in versions)
    assert (old, new) == (b"head".ljust(1 << 20, b"\0"), path.read_bytes())


@pytest.fixture
def holed(sentinel, home):
    """A transcript with a call on either side of a hole, and a hole at its end."""
    session = home.session("echo before")
    sentinel.scan()
    os.truncate(session.path, HUGE)
    session.run("echo beyond")
    os.truncate(session.path, 2 * HUGE)
    sentinel.scan()
    return session


def test_a_transcript_is_read_beyond_its_hole(sentinel, holed):
    holed.run("echo last")
    sentinel.scan()
    assert sorted(call["command"] for call in sentinel.rows("calls")) == ["echo before", "echo beyond", "echo last"]
    assert sentinel.rows("search", "beyond")
    assert sentinel.rows("diff", holed.id) == []
    assert sentinel("verify", "--deep").returncode == 0


def test_a_deleted_sparse_transcript_comes_back_sparse(sentinel, home, holed, scratch):
    os.truncate(side := home.write(holed.side_file("tool-results/big.txt"), b"head"), HUGE)
    sentinel.scan()
    before = {str(path.relative_to(home.path)): layout(path) for path in (holed.path, side)}
    holed.path.unlink()
    side.unlink()
    assert "transcript-deleted" in [finding["kind"] for finding in sentinel.scan()]

    assert sentinel("restore", "--to", scratch / "back").returncode == 0
    assert sentinel("export", holed.id, "--out", scratch / "bundle").returncode == 0
    assert sentinel("verify", scratch / "bundle", "--extract", scratch / "out").returncode == 0
    assert sentinel("restore", holed.id, "--in-place").returncode == 0

    for folder in (scratch / "back", scratch / "out", home.path):
        for name, expected in before.items():
            assert layout(folder / name) == expected or folder / name == holed.path
            assert stored(folder / name) < 1 << 20
    assert holed.path.read_bytes() == holed.written  # in place, a transcript gets its records and not its damage
