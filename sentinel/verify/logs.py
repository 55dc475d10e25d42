"""A log's chain and its keys, and whether a key vouches for a replica's batch. Stores and bundles share this."""

from collections.abc import Sequence

import msgspec

from sentinel.ledger import merkle
from sentinel.ledger.leaf import SALT_SIZE, LogOpened, commit_to
from sentinel.ledger.note import Checkpoint, Malformed, Verifier
from sentinel.ledger.reader import Log
from sentinel.model.entries import Kind
from sentinel.model.errors import SentinelError, Tampered
from sentinel.model.replica import Batch, Item

SignedLog = tuple[Log, Verifier, Checkpoint]  # with its key, and what that key signed


def parse_key(text: str) -> Verifier:
    """Parses a store's public key, as it is given with --key."""
    try:
        return Verifier.parse(text.strip())
    except Malformed as error:
        raise SentinelError(f"That is not a key as `sentinel key` prints it: {error}.") from None


def check_first_entry(log: Log, earlier: Sequence[SignedLog], kind: int, body: bytes | None) -> None:
    """Checks that a log's first entry names its key and the previous log's last checkpoint, which links the chain."""
    try:
        opened = msgspec.json.decode(body or b"", type=LogOpened)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise Tampered(f"No log begins at entry {log.first}.") from None
    previous = earlier[-1][0].checkpoint if earlier else None
    if (kind, opened.key, opened.previous) != (Kind.LOG, log.key, previous):
        raise Tampered(f"The log at entry {log.first} does not follow from the one before it.")


def is_whole(item: Item) -> bool:
    """Whether the item's body, if it has one, matches the item's commitment."""
    if item.body is None or item.salt is None:
        return item.body is None
    return (len(item.salt), len(item.body), commit_to(item.salt, item.body)) == (SALT_SIZE, item.size, item.commitment)


def covering_checkpoint(log: Log, batch: Batch, tree: merkle.Frontier) -> str | None:
    """Decides whether a batch from a replica may enter a rebuilt ledger. Anyone can put one into the bucket.

    `tree` is the log's with the batch added. Raises Tampered unless the log's key vouches for it.

    Returns the checkpoint of exactly that tree, or None if only a proof ties it to a later one.
    """
    _, signed = Log(log.first, log.key, batch.checkpoint).open()
    _, last = log.open()
    if (tree.size, tree.root()) == (last.size, last.root):
        return log.checkpoint
    if not merkle.check_consistency(tree.size, signed.size, batch.proof, tree.root(), signed.root):
        raise Tampered(f"The batch from entry {batch.start} is not in the signed log.")
    return batch.checkpoint if tree.size == signed.size else None
