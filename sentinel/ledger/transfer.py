"""Brings a ledger from elsewhere: entry by entry from a replica, or as a whole file from another account.

It is written in a folder of its own. The caller has it verified there, and only then puts it in place.
"""

import os
import sqlite3
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from sentinel.config.store import LEDGER_NAME
from sentinel.ledger import database
from sentinel.ledger.leaf import hash_leaf
from sentinel.ledger.merkle import Frontier
from sentinel.ledger.packing import pack
from sentinel.ledger.reader import Log, Reader
from sentinel.model import clock
from sentinel.model.entries import MAX_BODY, Kind
from sentinel.model.replica import Item
from sentinel.system.safe_files import sync, sync_folder
from sentinel.system.sqlite_files import empty_wal

_MOST_KEYS = 16
_StreamEnd = tuple[int, int, int]  # its number, its next position, and the length of its DATA


class Rebuild:
    """Writes a new ledger, log by log. What lies beyond the last checkpoint of a log is taken back."""

    def __init__(self, folder: Path) -> None:
        os.close(os.open(folder / LEDGER_NAME, os.O_CREAT | os.O_EXCL, 0o600))
        self._db = database.writable(folder / LEDGER_NAME)
        self._db.execute("PRAGMA journal_mode = TRUNCATE")  # a WAL would hold the whole store a second time
        database.create_schema(self._db)
        self._db.execute("BEGIN")
        self._streams: dict[bytes, _StreamEnd] = {}

    def copy_log(self, log: Log, attempts: Iterable[Callable[["LogCopy"], None]]) -> bool:
        """Tries each attempt, and says whether one reached the log's checkpoint. If none did, the last is kept."""
        self._db.execute("SAVEPOINT log")
        for fill in attempts:
            self._db.execute("ROLLBACK TO log")
            self._db.execute("SAVEPOINT signed")
            fill(copy := LogCopy(self._db, log, self._streams))
            self._db.execute("ROLLBACK TO signed")
            if copy.checkpoint == log.checkpoint:
                break
        self._db.execute("RELEASE log")
        self._streams = copy.streams
        return copy.checkpoint == log.checkpoint

    def commit(self) -> bool:
        """Commits the new ledger, and says whether it holds any log."""
        self._db.execute("COMMIT")
        return bool(self._db.execute("SELECT 1 FROM logs").fetchone())

    def close(self) -> None:
        self._db.close()


class LogCopy:
    """One log, as far as it has been written."""

    def __init__(self, db: sqlite3.Connection, log: Log, streams: Mapping[bytes, _StreamEnd]) -> None:
        self._db, self._tree = db, Frontier()
        self.log, self.streams = log, dict(streams)
        self.checkpoint: str | None = None

    @property
    def end(self) -> int:
        return self.log.first + self._tree.size

    def extend(self, items: Sequence[Item], check: Callable[[Frontier], str | None]) -> None:
        """Appends entries. `check` gets the resulting tree, and raises to refuse it or returns any checkpoint."""
        first, start = self.log.first, self.end
        tree = Frontier(self._tree.size, self._tree.peaks)
        streams, count = ChainMap[bytes, _StreamEnd]({}, self.streams), len(self.streams)
        entries, nodes, new_streams = [], [], []
        for number, item in enumerate(items, start):
            if item.stream not in streams:
                count += 1
                streams[item.stream] = (count, 0, 0)
                new_streams.append((count, item.stream))
            stream, position, offset = streams[item.stream]
            streams[item.stream] = (stream, position + 1, offset + item.size if item.kind == Kind.DATA else offset)
            entries.append((number, item.time, item.kind, stream, position, item.commitment, offset, item.size))
            completed = tree.add(hash_leaf(item.time, item.kind, item.stream, position, item.commitment))
            nodes += [(first, *node) for node in completed if node[0] >= database.LOWEST_STORED_LEVEL]
        note = check(tree)
        bodies = (
            (number, item.salt, *pack(item.body)) for number, item in enumerate(items, start) if item.body is not None
        )
        self._db.executemany("INSERT INTO streams VALUES (?, ?)", new_streams)
        self._db.executemany("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?)", entries)
        self._db.executemany("INSERT INTO bodies VALUES (?, ?, ?, NULL, ?)", bodies)
        self._db.executemany("INSERT INTO nodes VALUES (?, ?, ?, ?)", nodes)
        self._tree = tree
        self.streams |= streams.maps[0]
        if note:
            self.checkpoint = note
            self._db.execute("INSERT OR REPLACE INTO logs VALUES (?, ?, ?)", (first, self.log.key, note))
            self._db.execute("RELEASE signed")
            self._db.execute("SAVEPOINT signed")


def drop_erased(folder: Path) -> int:
    """Drops the bodies that were erased on the host, and returns how many of them the replica still had."""
    with closing(database.writable(folder / LEDGER_NAME)) as db:
        erased = [(number,) for number in Reader(db).erased()]
        with db:
            db.execute("BEGIN")
            dropped = db.executemany("DELETE FROM bodies WHERE entry = ?", erased).rowcount
        if dropped > 0:
            db.execute("VACUUM")  # or their bytes would stay in the free pages
    return max(dropped, 0)


def settle(store: Path) -> bool:
    """Empties the WAL, for `read_file`. Returns False if a reader prevents that. The caller holds the store's lock."""
    with closing(database.writable(store / LEDGER_NAME)) as db:
        return empty_wal(db)


def read_file(store: Path) -> Iterator[bytes]:
    with (store / LEDGER_NAME).open("rb") as file:
        yield from iter(lambda: file.read(MAX_BODY), b"")


def write_files(folder: Path, keys: Mapping[str, bytes], chunks: Iterable[bytes]) -> None:
    """Writes a received ledger and its signing keys, which are given by file name. The sender is not trusted."""
    for name, seed in list(keys.items())[:_MOST_KEYS]:
        if Path(name).name == name and name.startswith("signing-"):
            (folder / name).write_bytes(seed)
    with (folder / LEDGER_NAME).open("wb") as file:
        file.writelines(chunks)
        sync(file)


def put_in_place(folder: Path, store: Path) -> None:
    """Move a closed ledger and its last log's key into a store that has no ledger."""
    with closing(Reader.open(folder)) as ledger:
        key = f"signing-{ledger.logs()[-1].open()[0].key_id.hex()}.key"
    database.set_wal_aside(store, clock.now())
    for name in (key, LEDGER_NAME):  # the ledger last, since it is what makes the store
        (folder / name).rename(store / name)
        sync_folder(store)
