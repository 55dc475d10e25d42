"""The one connection that writes a ledger. Its caller holds the store's lock.

Invariants:
- Entries and the checkpoint that covers them commit in one durable transaction, so nothing stored is unsigned, and
  no reader sees a checkpoint before its entries are safe.
- A commit that was signed and fails is kept, and is the next thing tried, byte for byte. So no two signed checkpoints
  conflict.
- What somebody asked for is signed only once the disk has shown that it takes it. If it does not, nothing is kept, so
  a request that fails with CannotWrite never takes effect.
- It extends a ledger only if the stored tree has the root of the last signed checkpoint.
"""

import os
import sqlite3
from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from sentinel.config.store import LEDGER_NAME
from sentinel.ledger import database, keys
from sentinel.ledger.erasures import CHANGES, UNKEPT
from sentinel.ledger.leaf import SALT_SIZE, Erasure, LogOpened, Resealed, commit_to, hash_leaf
from sentinel.ledger.merkle import Frontier
from sentinel.ledger.note import Checkpoint, Signer, Verifier
from sentinel.ledger.packing import CHAINED_KINDS, SHORT_WINDOWS, WINDOW, Chain, pack
from sentinel.ledger.reader import Log, Reader
from sentinel.ledger.scrubbing import Scrub, Scrubber
from sentinel.model import clock
from sentinel.model.entries import MAX_BODY, STREAM_ID_SIZE, Draft, Entry, Kind, draft, new_stream
from sentinel.model.erasure import Reason
from sentinel.model.errors import SentinelError, Tampered, Undecided
from sentinel.model.files import Range
from sentinel.system.safe_files import sync_folder
from sentinel.system.sqlite_files import READ_ERRORS, empty_wal, is_circumstance

_OPEN_CHAINS = 48
_PACKED_AT_ONCE = 128
_DROPPABLE_KINDS = CHAINED_KINDS | {Kind.PROCESSES}  # any other needs a stand-in
_FIXED_KINDS = (Kind.LOG, Kind.ERASURE, Kind.RESEALED, Kind.SALT)
_REQUESTED_KINDS = (Kind.OPERATOR, Kind.SUBMISSION, Kind.DELIVERY)
_ROW_BYTES = 400  # about what a row takes in memory, beside its body
_TRANSACTION_BYTES = 1 << 20
_ERASED_PER_RECORD = 20_000  # each takes at most 31 bytes of the record's body
_Share = list[tuple[bytes, Chain | None]]  # bodies for one thread, each with its base
_Sealed = tuple[bytes, bytes, int, int | None, bytes]  # the commitment, then the columns of `bodies`
_Row = tuple[Any, ...]
_Commit = list[tuple[str, list[_Row]]]  # statements, each with its rows


class CannotWrite(SentinelError):
    """The disk refused a commit. Unless it was a request, the entries are kept, and `flush` tries them again."""


@dataclass(frozen=True)
class StandIn:
    """What is to be left of an entry's body."""

    entry: int
    body: bytes
    holes: tuple[Range, ...] = ()


@dataclass
class _StreamEnd:
    number: int
    position: int = 0
    offset: int = 0


