"""Reads a ledger. Every body that it returns was checked against its entry's commitment, or its stand-in's."""

import itertools
import math
import os
import sqlite3
import struct
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from sentinel.config.store import LEDGER_NAME
from sentinel.ledger import database, merkle
from sentinel.ledger.erasures import CHANGES, Absence, Erasures
from sentinel.ledger.leaf import SALT_SIZE, commit_to, encode_leaf
from sentinel.ledger.note import Checkpoint, Verifier, open_checkpoint
from sentinel.ledger.packing import CHAINED_KINDS, MAX_CHAIN_LENGTH, RECORD_WINDOW, WINDOW, Chain, unpack
from sentinel.model.entries import Entry, Kind
from sentinel.model.erasure import Reason
from sentinel.model.errors import SentinelError, Tampered
from sentinel.model.files import FileHistory, Found, Hole, decode_file_record
from sentinel.system.sqlite_files import READ_ERRORS, read_only

_CACHED_CHAINS = 64
_CACHED_BYTES = 4 << 20
_CACHED_LARGE = 8  # bodies, of at most 1 MiB
_ITEM_SIZE = 160  # what Python adds to each cached body
_PAGE, _SHORT_PAGE = 512, 64
_AHEAD = 6
_LINES_OF_A_CHECKPOINT = 5
_JOINED = "FROM entries e JOIN streams s ON s.number = e.stream"
_ENTRY = f"SELECT e.number, e.kind, e.time, s.id, e.position, e.offset, e.size {_JOINED}"
_LEAVES = f"SELECT e.time, e.kind, s.id, e.position, e.commitment {_JOINED} WHERE e.number >= ? AND e.number < ?"
_BODY = "SELECT commitment, salt, codec, data, base, kind FROM entries JOIN bodies ON entry = number WHERE entry = ?"
_WITH_BODY = (
    f"SELECT e.number, s.id, base, commitment, salt, codec, data {_JOINED} LEFT JOIN bodies ON entry = e.number"
)
_LEAF_AND_SALT = (
    f"SELECT e.number, e.time, e.kind, s.id, e.position, e.size, e.commitment, b.salt {_JOINED}"
    " LEFT JOIN bodies b ON b.entry = e.number"
)
_LENGTHS = (
    "SELECT id, (SELECT offset + size * (kind = 5) FROM entries WHERE stream = s.number"
    " ORDER BY offset DESC, number DESC LIMIT 1) FROM streams s"
)
_OF_KIND = "e.kind = ? AND e.kind != 5"
_Record = TypeVar("_Record")


class Part(NamedTuple):
    """Where a DATA body lies in its stream."""

    number: int
    offset: int
    size: int
    stored: int | None  # its packed size, unless it is absent


class Leaf(NamedTuple):
    """An entry without its body, with all that a proof of it needs."""

    number: int
    time: int
    kind: int
    stream: bytes
    position: int
    size: int
    commitment: bytes
    salt: bytes | None  # None if the body is absent


class Log(msgspec.Struct, frozen=True):
    """One log of the store's chain, as stored. Its leaf 0 is entry `first`."""

    first: int
    key: str
    checkpoint: str

    def open(self) -> tuple[Verifier, Checkpoint]:
        """Returns the log's key and its verified checkpoint, or raises Tampered."""
        try:
            verifier = Verifier.parse(self.key)
            checkpoint = open_checkpoint(self.checkpoint, verifier)
            if self.checkpoint.count("\n") != _LINES_OF_A_CHECKPOINT:
                raise ValueError("lines were added to it")
        except ValueError as error:
            raise Tampered(f"The key or checkpoint of the log at entry {self.first} is bad: {error}.") from None
        return verifier, checkpoint


def open_body(number: int, commitment: bytes, salt: bytes, codec: int, data: bytes, window: bytes = b"") -> bytes:
    try:
        body = unpack(codec, data, window)
        if len(salt) == SALT_SIZE and commit_to(salt, body) == commitment:
            return body
    except (ValueError, TypeError):
        pass  # reported below, like any other body that is not the sealed one
    raise Tampered(f"The body of entry {number} is not the one that was sealed.")


