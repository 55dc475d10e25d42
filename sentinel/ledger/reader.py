"""Reads a ledger. Every body that it returns was checked against its entry's commitment."""

import sqlite3
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from sentinel.ledger import database, merkle
from sentinel.ledger.leaf import SALT_SIZE, Erasure, commit_to, encode_leaf, hash_leaf
from sentinel.ledger.packing import MAX_CHAIN_LENGTH, Chain, unpack
from sentinel.model.entries import Entry, Kind
from sentinel.model.errors import Tampered
from sentinel.model.files import FileHistory, Found, decode_file_record

_CACHED_CHAINS = 64
_PAGE = 512
_JOINED = "FROM entries e JOIN streams s ON s.number = e.stream"
_ENTRY = f"SELECT e.number, e.kind, e.time, s.id, e.position, e.offset, e.size {_JOINED}"
_LEAVES = f"SELECT e.time, e.kind, s.id, e.position, e.commitment {_JOINED} WHERE e.number >= ? AND e.number < ?"


@dataclass(frozen=True)
class Log:
    """One log of the store's chain, as stored. Its leaf 0 is entry `first`."""

    first: int
    key: str
    checkpoint: str


def open_body(number: int, commitment: bytes, salt: bytes, codec: int, data: bytes, window: bytes = b"") -> bytes:
    try:
        body = unpack(codec, data, window)
        if len(salt) == SALT_SIZE and commit_to(salt, body) == commitment:
            return body
    except (ValueError, TypeError):
        pass  # reported below, like any other body that is not the sealed one
    raise Tampered(f"The body of entry {number} is not the one that was sealed.")