class Writer:
    def __init__(self, store: Path, connection: sqlite3.Connection, now: Callable[[], int]) -> None:
        self.reader = Reader(connection)
        # Given a commit's drafts: the places of those of which only the hash is to be sealed.
        self.unkept: Callable[[Sequence[Draft]], Collection[int]] = lambda _: ()
        self._store, self._db, self._now = store, connection, now
        self._first = 0
        self._tree = Frontier()
        self._signer: Signer
        self._streams: dict[bytes, _StreamEnd] = {}
        self._own_streams: dict[Kind, bytes] = {}
        self._stream_count: int = connection.execute("SELECT coalesce(max(number), 0) FROM streams").fetchone()[0]
        self._chains: OrderedDict[tuple[bytes, Kind], Chain] = OrderedDict()
        self._unwritten: deque[_Commit] = deque()
        self.held_bytes = 0  # the memory that the unwritten commits take
        self._retired: list[Verifier] = []
        self.scrubber = Scrubber(store, connection)
        self._pool = ThreadPoolExecutor(min(4, os.cpu_count() or 1), "pack")
        self._ahead: dict[int, tuple[Draft, Future[_Sealed]]] = {}  # by the identity of each draft, which is thus kept

    @classmethod
    def create(cls, store: Path, now: Callable[[], int] = clock.now) -> None:
        """The ledger appears under its name only once it is whole."""
        ledger, unfinished = store / LEDGER_NAME, store / f"{LEDGER_NAME}.new"
        with _writing(store):
            if os.path.lexists(ledger):
                raise SentinelError(f"{store} holds a ledger already.")
            for leftover in store.glob(f"{unfinished.name}*"):
                leftover.unlink()
            database.set_wal_aside(store, now())
            os.close(os.open(unfinished, os.O_CREAT | os.O_EXCL, 0o600))
            with closing(database.writable(unfinished)) as connection:
                database.create_schema(connection)
                with closing(cls(store, connection, now)) as writer:
                    writer._begin_log("new store", None)
                    if not writer.empty_wal():
                        raise CannotWrite(f"Cannot write to {store}: the disk refused the new ledger.")
            unfinished.rename(ledger)
            sync_folder(store)

    @classmethod
    def open(
        cls, store: Path, now: Callable[[], int] = clock.now, *, keyless: str = "the signing key was missing"
    ) -> "Writer":
        """`keyless` is the reason of the log that it starts if the store has no signing key."""
        Reader.open(store).close()  # refuses another format before anything can be changed
        with _writing(store), ExitStack() as on_failure:
            connection = database.writable(store / LEDGER_NAME)
            on_failure.callback(connection.close)
            writer = cls(store, connection, now)
            writer._resume(keyless)
            on_failure.pop_all()
        return writer

    def close(self) -> None:
        self._pool.shutdown()
        self._db.close()
        self.scrubber.close()

    @property
    def size(self) -> int:
        return self._first + self._tree.size

    @property
    def stalled(self) -> bool:
        return bool(self._unwritten)

    @property
    def scrubbed(self) -> bool:
        """False while erased bytes may linger in the files: an older snapshot is open, or the disk lacks room."""
        return not self.scrubber.pending

    def append(self, drafts: Sequence[Draft]) -> None:
        """Seal the drafts in one commit, after any that is still waiting."""
        if any(item.kind in _REQUESTED_KINDS for item in drafts):
            self.flush()
            self._request(drafts, [])
        else:
            self.hold(drafts)
            self.flush()

    def pack_ahead(self, drafts: Iterable[Draft]) -> None:
        """Starts compressing the large bodies of the drafts that will be sealed next. They depend on no other body."""
        for item in drafts:
            if len(item.body) >= WINDOW:
                self._ahead[id(item)] = item, self._pool.submit(_seal_body, item.body, None)

    def hold(self, drafts: Sequence[Draft]) -> None:
        """Give the drafts their places and their time, and leave them in memory for `flush` to write."""
        if drafts:
            self._keep(self._prepare(*self._with_hashes(drafts, self.unkept(drafts))))

    def flush(self) -> None:
        while self._unwritten:
            count = size = 0
            with _writing(self._store), self._db:
                self._db.execute("BEGIN IMMEDIATE")
                database.raise_format(self._db)
                while count < len(self._unwritten) and size < _TRANSACTION_BYTES:
                    self._execute(commit := self._unwritten[count])
                    count, size = count + 1, size + _weight(commit)
            for _ in range(count):
                self._unwritten.popleft()
            self.held_bytes -= size
        while self._retired:
            with _writing(self._store):
                keys.destroy_key(self._store, self._retired[-1])
            self._retired.pop()
        self.scrubber.advance()

    def rest(self) -> None:
        """Frees the caches."""
        self.reader.forget_bodies()
        self._db.execute("PRAGMA shrink_memory")

    def empty_wal(self) -> bool:
        """Move every commit into the main file. False if a reader or the disk is in the way."""
        return empty_wal(self._db)

    def start_log(self, reason: str) -> None:
        """Go on in a new log with a new key. The old key is destroyed, so that the old log is final."""
        self.flush()
        self._begin_log(reason, self.reader.logs()[-1])

    def erase(
        self,
        numbers: Sequence[int],
        reason: str,
        *,
        stand_ins: Sequence[StandIn] = (),
        order: Draft | None = None,
        scrub: Scrub = "now",
    ) -> None:
        """Drop these bodies and their salts, and put stand-ins for others, in the commit that records it.

        Every proof still holds. A scrub then reads the whole file, which takes time in proportion to the
        store. See `scrubbed`. `order` is the operator's, and is sealed in the same commit.
        """
        self.flush()
        replaced = {each.entry: each for each in stand_ins}
        doomed = {number: self._erasable(number, replaced=number in replaced) for number in (*numbers, *replaced)}
        if not doomed:
            return
        for number in list(doomed):
            doomed |= {each.number: each for each in self._dependants(number, keep_salt=reason == Reason.RECOVERED)}
        drafts, resealed = [order] if order else [], []
        for number, each in sorted(replaced.items()):
            resealed.append(Resealed(number, self.size + len(drafts), each.holes))
            drafts.append(Draft(Kind.RESEALED, each.body, doomed[number].stream))
        sizes = [(number, entry.size) for number, entry in sorted(doomed.items())]
        for start in range(0, len(sizes), _ERASED_PER_RECORD):
            part = tuple(sizes[start : start + _ERASED_PER_RECORD])
            own = tuple(each for each in resealed if part[0][0] <= each.entry <= part[-1][0])
            drafts.append(draft(Kind.ERASURE, Erasure(part, reason, own, self.size if order else None), CHANGES))
        self._drop(sorted(doomed), drafts, scrub)

    def _erasable(self, number: int, *, replaced: bool) -> Entry:
        entry = self.reader.head(number)
        if entry is None or (entry.kind in _FIXED_KINDS if replaced else entry.kind not in _DROPPABLE_KINDS):
            raise SentinelError(f"Entry {number} holds nothing that can be erased.")
        return entry

    def _dependants(self, number: int, *, keep_salt: bool) -> Iterator[Entry]:
        """The entries that hold what an earlier erasure, or the quota, left of this one."""
        if absence := self.reader.erasures.of(number):
            salted = not keep_salt and self.reader.proof(number)
            others = filter(None, (absence.stand_in, number + 1 if salted else None))
            yield from filter(None, map(self.reader.head, others))

    def _drop(self, doomed: Sequence[int], drafts: Sequence[Draft], scrub: Scrub) -> None:
        repacked = [(*pack(self.reader.original(number) or b""), number) for number in self._packed_against(doomed)]
        if scrub != "no":
            with _writing(self._store):
                self.scrubber.expect_erasure(scrub)
        self._chains.clear()
        self.reader.forget_bodies()
        changes: _Commit = [
            ("UPDATE bodies SET codec = ?, data = ?, base = NULL WHERE entry = ?", repacked),
            ("DELETE FROM bodies WHERE entry = ?", [(number,) for number in doomed]),
        ]
        if drafts[0].kind in _REQUESTED_KINDS:
            self._request(drafts, changes, len(doomed) * database.PAGE)
        else:
            self._keep([*self._prepare(drafts), *changes])
            self.flush()

    def _resume(self, keyless: str) -> None:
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
            self.start_log(keyless)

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

    def _with_hashes(self, drafts: Sequence[Draft], unkept: Collection[int]) -> tuple[list[Draft], dict[int, bytes]]:
        """Adds SALT and ERASURE drafts for the bodies that are not kept. Also returns their salts, by list index."""
        every: list[Draft] = []
        salts: dict[int, bytes] = {}
        for place, item in enumerate(drafts):
            every.append(item)
            if place in unkept:
                salt = salts[len(every) - 1] = os.urandom(SALT_SIZE)
                # With its salt, the commitment still shows whether the file holds these bytes.
                if item.kind == Kind.DATA:
                    every.append(Draft(Kind.SALT, salt, item.stream))
        sizes = [(self.size + place, len(every[place].body)) for place in salts]
        for start in range(0, len(sizes), _ERASED_PER_RECORD):
            every.append(draft(Kind.ERASURE, Erasure(tuple(sizes[start:][:_ERASED_PER_RECORD]), Reason.QUOTA), UNKEPT))
        return every, salts

    def _prepare(self, drafts: Sequence[Draft], unkept: dict[int, bytes] | None = None) -> _Commit:
        if any(len(item.body) > MAX_BODY for item in drafts):
            raise ValueError("a body holds at most 1 MiB")
        if any(item.stream is not None and len(item.stream) != STREAM_ID_SIZE for item in drafts):
            raise ValueError("a stream's id is 16 bytes long")
        streams = [item.stream or self._own_stream(item.kind) for item in drafts]
        # Whatever can fail on the disk comes first, while nothing in memory has moved on.
        for stream in set(streams).difference(self._streams):
            if known := self.reader.stream_end(stream):
                self._streams[stream] = _StreamEnd(*known)
        unkept = unkept or {}
        for n in unkept:
            self._ahead.pop(id(drafts[n]), None)
        sealed = self._sealed([(self.size + n, streams[n], item) for n, item in enumerate(drafts) if n not in unkept])
        time = self._now()
        new_streams: list[_Row] = []
        entries: list[_Row] = []
        stored: list[_Row] = []
        nodes: list[_Row] = []
        for n, (item, stream) in enumerate(zip(drafts, streams, strict=True)):
            if n in unkept:
                commitment = commit_to(unkept[n], item.body)
            else:
                commitment, *body = next(sealed)
                stored.append((self.size, *body))
            end = self._end_of(stream, new_streams)
            size = len(item.body)
            entries.append((self.size, time, int(item.kind), end.number, end.position, commitment, end.offset, size))
            completed = self._tree.add(hash_leaf(time, item.kind, stream, end.position, commitment))
            nodes += [(self._first, *node) for node in completed if node[0] >= database.LOWEST_STORED_LEVEL]
            end.position += 1
            end.offset += size if item.kind == Kind.DATA else 0
        return [
            ("INSERT INTO streams VALUES (?, ?)", new_streams),
            ("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?)", entries),
            ("INSERT INTO bodies VALUES (?, ?, ?, ?, ?)", stored),
            ("INSERT INTO nodes VALUES (?, ?, ?, ?)", nodes),
        ]

    def _checkpoint(self) -> _Commit:
        verifier = self._signer.verifier
        note = self._signer.sign(str(Checkpoint(verifier.name, self._tree.size, self._tree.root())))
        return [("INSERT OR REPLACE INTO logs VALUES (?, ?, ?)", [(self._first, str(verifier), note)])]

    def _keep(self, unsigned: _Commit) -> None:
        self._unwritten.append(commit := [*unsigned, *self._checkpoint()])
        self.held_bytes += _weight(commit)

    def _execute(self, commit: _Commit) -> None:
        for statement, rows in commit:
            self._db.executemany(statement, rows)

    def _request(self, drafts: Sequence[Draft], changes: _Commit, overwritten: int = 0) -> None:
        """Seals the drafts at once or not at all. Flush first. `changes` overwrite `overwritten` stored bytes."""
        before, signed = (deepcopy(self._tree), self._stream_count), False
        commit = [*self._prepare(drafts), *changes]
        try:
            with _writing(self._store), self._db:
                self._db.execute("BEGIN IMMEDIATE")
                database.raise_format(self._db)
                self._execute(commit)
                database.try_wal(self._store / LEDGER_NAME, _weight(commit) + overwritten)
                signed = True
                self._execute(self._checkpoint())
        except SentinelError as error:
            if signed:
                self._keep(commit)
                raise Undecided(f"The disk of {self._store} failed in the middle of the commit.") from error
            self._tree, self._stream_count = before
            for cache in (self._streams, self._own_streams, self._chains):
                cache.clear()
            raise
        self.scrubber.advance()

    def _sealed(self, kept: list[tuple[int, bytes, Draft]]) -> Iterator[_Sealed]:
        """Compresses and hashes bodies a few at a time, since each keeps its window in memory until it is packed."""
        for start in range(0, len(kept), _PACKED_AT_ONCE):
            some = kept[start : start + _PACKED_AT_ONCE]
            bodies = [(each[2].body, self._link(*each), self._ahead.pop(id(each[2]), None)) for each in some]
            shares = list(_shares((body, base) for body, base, ahead in bodies if not ahead))
            others = chain.from_iterable((self._pool.map if len(shares) > 1 else map)(_seal_bodies, shares))
            for _, _, ahead in bodies:
                yield ahead[1].result() if ahead else next(others)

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
        last = self._chains.pop((stream, item.kind), None)
        base = last if last and last.takes(item.body) else None
        window = SHORT_WINDOWS.get(item.kind, WINDOW)
        self._chains[stream, item.kind] = Chain.after(base, number, item.body, window)
        if len(self._chains) > _OPEN_CHAINS:
            self._chains.popitem(last=False)
        return base


