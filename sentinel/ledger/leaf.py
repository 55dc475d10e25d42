"""The leaf's fixed encoding, and the bodies of the ledger's own two kinds of entry."""

import struct
from hashlib import sha256

import msgspec

from sentinel.ledger.merkle import leaf_hash
from sentinel.model.files import Range

LEAF_VERSION = 1
SALT_SIZE = 16
_LEAF = struct.Struct(">BqB16sQ32s")


class LogOpened(msgspec.Struct, frozen=True):
    """First in every log. In any but a store's first log, `previous` ties it to all that came before."""

    key: str
    reason: str
    previous: str | None = None  # the last checkpoint of the log before


class Resealed(msgspec.Struct, frozen=True, array_like=True):
    """What is left of that entry's body is the body of a later one."""

    entry: int
    stand_in: int
    holes: tuple[Range, ...]  # of a DATA body, whose stand-in has NULs there


class Erasure(msgspec.Struct, frozen=True, omit_defaults=True):
    """These earlier entries' bodies are dropped on purpose."""

    entries: tuple[tuple[int, int], ...]  # number, size
    reason: str
    resealed: tuple[Resealed, ...] = ()
    order: int | None = None  # the entry in which an operator asked for it


def encode_leaf(time: int, kind: int, stream: bytes, position: int, commitment: bytes) -> bytes:
    return _LEAF.pack(LEAF_VERSION, time, kind, stream, position, commitment)


def hash_leaf(time: int, kind: int, stream: bytes, position: int, commitment: bytes) -> bytes:
    return leaf_hash(encode_leaf(time, kind, stream, position, commitment))


def commit_to(salt: bytes, body: bytes) -> bytes:
    """Salted, so that once body and salt are erased nobody can test guesses at a short secret."""
    digest = sha256(salt)
    digest.update(body)
    return digest.digest()