class Reader:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.db = connection
        self._chains: OrderedDict[int, Chain] = OrderedDict()
        self._last: tuple[int, bytes] = (-1, b"")

    @classmethod
    def open(cls, store: Path) -> "Reader":
        path = store / database.FILE_NAME
        connection = database.read_only(path)
        database.check_format(connection, path)
        return cls(connection)

    def close(self) -> None:
        self.db.close()

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Hold one state of the ledger, while a daemon goes on writing."""
        self.db.execute("BEGIN")
        try:
            self.size()
            yield
        finally:
            self.db.rollback()

    def size(self) -> int:
        return int(self.db.execute("SELECT coalesce(max(number) + 1, 0) FROM entries").fetchone()[0])

    def logs(self) -> list[Log]:
        logs = [Log(*row) for row in self.db.execute("SELECT first, key, checkpoint FROM logs ORDER BY first")]
        if not logs or not all(isinstance(log.key, str) and isinstance(log.checkpoint, str) for log in logs):
            raise Tampered("The ledger's key or checkpoint is missing.")
        return logs

    def entries(self, start: int, end: int) -> Iterator[Entry]:
        # In pages, because a statement that stays open keeps the writer from emptying its WAL.
        for low in range(start, end, _PAGE):
            query = f"{_ENTRY} WHERE e.number >= ? AND e.number < ? ORDER BY e.number"
            yield from map(self._entry, self.db.execute(query, (low, min(low + _PAGE, end))).fetchall())

    def of_kind(self, kind: Kind, *, newest_first: bool = False) -> Iterator[Entry]:
        """Every entry of a kind other than DATA."""
        query = f"{_ENTRY} WHERE e.kind = ? AND e.kind != 5 ORDER BY e.number {'DESC' if newest_first else ''}"
        return map(self._entry, self.db.execute(query, (int(kind),)))

    def body(self, number: int) -> bytes | None:
        """None if the body is absent. Only `verify` asks whether it may be."""
        if number == self._last[0]:
            return self._last[1]
        query = "SELECT commitment, salt, codec, data, base FROM entries JOIN bodies ON entry = number WHERE entry = ?"
        rows = [(number, self.db.execute(query, (number,)).fetchone())]
        if rows[0][1] is None:
            return None
        while (base := rows[-1][1][4]) is not None and base not in self._chains:
            row = self.db.execute(query, (base,)).fetchone()
            if row is None or base >= rows[-1][0] or len(rows) > MAX_CHAIN_LENGTH:
                raise Tampered(f"The body of entry {number} is packed against one that is missing.")
            rows.append((base, row))
        chain = None if base is None else self._chains.pop(base)
        for link, (commitment, salt, codec, data, _) in reversed(rows):
            body = open_body(link, commitment, salt, codec, data, chain.window if chain else b"")
            chain = Chain.after(chain, link, body)
        assert chain
        self._chains[number], self._last = chain, (number, body)
        if len(self._chains) > _CACHED_CHAINS:
            self._chains.popitem(last=False)
        return body

    def forget(self) -> None:
        """Drop every cached byte, after an erasure."""
        self._chains.clear()
        self._last = (-1, b"")

    def stream_bytes(self, stream: bytes, offset: int, length: int) -> Iterator[bytes]:
        """That range of a stream's DATA. Erased bytes read as NULs."""
        query = (
            "SELECT number, offset, size FROM entries WHERE stream = (SELECT number FROM streams WHERE id = ?)"
            " AND offset <= ? AND kind = 5 ORDER BY offset DESC, number DESC LIMIT 1"
        )
        end = offset + length
        while offset < end:
            number, start, size = self.db.execute(query, (stream, offset)).fetchone() or (0, 0, 0)
            if start + size <= offset:
                raise Tampered("Sealed bytes are missing from the ledger.")
            body = self.body(number)
            if body is None and number not in self.erased():
                raise Tampered(f"The body of entry {number} is missing, and no erasure accounts for it.")
            piece = (bytes(size) if body is None else body)[offset - start : end - start]
            if not piece:
                raise Tampered(f"The size of entry {number} was altered.")
            yield piece
            offset += len(piece)

    def stream_end(self, stream: bytes) -> tuple[int, int, int] | None:
        """The stream's row number, its next position, and the length of its DATA."""
        query = (
            f"SELECT s.number, e.position + 1, e.offset + e.size * (e.kind = 5) {_JOINED} WHERE s.id = ?"
            " ORDER BY e.offset DESC, e.number DESC LIMIT 1"
        )
        row: tuple[int, int, int] | None = self.db.execute(query, (stream,)).fetchone()
        return row

    def files(self) -> list[FileHistory]:
        """The history of every file, from the ledger alone."""
        histories: dict[bytes, FileHistory] = {}
        for entry in self.of_kind(Kind.FILE):
            if entry.body is None:
                raise Tampered(f"The body of entry {entry.number} is missing.")
            record = decode_file_record(entry.body)
            if isinstance(record, Found):
                histories[entry.stream] = FileHistory(entry.stream, record.location)
            elif entry.stream in histories:
                histories[entry.stream].apply(record)
            else:
                raise Tampered(f"Entry {entry.number} continues a file whose first entry is missing.")
        for stream, history in histories.items():
            history.advance((self.stream_end(stream) or (0, 0, 0))[2])
        return list(histories.values())

    def erased(self) -> dict[int, int]:
        """The size of each body that a sealed record allows to be absent."""
        sizes: dict[int, int] = {}
        for entry in self.of_kind(Kind.ERASURE):
            if entry.body is not None:
                erasure = msgspec.json.decode(entry.body, type=Erasure)
                sizes.update((number, size) for number, size in erasure.entries if number < entry.number)
        return sizes

    def leaf(self, number: int) -> bytes | None:
        row = self.db.execute(_LEAVES, (number, number + 1)).fetchone()
        return encode_leaf(*row) if row else None

    def subtrees(self, log: Log) -> merkle.Subtrees:
        """What `merkle` needs to give that log's roots and proofs."""
        return partial(self._subtree, log.first)

    def _subtree(self, first: int, level: int, index: int) -> bytes:
        if level >= database.LOWEST_STORED_LEVEL:
            query = "SELECT hash FROM nodes WHERE log = ? AND level = ? AND position = ?"
            if row := self.db.execute(query, (first, level, index)).fetchone():
                return bytes(row[0])
        else:
            tree = merkle.Frontier()
            start = first + (index << level)
            for row in self.db.execute(f"{_LEAVES} ORDER BY e.number", (start, start + (1 << level))):
                tree.add(hash_leaf(*row))
            if tree.size == 1 << level:
                return tree.root()
        raise Tampered("Entries that a checkpoint covers are missing from the ledger.")

    def _entry(self, row: tuple[Any, ...]) -> Entry:
        number, kind, time, stream, position, offset, size = row
        return Entry(number, kind, time, stream, position, offset, size, self.body(number))
