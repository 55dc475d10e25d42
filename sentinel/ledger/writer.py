"""The one connection that writes a ledger. Its caller holds the store's lock.

Invariants:
- Entries and the checkpoint that covers them commit in one durable transaction, so nothing stored is unsigned, and
  no reader sees a checkpoint before its entries are safe.
- A commit that fails is kept, and is the next thing tried, byte for byte. So no two signed checkpoints conflict.
- It extends a ledger only if the stored tree has the root of the last signed checkpoint.
"""

import itertools
import os
import sqlite3
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sentinel.ledger import database, keys
from sentinel.ledger.leaf import SALT_SIZE, Erasure, LogOpened, commit_to, hash_leaf
from sentinel.ledger.merkle import Frontier
from sentinel.ledger.note import Checkpoint, Signer, Verifier
from sentinel.ledger.packing import CHAINED_KINDS, WINDOW, Chain, pack
from sentinel.ledger.reader import Log, Reader
from sentinel.ledger.scrubbing import Scrubber
from sentinel.model import clock
from sentinel.model.entries import MAX_BODY, STREAM_ID_SIZE, Draft, Kind, draft, new_stream
from sentinel.model.errors import SentinelError, Tampered

_OPEN_CHAINS = 48
_ERASABLE_KINDS = CHAINED_KINDS | {Kind.PROCESSES}
_ERASED_PER_RECORD = 20_000  # each takes at most 31 bytes of the record's body
_Share = list[tuple[bytes, Chain | None]]  # bodies for one thread, each with its base
_Row = tuple[Any, ...]
_Commit = list[tuple[str, list[_Row]]]  # statements, each with its rows


class CannotWrite(SentinelError):
    """The disk refused a commit. The entries are kept, and `flush` tries them again."""


@dataclass
class _StreamEnd:
    number: int
    position: int = 0
    offset: int = 0


