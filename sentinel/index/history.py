"""A transcript's whole history: every record that any version of it held, in order, with what became of each."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from hashlib import sha256
from math import inf
from tempfile import SpooledTemporaryFile

from sentinel.agents import framing
from sentinel.agents.base import Role
from sentinel.agents.fields import basename, try_object
from sentinel.agents.naming import named_process
from sentinel.index import blocks, files, findings, notices, runs
from sentinel.index.alignment import Slot, align, bury, with_buried
from sentinel.index.blocks import Block, Cursor
from sentinel.index.erased_ranges import ErasedRanges
from sentinel.index.files import File
from sentinel.index.findings import Filed
from sentinel.index.notices import Notice, What
from sentinel.model.calls import Cause, Fate, How
from sentinel.model.clock import rfc3339
from sentinel.model.files import Hole, Range, StreamBytes
from sentinel.model.runs import Limits

_IN_MEMORY = 4 << 20
LONG = 1 << 20  # bytes, from which on a transcript is taken in blocks
_MOST_MARKS = 200_000  # bytes that are sought in those blocks
_REMEMBERED = 32  # versions' blocks
_MANY = 40
FEW_VERSIONS = 16  # up to which it costs less to align them all than to read them twice
_HOW: dict[What, How] = {What.DELETED: "deleted", What.SUPERSEDED: "rewritten", What.WITHDRAWN: "withdrawn"}
_ENDS = (What.DELETED, What.SUPERSEDED)
_blocks: dict[tuple[bytes, int], tuple[tuple[Range, ...], list[Block] | None]] = {}  # by stream and generation


@dataclass(frozen=True)
class Version:
    file: File
    generation: int | None  # None: the file on disk
    chunks: Callable[[], Iterator[bytes]] | None  # None: there was no file
    cause: Cause | None = None  # why this version replaced the one before
    since: int = 0  # when the version before was last seen
    source: StreamBytes | None = None

    @cached_property
    def blocks(self) -> list[Block] | None:
        """Its blocks, or None unless it is sealed as plain lines. They are cached for the next page of the viewer."""
        if not (self.chunks and self.generation and self.source):
            return None
        history = self.file.history
        ranges = tuple(history.generations[self.generation - 1].ranges)
        known = [each for (stream, _), each in _blocks.copy().items() if stream == history.stream]
        for earlier, found in known:
            if earlier == ranges:
                return found
        earlier, found = known[-1] if known else ((), None)
        found = blocks.cut_like(
            partial(history.read, self.source, self.generation), ranges, blocks.placed(earlier, found or [])
        )
        if len(_blocks) >= _REMEMBERED:
            _blocks.clear()
        _blocks.pop(key := (history.stream, self.generation), None)
        _blocks[key] = ranges, found
        return found

    @cached_property
    def cursor(self) -> Cursor:
        assert self.source and self.generation
        return Cursor(partial(self.file.history.read, self.source, self.generation))


@dataclass(frozen=True, slots=True)
class Held:
    """One record of the history."""

    record: framing.Record
    version: Version  # the first that held it
    line: int
    fate: Fate | None = None
    cause: Cause | None = None
    arrived: Cause | None = None  # set if it was put among the other records, and not appended


@dataclass(frozen=True, slots=True)
class Bulk:
    """The records of one block, which share their history. They are read only when they are asked for."""

    thread: "Thread"
    block: Block
    like: Held  # each record's template, apart from `record` and `line`

    def raw(self) -> bytes:
        return self.like.version.cursor.read(self.block)

    def __iter__(self) -> Iterator[Held]:
        like = self.like
        for line, record in self.thread.records(like.version, self.block):
            yield Held(record, like.version, line, like.fate, like.cause, like.arrived)


@dataclass(frozen=True)
class Thread:
    """All versions of one transcript, across the files that held it. An agent may compress or copy it to a new file."""

    versions: tuple[Version, ...]
    limits: Limits
    holed: bool = False  # as the index knows, also where stars stand for erased text

    @property
    def file(self) -> File:
        return self.versions[-1].file

    @property
    def is_transcript(self) -> bool:
        return self.file.place.role is Role.TRANSCRIPT

    @property
    def is_evidence(self) -> bool:
        """Whether changes to this file matter. An agent rewrites and removes its state files in ordinary use."""
        return self.file.place.role is not Role.STATE

    def before(self, place: int) -> "Thread":
        return replace(self, versions=self.versions[:place])

    def with_disk(self, chunks: Callable[[], Iterator[bytes]] | None) -> "Thread":
        cause = Cause("deleted" if chunks is None else "rewritten")
        return replace(self, versions=(*self.versions, Version(self.file, None, chunks, cause)))

    def has_holes(self) -> bool:
        chunks = (chunk for version in self.versions if version.chunks for chunk in version.chunks())
        return self.holed or any(isinstance(chunk, Hole) for chunk in chunks)

    @cached_property
    def is_long(self) -> bool:
        """Whether it is a large transcript whose versions can all be cut into blocks."""
        if self.holed or not self.is_transcript or self.file.place.document:
            return False
        is_large = any(version.file.history.sealed >= LONG for version in self.versions)
        return is_large and all(version.blocks is not None for version in self.versions if version.chunks)

    def records(self, version: Version, block: Block | None = None) -> Iterator[tuple[int, framing.Record]]:
        file, chunks = version.file, [version.cursor.read(block)] if block else version.chunks and version.chunks()
        found = framing.records(chunks, file.agent, file.place, self.limits) if chunks else ()
        return ((line, record) for line, record in enumerate(found, block.line + 1 if block else 1) if record.strip())

    def history(self, undone: Callable[[Cause], bool] | None = None) -> Iterator[Held]:
        """Yields every record with its fate. A move whose cause is `undone` shows as a removal and an insertion."""
        for part in self._compared(undone) if self._was_rewritten else self._grown(in_blocks=False):
            yield from part if isinstance(part, Bulk) else (part,)

    def outline(self) -> Iterator[Held | Bulk]:
        """Yields the history like `history`, but with most of a long transcript as unread blocks."""
        return self._compared(None) if self._was_rewritten else self._grown(in_blocks=self.is_long)

    def told(self, slots: Iterable[Slot], undone: Callable[[Cause], bool] | None) -> Iterator[Slot]:
        """Yields the slots that the history shows."""
        rightful: dict[int, Slot] = {}  # for each list of places
        for slot in slots:
            if slot.died is not None and slot.places:  # a moved record is shown once, in its last legitimate place
                if id(slot.places) not in rightful:
                    places = (each for each in slot.places if not self._is_undone(each, undone))
                    rightful[id(slot.places)] = max(places, key=lambda each: each.died or inf)
                if slot is not rightful[id(slot.places)]:
                    continue
            yield slot

    @property
    def _was_rewritten(self) -> bool:
        return any(version.chunks for version in self.versions[1:])

    def _grown(self, *, in_blocks: bool) -> Iterator[Held | Bulk]:
        first, *later = self.versions
        fate, cause = (Fate.REMOVED, later[0].cause) if later else (None, None)
        if in_blocks:
            return (Bulk(self, block, Held(b"", first, 0, fate, cause)) for block in first.blocks or ())
        return (Held(record, first, line, fate, cause) for line, record in self.records(first))

    def _compared(self, undone: Callable[[Cause], bool] | None) -> Iterator[Held | Bulk]:
        with record_store() as kept:
            whole = self._whole_blocks(kept) if self.is_long else set()
            slots = self._aligned(kept, whole)
            # A block counts as one record, which is wrong once it is moved, or replaced by one.
            if any(
                slot.heir or slot.arrival in (Fate.MOVED, Fate.REPLACEMENT) for slot in slots if slot.digest in whole
            ):
                slots = self._aligned(kept, whole := set())
            cut = (enumerate(version.blocks or () for version in self.versions)) if whole else ()
            placed = {(number, block.line): block for number, each in cut for block in each}
            for slot in self.told(slots, undone):
                if slot.digest in whole:
                    yield Bulk(self, placed[slot.born, slot.line], self.as_held(slot, b"", undone))
                else:
                    yield self.as_held(slot, kept.record(slot.digest), undone)

    def _whole_blocks(self, kept: "RecordStore") -> set[bytes]:
        """The digests of the blocks whose records all have the same history.

        A block that came or went is taken apart if one of its records has a counterpart in another version.
        """
        held = [version for version in self.versions if version.chunks]
        cut = [version.blocks or [] for version in held]
        shared, others = blocks.whole_candidates(cut)
        marks, size = set[bytes](), 0
        for place, block in blocks.not_in_longest(cut) if others else ():
            for line, record in self.records(held[place], block):
                slot = kept.slot(held[place].file, record, place, line)
                if slot.distinct and isinstance(record, bytes):
                    marks.add(mark := (slot.identity or "").rpartition(" ")[2].encode(errors="replace") or record)
                    size += len(mark)
            if size > _MOST_MARKS:
                return shared
        cursor, is_marked = held[cut.index(max(cut, key=len))].cursor, blocks.finder(marks)
        return shared | {block.digest for block in others if not (marks and is_marked(cursor.read(block)))}

    def _aligned(self, kept: "RecordStore", whole: set[bytes]) -> list[Slot]:
        numbers, last_held = range(len(self.versions)), defaultdict[int, list[bytes]](list)
        if len(numbers) > FEW_VERSIONS:
            for digest, number in {each.digest: n for n in numbers for each in self._slots(kept, whole, n)}.items():
                last_held[number].append(digest)
        slots, gone = list[Slot](), set[bytes]()
        for number in numbers:
            if len(numbers) > FEW_VERSIONS:
                slots = bury(slots, lambda slot: slot.passed or slot.digest in gone)
            slots = align(slots, list(self._slots(kept, whole, number)), number)
            gone.update(last_held.pop(number - 1, ()))
        return list(with_buried(slots))

    def _slots(self, kept: "RecordStore", whole: set[bytes], number: int) -> Iterator[Slot]:
        version = self.versions[number]
        for block in version.blocks or () if whole else (None,):
            if block and block.digest in whole:
                yield Slot(block.digest, None, kept.has_distinct, number, block.line)
            else:
                yield from (kept.slot(version.file, each, number, line) for line, each in self.records(version, block))

    def _is_undone(self, slot: Slot, undone: Callable[[Cause], bool] | None) -> bool:
        cause = self.versions[slot.born].cause
        return bool(slot.arrival is Fate.MOVED and undone and cause and undone(cause))

    def as_held(self, slot: Slot, record: framing.Record, undone: Callable[[Cause], bool] | None) -> Held:
        version, misplaced = self.versions[slot.born], self._is_undone(slot, undone)
        arrived = version.cause if misplaced or slot.arrival in (Fate.INSERTED, Fate.REPLACEMENT) else None
        held = partial(Held, record, version, slot.line, arrived=arrived)
        if slot.died is not None:
            fate = Fate.ALTERED if slot.heir else Fate.REMOVED
            return held(fate, self.versions[slot.died].cause)
        if slot.arrival:
            return held(slot.arrival, version.cause)
        if slot.revived is not None:
            return held(Fate.RESTORED, self.versions[slot.revived].cause)
        return held(Fate.UNSEALED) if version.generation is None else held()


class Threads:
    def __init__(self, db: sqlite3.Connection, source: StreamBytes) -> None:
        self._db, self._source = db, source
        started = runs.last_start(db)
        self.limits = started.limits if started else Limits()

    def of_session(self, session: str) -> list[Thread]:
        """Returns the session's threads, with the main transcript first."""
        found = map(self._thread, _chains(files.select(self._db, "session = ? ORDER BY id", session)))
        return sorted(found, key=lambda each: (not each.is_transcript, each.file.path.count("/")))

    def of_file(self, number: int) -> Thread:
        return self._thread(self.chain_of(*files.select(self._db, "id = ?", number)))

    def since(self, file: File, generation: int) -> Thread:
        """Returns the file's thread from that generation on, which then has no cause. No earlier one is read."""
        return self._thread([each for each in self.chain_of(file) if each.id >= file.id], generation)

    def chain_of(self, file: File) -> list[File]:
        """Returns the files that have held this file's thread, in order."""
        kin = [file]
        if file.session is not None:
            name = _name_in_session(file)[1].rpartition("/")[2]
            alike = "agent = ? AND session = ? AND instr(name, ?) ORDER BY id"
            kin = files.select(self._db, alike, file.agent.name, file.session, name) or kin
        return next(chain for chain in _chains(kin) if any(each.id == file.id for each in chain))

    def _thread(self, chain: Sequence[File], first: int = 1) -> Thread:
        return Thread(tuple(self._versions(chain, first)), self.limits, ErasedRanges(self._db).in_file(chain[-1].id))

    def _versions(self, chain: Sequence[File], first: int) -> Iterator[Version]:
        cause, since = None, 0
        for file in chain:
            generations = range(first if file is chain[0] else 1, file.last + 1)
            latest = "file = ? AND tag = ? ORDER BY rowid DESC LIMIT ?"  # a generation has one end at most
            ends = (notices.select(self._db, latest, file.id, str(what), len(generations)) for what in _ENDS)
            ending = {each.generation: each for found in ends for each in found if each.generation in generations}
            causes = self._causes(file, ending.values())
            for generation in generations:
                chunks = partial(file.history.read, self._source, generation)
                yield Version(file, generation, chunks, cause, since, self._source)
                cause = causes[notice.entry] if (notice := ending.get(generation)) else None
                since = notice.detail.since if notice else since
                deleted = (
                    notice.what is What.DELETED if notice else generation == file.last and not file.history.present
                )
                # A file that goes on in another place was moved, and lost only what that one lacks.
                if deleted and (generation < file.last or file is chain[-1]):
                    yield Version(file, generation, None, cause)

    def has_loss(self, file: File) -> bool:
        """Whether its session has a finding on a deletion, or on a change that nothing explains."""
        found = self._findings(file, "(kind = 'transcript-deleted' OR severity != 'info')")
        return any(not each.finding.inferred for each in found)

    def withdrawn(self, thread: Thread) -> dict[str, Cause]:
        """The calls that an appended record hides from the agent's own reader."""
        hidden: dict[str, Cause] = {}
        for file in {version.file.id: version.file for version in thread.versions}.values():
            edits = notices.select(self._db, "file = ? AND what = 'withdrawn'", file.id)
            causes = self._causes(file, edits)
            for edit in edits:
                hidden |= dict.fromkeys(edit.detail.calls, causes[edit.entry])
        return hidden

    def _causes(self, file: File, changes: Collection[Notice]) -> dict[int, Cause]:
        """Returns the cause of each of these changes to the file, by its entry."""
        filed = self._findings(file, f"+entry > {min(each.entry for each in changes)}") if changes else []
        named = {entry: each for each in reversed(filed) for entry in each.finding.evidence}
        # A finding on thousands of files lists only the first of their entries.
        long = [each for each in filed if len(each.finding.evidence) >= _MANY]

        def during(time: int) -> Filed | None:
            return next((each for each in long if each.finding.time <= time <= (each.finding.last or 0)), None)

        return {each.entry: _cause(each, named.get(each.entry) or during(each.time)) for each in changes}

    def _findings(self, file: File, condition: str) -> list[Filed]:
        own = "id IN (SELECT finding FROM subjects WHERE agent = ? AND session = ?)"
        losses = f"kind IN ('transcript-deleted', 'transcript-truncated', 'transcript-rewritten') AND {condition}"
        if file.session is None:
            filed = findings.select(self._db, losses)
            return [each for each in filed if file.path in each.finding.paths or findings.is_cut(each.finding.paths)]
        return findings.select(self._db, f"+{losses} AND {own}", file.history.location.agent, file.session)


