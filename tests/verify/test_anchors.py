import io
from base64 import b64encode
from contextlib import closing

from sentinel.api.requests import Verify
from sentinel.api.verification import verify_store
from sentinel.config.store import Store
from sentinel.install import promotion
from sentinel.ledger.note import Checkpoint, Signer
from sentinel.ledger.writer import Writer
from sentinel.replica.anchors import check_at_start
from sentinel.system import journal, wire
from sentinel.verify import anchors


def test_a_later_process_with_the_same_pid_hides_no_checkpoint(tmp_path, monkeypatch):
    def row(size, seconds):
        note = Signer("log", bytes(32)).sign(str(Checkpoint("log", size, bytes(32))))
        when = {"_PID": "7", "__REALTIME_TIMESTAMP": f"{seconds}000000"}
        return when | {"SENTINEL_CHECKPOINT": b64encode(note.encode()).decode()}

    monkeypatch.setattr(journal, "_rows", lambda *_: [row(4, 1), row(5, 30), row(999, 3600)])
    assert [Checkpoint.parse(note).size for note in anchors.kept(tmp_path, None)] == [5, 999]


def test_promotion_does_not_forget_that_a_store_was_replaced(sentinel, monkeypatch):
    sentinel.scan()
    earlier = Signer("earlier", bytes(32)).sign(str(Checkpoint("earlier", 9, bytes(32))))
    monkeypatch.setattr(anchors, "kept", lambda *_: [earlier])
    promotion._give(sentinel.store, given := io.BytesIO())
    given.seek(0)
    ((severity, text),) = wire.receive(given, promotion._Header).doubts
    assert severity == "warning" and "deleted or replaced" in text


def test_an_acknowledged_replacement_needs_no_index(sentinel, monkeypatch):
    sentinel.scan()
    earlier = Signer("earlier", bytes(32)).sign(str(Checkpoint("earlier", 9, bytes(32))))
    monkeypatch.setattr(anchors, "kept", lambda *_: [earlier])
    store = Store.at(sentinel.store)
    with closing(Writer.open(store.path)) as writer:
        writer.append(check_at_start(store, writer))
    assert verify_store(store, Verify()).state == "tampered"
    (finding,) = sentinel.findings()
    (phrase := sentinel.scratch / "phrase").write_text("correct horse\n")
    sentinel.rows("ack", str(finding["id"]), "--note", "that was me", "--passphrase-file", phrase)

    for path in store.path.glob("index.db*"):
        path.unlink()

    found = verify_store(store, Verify())
    assert (found.state, found.index) == ("intact", "absent")
