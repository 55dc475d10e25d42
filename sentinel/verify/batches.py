"""Decides whether a batch from a replica may enter a rebuilt ledger. Anyone can put one into the bucket."""

from sentinel.ledger import merkle
from sentinel.ledger.leaf import SALT_SIZE, commit_to
from sentinel.ledger.reader import Log
from sentinel.model.errors import Tampered
from sentinel.model.replica import Batch, Item


def is_whole(item: Item) -> bool:
    """Whether its body, if it has one, is the one that its commitment names."""
    if item.body is None or item.salt is None:
        return item.body is None
    return (len(item.salt), len(item.body), commit_to(item.salt, item.body)) == (SALT_SIZE, item.size, item.commitment)


def covering_checkpoint(log: Log, batch: Batch, tree: merkle.Frontier) -> str | None:
    """`tree` is the log's with the batch added. Raises Tampered unless the log's key vouches for it.

    Returns the checkpoint of exactly that tree, or None if only a proof ties it to a later one.
    """
    _, signed = Log(log.first, log.key, batch.checkpoint).open()
    _, last = log.open()
    if (tree.size, tree.root()) == (last.size, last.root):
        return log.checkpoint
    if not merkle.check_consistency(tree.size, signed.size, batch.proof, tree.root(), signed.root):
        raise Tampered(f"The batch from entry {batch.start} is not in the signed log.")
    return batch.checkpoint if tree.size == signed.size else None
