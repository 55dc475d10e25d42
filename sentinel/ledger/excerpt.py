"""Writes some of a ledger's entries into a file that `Reader` can open. It has no tree, and so it proves nothing."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from sentinel.config.store import LEDGER_NAME
from sentinel.ledger import database
from sentinel.ledger.leaf import SALT_SIZE, commit_to
from sentinel.ledger.packing import pack
from sentinel.ledger.reader import Log
from sentinel.model.entries import Entry

_SALT = bytes(SALT_SIZE)


def write_excerpt(folder: Path, logs: Iterable[Log], entries: Iterable[Entry]) -> None:
    """Writes entries that the caller has proved. They keep their numbers, which verdicts and findings cite."""
    with closing(database.writable(folder / LEDGER_NAME)) as db:
        db.execute("PRAGMA journal_mode = OFF")
        db.execute("BEGIN")
        database.create_schema(db)
        db.executemany("INSERT INTO logs VALUES (?, ?, ?)", [(log.first, log.key, log.checkpoint) for log in logs])
        for entry in entries:
            db.execute("INSERT OR IGNORE INTO streams (id) VALUES (?)", (entry.stream,))
            db.execute(
                "INSERT INTO entries SELECT ?, ?, ?, number, ?, ?, ?, ? FROM streams WHERE id = ?",
                (
                    *(entry.number, entry.time, entry.kind, entry.position),
                    *(commit_to(_SALT, entry.body or b""), entry.offset, entry.size, entry.stream),
                ),
            )
            if entry.body is not None:
                db.execute("INSERT INTO bodies VALUES (?, ?, ?, NULL, ?)", (entry.number, _SALT, *pack(entry.body)))
        db.execute("COMMIT")
