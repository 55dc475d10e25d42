"""The steps that are sealed and not parsed yet, and which files have them. A file's steps keep their order."""

import sqlite3
from collections.abc import Collection, Iterator

from sentinel.model.clock import DAY

_CHANGED, _RECENT, _OLD = range(3)  # a file that changed since its import goes first, and then one that is still in use


def add(db: sqlite3.Connection, file: int, cost: int, *, first: bool, sealed: int, written: int | None) -> None:
    """Adds parsing work for a file. `written` is the file's own time, once its first import is complete."""
    rank = _CHANGED if not first else _RECENT if written is not None and written > sealed - DAY else _OLD
    db.execute(
        "INSERT INTO backlog VALUES (?1, ?2, ?3, ?4, ?5)"
        " ON CONFLICT (file) DO UPDATE SET cost = cost + ?2, rank = min(rank, ?3), written = ?4",
        (file, cost, rank, sealed if written is None else written, False),
    )


def drop(db: sqlite3.Connection, file: int) -> None:
    for table in ("unparsed", "backlog"):
        db.execute(f"DELETE FROM {table} WHERE file = ?", (file,))


def is_empty(db: sqlite3.Connection) -> bool:
    return not db.execute("SELECT 1 FROM backlog").fetchone()


def exceeds(db: sqlite3.Connection, cost: int) -> bool:
    for (each,) in db.execute("SELECT cost FROM backlog ORDER BY rank DESC, cost DESC"):
        if (cost := cost - each) < 0:
            return True
    return False


def by_urgency(db: sqlite3.Connection, most: int) -> Iterator[tuple[int, bool]]:
    """Yields files, most urgent and then smallest first, each with whether an order that held it has failed."""
    yield from _with_notices(db, most)
    yield from db.execute("SELECT file, suspect FROM backlog ORDER BY rank, cost LIMIT ?", (most,)).fetchall()


def urgent(db: sqlite3.Connection, most: int) -> Iterator[tuple[int, bool]]:
    """The part of the backlog that cannot wait: the files that lost records, or changed since their import."""
    query = f"SELECT file, suspect FROM backlog WHERE rank = {_CHANGED} ORDER BY cost LIMIT ?"
    yield from _with_notices(db, most) + db.execute(query, (most,)).fetchall()


def _with_notices(db: sqlite3.Connection, most: int) -> list[tuple[int, bool]]:
    lost = "SELECT file FROM notices WHERE ruled = 0 ORDER BY entry LIMIT ?"
    return db.execute(f"SELECT file, suspect FROM backlog WHERE file IN ({lost}) ORDER BY cost", (most,)).fetchall()


def by_age(db: sqlite3.Connection, most: int) -> Iterator[tuple[int, bool]]:
    """Yields the same pairs as `by_urgency`, for the oldest steps' files. A file may come more than once."""
    query = "SELECT file, suspect FROM unparsed CROSS JOIN backlog USING (file) ORDER BY entry LIMIT ?"
    yield from db.execute(query, (most,)).fetchall()


def unread_losses(db: sqlite3.Connection, most: int) -> tuple[bytes, ...]:
    """The streams of files that lost records before their own records could say whose they are."""
    lost = "SELECT file FROM notices WHERE ruled = 0 AND what IN ('deleted', 'superseded') ORDER BY entry LIMIT ?"
    oldest = "SELECT first FROM unparsed WHERE file = id ORDER BY entry LIMIT 1"
    query = f"SELECT stream FROM files WHERE id IN ({lost}) AND NOT named AND ({oldest})"
    return tuple(stream for (stream,) in db.execute(query, (most,)))


class Backlog:
    """Tells detectors what is sealed and not parsed yet."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def is_empty(self) -> bool:
        return is_empty(self._db)

    def has_session(self, agent: str, session: str) -> bool:
        query = "SELECT 1 FROM files CROSS JOIN backlog ON file = id WHERE agent = ? AND session = ?"
        return bool(self._db.execute(query, (agent, session)).fetchone())

    def last_written(self, agent: str | None, before: int, but: Collection[bytes]) -> int:
        """The latest write to a transcript that has a step from before that entry, leaving out those streams."""
        query = (
            "SELECT written, stream FROM backlog b INDEXED BY idx_backlog_written CROSS JOIN files ON id = file"
            " WHERE agent = coalesce(?, agent) AND role = 'transcript'"
            " AND EXISTS (SELECT 1 FROM unparsed u WHERE u.file = b.file AND entry < ?) ORDER BY written DESC"
        )
        return next((written for written, stream in self._db.execute(query, (agent, before)) if stream not in but), 0)
