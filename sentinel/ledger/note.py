"""Signed notes and checkpoints, as c2sp.org/signed-note and c2sp.org/tlog-checkpoint define them."""

import re
from base64 import b64decode, b64encode
from hashlib import sha256

import msgspec

from sentinel.ledger.merkle import HASH_SIZE

_ED25519 = b"\x01"
_MAX_SIGNATURES = 100
# These are compiled on first use, since that takes 2 ms and most commands that read open no note.
_NAME = r"[^\s+\ud800-\udfff]+"
_VERIFIER_KEY = rf"({_NAME})\+([0-9a-f]{{8}})\+(\S+)"
_SIGNATURE_LINE = rf"— ({_NAME}) (\S+)"
_CONTROL = r"[\x00-\x09\x0b-\x1f\ud800-\udfff]"


class Malformed(ValueError):
    """The text is not a key, note or checkpoint at all."""


class NotSigned(ValueError):
    """A well-formed note lacks a valid signature by the key."""


class Verifier(msgspec.Struct, frozen=True):
    name: str
    public: bytes

    @classmethod
    def parse(cls, text: str) -> "Verifier":
        match = re.fullmatch(_VERIFIER_KEY, text)
        key = _base64(match[3]) if match else b""
        if not match or len(key) != 33 or key[:1] != _ED25519:
            raise Malformed("it is not of the form NAME+KEYID+BASE64, with an Ed25519 key")
        verifier = cls(match[1], key[1:])
        if verifier.key_id.hex() != match[2]:
            raise Malformed("its key id does not fit its name and key")
        return verifier

    @property
    def key_id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + _ED25519 + self.public).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.key_id.hex()}+{b64encode(_ED25519 + self.public).decode()}"


class Signer:
    def __init__(self, name: str, seed: bytes) -> None:
        from nacl.signing import SigningKey  # slow to import, and most commands that read need no key

        self._key = SigningKey(seed)
        self.verifier = Verifier(name, bytes(self._key.verify_key))

    def sign(self, text: str) -> str:
        signature = self.verifier.key_id + self._key.sign(text.encode()).signature
        return f"{text}\n— {self.verifier.name} {b64encode(signature).decode()}\n"


class Checkpoint(msgspec.Struct, frozen=True):
    origin: str
    size: int
    root: bytes

    @classmethod
    def parse(cls, text: str) -> "Checkpoint":
        lines = text.split("\n")
        if len(lines) < 4 or not lines[0] or not re.fullmatch(r"0|[1-9][0-9]{0,19}", lines[1]):
            raise Malformed("it does not begin with an origin, a size and a root hash")
        root = _base64(lines[2])
        if len(root) != HASH_SIZE:
            raise Malformed("its root hash is not 32 bytes long")
        return cls(lines[0], int(lines[1]), root)

    def __str__(self) -> str:
        return f"{self.origin}\n{self.size}\n{b64encode(self.root).decode()}\n"


def open_note(note: str, verifier: Verifier) -> str:
    """The note's text, if the verifier's key signed it. Other keys' signatures are ignored."""
    from nacl.exceptions import BadSignatureError
    from nacl.signing import VerifyKey

    body, separator, signatures = note.rpartition("\n\n")
    lines = signatures.split("\n")
    if not separator or lines.pop() or not 0 < len(lines) <= _MAX_SIGNATURES or re.search(_CONTROL, note):
        raise Malformed("it is not text, an empty line and signature lines")
    text, verified = body + "\n", False
    for line in lines:
        if not (match := re.fullmatch(_SIGNATURE_LINE, line)):
            raise Malformed("one of its signature lines cannot be read")
        signature = _base64(match[2])
        if (match[1], signature[:4]) == (verifier.name, verifier.key_id):
            try:
                VerifyKey(verifier.public).verify(text.encode(), signature[4:])
            except (BadSignatureError, ValueError):
                raise NotSigned(f"its signature by {verifier.name} is not valid") from None
            verified = True
    if not verified:
        raise NotSigned(f"it has no signature by {verifier.name}")
    return text


def open_checkpoint(note: str, verifier: Verifier) -> Checkpoint:
    checkpoint = Checkpoint.parse(open_note(note, verifier))
    if checkpoint.origin != verifier.name:
        raise NotSigned("it is a checkpoint of another log")
    return checkpoint


def _base64(text: str) -> bytes:
    try:
        raw = b64decode(text, validate=True)
    except ValueError:
        raw = None
    # Only the canonical spelling: otherwise spare bits could be altered unnoticed.
    if raw is None or b64encode(raw).decode() != text:
        raise Malformed("it holds bad base64")
    return raw
