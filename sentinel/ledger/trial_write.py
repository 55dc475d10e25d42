"""Finds out whether the disk will take a commit, before its checkpoint is signed."""

import os
from pathlib import Path

_TREE_PAGES = 128 << 10  # that even the smallest commit may change, in the tables and their indexes
_CACHE = 2 << 20  # SQLite has already written whatever did not fit into its cache


def try_wal(ledger: Path, size: int) -> None:
    """Raises OSError unless the WAL can durably grow by a commit of that size. Call it within the transaction.

    SQLite holds no lock on the WAL itself, so closing it drops none, and it takes no NULs for a frame.
    """
    descriptor = os.open(f"{ledger}-wal", os.O_WRONLY | os.O_APPEND)
    end = os.fstat(descriptor).st_size
    try:
        filler = bytes(_TREE_PAGES + min(size, _CACHE))
        while filler:
            filler = filler[os.write(descriptor, filler) :]
        os.fsync(descriptor)
    finally:
        try:
            os.ftruncate(descriptor, end)
        finally:
            os.close(descriptor)
