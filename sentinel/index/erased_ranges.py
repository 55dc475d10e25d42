"""Which parts of the record were erased or not kept, so that their absence accuses nobody."""

import sqlite3

from sentinel.index.schema import FOREVER
from sentinel.model.clock import MINUTE
from sentinel.model.entries import Entry

HOST = -1  # in the place of a file: the arguments of an event were erased
LOST = -2  # likewise: a whole batch of events is absent
_ROW_DELAY = 10 * MINUTE  # a tool can start this long before its record is written
# A hole in a file lasts from the prompt before it to the prompt after it, or to when it was sealed.
_END = f"min(h.end, coalesce((SELECT min(time) FROM prompts p WHERE p.file = h.file AND time > h.start), {FOREVER}))"
_ADD = (
    "INSERT INTO holes VALUES (?, ?, ?, ?)"
    " ON CONFLICT (file, start) DO UPDATE SET end = max(end, excluded.end), entry = max(entry, excluded.entry)"
)


def add_in_file(db: sqlite3.Connection, file: int, entry: Entry, *, anywhere: bool = False) -> None:
    """Records a hole in a file: after the records parsed so far or, with `anywhere`, at any time before now."""
    (start,) = db.execute("SELECT max(time) FROM prompts WHERE file = ?", (file,)).fetchone()
    db.execute(_ADD, (file, 0 if anywhere else start or 0, entry.time, entry.number))


def add_event(db: sqlite3.Connection, time: int, entry: Entry) -> None:
    db.execute(_ADD, (HOST, time, time, entry.number))


def add_lost_batch(db: sqlite3.Connection, entry: Entry) -> None:
    db.execute(_ADD, (LOST, 0, entry.time, entry.number))


def last_lost_batch(db: sqlite3.Connection) -> tuple[int, int] | None:
    """Returns the entry of the last lost batch of host events, and a time by which its events had happened."""
    row: tuple[int, int] | None = db.execute("SELECT entry, end FROM holes WHERE file = ?", (LOST,)).fetchone()
    return row


class ErasedRanges:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def in_file(self, file: int) -> bool:
        return bool(self._db.execute("SELECT 1 FROM holes WHERE file = ?", (file,)).fetchone())

    def in_records(self, agent: str, start: int, end: int, session: str | None = None) -> bool:
        """Whether a transcript of that agent, or of that session, has a hole for some of this time."""
        query = (
            "SELECT 1 FROM holes h JOIN files f ON f.id = h.file WHERE h.end >= ?2 AND h.start <= ?3 AND agent = ?1"
            f" AND role = 'transcript' AND (?4 IS NULL OR session = ?4) AND {_END} >= ?2"
        )
        return bool(self._db.execute(query, (agent, start, end + _ROW_DELAY, session)).fetchone())

    def in_events(self, start: int, end: int) -> bool:
        query = "SELECT 1 FROM holes WHERE file = ? AND start BETWEEN ? AND ?"
        return bool(self._db.execute(query, (HOST, start, end)).fetchone())
