"""The format of uploaded content: a run of one log's entries, with the proof that the log's key signed them."""

import re
from dataclasses import dataclass

import msgspec
import zstandard

from sentinel.ledger import merkle
from sentinel.ledger.note import Checkpoint, Signer
from sentinel.ledger.positions import Positions, tag_of
from sentinel.ledger.reader import Reader
from sentinel.model.errors import Tampered
from sentinel.model.replica import Batch, Item, Parcel
from sentinel.replica import encryption

FOLDER = "content/"
MAX_BYTES = 40 << 20
_USUAL_BYTES, _MOST_BYTES = 8 << 20, 32 << 20
_ENTRY_BYTES = 128
_NAME = re.compile(rf"{FOLDER}([0-9a-f]{{12}})/([0-9a-f]{{24}})/([0-9]{{12,18}})-([0-9]{{12,18}})\.box")


@dataclass(frozen=True)
class Span:
    """What a batch's name says."""

    recipient: str
    log: str
    start: int
    end: int

    @classmethod
    def parse(cls, name: str) -> "Span | None":
        match = _NAME.fullmatch(name)
        return cls(match[1], match[2], int(match[3]), int(match[4])) if match else None

    def __str__(self) -> str:
        return f"{FOLDER}{self.recipient}/{self.log}/{self.start:012}-{self.end:012}.box"


@dataclass(frozen=True)
class Cut:
    parcel: Parcel
    end: int
    damage: str | None


def cut(ledger: Reader, points: Positions, start: int, signer: Signer, recipient: str) -> Cut:
    """Builds an encrypted batch from `start`. It prefers to end with a commit, at a state that the store once had."""
    log, signed = next(each for each in reversed(points.logs) if each[0].first <= start)
    items: list[Item] = []
    room, damage = 0, None
    for leaf in ledger.leaves(start, log.first + signed.size):
        full = room >= _MOST_BYTES or (room >= _USUAL_BYTES and leaf.time != items[-1].time)
        if full or leaf.number != start + len(items):
            break
        try:
            body = ledger.original(leaf.number)
        except Tampered as error:
            body, damage = None, str(error)  # what follows it is no less worth keeping
        salt = None if body is None else leaf.salt
        items.append(Item(leaf.time, leaf.kind, leaf.stream, leaf.commitment, leaf.size, salt, body))
        room += _ENTRY_BYTES + len(body or b"")
    if not items:
        raise Tampered(f"Entry {start} is missing from the ledger.")
    end = start + len(items)
    size, subtrees = end - log.first, ledger.subtrees(log)
    if log.key == str(signer.verifier):
        checkpoint, proof = signer.sign(str(Checkpoint(signed.origin, size, _root(size, signed, subtrees)))), []
    else:
        checkpoint, proof = log.checkpoint, merkle.prove_consistency(size, signed.size, subtrees)
    plain = zstandard.compress(msgspec.msgpack.encode(Batch(start, tuple(items), checkpoint, tuple(proof))), 3)
    name = Span(encryption.recipient_tag(recipient), tag_of(log.key), start, end)
    return Cut(Parcel(str(name), encryption.encrypt(recipient, plain)), end, damage)


def opened(box: bytes, identity: encryption.Identity) -> Batch | None:
    """Decrypts a batch, or returns None. Anyone can encrypt to a public key, so the result is not yet trusted."""
    try:
        packed = identity.decrypt(box)
        if packed is None or not 0 <= zstandard.frame_content_size(packed) <= MAX_BYTES:
            return None
        return msgspec.msgpack.decode(zstandard.decompress(packed), type=Batch)
    except (zstandard.ZstdError, msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def _root(size: int, signed: Checkpoint, subtrees: merkle.Subtrees) -> bytes:
    """Returns the root at that size, once it is proved consistent with the last checkpoint and so safe to sign."""
    root = merkle.root(size, subtrees)
    proof = merkle.prove_consistency(size, signed.size, subtrees)
    if not merkle.check_consistency(size, signed.size, proof, root, signed.root):
        raise Tampered("The ledger's entries do not match its last checkpoint.")
    return root