@contextmanager
def _writing(store: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CannotWrite(f"Cannot write to {store}: {error.strerror}. What was sealed before is safe.") from None
    except READ_ERRORS as error:
        if is_circumstance(error):
            raise CannotWrite(f"Cannot write to {store}: {error}. What was sealed before is safe.") from None
        raise database.explain(error) from None


def _weight(commit: _Commit) -> int:
    bodies = (row for statement, rows in commit if "bodies" in statement for row in rows)
    stored = sum(len(value) for row in bodies for value in row if isinstance(value, bytes))
    return stored + _ROW_BYTES * sum(len(rows) for _, rows in commit)


def _shares(bodies: Iterable[tuple[bytes, Chain | None]]) -> Iterator[_Share]:
    """Groups bodies into one batch for each thread, since waking a thread costs more than packing a small body."""
    share: _Share = []
    size = 0
    for body, base in bodies:
        if size > 2 * WINDOW:
            yield share
            share, size = [], 0
        share.append((body, base))
        size += len(body)
    yield share


def _seal_bodies(share: _Share) -> list[_Sealed]:
    return [_seal_body(body, base) for body, base in share]


def _seal_body(body: bytes, base: Chain | None) -> _Sealed:
    salt = os.urandom(SALT_SIZE)
    codec, data = pack(body, base.window if base else b"")
    return commit_to(salt, body), salt, codec, base.last if base else None, data
