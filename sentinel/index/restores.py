"""Says which versions of a file are restores, at a cost that does not grow with the versions before them.

`reconstruction.restores` aligns all versions. This gives the same answers by going on from the alignment that an
earlier round left in a file beside the index. Records that have long been gone are forgotten, but for their digests.
If one of them comes back, all is aligned again, and records are remembered for twice as long from then on.
"""

import os
import sqlite3
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import lru_cache
from hashlib import sha256
from itertools import islice, takewhile

import msgspec

from sentinel.index import reconstruction, schema
from sentinel.index.alignment import Slot, align, bury
from sentinel.index.files import File
from sentinel.index.history import FEW_VERSIONS, LONG, RecordStore, Thread, Threads, Version, record_store
from sentinel.index.reconstruction import TRIED, belongs, has_lines, is_housekeeping, is_undone, mark_of, readable
from sentinel.ledger.reader import Reader
from sentinel.model.calls import Cause, Fate
from sentinel.model.files import ranges_without
from sentinel.model.findings import Severity

FILE_NAME = f"{schema.FILE_NAME}.restores"  # whatever discards the index, or erases content, removes this with it
_FEW_SMALL_VERSIONS = 4
_HELD_THREADS = 64
_REMEMBERED = 2 * TRIED  # versions, since a deletion may follow each of those that a reconstruction tries
_CHECK_BYTES = 8
_FORGOTTEN = b""  # the digest of a slot that stands for forgotten records
# All that a reconstruction asks of a cause.
_CAUSES = (None, *(Cause(how, severity=each) for how in ("rewritten", "deleted") for each in (None, Severity.INFO)))
_TABLES = """
    CREATE TABLE IF NOT EXISTS alignments (thread INTEGER PRIMARY KEY, body BLOB);
    CREATE TABLE IF NOT EXISTS forgotten (thread, digest, PRIMARY KEY (thread, digest)) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS wanted (file, generation, body BLOB, PRIMARY KEY (file, generation)) WITHOUT ROWID;
"""

_Key = tuple[int, int]  # a file and one of its generations
_Records = tuple[int, bytes]  # how many, and a digest of their marks
_NOTHING: _Records = (0, b"")
# A slot's fields up to `passed`, and a number that it shares with the other places of a moved record.
_Row = tuple[bytes, str | None, bool, int, int, Fate | None, int | None, int | None, bool, int | None]


class _Alignment(msgspec.Struct):
    """A thread's versions up to `last`, aligned."""

    patience: int  # for how many versions a record that is gone is remembered
    last: _Key = (0, 0)
    terms: str = ""  # what else it depends on
    entry: int = 0  # the index's last, when it was kept
    harmless: set[int] = set()  # the findings that made causes count as housekeeping. A later loss can raise one
    sealed: dict[int, int] = {}  # the length of each file's stream
    causes: bytearray = bytearray()  # for each version, its cause's place in `_CAUSES`
    rows: list[_Row] = []
    odd: dict[bytes, tuple[list[bytes], list[bytes]]] = {}  # the marks of a record that is no object: mended, and not
    owes: bool = False  # a restore must have one of the forgotten records
    are_lines: bool = True  # this and the next two are of the last file
    latest: list[_Records] = []  # what its latest versions hold
    longest: _Records = _NOTHING


