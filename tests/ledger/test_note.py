import json
from base64 import b64decode

import pytest

from sentinel.ledger import merkle
from sentinel.ledger.note import Checkpoint, Malformed, NotSigned, Signer, Verifier, open_checkpoint, open_note
from tests.needs import shared

SIGNER, STRANGER = Signer("log", b"1" * 32), Signer("witness", b"2" * 32)
CHECKPOINT = Checkpoint("log", 12, merkle.EMPTY_ROOT)
NOTE = SIGNER.sign(str(CHECKPOINT))


def signature_line(signer, text):
    return signer.sign(text).rpartition("\n\n")[2]


def one_character_off(text):
    for place, character in enumerate(text):
        yield text[:place] + text[place + 1 :]
        for other in {chr(ord(character) ^ 1), "\n", " ", "\udc80"} - {character}:
            yield text[:place] + other + text[place + 1 :]


def test_the_specifications_example():
    key = shared("samples/vectors/c2sp-example.vkey").read_text().strip()
    note = shared("samples/vectors/c2sp-example.note").read_text(encoding="utf-8")
    assert str(Verifier.parse(key)) == key
    assert open_note(note, Verifier.parse(key)) == "This is an example message.\n"


def test_a_real_rekor_checkpoint_and_proof():
    case = json.loads(shared("samples/vectors/rekor-v2-staging.json").read_text())
    signed = open_checkpoint(case["checkpoint"], Verifier.parse(case["vkey"]))
    leaf, proof = merkle.leaf_hash(b64decode(case["leaf"])), [b64decode(digest) for digest in case["proof"]]
    assert merkle.check_inclusion(leaf, case["index"], signed.size, proof, signed.root)


def test_no_character_of_a_checkpoint_can_change():
    assert open_checkpoint(NOTE, SIGNER.verifier) == CHECKPOINT
    for altered in one_character_off(NOTE):
        with pytest.raises((Malformed, NotSigned)):
            open_checkpoint(altered, SIGNER.verifier)


def test_no_character_of_a_key_can_change():
    assert Verifier.parse(str(SIGNER.verifier)) == SIGNER.verifier
    for altered in one_character_off(str(SIGNER.verifier)):
        with pytest.raises(Malformed):
            Verifier.parse(altered)


def test_other_keys_signatures_are_ignored():
    cosigned = NOTE + signature_line(STRANGER, "anything\n") * 16
    assert open_checkpoint(cosigned, SIGNER.verifier) == CHECKPOINT


@pytest.mark.parametrize(
    "note",
    [
        STRANGER.sign(str(CHECKPOINT)),
        Signer("log", b"2" * 32).sign(str(CHECKPOINT)),
        NOTE + signature_line(SIGNER, "something else\n"),
        SIGNER.sign(str(Checkpoint("another", 12, merkle.EMPTY_ROOT))),
    ],
    ids=["stranger", "namesake", "one-bad-signature", "other-origin"],
)
def test_a_note_that_the_key_does_not_vouch_for_is_refused(note):
    with pytest.raises(NotSigned):
        open_checkpoint(note, SIGNER.verifier)


@pytest.mark.parametrize("size", ["012", "-1", "", "1e3", "9" * 21])
def test_a_size_has_one_spelling(size):
    with pytest.raises(Malformed):
        Checkpoint.parse(str(CHECKPOINT).replace("\n12\n", f"\n{size}\n"))


def test_a_root_is_a_whole_hash():
    with pytest.raises(Malformed, match="32 bytes"):
        Checkpoint.parse(str(Checkpoint("log", 1, bytes(12))))