def _chains(found: Iterable[File]) -> list[list[File]]:
    chains: list[list[File]] = []
    last: dict[tuple[str, str], list[File]] = {}
    for file in found:
        if (key := _name_in_session(file)) not in last or last[key][-1].history.present:
            last[key] = []
            chains.append(last[key])
        last[key].append(file)
    return chains


def _name_in_session(file: File) -> tuple[str, str]:
    # Files in a session's own folder may share a name, as one transcript for each subagent does.
    _, in_folder, below = file.path.rpartition(f"/{file.session}/")
    return file.history.location.agent, (below if in_folder else basename(file.path)).removesuffix(".zst")


def _cause(notice: Notice, found: Filed | None) -> Cause:
    how, time = _HOW[notice.what], rfc3339(notice.time)
    if not found:
        return Cause(how, time)
    finding = found.finding
    actor = named_process(finding.actor.process) if finding.actor else None
    return Cause(how, time, found.id, finding.severity, finding.explanation, actor)


class RecordStore:
    """Keeps each distinct record once, on disk when they are many."""

    def __init__(self, file: "SpooledTemporaryFile[bytes]") -> None:
        self._file, self._size = file, 0
        self.has_distinct = False  # this agent's records can be told apart
        self._known: dict[bytes, tuple[int, int, str | None, bool]] = {}
        self._unparsed: dict[bytes, framing.Unparsed] = {}

    def slot(self, file: File, record: framing.Record, version: int, line: int) -> Slot:
        if isinstance(record, framing.Unparsed):
            # Two copies of one record leave different holes, so nothing shows that erased records differ.
            mark = b"" if isinstance(record, framing.Erased) else record.digest
            self._unparsed[digest := record.encode() + mark] = record
            return Slot(digest, None, True, version, line)
        if (digest := sha256(record).digest()[:16]) not in self._known:
            row = try_object(record)
            identity = file.agent.describe(row)[0] if row else None
            self._known[digest] = (self._size, len(record), identity, bool(identity) or "timestamp" in row)
            self._size += self._file.write(record)
            self.has_distinct |= self._known[digest][3]
        return Slot(digest, *self._known[digest][2:], version, line)

    def record(self, digest: bytes) -> framing.Record:
        if digest in self._unparsed:
            return self._unparsed[digest]
        self._file.seek(self._known[digest][0])
        return self._file.read(self._known[digest][1])


@contextmanager
def record_store() -> Iterator[RecordStore]:
    with SpooledTemporaryFile(_IN_MEMORY) as file:
        yield RecordStore(file)