class Writer:
    def __init__(self, store: Path, connection: sqlite3.Connection, now: Callable[[], int]) -> None:
        self.reader = Reader(connection)
        self.key_was_lost = False
        self._store, self._db, self._now = store, connection, now
        self._first = 0
        self._tree = Frontier()
        self._signer: Signer
        self._streams: dict[bytes, _StreamEnd] = {}
        self._own_streams: dict[Kind, bytes] = {}
        self._stream_count: int = connection.execute("SELECT coalesce(max(number), 0) FROM streams").fetchone()[0]
        self._chains: OrderedDict[tuple[bytes, Kind], Chain] = OrderedDict()
        self._unwritten: list[_Commit] = []
        self._retired: list[Verifier] = []
        self._scrubber = Scrubber(store, connection)
        self._pool = ThreadPoolExecutor(min(4, os.cpu_count() or 1), "pack")

    @classmethod
    def create(cls, store: Path, now: Callable[[], int] = clock.now) -> None:
        """The ledger appears under its name only once it is whole."""
        ledger, unfinished = store / database.FILE_NAME, store / f"{database.FILE_NAME}.new"
        with _writing(store):
            if os.path.lexists(ledger):
                raise SentinelError(f"{store} holds a ledger already.")
            for leftover in store.glob(f"{unfinished.name}*"):
                leftover.unlink()
            # SQLite would replay the WAL of a deleted ledger into the new one. It may be all that is left of it.
            if (wal := store / f"{ledger.name}-wal").exists():
                wal.rename(store / f"orphan-{now()}.wal")
            (store / f"{ledger.name}-shm").unlink(missing_ok=True)
            os.close(os.open(unfinished, os.O_CREAT | os.O_EXCL, 0o600))
            with closing(database.writable(unfinished)) as connection:
                database.create_schema(connection)
                with closing(cls(store, connection, now)) as writer:
                    writer._begin_log("new store", None)
                    if not database.empty_wal(connection):
                        raise CannotWrite(f"Cannot write to {store}: the disk refused the new ledger.")
            unfinished.rename(ledger)
            keys.sync_folder(store)

    @classmethod
    def open(cls, store: Path, now: Callable[[], int] = clock.now) -> "Writer":
        Reader.open(store).close()  # refuses another format before anything can be changed
        with _writing(store), ExitStack() as on_failure:
            connection = database.writable(store / database.FILE_NAME)
            on_failure.callback(connection.close)
            writer = cls(store, connection, now)
            writer._resume()
            on_failure.pop_all()
        return writer

    def close(self) -> None:
        self._pool.shutdown()
        self._db.close()

    @property
    def size(self) -> int:
        return self._first + self._tree.size

    @property
    def stalled(self) -> bool:
        return bool(self._unwritten)

    @property
    def scrubbed(self) -> bool:
        """False while erased bytes may linger in the files: an older snapshot is open, or the disk lacks room."""
        return not self._scrubber.pending

    def append(self, drafts: Sequence[Draft]) -> None:
        """Seal the drafts in one commit, after any that is still waiting."""
        if drafts:
            self._unwritten.append(self._prepare(drafts))
        self.flush()

    def flush(self) -> None:
        while self._unwritten:
            with _writing(self._store), self._db:
                self._db.execute("BEGIN IMMEDIATE")
                for statement, rows in self._unwritten[0]:
                    self._db.executemany(statement, rows)
            self._unwritten.pop(0)
        while self._retired:
            with _writing(self._store):
                keys.destroy_key(self._store, self._retired[-1])
            self._retired.pop()
        self._scrubber.advance()

    def start_log(self, reason: str) -> None:
        """Go on in a new log with a new key. The old key is destroyed, so that the old log is final."""
        self.flush()
        self._begin_log(reason, self.reader.logs()[-1])

    def erase(self, numbers: Sequence[int], reason: str) -> None:
        """Drop these bodies and their salts, in the commit that records it. Every proof still holds.

        It then rewrites the whole file, which takes time and room in proportion to the store. See `scrubbed`.
        """
        self.flush()
        doomed = sorted(set(numbers))
        if not doomed:
            return
        sizes = []
        for number in doomed:
            with database.explained():
                row = self._db.execute("SELECT kind, size FROM entries WHERE number = ?", (number,)).fetchone()
            if row is None or row[0] not in _ERASABLE_KINDS:
                raise SentinelError(f"Entry {number} holds nothing that can be erased.")
            sizes.append((number, row[1]))
        repacked = [(*pack(self.reader.body(number) or b""), number) for number in self._packed_against(doomed)]
        with _writing(self._store):
            self._scrubber.expect_erasure()
        self._chains.clear()
        self.reader.forget()
        parts = [sizes[start : start + _ERASED_PER_RECORD] for start in range(0, len(sizes), _ERASED_PER_RECORD)]
        commit = self._prepare([draft(Kind.ERASURE, Erasure(tuple(part), reason)) for part in parts])
        commit += [
            ("UPDATE bodies SET codec = ?, data = ?, base = NULL WHERE entry = ?", repacked),
            ("DELETE FROM bodies WHERE entry = ?", [(number,) for number in doomed]),
        ]
        self._unwritten.append(commit)
        self.flush()

    def _resume(self) -> None:
        *earlier, log = self.reader.logs()
        verifier, signed = log.open()
        if signed.size != self.reader.size() - log.first:
            raise Tampered("The ledger's entries do not match its last checkpoint.")
        self._first, self._tree = log.first, Frontier.of(signed.size, self.reader.subtrees(log))
        if signed.root != self._tree.root():
            raise Tampered("The ledger's entries do not match its last checkpoint.")
        # A crash may have come between the start of a log and the end of the old key.
        for old in earlier:
            with suppress(Tampered):  # for `verify` to report: it need not stop the sealing
                self._retired += {old.open()[0]} - {verifier}
        if signer := keys.load_key(self._store, verifier):
            self._signer = signer
            self.flush()
        else:
            self.key_was_lost = True
            self.start_log("the signing key was missing")

    def _packed_against(self, doomed: Sequence[int]) -> list[int]:
        """The surviving bodies whose windows hold bytes of the doomed ones."""
        tainted = set(doomed)
        query = "SELECT entry, base FROM bodies WHERE entry > ? AND base IS NOT NULL ORDER BY entry"
        with database.explained():
            for entry, base in self._db.execute(query, (doomed[0],)):
                if base in tainted:
                    tainted.add(entry)
        return sorted(tainted.difference(doomed))

    def _begin_log(self, reason: str, old: Log | None) -> None:
        retired = [old.open()[0]] if old else []
        with _writing(self._store):
            self._signer = keys.create_key(self._store)
        self._first, self._tree = self.size, Frontier()
        self._retired += retired
        self.append([draft(Kind.LOG, LogOpened(str(self._signer.verifier), reason, old.checkpoint if old else None))])

    def _prepare(self, drafts: Sequence[Draft]) -> _Commit:
        if any(len(item.body) > MAX_BODY for item in drafts):
            raise ValueError("a body holds at most 1 MiB")
        if any(item.stream is not None and len(item.stream) != STREAM_ID_SIZE for item in drafts):
            raise ValueError("a stream's id is 16 bytes long")
        streams = [item.stream or self._own_stream(item.kind) for item in drafts]
        # Whatever can fail on the disk comes first, while nothing in memory has moved on.
        for stream in set(streams).difference(self._streams):
            if known := self.reader.stream_end(stream):
                self._streams[stream] = _StreamEnd(*known)
        bases = [self._link(self.size + n, streams[n], item) for n, item in enumerate(drafts)]
        shares = list(_shares([item.body for item in drafts], bases))
        sealed = itertools.chain.from_iterable((self._pool.map if len(shares) > 1 else map)(_seal_bodies, shares))
        time = self._now()
        new_streams: list[_Row] = []
        entries: list[_Row] = []
        stored: list[_Row] = []
        nodes: list[_Row] = []
        for item, stream, (commitment, *body) in zip(drafts, streams, sealed, strict=True):
            end = self._end_of(stream, new_streams)
            size = len(item.body)
            entries.append((self.size, time, int(item.kind), end.number, end.position, commitment, end.offset, size))
            stored.append((self.size, *body))
            completed = self._tree.add(hash_leaf(time, item.kind, stream, end.position, commitment))
            nodes += [(self._first, *node) for node in completed if node[0] >= database.LOWEST_STORED_LEVEL]
            end.position += 1
            end.offset += size if item.kind == Kind.DATA else 0
        verifier = self._signer.verifier
        note = self._signer.sign(str(Checkpoint(verifier.name, self._tree.size, self._tree.root())))
        return [
            ("INSERT INTO streams VALUES (?, ?)", new_streams),
            ("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?)", entries),
            ("INSERT INTO bodies VALUES (?, ?, ?, ?, ?)", stored),
            ("INSERT INTO nodes VALUES (?, ?, ?, ?)", nodes),
            ("INSERT OR REPLACE INTO logs VALUES (?, ?, ?)", [(self._first, str(verifier), note)]),
        ]

    def _own_stream(self, kind: Kind) -> bytes:
        if kind not in self._own_streams:
            query = (
                "SELECT s.id FROM entries e JOIN streams s ON s.number = e.stream WHERE e.kind = ? AND e.kind != 5"
                " ORDER BY e.number LIMIT 1"
            )
            with database.explained():
                row = self._db.execute(query, (int(kind),)).fetchone()
            self._own_streams[kind] = row[0] if row else new_stream()
        return self._own_streams[kind]

    def _end_of(self, stream: bytes, new_streams: list[_Row]) -> _StreamEnd:
        if stream not in self._streams:
            self._stream_count += 1
            self._streams[stream] = _StreamEnd(self._stream_count)
            new_streams.append((self._stream_count, stream))
        return self._streams[stream]

    def _link(self, number: int, stream: bytes, item: Draft) -> Chain | None:
        """The chain to pack this body against, if any. The body becomes that chain's end."""
        if item.kind not in CHAINED_KINDS:
            return None
        chain = self._chains.pop((stream, item.kind), None)
        base = chain if chain and chain.takes(item.body) else None
        self._chains[stream, item.kind] = Chain.after(base, number, item.body)
        if len(self._chains) > _OPEN_CHAINS:
            self._chains.popitem(last=False)
        return base


@contextmanager
def _writing(store: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CannotWrite(f"Cannot write to {store}: {error.strerror}. What was sealed before is safe.") from None
    except database.READ_ERRORS as error:
        if database.is_circumstance(error):
            raise CannotWrite(f"Cannot write to {store}: {error}. What was sealed before is safe.") from None
        raise database.explain(error) from None


def _shares(bodies: list[bytes], bases: list[Chain | None]) -> Iterator[_Share]:
    """Hashing and compressing release the GIL, but a thread's wake-up costs more than a small body does."""
    share: _Share = []
    size = 0
    for body, base in zip(bodies, bases, strict=True):
        if size > 2 * WINDOW:
            yield share
            share, size = [], 0
        share.append((body, base))
        size += len(body)
    yield share


def _seal_bodies(share: _Share) -> list[tuple[bytes, bytes, int, int | None, bytes]]:
    return [_seal_body(body, base) for body, base in share]


def _seal_body(body: bytes, base: Chain | None) -> tuple[bytes, bytes, int, int | None, bytes]:
    """The commitment, then the columns of `bodies`."""
    salt = os.urandom(SALT_SIZE)
    codec, data = pack(body, base.window if base else b"")
    return commit_to(salt, body), salt, codec, base.last if base else None, data
