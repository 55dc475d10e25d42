"""A sealed file as the index knows it."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import msgspec

from sentinel.agents import framing
from sentinel.agents.base import Agent, Place, Role
from sentinel.agents.registry import agent_named
from sentinel.index import file_counts
from sentinel.ledger.reader import Reader
from sentinel.model.files import (
    Begun,
    Copied,
    FileHistory,
    Found,
    Generation,
    Location,
    Range,
    Resumed,
    Seen,
    StreamBytes,
    Zeros,
    decode_file_record,
)
from sentinel.model.runs import Limits

_COLUMNS = "id, stream, agent, base, name, session, named, present, growing, sealed, found, grown, looked, seen, active"
_MANY_GENERATIONS = 32
_decode_ranges = msgspec.json.Decoder(list[Range]).decode


@dataclass(eq=False)
class File:
    id: int  # the number of its first entry
    history: FileHistory
    session: str | None
    named: bool  # its records, and not only its name, said which session it is
    found: int
    grown: int
    looked: int  # when it was last known to be as sealed
    seen: bool  # its first import is complete
    active: int | None = None  # the latest credible time in its records. Its owner can forge it, so no ruling uses it

    @property
    def agent(self) -> Agent:
        return agent_named(self.history.location.agent).reader_of(self.history.location.name)

    @property
    def place(self) -> Place:
        return place_of(self.history.location)

    @property
    def path(self) -> str:
        return self.history.location.path

    @property
    def last(self) -> int:
        return len(self.history.generations)

    def records(self, source: StreamBytes, generation: int, limits: Limits) -> Iterator[framing.Record]:
        return framing.records(self.history.read(source, generation), self.agent, self.place, limits)


@dataclass(frozen=True)
class Look:
    """What one comparison of a whole file found."""

    time: int
    changed: int  # its ctime
    generation: int
    size: int


class _Stored(Generation):
    """A generation that is decoded on first use. A file that is rewritten on every turn has thousands."""

    __slots__ = ("_encoded",)

    def __init__(self, encoded: bytes) -> None:
        self._encoded, self._starts = encoded, None

    def __getattr__(self, name: str) -> object:
        self.ranges = _decode_ranges(self._encoded)
        self.size = sum(length for _, length in self.ranges)
        return object.__getattribute__(self, name)


class _ManyStored:
    """A file's generations, each read on first use, since a round about the latest loss needs only a few."""

    def __init__(self, db: sqlite3.Connection, file: int) -> None:
        self._db, self._file = db, file
        self._count: int = db.execute("SELECT max(number) FROM generations WHERE file = ?", (file,)).fetchone()[0]
        self._read: dict[int, Generation] = {}

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, place: int) -> Generation:
        if (number := range(1, self._count + 1)[place]) not in self._read:
            query = "SELECT ranges FROM generations WHERE file = ? AND number = ?"
            self._read[number] = _Stored(self._db.execute(query, (self._file, number)).fetchone()[0])
        return self._read[number]

    def __iter__(self) -> Iterator[Generation]:
        return map(self.__getitem__, range(self._count))

    def append(self, generation: Generation) -> None:
        self._count += 1
        self._read[self._count] = generation


@lru_cache(256)
def place_of(location: Location) -> Place:
    return agent_named(location.agent).place(location.name) or Place(Role.STATE)


def select(db: sqlite3.Connection, condition: str, *values: object) -> list[File]:
    return [_file(db, row) for row in db.execute(f"SELECT {_COLUMNS} FROM files WHERE {condition}", values).fetchall()]


def looks(db: sqlite3.Connection, ledger: Reader, file: File, since: int) -> list[Look]:
    """The times that the whole file was compared, oldest first. They include the last one before `since`."""
    (upto,) = db.execute("SELECT upto FROM progress").fetchone()
    records, generation, is_early = [], file.last, False
    for entry in ledger.latest_file_records(file.history.stream):
        records.append((entry.time, record := decode_file_record(entry.body or b"")))
        is_early |= isinstance(record, Seen) and entry.time < since
        if isinstance(record, Found | Begun) and entry.number < upto:
            generation -= 1
            if is_early:
                break
    found, size, at, is_growing = [], 0, 0, False
    for time, record in reversed(records):
        if is_growing:
            size += record.at - at + (record.length if isinstance(record, Copied | Zeros) else 0)
        at = record.at
        match record:
            case Found() | Begun():
                generation, size, is_growing = generation + 1, 0, True
            case Resumed():
                is_growing = record.generation == generation
            case Seen():
                found.append(Look(time, record.fingerprint.ctime_ns // 1000, generation, size))
    return found


def save(db: sqlite3.Connection, file: File) -> None:
    history, location = file.history, file.history.location
    role = str(file.place.role)
    file_counts.update(db, file.id, (location.agent, file.session, role))
    what = (location.agent, location.base, location.name, role, file.session, file.named)
    content = (history.present, file.last, history.growing, history.sealed, history.size)
    times = (file.found, file.grown, file.looked, file.seen, file.active)
    db.execute(
        "UPDATE files SET agent = ?, base = ?, name = ?, role = ?, session = ?, named = ?, present = ?,"
        " generations = ?, growing = ?, sealed = ?, size = ?, found = ?, grown = ?, looked = ?, seen = ?, active = ?"
        " WHERE id = ?",
        (*what, *content, *times, file.id),
    )


def _file(db: sqlite3.Connection, row: tuple[Any, ...]) -> File:
    number, stream, agent, base, name, session, named, present, growing, sealed, found, grown, looked, *rest = row
    history = FileHistory(stream, Location(agent, base, name))
    history.present, history.growing, history.sealed = bool(present), growing, sealed
    query = f"SELECT ranges FROM generations WHERE file = ? ORDER BY number LIMIT {_MANY_GENERATIONS}"
    first: list[Generation] = [_Stored(ranges) for (ranges,) in db.execute(query, (number,))]
    history.generations = first if len(first) < _MANY_GENERATIONS else _ManyStored(db, number)
    return File(number, history, session, bool(named), found, grown, looked, bool(rest[0]), rest[1])
