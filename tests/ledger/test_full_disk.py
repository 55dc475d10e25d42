import resource
import sqlite3
from contextlib import ExitStack, closing, contextmanager, suppress
from unittest import mock

import pytest

from sentinel.ledger.note import Signer
from sentinel.ledger.writer import CannotWrite, Writer
from sentinel.model.entries import Draft, Kind
from sentinel.model.errors import Undecided
from tests.ledger.stores import anchored, bodies, checkpoint, data, every_byte, noise, verified


@contextmanager
def no_file_beyond(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        with mock.patch("sys.dont_write_bytecode", True):  # a cut .pyc file would break every later import
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture
def signed(monkeypatch):
    """Every checkpoint that is signed, whether or not it reaches the disk."""
    notes, sign = [], Signer.sign

    def record(signer, text):
        notes.append(sign(signer, text))
        return notes[-1]

    monkeypatch.setattr(Signer, "sign", record)
    return notes


@pytest.mark.parametrize("room", [0, 5000, 70_000, 200_000])
def test_a_full_disk_loses_nothing_and_no_two_checkpoints_conflict(store, writer, signed, room):
    texts = [noise(number, 20_000) for number in range(12)]
    refused = 0
    with no_file_beyond(room):
        for number, text in enumerate(texts):
            try:
                writer.append([data(text, noise(number % 5, 16))])
            except CannotWrite:
                refused += 1
    assert refused and writer.stalled
    assert verified(store).entries == 1 + len(texts) - refused

    writer.flush()

    assert not writer.stalled
    assert bodies(store) == texts
    assert anchored(store, signed) == list(range(2, 2 + len(texts)))


def test_stopping_on_a_full_disk_leaves_a_store_that_goes_on(store):
    with closing(Writer.open(store)) as writer:
        writer.append([data(b"sealed")])
        with no_file_beyond(70_000), pytest.raises(CannotWrite, match="before is safe"):
            writer.append([data(noise(1, 100_000))])
        published = checkpoint(writer)
    with closing(Writer.open(store)) as writer:
        writer.append([data(b"later")])
    assert bodies(store) == [b"sealed", b"later"]
    assert anchored(store, [published]) == [2]


@pytest.mark.parametrize("room", [0, 100], ids=["no-room-for-the-key", "no-room-for-the-entry"])
def test_a_new_log_on_a_full_disk_leaves_one_key_that_works(store, writer, signed, room):
    with no_file_beyond(room), pytest.raises(CannotWrite):
        writer.start_log("promotion")
    writer.append([data(b"later")])

    assert anchored(store, signed)[-1] == writer.size
    key_id = verified(store).logs[-1][1].key_id.hex()
    assert [path.name for path in store.glob("*.key")] == [f"signing-{key_id}.key"]


@pytest.mark.parametrize("room", [0, 200_000], ids=["no-room-to-commit", "room-to-commit"])
def test_an_erasure_on_a_full_disk_is_finished_later(store, room):
    secret = noise("secret")
    with closing(Writer.open(store)) as writer:
        writer.append([data(noise(1, 500_000)), data(secret)])
    with closing(Writer.open(store)) as writer:
        with no_file_beyond(room), suppress(CannotWrite):
            writer.erase([2], "a token")
        assert room or not writer.scrubbed
        writer.flush()
    with closing(Writer.open(store)) as writer:
        assert writer.scrubbed
        assert secret not in every_byte(store)
    assert verified(store).erased == (2,)


@pytest.mark.parametrize("room", [0, 5000, 40_000])
def test_a_store_that_does_not_fit_does_not_appear(tmp_path, room):
    with no_file_beyond(room), pytest.raises(CannotWrite):
        Writer.create(tmp_path)
    assert not (tmp_path / "ledger.db").exists()
    Writer.create(tmp_path)
    assert verified(tmp_path).entries == 1


@pytest.mark.parametrize("kind", [Kind.OPERATOR, Kind.SUBMISSION, Kind.DELIVERY])
@pytest.mark.parametrize("room", [0, 5000, 70_000])
def test_a_refused_request_is_never_signed_or_sealed(store, writer, signed, kind, room):
    writer.append([data(b"before")])
    with no_file_beyond(room), pytest.raises(CannotWrite):
        writer.append([Draft(kind, b"refused")])
    writer.append([data(b"after")])
    writer.append([Draft(kind, b"granted")])

    assert [entry.body for entry in writer.reader.of_kind(kind)] == [b"granted"]
    assert anchored(store, signed) == [2, 3, 4]


def test_a_refused_order_erases_nothing(store, writer, signed):
    writer.append([data(b"kept")])
    with no_file_beyond(0), pytest.raises(CannotWrite):
        writer.erase([1], "a token", order=Draft(Kind.OPERATOR, b"{}"))
    writer.append([data(b"after")])

    assert bodies(store) == [b"kept", b"after"]
    assert anchored(store, signed) == [2, 3]


def test_a_request_to_a_locked_ledger_is_refused(store, writer, signed):
    writer.reader.db.execute("PRAGMA busy_timeout = 0")
    with closing(sqlite3.connect(store / "ledger.db")) as other, pytest.raises(CannotWrite):
        other.execute("BEGIN IMMEDIATE")
        writer.append([Draft(Kind.SUBMISSION, b"refused")])
    writer.append([data(b"after")])
    assert anchored(store, signed) == [2]


def test_a_request_that_fails_once_it_is_signed_is_not_called_failed(store, writer, signed, monkeypatch):
    sign = Signer.sign
    with ExitStack() as full, monkeypatch.context() as patch, pytest.raises(Undecided, match="may still"):
        patch.setattr(Signer, "sign", lambda *given: (full.enter_context(no_file_beyond(0)), sign(*given))[1])
        writer.append([Draft(Kind.SUBMISSION, b"asked")])
    writer.append([data(b"after")])
    assert set(anchored(store, signed)) == {2, 3}