class Restores:
    """It is valid until the index next changes."""

    def __init__(self, db: sqlite3.Connection, ledger: Reader, threads: Threads) -> None:
        self._db, self._ledger, self._threads = db, ledger, threads
        self._wanted: dict[_Key, _Records] = {}
        self._since = lru_cache(_HELD_THREADS)(threads.since)

    def versions_from(self, file: File, generation: int, most: int) -> Sequence[Version]:
        """Returns that version and the next ones of its thread. Many losses of one file share a few listings."""
        versions = self._since(file, max(file.last + 1 - 2 ** (file.last - generation).bit_length(), 1)).versions
        place = bisect_left(versions, (file.id, generation), key=_key)
        return versions[place : place + most]

    def is_restore(self, version: Version, *, wholly: bool) -> bool:
        """Whether the version begins with the reconstruction of those before it or, `wholly`, is nothing else."""
        if not version.chunks:
            return False
        file, key = version.file, _key(version)
        if key not in self._wanted:
            chain = self._threads.chain_of(file)
            is_large = any(each.history.sealed >= LONG for each in chain)  # then most of it is aligned in blocks
            if sum(each.last for each in chain) <= (FEW_VERSIONS if is_large else _FEW_SMALL_VERSIONS):
                thread = self._threads.since(chain[0], 1)
                earlier = tuple(takewhile(lambda each: _key(each) != key, thread.versions))
                return reconstruction.restores(
                    replace(thread, versions=(*earlier, version)), len(earlier), wholly=wholly
                )
            self._find_wanted(chain, key)
        count, _ = wanted = self._wanted[key]
        marks = (mark_of(record) for _, record in Thread((version,), self._threads.limits).records(version))
        return count > 0 and _summed(marks if wholly else islice(marks, count)) == wanted

    def _find_wanted(self, chain: list[File], key: _Key) -> None:
        (index,) = self._db.execute("SELECT CAST(file AS BLOB) FROM pragma_database_list WHERE seq = 0").fetchone()
        is_lasting = os.path.basename(index) == schema.FILE_NAME.encode()
        if is_lasting and self._db.execute("PRAGMA user_version").fetchone() == (schema.VERSION,):
            path = os.path.join(os.path.dirname(index), FILE_NAME.encode())
            try:
                os.close(os.open(path, os.O_CREAT | os.O_WRONLY | os.O_NOFOLLOW, 0o600))
                return self._go_on(path, chain, key)
            except (OSError, sqlite3.OperationalError):
                pass  # The disk is full, or the file is busy. It only saves work.
            except (sqlite3.DatabaseError, msgspec.DecodeError):
                with suppress(OSError):
                    os.unlink(path)
        return self._go_on(b":memory:", chain, key)

    def _go_on(self, path: bytes, chain: list[File], key: _Key) -> None:
        """Notes what a restore must hold, for that version and for all that were not aligned for good yet."""
        with closing(sqlite3.connect(path, timeout=0.2)) as kept, record_store() as store:
            kept.executescript(_TABLES)
            row = kept.execute("SELECT body FROM alignments WHERE thread = ?", (chain[0].id,)).fetchone()
            state = msgspec.msgpack.decode(_checked(row[0]), type=_Alignment) if row else _Alignment(_REMEMBERED)
            is_current = self._is_current(chain, state)
            known = kept.execute("SELECT body FROM wanted WHERE file = ? AND generation = ?", key).fetchone()
            if known and is_current and key <= state.last:
                self._wanted[key] = msgspec.msgpack.decode(_checked(known[0]), type=_Records)
                return
            rest = self._rest(chain, state) if is_current and key > state.last else None
            walk = rest and _Walk(state, rest, store)
            query = "SELECT 1 FROM forgotten WHERE thread = ? AND digest = ?"
            if walk and any(kept.execute(query, (chain[0].id, each)).fetchone() for each in walk.new_digests):
                state.patience, walk = 2 * state.patience, None
            walk = walk or _Walk(_Alignment(state.patience), self._threads.since(chain[0], 1), store)
            self._walk(kept, chain, walk)

    def _walk(self, kept: sqlite3.Connection, chain: list[File], walk: "_Walk") -> None:
        """Takes the walk to its end, and keeps it as far as the versions have ended and their ends have rulings."""
        held = [_key(each) for each in walk.thread.versions if each.chunks]
        unruled = set(self._db.execute("SELECT file, generation FROM notices WHERE ruled = 0"))
        settled = list(takewhile(lambda key: key not in unruled, held[:-1]))
        body, forgotten = None, []
        for version, wanted in walk.steps():
            self._wanted[_key(version)] = wanted
            if [_key(version)] == settled[-1:]:
                (walk.state.entry,) = self._db.execute("SELECT upto - 1 FROM progress").fetchone()
                walk.state.terms = self._terms(chain, walk.state)
                walk.state.sealed = {each.id: each.history.sealed for each in chain}
                body, forgotten = walk.encoded(), walk.forgotten.copy()
        if body:
            with kept:
                kept.execute("REPLACE INTO alignments VALUES (?, ?)", (chain[0].id, _with_check(body)))
                kept.executemany("REPLACE INTO forgotten VALUES (?, ?)", ((chain[0].id, each) for each in forgotten))
                rows = ((*key, _with_check(msgspec.msgpack.encode(self._wanted[key]))) for key in settled)
                kept.executemany("REPLACE INTO wanted VALUES (?, ?, ?)", rows)

    def _is_current(self, chain: list[File], state: _Alignment) -> bool:
        raised = "SELECT 1 FROM findings WHERE id IN (SELECT value FROM json_each(?)) AND severity != 'info'"
        is_raised = self._db.execute(raised, (str([*state.harmless]),)).fetchone()
        return not is_raised and state.terms == self._terms(chain, state)

    def _rest(self, chain: list[File], state: _Alignment) -> Thread | None:
        """The versions that follow the aligned ones, or None if those are no longer what they were."""
        file = next(each for each in chain if each.id == state.last[0])
        thread = self._threads.since(file, state.last[1])
        later = thread.versions[1:]
        if state.owes and all(map(has_lines, chain)):
            return replace(thread, versions=later)  # whatever else an old version has gained, there is no restore
        for each in takewhile(lambda each: each.id <= file.id, chain):  # a file that was replaced can still be written
            own = (each.history.generations[_key(version)[1] - 1] for version in later if version.file.id == each.id)
            gained = (state.sealed[each.id], each.history.sealed - state.sealed[each.id])
            if ranges_without([gained], (piece for generation in own for piece in generation.ranges)):
                return None
        return replace(thread, versions=later)

    def _terms(self, chain: list[File], state: _Alignment) -> str:
        """Says which ledger this is, which files come up to the last aligned version, and how they are read."""
        last = state.last
        files = (
            (each.id, min(each.last, last[1]) if each.id == last[0] else each.last, each.agent.name, has_lines(each))
            for each in chain
            if each.id <= last[0]
        )
        return repr((self._ledger.leaf(state.entry), self._ledger.last_erasure(), self._threads.limits, *files))


