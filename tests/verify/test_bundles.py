import json
import random
import subprocess
import zipfile

import pytest

from sentinel.ledger.note import Signer, Verifier
from sentinel.verify.bundle.summary import verify_bundle
from tests.investigate.conftest import SECRET
from tests.program import Sentinel

pytestmark = pytest.mark.xdist_group("investigation")


@pytest.fixture(scope="module")
def bundle(incident):
    path = incident.sentinel.scratch / "bundle.zip"
    done = incident.sentinel("export", "last", "--out", path)
    assert (done.returncode, "A bundle is exact" in done.stderr, path.stat().st_mode & 0o777) == (0, True, 0o600)
    return path


@pytest.fixture(scope="module")
def key(incident):
    return incident.sentinel("key").stdout.strip()


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def packed(path, contents, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in contents.items():
            archive.writestr(name, data)
    return path


def test_a_stranger_with_the_key_and_no_store_checks_it_and_gets_the_files(incident, bundle, key, scratch, home):
    stranger = Sentinel(scratch, home)
    (found,) = stranger.rows("verify", bundle, "--key", key, "--extract", scratch / "files")
    assert (found["state"], found["key_checked"], stranger.store.exists()) == ("intact", True, False)
    assert found["verdicts"] == {"confirmed": 2, "misreported": 1, "fabricated": 2}
    assert {each["kind"] for each in found["findings"]} >= {"fabricated-call", "transcript-rewritten"}
    files = {str(path.relative_to(scratch / "files")): path.read_bytes() for path in scratch.glob("files/**/*.jsonl*")}
    assert files == incident.sentinel.restored("last")

    assert "anyone can sign" in stranger("verify", bundle).stdout
    assert stranger("verify", bundle, "--key", Signer("sentinel/other", bytes(32)).verifier).returncode == 2


def test_it_holds_its_session_exactly_with_its_host_events_and_nothing_of_another(incident, bundle):
    everything = b"".join(members(bundle).values()).decode()
    assert SECRET in everything
    assert "eval 'make test'" in everything
    assert "/usr/bin/curl" in everything
    assert not [text for text in (incident.honest.id, incident.old.id, "bystander", "uname") if text in everything]


def test_any_changed_byte_of_the_evidence_fails(incident, key, tmp_path):
    """Of a small bundle every byte is tried, in every member."""
    incident.sentinel("export", incident.old.id, "--out", tmp_path / "small.zip")
    contents, verifier, chance = members(tmp_path / "small.zip"), Verifier.parse(key), random.Random(7)
    assert verify_bundle(packed(tmp_path / "same.zip", contents), verifier, None, None).state == "intact"
    for name, data in contents.items():
        for place in range(len(data)):
            changed = data[:place] + bytes([data[place] ^ 1 << chance.randrange(8)]) + data[place + 1 :]
            path = packed(tmp_path / "changed.zip", contents | {name: changed})
            assert verify_bundle(path, verifier, None, None).state == "tampered", (name, place)


def test_a_changed_byte_of_the_file_itself_fails_or_changes_no_evidence(bundle, key, tmp_path):
    whole, contents, chance = bundle.read_bytes(), members(bundle), random.Random(7)
    for place in [*range(60), *chance.sample(range(len(whole)), 200), *range(len(whole) - 300, len(whole))]:
        (path := tmp_path / "changed.zip").write_bytes(
            whole[:place] + bytes([whole[place] ^ 0x41]) + whole[place + 1 :]
        )
        assert verify_bundle(path, Verifier.parse(key), None, None).state == "tampered" or members(path) == contents
    path.write_bytes(whole[: len(whole) // 2])
    assert "cut short" in verify_bundle(path, None, None, None).problem


def test_an_entry_cannot_be_dropped_from_the_middle_of_a_file_or_passed_off_as_erased(bundle, tmp_path):
    contents = members(bundle)
    lines = contents["entries.jsonl"].splitlines(keepends=True)
    place = next(n for n, line in enumerate(lines) if b'\\"seen\\"' in line)
    manifest = contents["manifest.json"].replace(b":%d," % len(lines), b":%d," % (len(lines) - 1))
    without = {"entries.jsonl": b"".join(lines[:place] + lines[place + 1 :]), "manifest.json": manifest}
    assert "are missing before" in verify_bundle(packed(tmp_path / "a", contents | without), None, None, None).problem

    lines[place] = (
        json.dumps(json.loads(lines[place]) | {"salt": None, "body": None}, separators=(",", ":")).encode() + b"\n"
    )
    hollow = contents | {"entries.jsonl": b"".join(lines)}
    assert "no erasure" in verify_bundle(packed(tmp_path / "b", hollow), None, None, None).problem


def test_a_hostile_archive_is_refused_and_nothing_is_written(bundle, tmp_path, monkeypatch):
    contents = members(bundle)
    bomb = {"entries.jsonl": bytes(64 << 20)}
    for changes, method, expected in (
        ({"../escaped": b"x"}, zipfile.ZIP_STORED, "no part of one"),
        ({"data/" + "0" * 32: b"x"}, zipfile.ZIP_STORED, "belongs to no entry"),
        ({}, zipfile.ZIP_BZIP2, "packed in a way"),
        (bomb, zipfile.ZIP_DEFLATED, "line 1 of entries.jsonl cannot be read"),
    ):
        found = verify_bundle(
            packed(tmp_path / "hostile.zip", contents | changes, method), None, None, tmp_path / "out"
        )
        assert expected in found.problem
    monkeypatch.setattr("sentinel.verify.bundle.layout.MAX_BYTES", 1 << 20)
    assert "more than the limit" in verify_bundle(tmp_path / "hostile.zip", None, None, None).problem
    assert [path.name for path in tmp_path.iterdir()] == ["hostile.zip"]


def test_what_is_no_bundle_is_not_called_tampered(incident, tmp_path):
    (tmp_path / "text").write_text("hello")
    packed(tmp_path / "other.zip", {"a.txt": b"a"})
    assert [
        incident.sentinel("verify", tmp_path / name).returncode for name in ("text", "other.zip", "absent", ".")
    ] == [3] * 4


def test_a_bundle_goes_through_a_pipe(incident, key, tmp_path):
    data = subprocess.run(
        incident.sentinel.command("export", "--out", "-"), capture_output=True, env=incident.sentinel.env
    ).stdout
    (tmp_path / "piped.zip").write_bytes(data)
    assert len(verify_bundle(tmp_path / "piped.zip", Verifier.parse(key), None, None).files) == 3
