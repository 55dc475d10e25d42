"""How much room the store takes."""

from contextlib import suppress
from pathlib import Path

from sentinel.index import schema
from sentinel.ledger import database
from sentinel.ledger.reader import Reader


def ledger_bytes(ledger: Reader) -> int:
    """Without its free pages, which are used again before the file grows."""
    with database.explained():
        pages, free, size = (
            ledger.db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
        )
    return int((pages - free) * size)


def store_bytes(store: Path, ledger: Reader) -> int:
    size = ledger_bytes(ledger)
    for name in (schema.FILE_NAME, f"{schema.FILE_NAME}.text"):
        with suppress(OSError):  # it has not been built yet
            size += (store / name).stat().st_size
    return size