class _Walk:
    """Adds versions to an alignment, one at a time."""

    def __init__(self, state: _Alignment, thread: Thread, store: RecordStore) -> None:
        self.state, self.thread, self._store = state, thread, store
        self.forgotten: list[bytes] = []
        self._slots, self._first = _slots_of(state.rows), len(state.causes)
        last_held = defaultdict[bytes, int](int)
        for slot in self._slots:
            last_held[slot.digest] = max(last_held[slot.digest], (slot.died or self._first) - 1)
        self.new_digests: list[bytes] = []
        for number, version in enumerate(thread.versions, self._first):
            for line, record in thread.records(version):
                if (digest := store.slot(version.file, record, number, line).digest) not in last_held:
                    self.new_digests.append(digest)
                    plain = [*map(mark_of, readable(record, as_it_is=True))]
                    mended = [*map(mark_of, readable(record, as_it_is=not thread.is_transcript))]
                    if not mended == plain == [digest]:
                        state.odd[digest] = mended, plain
                last_held[digest] = number
        self._due = defaultdict[int, set[bytes]](set)  # the records to forget after each version
        for digest, number in last_held.items():
            if number < self._first + len(thread.versions) - state.patience and digest != _FORGOTTEN:
                self._due[max(number + _REMEMBERED, self._first)].add(digest)
        # A version for each cause stands for all that have it, so that no earlier one need be read.
        causes = state.causes + bytes(map(_cause_number, thread.versions))
        first, *kinds = (Version(thread.file, 1, None, cause) for cause in (None, *_CAUSES))
        self._causes = replace(thread, versions=(first, *map(kinds.__getitem__, causes[1:])))

    def steps(self) -> Iterator[tuple[Version, _Records]]:
        """Yields each version but the deletions, once it is added, with what it would hold if it were a restore."""
        state, thread = self.state, self.thread
        for number, version in enumerate(thread.versions, self._first):
            wanted = self._wanted() if version.chunks else _NOTHING
            fresh, marks = [], []
            for line, record in thread.records(version):
                fresh.append(slot := self._store.slot(version.file, record, number, line))
                marks.append(slot.digest if isinstance(record, bytes) else mark_of(record))
            self._slots = align(self._slots, fresh, number)
            state.causes.append(_cause_number(version))
            if (cause := version.cause) and cause.finding is not None and is_housekeeping(cause):
                state.harmless.add(cause.finding)
            self._forget(self._due.pop(number, set()))
            if version.chunks:
                if version.file.id != state.last[0]:
                    state.are_lines, state.latest, state.longest = has_lines(version.file), [], _NOTHING
                held = _summed(marks)
                state.latest = [*state.latest, held][-TRIED:]
                state.last, state.longest = _key(version), held if held[0] >= state.longest[0] else state.longest
                yield version, wanted

    def encoded(self) -> bytes:
        groups: dict[int, int] = {}
        self.state.rows = [
            (
                *(each.digest, each.identity, each.distinct, each.born, 0, each.arrival, each.died, each.revived),
                each.passed,
                groups.setdefault(id(each.places), len(groups)) if each.places else None,
            )
            for each in self._slots
        ]
        return msgspec.msgpack.encode(self.state)

    def _wanted(self) -> _Records:
        """As `reconstruction.restores` has it: records cannot be put back into a file that is not made of lines."""
        state = self.state
        wanted = _NOTHING if state.owes else _summed(self._marks())
        return wanted if state.are_lines or wanted in state.latest else state.longest

    def _marks(self) -> Iterator[bytes]:
        thread, odd, are_lines = self._causes, self.state.odd, self.state.are_lines
        for slot in thread.told((each for each in self._slots if each.digest != _FORGOTTEN), is_undone):
            held = thread.as_held(slot, b"", is_undone)
            if belongs(held) and slot.digest in odd:
                yield from odd[slot.digest][not are_lines or reconstruction.was_always_there(thread, held)]
            elif belongs(held):
                yield slot.digest

    def _forget(self, digests: set[bytes]) -> None:
        """Forgets these records, and the places through which a record has only passed."""
        state, thread = self.state, self._causes
        if not (going := [slot for slot in self._slots if slot.passed or slot.digest in digests]):
            return
        told = set(thread.told(going, is_undone))
        wanted = {slot.digest for slot in told if belongs(thread.as_held(slot, b"", is_undone))} & digests
        digests -= wanted & state.odd.keys()  # what is mended from a torn record can come back without it
        state.owes |= not wanted.isdisjoint(digests)
        for slot in going:
            if slot.digest in digests or (slot.passed and slot not in told):
                if slot.places:
                    slot.places.remove(slot)
                slot.digest, slot.identity, slot.passed, slot.places = _FORGOTTEN, None, False, None
        self._slots = bury(self._slots, lambda slot: slot.digest == _FORGOTTEN)
        for slot in self._slots:
            slot.buried = slot.heir = None
        for digest in digests:
            state.odd.pop(digest, None)
        self.forgotten += digests


def _with_check(body: bytes) -> bytes:
    """SQLite does not notice a changed byte in a value."""
    return sha256(body).digest()[:_CHECK_BYTES] + body


def _checked(kept: object) -> bytes:
    if not isinstance(kept, bytes) or _with_check(body := kept[_CHECK_BYTES:]) != kept:
        raise sqlite3.DatabaseError("A kept alignment is damaged.")
    return body


def _slots_of(rows: Sequence[_Row]) -> list[Slot]:
    slots, groups = [], defaultdict[int, list[Slot]](list)
    for row in rows:
        slots.append(slot := Slot(*row[:-1]))
        if (group := row[-1]) is not None:
            slot.places = groups[group]
            slot.places.append(slot)
    for places in groups.values():
        places.sort(key=lambda each: each.born)
    return slots


def _key(version: Version) -> _Key:
    return version.file.id, version.generation or 0


def _cause_number(version: Version) -> int:
    if not (cause := version.cause):
        return 0
    return _CAUSES.index(Cause(cause.how, severity=Severity.INFO if is_housekeeping(cause) else None))


def _summed(marks: Iterable[bytes]) -> _Records:
    count, digest = 0, sha256()
    for mark in marks:
        count += 1
        digest.update(mark)
    return count, digest.digest()
