"""What goes into the ledger. docs/store-format.md specifies each kind."""

import os
from enum import IntEnum

import msgspec

MAX_BODY = 1 << 20
STREAM_ID_SIZE = 16


class Kind(IntEnum):
    LOG = 1
    ERASURE = 2
    RUN = 3
    FILE = 4
    DATA = 5
    HOST = 6
    SPANS = 7
    VERDICT = 8
    FINDING = 9
    SKIP = 10
    PROCESSES = 11
    OPERATOR = 12
    RULES = 13
    MEMORY = 14
    SUBMISSION = 15
    DELIVERY = 16
    RESEALED = 18
    SALT = 19
    SETTINGS = 24
    WITNESS = 25
    PARSING = 30


class Draft(msgspec.Struct, frozen=True, gc=False):
    """An entry that is not sealed yet. Without a stream, it goes to the store's own stream for its kind."""

    kind: Kind
    body: bytes
    stream: bytes | None = None


class Entry(msgspec.Struct, frozen=True, gc=False):
    """A sealed entry. `offset` counts the DATA bytes that its stream held before it."""

    number: int
    kind: int
    time: int
    stream: bytes
    position: int
    offset: int
    size: int
    body: bytes | None  # None once erased
    resealed: bool = False  # `body` is what an erasure left of the sealed one


def draft(kind: Kind, record: object, stream: bytes | None = None) -> Draft:
    return Draft(kind, msgspec.json.encode(record), stream)


def new_stream() -> bytes:
    return os.urandom(STREAM_ID_SIZE)