def _open_link(number: int, row: tuple[Any, ...], window: bytes) -> bytes:
    """Unpacks and checks a chained body. For speed, a verdict is first tried against the window's end alone."""
    commitment, salt, codec, data, _, kind = row
    if kind == Kind.VERDICT:
        with suppress(Tampered):  # the format allows the whole window
            return open_body(number, commitment, salt, codec, data, window[-RECORD_WINDOW:])
    return open_body(number, commitment, salt, codec, data, window)


class Reader:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.db = connection
        self._chains: OrderedDict[int, Chain] = OrderedDict()
        self._last: tuple[int, bytes] = (-1, b"")
        self._small: OrderedDict[int, bytes] = OrderedDict()
        self._small_size = 0
        self._large: OrderedDict[int, bytes] = OrderedDict()
        self._keeps_large = False
        self.erasures = Erasures(self._erasures_after)

    @classmethod
    def open(cls, store: Path) -> "Reader":
        path = store / LEDGER_NAME
        if not os.path.isfile(path):
            raise SentinelError(f"There is no ledger that can be read at {path}.")
        with database.explained(), ExitStack() as on_failure:
            connection = read_only(path)
            on_failure.callback(connection.close)
            database.check_format(connection)
            on_failure.pop_all()
        return cls(connection)

    def close(self) -> None:
        self.db.close()

    @property
    def store(self) -> Path | None:
        """The folder in which another process can open the same ledger, if there is one."""
        path = Path(os.fsdecode(self._row("SELECT CAST(file AS BLOB) FROM pragma_database_list WHERE seq = 0")[0]))
        return path.parent if path.name == LEDGER_NAME else None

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
        return int(self._rows("SELECT coalesce(max(number) + 1, 0) FROM entries")[0][0])

    def logs(self) -> list[Log]:
        logs = [Log(*row) for row in self._rows("SELECT first, key, checkpoint FROM logs ORDER BY first")]
        if not logs or not all(isinstance(log.key, str) and isinstance(log.checkpoint, str) for log in logs):
            raise Tampered("The ledger's key or checkpoint is missing.")
        return logs

    def entries(self, start: int, end: int) -> Iterator[Entry]:
        return self._paged("e.number < ?", end, start - 1, backwards=False)

    def sweep(self, start: int, end: int) -> Iterator[Entry]:
        """Like `entries`, but faster for long ranges: other threads unpack and hash large bodies ahead."""
        from concurrent.futures import Future, ThreadPoolExecutor  # brings in logging, which `status` can do without

        ahead: deque[tuple[tuple[Any, ...], Future[bytes] | None]] = deque()
        running = 0
        with ThreadPoolExecutor(min(4, os.cpu_count() or 1), "unpack") as pool:
            for row in itertools.chain(self._heads("e.number < ?", end, start - 1, backwards=False), [None]):
                if row:
                    stored = self._row(_BODY, row[0]) if isinstance(row[6], int) and row[6] >= WINDOW else None
                    alone = stored[:4] if stored and stored[4] is None else None
                    ahead.append((row, pool.submit(open_body, row[0], *alone) if alone else None))
                    running += 1 if alone else 0
                while ahead and (not row or not ahead[0][1] or running > _AHEAD or len(ahead) > _PAGE):
                    head, future = ahead.popleft()
                    running -= 1 if future else 0
                    yield Entry(*head, future.result()) if future else self._entry(head)  # type: ignore[call-arg]

    def skim(self, start: int, end: int) -> Iterator[Entry]:
        """Like `entries`, but DATA entries come without their bodies, which `with_body` reads."""
        for row in self._heads("e.number < ?", end, start - 1, backwards=False):
            yield Entry(*row, None) if row[1] == Kind.DATA else self._entry(row)  # type: ignore[call-arg]

    def sample(self, end: int, recent: int, stream: bytes | None) -> Iterator[Entry]:
        """Without their bodies: the last DATA entry of each MiB of each file, and the WITNESS entries that are of that
        stream or no older than the time `recent`.
        """
        data = "SELECT max(number) FROM entries WHERE kind = 5 AND number < ?1 GROUP BY stream, offset >> 20"
        reports = f"SELECT e.number {_JOINED} WHERE e.kind = {Kind.WITNESS} AND e.kind != 5 AND (time >= ?2 OR id = ?3)"
        query = f"{_ENTRY} WHERE e.number IN ({data} UNION ALL {reports}) ORDER BY e.number"
        return (Entry(*row, None) for row in self._rows(query, end, recent, stream))  # type: ignore[call-arg]

    def with_body(self, entry: Entry) -> Entry:
        return self._entry(msgspec.structs.astuple(entry)[:7])

    def of_kind(self, kind: Kind, *, newest_first: bool = False, after: int = -1) -> Iterator[Entry]:
        """Every entry of a kind other than DATA."""
        return self._paged(_OF_KIND, int(kind), math.inf if newest_first else after, newest_first)

    def between(self, kind: Kind, start: int, end: int) -> list[Entry]:
        """The entries of a kind other than DATA, from `start` up to `end`, that have a body or a stand-in."""
        later = self._paged(_OF_KIND, int(kind), start - 1, backwards=False) if start < end else ()
        return [entry for entry in itertools.takewhile(lambda entry: entry.number < end, later) if entry.body]

    def records(self, start: int) -> Iterator[Entry]:
        """Every entry from `start` on that holds a record, and not a file's bytes, a stand-in or a salt."""
        return self._paged(f"e.kind NOT IN (?, {Kind.RESEALED}, {Kind.SALT})", Kind.DATA, start - 1, backwards=False)

    def latest_file_records(self, stream: bytes) -> Iterator[Entry]:
        """Every FILE entry of a stream, the newest first. They are fetched as they are asked for."""
        query = (
            f"{_ENTRY} WHERE s.id = ?1 AND +e.kind = {Kind.FILE} AND e.offset <= ?2 AND +e.number < ?3"
            f" ORDER BY e.offset DESC, e.number DESC LIMIT {_SHORT_PAGE}"
        )
        offset = number = math.inf
        while rows := self._rows(query, stream, offset, number):
            yield from map(self._entry, rows)
            number, offset = rows[-1][0], rows[-1][5]

    def parts(self, stream: bytes) -> list[Part]:
        """Every DATA entry of a stream. It reads no body."""
        query = (
            f"SELECT e.number, e.offset, e.size, length(b.data) {_JOINED} LEFT JOIN bodies b ON b.entry = e.number"
            " WHERE s.id = ? AND e.kind = 5 ORDER BY e.offset, e.number"
        )
        return [Part(*row) for row in self._rows(query, stream)]

    def kept_before(self, kind: Kind, time: int) -> list[tuple[int, int, int]]:
        """The number, time and packed size of the entries of a kind, not DATA, that have a body or a stand-in."""
        query = (
            "SELECT e.number, e.time, length(b.data) FROM entries e LEFT JOIN bodies b ON b.entry = e.number"
            f" WHERE {_OF_KIND} AND e.time < ?"
            " AND (b.entry IS NOT NULL OR e.number IN (SELECT value FROM json_each(?)))"
        )
        replaced = self.erasures.stand_ins()
        rows = self._rows(query, int(kind), time, str(list(replaced)))
        return [
            (number, sealed, size or self.stored_size(replaced.get(number, number))) for number, sealed, size in rows
        ]

    def stored_size(self, number: int) -> int:
        return int((self._row("SELECT length(data) FROM bodies WHERE entry = ?", number) or (0,))[0])

    def check_pages(self) -> None:
        """Raises Tampered if a page of the file is damaged, or is both free and in use. It reads all of them."""
        if (answer := self._row("PRAGMA quick_check(1)")[0]) != "ok":
            raise database.explain(sqlite3.DatabaseError(answer.splitlines()[-1]))

    def stored_bytes(self) -> int:
        """Returns the ledger's size without its free pages, which are used again before the file grows."""
        pages, free, size = (self._row(f"PRAGMA {name}")[0] for name in ("page_count", "freelist_count", "page_size"))
        return int((pages - free) * size)

    def first_time_since(self, start: int, *, other_than: Kind) -> int | None:
        """Returns the time of the first entry from `start` on whose kind is not `other_than`."""
        query = "SELECT time FROM entries WHERE number >= ? AND kind != ? ORDER BY number LIMIT 1"
        return int(row[0]) if (row := self._row(query, start, int(other_than))) else None

    def streams_since(self, start: int) -> set[bytes]:
        return {stream for (stream,) in self._rows(f"SELECT DISTINCT s.id {_JOINED} WHERE e.number >= ?", start)}

    def head(self, number: int) -> Entry | None:
        """The entry without its body."""
        for _, kind, time, stream, position, offset, size in self._rows(f"{_ENTRY} WHERE e.number = ?", number):
            return Entry(number, kind, time, stream, position, offset, size, None)
        return None

    def has_kind(self, kind: Kind, start: int) -> bool:
        """Whether an entry from `start` on is of this kind, which is not DATA. It reads no body."""
        return bool(
            self._row("SELECT 1 FROM entries WHERE kind = ? AND kind != 5 AND number >= ? LIMIT 1", kind, start)
        )

    def body(self, number: int) -> bytes | None:
        """The body or, after an erasure, its stand-in. None if it has neither."""
        body = self._data(number) if number in self._small else self.original(number)
        return self._stand_in(number)[1] if body is None else body

    def original(self, number: int) -> bytes | None:
        """Returns the body as it was sealed, never a stand-in. None if it is absent, with or without an erasure."""
        # Another process may have erased it since.
        if number == self._last[0] and self._rows("SELECT 1 FROM bodies WHERE entry = ?", number):
            return self._last[1]
        links = [(number, row) for row in self._rows(_BODY, number)]
        if not links:
            return None
        while (base := links[-1][1][4]) is not None:
            if not isinstance(base, int) or base >= links[-1][0] or len(links) > MAX_CHAIN_LENGTH:
                raise Tampered(f"The body of entry {number} is packed against one that cannot be its base.")
            if base in self._chains:
                break
            if not (rows := self._rows(_BODY, base)):
                return self._body_after_repacking(number, links)
            links.append((base, rows[0]))
        chain = None if base is None else self._chains.pop(base)
        for link, row in reversed(links):
            body = _open_link(link, row, chain.window if chain else b"")
            chain = Chain.after(chain, link, body)
            # Or reading backwards, or reading the same body twice, would unpack the whole chain again.
            if row[5] in (Kind.DATA, Kind.HOST) and (link != number or row[4] is not None):
                self._remember(link, body)
        assert chain
        if chain.length > MAX_CHAIN_LENGTH:
            raise Tampered(f"The body of entry {number} is packed against too many others.")
        self._last = (number, body)
        if links[0][1][5] in CHAINED_KINDS:
            self._chains[number] = chain
            if len(self._chains) > _CACHED_CHAINS:
                self._chains.popitem(last=False)
        return body

    def forget(self) -> None:
        """Drop every cached byte."""
        self.forget_bodies()
        self.erasures = Erasures(self._erasures_after)

    def forget_bodies(self) -> None:
        self._chains.clear()
        self._small.clear()
        self._large.clear()
        self._small_size = 0
        self._last = (-1, b"")

    def stream_bytes(self, stream: bytes, offset: int, length: int) -> Iterator[bytes]:
        """That range of a stream's DATA. Bytes that were erased or never kept come as Holes."""
        query = (
            "SELECT number, offset, size FROM entries WHERE stream = (SELECT number FROM streams WHERE id = ?)"
            " AND offset <= ? AND kind = 5 ORDER BY offset DESC, number DESC LIMIT 1"
        )
        end = offset + length
        while offset < end:
            number, start, size = self._row(query, stream, offset) or (0, 0, 0)
            if not isinstance(start, int) or not isinstance(size, int) or start + size <= offset:
                raise Tampered("Sealed bytes are missing from the ledger.")
            low, high = offset - start, min(end - start, size)
            body = self._data(number)
            for piece in self._remains(number, size, low, high) if body is None else (body[low : end - start],):
                if not piece:
                    raise Tampered(f"The size of entry {number} was altered.")
                yield piece
                offset += len(piece)

    def _remains(self, number: int, size: int, low: int, high: int) -> Iterator[bytes]:
        absence, body = self._stand_in(number)
        if absence is None or absence.size != size:
            raise Tampered(f"The body of entry {number} is missing, and no erasure accounts for it.")
        if body is None:
            provable = absence.reason == Reason.QUOTA and high - low == size
            yield Hole(high - low, absence.reason, number, self.proof(number) if provable else None)
            return
        for offset, length in absence.holes:
            start, end = max(offset, low), min(offset + length, high)
            if start < end:
                if low < start:
                    yield body[low:start]
                yield Hole(end - start, Reason.SECRET, number)  # single records, whatever they were erased for
                low = end
        if low < high:
            yield body[low:high]

    def proof(self, number: int) -> Callable[[bytes], bool] | None:
        """Returns a function that tests whether given bytes are a body that was never kept, if its salt is sealed."""
        query = "SELECT a.commitment FROM entries a, entries b WHERE a.number = ?1 AND b.number = ?1 + 1 AND b.kind = ?"
        row = self._row(query, number, Kind.SALT)
        salt = row and self.original(number + 1)
        return (lambda body: commit_to(salt, body) == row[0]) if salt else None

    def _stand_in(self, number: int) -> tuple[Absence | None, bytes | None]:
        absence = self.erasures.of(number)
        if absence is None or absence.stand_in is None:
            return absence, None
        if (body := self._data(absence.stand_in)) is not None:
            return absence, body
        # Outside a snapshot, a further erasure can come between two queries.
        if self.erasures.of(number) == absence:
            if self.erasures.of(absence.stand_in):  # as where a replica lacked it
                return absence, None
            raise Tampered(f"The stand-in for entry {number} is missing, and no erasure accounts for it.")
        return self._stand_in(number)

    def _data(self, number: int) -> bytes | None:
        """Returns a body, caching small ones, since each generation of a rewritten file reads them again."""
        known = self._small.get(number) or self._large.get(number)
        if known and self._rows("SELECT 1 FROM bodies WHERE entry = ?", number):
            return known
        body = self.original(number)
        if body is not None:
            self._remember(number, body)
            if self._keeps_large and len(body) >= WINDOW:
                self._large[number] = body
                if len(self._large) > _CACHED_LARGE:
                    self._large.popitem(last=False)
        return body

    @contextmanager
    def jumping(self) -> Iterator[None]:
        """Caches large bodies too, for a caller that takes a few bytes from one and then from another."""
        self._keeps_large = True
        try:
            yield
        finally:
            self._keeps_large = False

    def _remember(self, number: int, body: bytes) -> None:
        if len(body) < WINDOW and number not in self._small:
            self._small[number] = body
            self._small_size += len(body) + _ITEM_SIZE
            while self._small_size > _CACHED_BYTES:
                self._small_size -= len(self._small.popitem(last=False)[1]) + _ITEM_SIZE

    def stream_end(self, stream: bytes) -> tuple[int, int, int] | None:
        """The stream's row number, its next position, and the length of its DATA."""
        query = (
            f"SELECT s.number, e.position + 1, e.offset + e.size * (e.kind = 5) {_JOINED} WHERE s.id = ?"
            " ORDER BY e.offset DESC, e.number DESC LIMIT 1"
        )
        row: tuple[int, int, int] | None = self._row(query, stream)
        if row and not all(isinstance(value, int) for value in row):
            raise Tampered("An entry of the ledger is malformed.")
        return row

    def files(self) -> list[FileHistory]:
        """The history of every file, from the ledger alone."""
        histories: dict[bytes, FileHistory] = {}
        for number, stream, base, *stored in self._heads(_OF_KIND, int(Kind.FILE), -1, False, _WITH_BODY):
            body = open_body(number, *stored) if base is None and stored[-1] is not None else self.body(number)
            if body is None:
                raise Tampered(f"The body of entry {number} is missing.")
            record = _decode(number, body, decode_file_record)
            if isinstance(record, Found):
                histories[stream] = FileHistory(stream, record.location)
            elif stream in histories:
                histories[stream].apply(record)
            else:
                raise Tampered(f"Entry {number} continues a file whose first entry is missing.")
        for stream, length in self._rows(_LENGTHS):
            if stream in histories:
                if not isinstance(length, int):
                    raise Tampered("An entry of the ledger is malformed.")
                histories[stream].advance(length)
        return list(histories.values())

    def erased(self) -> dict[int, int]:
        """The size of each body that a sealed record allows to be absent."""
        return self.erasures.sizes()

    def unaccounted(self) -> list[tuple[int, int]]:
        """The number and size of each body that is absent with no record of why."""
        allowed = self.erased()
        absent = self._rows("SELECT number, size FROM entries WHERE number NOT IN (SELECT entry FROM bodies)")
        return [(number, size) for number, size in absent if allowed.get(number) != size]

    def last_erasure(self) -> int:
        """The last entry that changed what earlier ones say, or 0. What was derived before it is out of date."""
        query = f"SELECT e.number {_JOINED} WHERE s.id = ? ORDER BY e.offset DESC, e.number DESC LIMIT 1"
        return int((self._row(query, CHANGES) or (0,))[0])

    def _erasures_after(self, number: int) -> Iterator[Entry]:
        return self._paged(_OF_KIND, int(Kind.ERASURE), number, backwards=False)

    def leaves(self, start: int, end: int) -> Iterator[Leaf]:
        return map(Leaf._make, self._heads("e.number < ?", end, start - 1, False, _LEAF_AND_SALT))

    def leaves_of(self, stream: bytes) -> list[Leaf]:
        return [Leaf(*row) for row in self._rows(f"{_LEAF_AND_SALT} WHERE s.id = ?", stream)]

    def leaf(self, number: int) -> bytes | None:
        row = self._row(_LEAVES, number, number + 1)
        return _leaf(row) if row else None

    def subtrees(self, log: Log) -> merkle.Subtrees:
        """Returns the lookup of subtree hashes from which `merkle` computes that log's roots and proofs."""
        return partial(self._subtree, log.first)

    def _subtree(self, first: int, level: int, index: int) -> bytes:
        if level >= database.LOWEST_STORED_LEVEL:
            query = "SELECT hash FROM nodes WHERE log = ? AND level = ? AND position = ?"
            if (row := self._row(query, first, level, index)) and isinstance(row[0], bytes):
                return row[0]
        else:
            tree = merkle.Frontier()
            start = first + (index << level)
            for row in self._rows(f"{_LEAVES} ORDER BY e.number", start, start + (1 << level)):
                tree.add(merkle.leaf_hash(_leaf(row)))
            if tree.size == 1 << level:
                return tree.root()
        raise Tampered("Entries that a checkpoint covers are missing from the ledger.")

    def _paged(self, condition: str, value: int, last: float, backwards: bool) -> Iterator[Entry]:
        return map(self._entry, self._heads(condition, value, last, backwards))

    def _heads(
        self, condition: str, value: int, last: float, backwards: bool, select: str = _ENTRY
    ) -> Iterator[tuple[Any, ...]]:
        """Yields rows a page at a time, because an open statement keeps the writer from emptying its WAL."""
        beyond, order = ("<", "DESC") if backwards else (">", "ASC")
        query = f"{select} WHERE {condition} AND e.number {beyond} ? ORDER BY e.number {order} LIMIT {_PAGE}"
        while rows := self._rows(query, value, last):
            for row in rows:
                # A damaged index can serve the same page for ever.
                if not isinstance(row[0], int) or (row[0] >= last if backwards else row[0] <= last):
                    raise Tampered("The ledger is damaged: its entries are out of order.")
                last = row[0]
                yield row

    def _entry(self, row: tuple[Any, ...]) -> Entry:
        number, kind, time, stream, position, offset, size = row
        body = self.original(number)
        stand_in = self._stand_in(number)[1] if body is None and kind not in (Kind.LOG, Kind.ERASURE) else None
        if stand_in is None:
            return Entry(number, kind, time, stream, position, offset, size, body)
        return Entry(number, kind, time, stream, position, offset, size, stand_in, resealed=True)

    def _body_after_repacking(self, number: int, links: list[tuple[int, Any]]) -> bytes | None:
        """Reads a body again if an erasure removed its base between two queries. Otherwise raises Tampered."""
        link, row = links[-1]
        if self._row(_BODY, link) == row:
            raise Tampered(f"The body of entry {number} is packed against one that is missing.")
        return self.original(number)

    def _rows(self, query: str, *parameters: object) -> list[Any]:
        try:
            return self.db.execute(query, parameters).fetchall()
        except READ_ERRORS as error:
            raise database.explain(error) from None

    def _row(self, query: str, *parameters: object) -> Any:
        return next(iter(self._rows(query, *parameters)), None)


def _leaf(row: tuple[Any, ...]) -> bytes:
    try:
        return encode_leaf(*row)
    except struct.error:
        raise Tampered("An entry of the ledger is malformed.") from None


def _decode(number: int, body: bytes, decode: Callable[[bytes], _Record]) -> _Record:
    try:
        return decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise SentinelError(f"Entry {number} holds a record that this Sentinel cannot read.") from None
