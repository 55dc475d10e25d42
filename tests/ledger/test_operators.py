"""Which operator actions count."""

from contextlib import closing

import msgspec

from sentinel.ledger.note import Signer
from sentinel.ledger.operators import signed_actions
from sentinel.ledger.writer import Writer
from sentinel.model.actions import Enrolment, SignedAction
from sentinel.model.entries import Kind, draft
from sentinel.model.erasure import Hold
from tests.erasure.erasing import KEY, Eraser


def test_only_the_key_that_was_in_force_counts(tmp_path):
    first, second = (Signer("sentinel-operator", bytes([n]) * 32) for n in (1, 2))

    def hold(signer, name):
        return SignedAction(signer.sign(msgspec.json.encode(Hold((name,), "ann", "")).decode() + "\n"))

    records = [
        hold(first, "too early"),
        Enrolment(str(first.verifier), "ann"),
        hold(first, "a"),
        hold(second, "not yet"),
    ]
    records += [Enrolment(str(second.verifier), "ann"), hold(first, "replaced"), hold(second, "b")]
    Writer.create(tmp_path)
    with closing(Writer.open(tmp_path)) as writer:
        writer.append([draft(Kind.OPERATOR, record) for record in records])
        assert [action.sessions for _, action in signed_actions(writer.reader)] == [("a",), ("b",)]
        assert [action.sessions for _, action in signed_actions(writer.reader, writer.size - 2)] == [("b",)]


def test_an_acknowledgement_outlives_a_new_key_and_the_erasure_of_a_secret_in_its_note(sentinel, home):
    session, eraser = home.session("ls"), Eraser(sentinel)
    sentinel.scan()
    session.path.unlink()
    (finding,) = sentinel.scan()
    sentinel.rows("ack", finding["id"], "--note", f"it held {KEY}", *eraser.phrase)
    assert sentinel("enrol", "--reset", *eraser.phrase).returncode == 0

    eraser.secret()

    assert [each["kind"] for each in sentinel.scan()] == ["operator-key"]
    assert eraser.verified()
