"""Events on files, or on Sentinel itself, that wait for a detector to judge them."""

import sqlite3
from enum import StrEnum

import msgspec

from sentinel.model.entries import Entry


class What(StrEnum):
    DELETED = "deleted"
    SUPERSEDED = "superseded"  # a new generation began
    WITHDRAWN = "withdrawn"
    DAMAGED = "damaged"
    BROKEN_CHAIN = "broken-chain"
    SKIPPED = "skipped"
    RESTARTED = "restarted"
    NEW_LOG = "new-log"
    ENROLLED = "enrolled"
    UNINDEXED = "unindexed"  # the index failed on this entry


class Detail(msgspec.Struct, frozen=True, omit_defaults=True):
    text: str | None = None
    path: str | None = None
    agent: str | None = None
    line: int = 0
    count: int = 0
    since: int = 0  # the last earlier time at which things were known to be in order
    grown: int = 0
    calls: tuple[str, ...] = ()


class Notice(msgspec.Struct, frozen=True):
    entry: int
    time: int
    what: What
    file: int | None
    generation: int
    detail: Detail


def add(
    db: sqlite3.Connection,
    entry: Entry,
    what: What,
    detail: Detail,
    file: int | None = None,
    generation: int = 0,
    once: str | None = None,
) -> None:
    """Adds a notice. A file gets one for each value of `once`, however often its bytes are parsed."""
    if once and db.execute("SELECT 1 FROM notices WHERE file = ? AND tag = ?", (file, once)).fetchone():
        return
    db.execute(
        "INSERT INTO notices VALUES (?, ?, ?, ?, ?, ?, ?, 0)",
        (entry.number, once or str(what), entry.time, str(what), file, generation, msgspec.json.encode(detail)),
    )


def select(db: sqlite3.Connection, condition: str, *values: object) -> list[Notice]:
    query = f"SELECT entry, time, what, file, generation, detail FROM notices WHERE {condition}"
    return [
        Notice(entry, time, What(what), file, generation, msgspec.json.decode(detail, type=Detail))
        for entry, time, what, file, generation, detail in db.execute(query, values)
    ]
