"""Room that is set aside in the store, since recording an erasure takes some before the erasure gives any back."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sentinel.config.store import Store
from sentinel.index import database, schema
from sentinel.ledger.reader import Reader

FILE_NAME = "reserve"
STEP = 1 << 20
_MOST = 72 << 20  # for the WAL to move into the ledger, and for the commits that a full disk held up
_TO_BEGIN = 512 << 10  # opens the ledger, and enrols an operator key


def wanted(store_bytes: int) -> int:
    return min(STEP + store_bytes // 2 // STEP * STEP, _MOST)


def fill(store: Path, size: int) -> None:
    """Grows the reserve towards `size`, but to no more than a quarter of the room that is left."""
    with suppress(OSError):  # without it, erasing needs some free room
        missing = min(size, room(store) // 4) - _held(store)
        with open(os.open(store / FILE_NAME, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "wb") as file:
            # A file system may compress zeros away, and keep equal blocks once. So each step begins a byte further.
            noise = os.urandom(STEP + missing // STEP) if missing > 0 else b""
            for start in range(0, missing, STEP):
                file.write(noise[start // STEP :][: min(STEP, missing - start)])


def room(store: Path) -> int:
    """Returns the bytes that an erasure can use: the free disk and the reserve."""
    return shutil.disk_usage(store).free + _held(store)


def is_short(store: Path, needed: int = _TO_BEGIN) -> bool:
    return shutil.disk_usage(store).free < needed


@contextmanager
def spent(store: Path) -> Iterator[None]:
    """Releases the reserve for the block if the disk is short, then refills it. Only the erasure may write then."""
    held = _held(store)
    if is_short(store, 2 * _MOST):
        _give(store, held)
    try:
        yield
    finally:
        fill(store, held)


def make_room(store: Store, *, index_in_use: bool) -> None:
    """Frees room on a full disk: the reserve first, and then the index if that is not in use."""
    if not store.ledger.exists():
        return
    if is_short(store.path):
        _give(store.path, _TO_BEGIN)
    if is_short(store.path) and not index_in_use:
        discard_index(store.path)


def make_room_to_expire(store: Path) -> None:
    """Frees half of the reserve, or else the search index, for the sealing and judging that precede an expiry."""
    if _held(store) and is_short(store, STEP):
        _give(store, _held(store) // 2)
    elif store.is_dir() and is_short(store, STEP):
        for path in store.glob(f"{schema.FILE_NAME}.text*"):
            path.unlink(missing_ok=True)


def discard_index(store: Path) -> None:
    with closing(Reader.open(store)) as ledger:
        fit = database.fit(store, ledger)
    # An index of another ledger is evidence.
    if fit is not database.Fit.FOREIGN:
        database.discard(store)


def _give(store: Path, size: int) -> None:
    with suppress(FileNotFoundError):
        os.truncate(store / FILE_NAME, max(_held(store) - size, 0))


def _held(store: Path) -> int:
    try:
        return (store / FILE_NAME).stat().st_size
    except FileNotFoundError:
        return 0
