"""Collections that keep a few of their items in memory, and the rest in a private temporary file that has no name."""

import pickle
import sqlite3
import weakref
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from itertools import chain, islice, pairwise
from tempfile import SpooledTemporaryFile
from typing import Any, Generic, TypeVar

from msgspec import Raw, msgpack

_Key = TypeVar("_Key")
_Item = TypeVar("_Item")
_BYTES, _ITEMS = 1 << 20, 2000  # in memory
_KEYS = 10_000  # in memory. Most are hashes
_PAGE_BYTES = 64 << 10
_MARKS = 1_048_573  # a prime, since a number is its own hash


class Spool(Generic[_Item]):
    """A list that is filled, and then read from its start as often as is wanted."""

    def __init__(self, shape: Any, items: Iterable[_Item] = ()) -> None:
        """`shape` is the type of the items. They are kept as MessagePack, which reads ten times as fast as pickles."""
        self._decode = msgpack.Decoder(list[shape]).decode
        self._file = SpooledTemporaryFile(_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._ends = [0]  # of the pages in the file
        self._page: list[Raw] = []
        self._count = self._page_size = 0
        for item in items:
            self.append(item)

    def append(self, item: _Item) -> None:
        self._page.append(Raw(data := msgpack.encode(item)))
        self._count += 1
        self._page_size += len(data)
        if self._page_size >= _PAGE_BYTES:
            self._ends.append(self._ends[-1] + self._file.write(msgpack.encode(self._page)))
            self._page, self._page_size = [], 0

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[_Item]:
        for start, end in pairwise(self._ends):
            self._file.seek(start)
            yield from self._decode(self._file.read(end - start))
        yield from self._decode(msgpack.encode(self._page))


class SpilledDict(MutableMapping[_Key, _Item]):
    """Keys are told apart by their `repr`, and have no order. A change within a value must be assigned again."""

    def __init__(self) -> None:
        self._recent: dict[_Key, _Item] = {}
        self._db: sqlite3.Connection | None = None
        self._marks = bytearray()  # set for the hash of each key on disk, so that few absent keys cost a query

    def _find(self, key: _Key) -> tuple[_Item] | None:
        if key in self._recent:
            return (self._recent[key],)
        if not self._db or not self._marks[hash(key) % _MARKS]:
            return None
        row = self._db.execute("SELECT item FROM items WHERE key = ?", (ascii(key),)).fetchone()
        return pickle.loads(row[0])[1:] if row else None

    def get(self, key: _Key, default: Any = None) -> _Item | Any:
        return (self._find(key) or (default,))[0]  # the inherited one raises and catches for each absent key

    def __contains__(self, key: Any) -> bool:
        return bool(self._find(key))

    def __getitem__(self, key: _Key) -> _Item:
        if not (found := self._find(key)):
            raise KeyError(key)
        return found[0]

    def __setitem__(self, key: _Key, value: _Item) -> None:
        self._recent[key] = value
        if len(self._recent) > _KEYS:
            self._spill()

    def __delitem__(self, key: _Key) -> None:
        self._recent.pop(key, None)
        if self._db:
            self._db.execute("DELETE FROM items WHERE key = ?", (ascii(key),))

    def __iter__(self) -> Iterator[_Key]:
        if not self._db:
            return iter(list(self._recent))
        return (pickle.loads(item)[0] for (item,) in self._spill().execute("SELECT item FROM items"))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _spill(self) -> sqlite3.Connection:
        if not self._db:
            self._db, self._marks = _database("key TEXT PRIMARY KEY, item BLOB"), bytearray(_MARKS)
            weakref.finalize(self, self._db.close)
        for key in self._recent:
            self._marks[hash(key) % _MARKS] = 1
        rows = ((ascii(item[0]), pickle.dumps(item)) for item in self._recent.items())
        self._db.executemany("INSERT OR REPLACE INTO items VALUES (?, ?)", rows)
        self._recent.clear()
        return self._db


def spilled_sort(items: Iterable[_Item], key: Callable[[_Item], int | str]) -> Iterator[_Item]:
    """Sorts more items than fit in memory. It is stable, as `sorted` is."""
    rest = iter(items)
    if len(first := list(islice(rest, _ITEMS))) < _ITEMS:
        yield from sorted(first, key=key)
        return
    db = _database("key, item BLOB")
    try:
        db.executemany(
            "INSERT INTO items VALUES (?, ?)", ((key(each), pickle.dumps(each)) for each in chain(first, rest))
        )
        yield from (pickle.loads(item) for (item,) in db.execute("SELECT item FROM items ORDER BY key, rowid"))
    finally:
        db.close()


def _database(columns: str) -> sqlite3.Connection:
    """Opens a temporary database, which is never committed and which the garbage collector may close on any thread."""
    db = sqlite3.connect("", check_same_thread=False)
    db.executescript(f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -1000; CREATE TABLE items ({columns})")
    return db
