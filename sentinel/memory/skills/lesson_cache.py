"""Each session's lesson, kept beside the index so that a transcript is read once. The file may be deleted."""

import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
import zstandard

from sentinel import __version__
from sentinel.agents.reading import Unreadable
from sentinel.index import schema
from sentinel.index.session_steps import Key, Work
from sentinel.memory.skills import repositories
from sentinel.memory.skills.lessons import Lesson, learn
from sentinel.model.skills import Repository
from sentinel.model.text import path_of

FILE_NAME = f"{schema.FILE_NAME}.skills"  # whatever discards the index, or erases content, removes this with it
VERSION = 6  # raise it with any change to what `learn` yields

HostOf = Callable[[Key, str, Sequence[str]], tuple[int, int] | None]  # a `Host`, for any session

_decode = msgspec.msgpack.Decoder(Lesson).decode


class LessonCache:
    def __init__(self, store: Path, work: Work, host: HostOf) -> None:
        self._work, self._host, self._db = work, host, _open(store)
        self._known: dict[Key, Lesson] = {}
        self._places: dict[tuple[str, str | None], tuple[str, Repository]] = {}

    def close(self) -> None:
        self._db.close()

    def lesson(self, key: Key) -> Lesson:
        if key not in self._known:
            stamp = f"{__version__} {VERSION} {self._work.stamp(key)}"
            lesson = self._kept(key, stamp) or self._learn(key, stamp)
            # A repository may have gained a remote since. A working tree that has gone keeps the one that it had.
            if "\0" not in lesson.top and os.path.lexists(os.path.join(path_of(lesson.top or "/nowhere"), ".git")):
                lesson = msgspec.structs.replace(lesson, repository=self.locate(lesson.top, None)[1])
            self._known[key] = lesson
        return self._known[key]

    def locate(self, folder: str, remote: str | None) -> tuple[str, Repository]:
        if (folder, remote) not in self._places:
            self._places[folder, remote] = repositories.locate(folder, self._work.owner, remote)
        return self._places[folder, remote]

    def _kept(self, key: Key, stamp: str) -> Lesson | None:
        with suppress(sqlite3.Error, msgspec.DecodeError, zstandard.ZstdError, TypeError):  # it is learned again
            query = "SELECT lesson FROM lessons WHERE agent = ? AND session = ? AND stamp = ?"
            for (packed,) in self._db.execute(query, (*key, stamp)).fetchall():
                return _decode(zstandard.decompress(packed))
        return None

    def _learn(self, key: Key, stamp: str) -> Lesson:
        try:
            lesson = learn(*key, self._work.steps(key), self.locate, partial(self._host, key))
        except Unreadable as error:
            lesson = Lesson(agent=key[0], session=key[1], problem=f"its transcript has {error}")
        except (ValueError, IndexError, RecursionError) as error:  # One transcript must not hide every other's lesson.
            lesson = Lesson(agent=key[0], session=key[1], problem=f"Sentinel failed on it ({type(error).__name__})")
        with suppress(sqlite3.Error):  # the disk is full, or another reader is writing the same
            packed = zstandard.compress(msgspec.msgpack.encode(lesson))
            self._db.execute("INSERT OR REPLACE INTO lessons VALUES (?, ?, ?, ?)", (*key, stamp, packed))
        return lesson


def _open(store: Path) -> sqlite3.Connection:
    """Opens the cache, or one in memory unless this account owns the store: the owner could not use the file."""
    path = store / FILE_NAME
    with suppress(OSError):  # a store on a read-only disk
        attempts = 2 if store.stat().st_uid == os.geteuid() else 0
        for _ in range(attempts):
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
            try:
                return _prepared(sqlite3.connect(path, timeout=1, isolation_level=None))
            except sqlite3.OperationalError:
                break  # locked or full
            except sqlite3.DatabaseError:
                path.unlink()
    return _prepared(sqlite3.connect(":memory:", isolation_level=None))


def _prepared(db: sqlite3.Connection) -> sqlite3.Connection:
    try:
        db.executescript(
            "PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY; PRAGMA trusted_schema = OFF;"
            " CREATE TABLE IF NOT EXISTS lessons (agent, session, stamp, lesson, PRIMARY KEY (agent, session))"
        )
    except sqlite3.Error:
        db.close()
        raise
    return db
