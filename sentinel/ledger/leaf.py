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
    """The first entry of every log. `previous` ties a later log to all the logs before it."""

    key: str
    reason: str
    previous: str | None = None  # the last checkpoint of the log before


class Resealed(msgspec.Struct, frozen=True, array_like=True):
    """Says that the later entry `stand_in` holds what an erasure left of the body of `entry`."""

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
    """Hashes a body with its salt, so that once both are erased nobody can test guesses at a short secret."""
    digest = sha256(salt)
    digest.update(body)
    return digest.digest()
