"""A bundle that is read may expand only in proportion to its size."""

import json
import random
from types import SimpleNamespace
from zipfile import ZipFile

import pytest
import zstandard

from sentinel.api import bundle_store
from sentinel.api.bundle_store import Allowance
from sentinel.model.errors import SentinelError
from sentinel.model.files import Begun, Copied, FileHistory, Location
from sentinel.verify.bundle import layout
from tests.cli.in_process import InProcess

ROWS = b"".join(b'{"uuid":"%d"}\n' % number for number in range(500))


@pytest.fixture(autouse=True)
def small_allowance(monkeypatch):
    monkeypatch.setattr(bundle_store, "_FREE", 1 << 20)


def test_a_bundle_that_expands_too_far_is_not_read_and_can_still_be_extracted(scratch, home):
    sentinel = InProcess(scratch, home)
    honest, large, blank = (home.session("ls") for _ in range(3))
    honest.run("cat data", random.Random(7).randbytes(1 << 20).hex())
    large.run("cat data", "x" * (4 << 20))
    home.append(blank.name, b"\n" * 100_000)
    sentinel.scan()
    for name, session in (("honest.zip", honest), ("large.zip", large), ("blank.zip", blank)):
        sentinel("export", session.id, "--out", name)
    assert "cat data" in sentinel("show", "honest.zip").stdout
    for name in ("large.zip", "blank.zip"):
        for command in (["show"], ["diff"], ["timeline"], ["report", "--out", "report.html"]):
            done = sentinel(*command, name)
            assert (done.returncode, done.stdout, "expands too far" in done.stderr) == (3, "", True)
        assert sentinel("verify", name, "--extract", f"{name}.files").returncode == 0


@pytest.mark.parametrize(
    ("name", "data", "copies", "is_allowed"),
    [
        ("s.jsonl", ROWS, [[(0, len(ROWS))]] * 100, True),  # rewritten on every turn
        ("s.jsonl", ROWS, [[(0, len(ROWS))]] * 400, False),
        ("s.jsonl", ROWS, [[(0, len(ROWS))] * 20], False),  # one version repeats the same bytes
        ("s.jsonl", ROWS, [[(start, len(ROWS) - start)] for start in range(0, 400, 20)], False),
        ("s.jsonl.zst", zstandard.compress(ROWS), [], True),
        ("s.jsonl.zst", zstandard.compress(json.dumps("x" * (2 << 20)).encode()), [], False),
    ],
    ids=range(6),
)
def test_copies_and_compressed_files_count_as_they_are_read(tmp_path, name, data, copies, is_allowed):
    with ZipFile(tmp_path / "empty.zip", "w") as archive:
        for member in (layout.README, layout.MANIFEST, layout.ENTRIES):
            archive.writestr(member, b"")
    history = FileHistory(bytes(16), Location("claude-code", ".claude", f"projects/p/{name}"))
    history.advance(len(data))
    for pieces in copies:
        history.apply(Begun(len(data), "edited"))
        for piece in pieces:
            history.apply(Copied(len(data), 1, *piece))
    source = SimpleNamespace(stream_bytes=lambda _, offset, length: [data[offset : offset + length]])
    allowance = Allowance(tmp_path / "empty.zip")
    if is_allowed:
        allowance.check_records([history], source)
    else:
        with pytest.raises(SentinelError, match="expands too far"):
            allowance.check_records([history], source)
