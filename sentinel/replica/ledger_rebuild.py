"""Writes a ledger from a replica's content. It takes an entry only once a signed checkpoint is shown to cover it."""

import os
import sqlite3
from bisect import bisect_right
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from sentinel.ledger import database, merkle
from sentinel.ledger.leaf import SALT_SIZE, commit_to, hash_leaf
from sentinel.ledger.note import Verifier, open_checkpoint
from sentinel.ledger.packing import pack
from sentinel.ledger.positions import tag_of
from sentinel.ledger.reader import Reader
from sentinel.model.entries import Kind
from sentinel.model.errors import SentinelError
from sentinel.replica import batches
from sentinel.replica.batches import Batch, Item, Span
from sentinel.replica.bucket import Gone, Version
from sentinel.replica.encryption import Identity, recipient_tag
from sentinel.replica.host_prefix import Shelf, oldest_first
from sentinel.replica.reports import ReportedLog

_StreamEnd = tuple[int, int, int]  # its number, its next position, and the length of its DATA
_Stock = list[tuple[Span, Version]]


def rebuild(
    shelf: Shelf, logs: Sequence[ReportedLog], identity: Identity, folder: Path, progress: Callable[[int], None]
) -> None:
    """Writes as much of that chain of logs as the replica has without a gap."""
    stock, path = _stock(shelf, identity), folder / database.FILE_NAME
    os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    with closing(database.writable(path)) as db:
        db.execute("PRAGMA journal_mode = TRUNCATE")  # a WAL would hold the whole store a second time
        database.create_schema(db)
        db.execute("BEGIN")
        streams: dict[bytes, _StreamEnd] = {}
        for log in logs:
            offered = stock[tag_of(log.key)]
            # Whoever rewrites a history comes after it, so the oldest uploads win, unless a later log names another.
            orders = [offered] if log is logs[-1] else [offered, offered[::-1], offered]
            db.execute("SAVEPOINT log")
            for order in orders:
                db.execute("ROLLBACK TO log")
                copy = _Copy(db, log, streams, closed=log is not logs[-1])
                copy.fill(order, lambda version: _fetch(shelf, version, identity), progress)
                if copy.checkpoint == log.checkpoint:
                    break
            db.execute("RELEASE log")
            if copy.checkpoint != log.checkpoint:
                break
            streams = copy.streams
        db.execute("COMMIT")
        if not db.execute("SELECT 1 FROM logs").fetchone():
            raise SentinelError(f"The start of the store's content is not in {shelf}, so no store can be rebuilt.")


def drop_erased(folder: Path) -> int:
    """What was erased on the host stays erased. Returns how many bodies the replica still had."""
    with closing(database.writable(folder / database.FILE_NAME)) as db:
        erased = [(number,) for number in Reader(db).erased()]
        with db:
            db.execute("BEGIN")
            dropped = db.executemany("DELETE FROM bodies WHERE entry = ?", erased).rowcount
        if dropped > 0:
            db.execute("VACUUM")  # see ledger/scrubbing.py
    return max(dropped, 0)


def unaccounted(ledger: Reader) -> list[tuple[int, int]]:
    """The number and size of each body that is absent with no record of why."""
    allowed = ledger.erased()
    absent = ledger.db.execute("SELECT number, size FROM entries WHERE number NOT IN (SELECT entry FROM bodies)")
    return [(number, size) for number, size in absent if allowed.get(number) != size]


def _stock(shelf: Shelf, identity: Identity) -> defaultdict[str, _Stock]:
    """Each log's batches, the oldest upload first."""
    spans = {version: span for name, version in shelf.versions(batches.FOLDER) if (span := Span.parse(name))}
    if not spans:
        raise SentinelError(f"There is no content in {shelf}. A host sends it only if `replica.encrypt_to` is set.")
    stock: defaultdict[str, _Stock] = defaultdict(list)
    own = recipient_tag(identity.recipient)
    for version in oldest_first(list(spans)):
        if (span := spans[version]).recipient == own and version.size <= batches.MAX_BYTES:
            stock[span.log].append((span, version))
    if not stock:
        raise SentinelError(f"The content in {shelf} is encrypted to another key than the one that was given.")
    return stock


