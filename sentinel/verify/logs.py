"""The chain of logs and their keys, which a store and a bundle share."""

from collections.abc import Sequence

import msgspec

from sentinel.ledger.leaf import LogOpened
from sentinel.ledger.note import Checkpoint, Malformed, Verifier
from sentinel.ledger.reader import Log
from sentinel.model.entries import Kind
from sentinel.model.errors import SentinelError, Tampered

SignedLog = tuple[Log, Verifier, Checkpoint]  # with its key, and what that key signed


def parse_key(text: str) -> Verifier:
    """A store's public key, as somebody gives it with --key."""
    try:
        return Verifier.parse(text.strip())
    except Malformed as error:
        raise SentinelError(f"That is not a key as `sentinel key` prints it: {error}.") from None


def check_first_entry(log: Log, earlier: Sequence[SignedLog], kind: int, body: bytes | None) -> None:
    """It names the log's key and the last checkpoint of the log before, so the last key vouches for the whole chain."""
    try:
        opened = msgspec.json.decode(body or b"", type=LogOpened)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise Tampered(f"No log begins at entry {log.first}.") from None
    previous = earlier[-1][0].checkpoint if earlier else None
    if (kind, opened.key, opened.previous) != (Kind.LOG, log.key, previous):
        raise Tampered(f"The log at entry {log.first} does not follow from the one before it.")
