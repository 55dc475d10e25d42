"""Keys, the chain of logs, and checkpoints kept elsewhere."""

import os
import shutil
from contextlib import closing

import pytest

from sentinel.ledger.note import Checkpoint, Malformed, NotSigned, Signer
from sentinel.ledger.writer import Writer
from sentinel.model.errors import SentinelError, Tampered
from sentinel.verify.ledger import check_key
from tests.ledger.stores import anchored, bodies, checkpoint, data, tampering, verified


def seal(store, *texts):
    with closing(Writer.open(store)) as writer:
        writer.append([data(text) for text in texts])
        return checkpoint(writer)


def key_files(store):
    return list(store.glob("signing-*.key"))


@pytest.mark.parametrize(
    "replace",
    [lambda path: None, lambda path: path.write_bytes(b""), lambda path: path.write_bytes(bytes(32)), os.mkfifo],
    ids=["deleted", "emptied", "another-key", "fifo"],
)
def test_a_lost_key_starts_a_new_log_and_loses_nothing(store, replace):
    before = seal(store, b"before")
    (key,) = key_files(store)
    key.unlink()
    replace(key)

    with closing(Writer.open(store)) as writer:
        assert len(writer.reader.logs()) == 2
        writer.append([data(b"after")])

    assert bodies(store) == [b"before", b"after"]
    assert anchored(store, [before]) == [2]
    with closing(Writer.open(store)) as writer:
        assert len(writer.reader.logs()) == 2
    assert len(verified(store).logs) == 2


def test_a_new_log_destroys_the_old_key_even_after_a_crash(store):
    (old,) = key_files(store)
    seed = old.read_bytes()
    with closing(Writer.open(store)) as writer:
        writer.start_log("promotion")
    assert not old.exists()

    old.write_bytes(seed)
    Writer.open(store).close()

    assert [path == old for path in key_files(store)] == [False]


def test_only_the_last_key_vouches_for_everything(specimen):
    result = verified(specimen[0])
    (_, first, _), (second_log, last, _) = result.logs
    check_key(result, last)
    with pytest.raises(SentinelError, match=f"first {second_log.first} entries") as raised:
        check_key(result, first)
    assert not isinstance(raised.value, Tampered)
    with pytest.raises(Tampered, match="not signed with that key"):
        check_key(result, Signer(last.name, bytes(32)).verifier)


def test_each_kept_checkpoint_anchors_its_entries(store):
    notes = [seal(store, b"x", b"y") for _ in range(10)]
    assert anchored(store, notes) == list(range(3, 22, 2))


def test_a_rolled_back_store_verifies_alone_and_fails_against_its_anchor(store, tmp_path):
    early = seal(store, b"innocent")
    backup = shutil.copytree(store, tmp_path / "backup")
    late = seal(store, b"damning")

    assert anchored(backup, [early]) == [2]
    with pytest.raises(Tampered, match="rolled back"):
        anchored(backup, [late])
    for _ in range(2):
        seal(backup, b"harmless")
        with pytest.raises(Tampered, match="rewritten"):
            anchored(backup, [late])


def test_dropping_a_whole_log_fails_against_its_anchor(store):
    with closing(Writer.open(store)) as writer:
        writer.start_log("promotion")
        note = checkpoint(writer)
    with tampering(store) as db:
        db.executescript(
            "DELETE FROM logs WHERE first = 1; DELETE FROM entries WHERE number = 1; DELETE FROM bodies WHERE entry = 1"
        )
    with pytest.raises(Tampered, match="does not hold"):
        anchored(store, [note])


def test_a_log_cannot_be_grafted_onto_another_history(store, tmp_path):
    fork = shutil.copytree(store, tmp_path / "fork")
    seal(fork, b"harmless")
    seal(store, b"damning!")
    with closing(Writer.open(store)) as writer:
        writer.start_log("promotion")
    with tampering(store) as db:
        db.execute("ATTACH ? AS fork", (str(fork / "ledger.db"),))
        for table in ("logs", "entries", "bodies"):
            db.execute(f"INSERT OR REPLACE INTO main.{table} SELECT * FROM fork.{table}")
    with pytest.raises(Tampered, match="does not follow"):
        verified(store)


def test_a_made_up_checkpoint_accuses_nobody(store):
    origin = Checkpoint.parse(seal(store, b"x")).origin
    with pytest.raises(NotSigned):
        anchored(store, [Signer(origin, bytes(32)).sign(str(Checkpoint(origin, 99, bytes(32))))])
    with pytest.raises(Malformed):
        anchored(store, ["hello"])