def _fetch(shelf: Shelf, version: Version, identity: Identity) -> Batch | None:
    with suppress(Gone):  # as if it had not been listed
        return batches.opened(shelf.bucket.get(version), identity)
    return None


class _Copy:
    """One log, as far as it has been written. A log that is `closed` has another after it."""

    def __init__(
        self, db: sqlite3.Connection, log: ReportedLog, streams: dict[bytes, _StreamEnd], *, closed: bool
    ) -> None:
        self._db, self._log, self._key = db, log, Verifier.parse(log.key)
        self._limit = log.first + log.signed.size if closed else None
        self._tree = merkle.Frontier()
        self.streams = dict(streams)
        self.checkpoint: str | None = None

    @property
    def _end(self) -> int:
        return self._log.first + self._tree.size

    def fill(self, offered: _Stock, fetch: Callable[[Version], Batch | None], progress: Callable[[int], None]) -> None:
        """What lies beyond the last checkpoint that was reached is taken back."""
        self._db.execute("SAVEPOINT signed")
        for version in self._candidates(offered):
            if (batch := fetch(version)) and self._take(batch):
                progress(self._end)
        self._db.execute("ROLLBACK TO signed")
        self._db.execute("RELEASE signed")

    def _candidates(self, offered: _Stock) -> Iterator[Version]:
        """Each batch that holds the next entry, until one of them has been taken, and so on."""
        by_start = sorted(enumerate(offered), key=lambda each: each[1][0].start)
        starts, opened = [span.start for _, (span, _) in by_start], 0
        waiting: list[tuple[int, tuple[Span, Version]]] = []
        while self._end != self._limit:
            reached = max(bisect_right(starts, self._end), opened)
            waiting = [each for each in (*waiting, *by_start[opened:reached]) if each[1][0].end > self._end]
            if not waiting:
                return
            opened = reached
            waiting.sort(key=lambda each: -each[0])
            yield waiting.pop()[1][1]

    def _take(self, batch: Batch) -> bool:
        first, start = self._log.first, self._end
        items = batch.items[start - batch.start : None if self._limit is None else self._limit - batch.start]
        try:
            signed = open_checkpoint(batch.checkpoint, self._key)
        except ValueError:
            return False
        if batch.checkpoint.count("\n") != 5 or batch.start > start or not items or not all(map(_is_whole, items)):
            return False
        tree = merkle.Frontier(self._tree.size, self._tree.peaks)
        streams, count = ChainMap[bytes, _StreamEnd]({}, self.streams), len(self.streams)
        entries, nodes, new_streams = [], [], []
        for number, item in enumerate(items, start):
            if item.stream not in streams:
                count += 1
                streams[item.stream] = (count, 0, 0)
                new_streams.append((count, item.stream))
            stream, position, offset = streams[item.stream]
            streams[item.stream] = (stream, position + 1, offset + item.size * (item.kind == Kind.DATA))
            entries.append((number, item.time, item.kind, stream, position, item.commitment, offset, item.size))
            completed = tree.add(hash_leaf(item.time, item.kind, item.stream, position, item.commitment))
            nodes += [(first, *node) for node in completed if node[0] >= database.LOWEST_STORED_LEVEL]
        if (tree.size, tree.root()) == (self._log.signed.size, self._log.signed.root):
            note: str | None = self._log.checkpoint
        elif merkle.check_consistency(tree.size, signed.size, batch.proof, tree.root(), signed.root):
            note = batch.checkpoint if tree.size == signed.size else None
        else:
            return False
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
            self._db.execute("INSERT OR REPLACE INTO logs VALUES (?, ?, ?)", (first, self._log.key, note))
            self._db.execute("RELEASE signed")
            self._db.execute("SAVEPOINT signed")
        return True


def _is_whole(item: Item) -> bool:
    if item.body is None or item.salt is None:
        return item.body is None
    return (len(item.salt), len(item.body), commit_to(item.salt, item.body)) == (SALT_SIZE, item.size, item.commitment)
