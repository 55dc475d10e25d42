"""Turns what one file gained into events. It reads only the ledger, so any process can do it."""

import copy
import json
import posixpath
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import groupby, pairwise
from typing import Literal

import msgspec

from sentinel.agents import framing, reading
from sentinel.agents.base import Memory, Role
from sentinel.agents.fields import try_object
from sentinel.agents.witnessing import Telling
from sentinel.index.files import File
from sentinel.ledger.reader import Reader
from sentinel.model import calls as said
from sentinel.model.clock import HOUR, MINUTE
from sentinel.model.entries import MAX_BODY, Entry, Kind
from sentinel.model.errors import Tampered
from sentinel.model.files import Hole
from sentinel.model.runs import Limits
from sentinel.model.text import shorten

MAX_LINKS = 500_000
_TIMED_RECORDS = 8  # the last ones of each piece, which are asked for their time
_CLOCK_SKEW = MINUTE
_SHORT_COPY = 64 << 10
_MANY_STEPS = 16
_LARGEST_APPEND = 256 << 10
_HEAD = 1 << 20  # a transcript names its folder within that many bytes
_RECORD_BYTES = 256  # a record takes as long to parse as that many more of its bytes do
_TITLE_LINES = 50  # the lines at a file's start in which a title is looked for
_TITLE_LENGTH = 200


class Change(StrEnum):
    GROWN = "grown"
    SETTLED = "settled"  # the file is whole as it stands
    ENDED = "ended"  # a file of plain text was deleted, so its last record is finished
    MASKED = "masked"
    SKIPPED = "skipped"  # the index failed on these bytes, and goes on after them


class Step(msgspec.Struct, frozen=True, gc=False):
    """What one entry gives the parser to do."""

    entry: int
    change: Change
    generation: int
    size: int  # of that generation, after the entry
    cost: int  # about how many bytes there are to parse
    first: bool  # the file's first import was not complete before the entry
    done: int = 0  # how much of a parse from the start was done in earlier turns
    witnessed: bool = False  # agents may have reported its calls

    @property
    def has_links(self) -> bool:
        """Whether parent links are to be collected. A broken chain shows an earlier loss only in a first import."""
        return self.first and self.generation == 1


class Position(msgspec.Struct, frozen=True):
    """How far one generation has been parsed, as the index keeps it."""

    parsed: int = 0
    line: int = 0
    memory: bytes = b"{}"


class Piece(msgspec.Struct):
    """The events from one part of a file. A `tail` is a last record with no line end, and is parsed again if one comes.
    A `hole` is missing content after the records before it, and `anywhere` is missing content at an unknown place.
    """

    what: Literal["lines", "tail", "whole", "hole", "anywhere"]
    events: list[
        tuple[int, said.Event | Telling | str]
    ] = []  # each with its line. A text says how that line is damaged


class Parsed(msgspec.Struct):
    """What one step yielded."""

    step: Step
    entry: Entry  # without its body
    pieces: list[Piece] = []
    active: int = 0  # the latest credible time in its records
    folder: str | None = None  # the first that it names as the one where its agent works
    ids: set[str] = set()
    parents: set[str] = set()
    links_begin: bool = False  # `ids` and `parents` cover all the records so far
    done: int | None = None  # unless the step is finished, its `done` for the next turn
    title: str | None = None


@dataclass
class _Cursor:
    lines: framing.Lines
    fed: int
    line: int
    memory: Memory
    encoded: bool | None = None


@dataclass
class _Whole:
    """A parse from the file's start, which may take several turns."""

    entry: int
    records: Iterator[framing.Record]
    memory: Memory = field(default_factory=dict)
    line: int = 0
    done: int = 0

    def until(self, done: int) -> Iterator[framing.Record]:
        while self.done < done and (record := next(self.records, None)) is not None:
            self.done += len(record) + _RECORD_BYTES
            yield record


def with_body(ledger: Reader, entry: Entry) -> Entry:
    """Returns the entry with its body, which is then absent only if it was erased or never kept."""
    entry = ledger.with_body(entry) if entry.body is None else entry
    if entry.body is None and not ledger.erasures.of(entry.number):
        raise Tampered(f"The body of entry {entry.number} is missing, and no erasure accounts for it.")
    return entry


class Parser:
    """Parses one file. Its state only saves work: a new parser, given the saved positions, yields the same."""

    def __init__(self, ledger: Reader, limits: Limits, saved: Callable[[int], Position]) -> None:
        self._ledger, self._limits, self.saved = ledger, limits, saved
        self._cursors: dict[int, _Cursor] = {}
        self._whole: _Whole | None = None
        self._ahead: tuple[int, int, bytes] = (0, 0, b"")  # a generation, a place in it, and the bytes from there

    def position(self, generation: int) -> Position:
        if not (cursor := self._cursors.get(generation)):
            return self.saved(generation)
        memory = msgspec.json.encode(cursor.memory, order="sorted")
        return Position(cursor.fed - cursor.lines.pending, cursor.line, memory)

    def keep_only(self, *generations: int) -> None:
        """Forgets all other generations, whose positions must have been saved."""
        self._cursors = {number: cursor for number, cursor in self._cursors.items() if number in generations}

    def has_to_decode(self, file: File, step: Step) -> bool:
        """Whether the file is compressed, or the like, so that its size does not say what parsing it costs."""
        return self._cursor(step.generation).fed < step.size and framing.is_encoded(self._head(file, step))

    def turn(self, file: File, steps: Iterable[Step], most: int, linked: bool) -> Iterator[Parsed]:
        """Parses the steps in order, and stops after one that is left unfinished."""
        for _, alike in groupby(steps, lambda step: (step.generation, step.change, step.cost < _SHORT_COPY)):
            with self._reading_ahead(file, run := list(alike)):
                for step in run:
                    if not (entry := self._ledger.head(step.entry)):
                        raise Tampered(f"Entry {step.entry} is missing from the ledger.")
                    yield (parsed := self.take(file, step, entry, most, linked))
                    if parsed.done is not None:
                        return
                    linked |= parsed.links_begin

    @contextmanager
    def _reading_ahead(self, file: File, run: Sequence[Step]) -> Iterator[None]:
        """Reads a run of short steps at once, so that each body is unpacked once however they jump between bodies."""
        first, last = run[0], run[-1]
        is_short = first.cost < _SHORT_COPY and last.size - first.size <= sum(step.cost for step in run)
        if len(run) >= _MANY_STEPS and first.change is Change.GROWN and is_short:
            with self._ledger.jumping():
                chunks = list(self._read(file, last, first.size))
            if all(type(chunk) is bytes for chunk in chunks):  # no hole and no gap
                self._ahead = first.generation, first.size, b"".join(chunks)
        try:
            yield
        finally:
            self._ahead = 0, 0, b""

    def take(self, file: File, step: Step, entry: Entry, most: int, linked: bool) -> Parsed:
        """Parses one step. `linked` says that the caller has the parent links of all the earlier steps."""
        parsed = Parsed(step, msgspec.structs.replace(entry, body=None))
        cursor = self._cursor(step.generation)
        match step.change:
            case Change.GROWN:
                # A reordered file is copied from its last generation a record at a time.
                is_short_copy = entry.kind == Kind.FILE and step.size - cursor.fed < _SHORT_COPY
                with self._ledger.jumping() if is_short_copy else nullcontext():
                    self._grow(file, parsed, cursor, entry, most)
            case Change.SETTLED:
                if (file.place.document and cursor.fed < step.size) or self.has_to_decode(file, step):
                    self._parse_whole(file, parsed, most, final=True)
                    cursor.fed = step.size if parsed.done is None else cursor.fed
                if step.has_links and parsed.done is None and not (linked or parsed.links_begin):
                    self._link_again(file, parsed)
            case Change.ENDED:
                self._parse_whole(file, parsed, most, final=True)
            case Change.MASKED:
                parsed.pieces.append(Piece("hole"))
            case Change.SKIPPED:
                cursor.fed, cursor.lines = step.size, framing.Lines(self._limits.record_bytes)
                parsed.pieces.append(Piece("anywhere"))
        return parsed

    def _grow(self, file: File, parsed: Parsed, cursor: _Cursor, entry: Entry, most: int) -> None:
        step, size, data = parsed.step, parsed.step.size, None
        if entry.kind == Kind.DATA:
            entry = with_body(self._ledger, entry)
            data, parsed.folder = None if entry.resealed else entry.body, _stated_folder(file, entry)
        if cursor.encoded is None:
            head = data if data and len(data) == size else self._head(file, step)
            if len(head) < framing.HEAD:
                return
            cursor.encoded = framing.is_encoded(head)
        holed = entry.kind == Kind.DATA and data is None
        if holed and (cursor.encoded or file.place.document):
            parsed.pieces.append(Piece("anywhere"))
        if cursor.encoded:
            return
        if file.place.document:
            end = b"".join(self._read(file, step, max(size - 8, 0))).rstrip()
            # Text has no end to look for. An import or a rewrite is parsed once it is whole, and an append at once.
            appended = entry.kind == Kind.DATA and entry.size < _LARGEST_APPEND
            if appended if file.place.text else end.endswith((b"}", b"]")):
                self._parse_whole(file, parsed, most, final=False)
            return
        parsed.links_begin = not cursor.line
        chunk = b""
        for chunk in (data,) if data and cursor.fed + len(data) == size else self._read(file, step, cursor.fed):
            cursor.fed += len(chunk)
            if holed and isinstance(chunk, Hole) and cursor.fed > size - entry.size:
                parsed.pieces.append(Piece("hole"))
            cursor.line = _parse(file, parsed, Piece("lines"), cursor.lines.feed(chunk), cursor.line, cursor.memory)
        if cursor.lines.pending and chunk[-8:].rstrip().endswith(b"}"):
            tail, memory = [cursor.lines.tail()], copy.deepcopy(cursor.memory)
            _parse(file, parsed, Piece("tail"), tail, cursor.line, memory, final=False)

    def _parse_whole(self, file: File, parsed: Parsed, most: int, *, final: bool) -> None:
        step, whole, self._whole = parsed.step, self._whole, None
        if not whole or (whole.entry, whole.done) != (step.entry, step.done):
            records = self._records(file, step)
            if file.place.text and not final:
                records = (record for record, _ in pairwise(records))  # the last may be unfinished
            whole = _Whole(step.entry, records)
            reader = reading.Reader(file.agent, whole.memory)
            for record in whole.until(step.done):
                reader.events(record)
                whole.line += 1
        end, parsed.links_begin = whole.done + most, not step.done
        whole.line = _parse(file, parsed, Piece("whole"), whole.until(end), whole.line, whole.memory, final=final)
        if whole.done >= end:
            self._whole, parsed.done = whole, whole.done

    def _link_again(self, file: File, parsed: Parsed) -> None:
        """Reads the file's parent links again, since the process that had those of the earlier records has ended."""
        reader, parsed.links_begin = reading.Reader(file.agent), True
        for record in self._records(file, parsed.step):
            for event in reader.events(record)[0]:
                if isinstance(event, said.Link):
                    _link(parsed, event)

    def _records(self, file: File, step: Step) -> Iterator[framing.Record]:
        return framing.records(self._read(file, step, 0), file.agent, file.place, self._limits)

    def _head(self, file: File, step: Step) -> bytes:
        return b"".join(file.history.read(self._ledger, step.generation, 0, min(framing.HEAD, step.size)))

    def _read(self, file: File, step: Step, start: int) -> Iterator[bytes]:
        generation, at, ahead = self._ahead
        if generation == step.generation and at <= start < step.size <= at + len(ahead):
            return iter([ahead[start - at : step.size - at]])
        return file.history.read(self._ledger, step.generation, start, step.size)

    def _cursor(self, generation: int) -> _Cursor:
        if generation not in self._cursors:
            saved, lines = self.saved(generation), framing.Lines(self._limits.record_bytes)
            self._cursors[generation] = _Cursor(lines, saved.parsed, saved.line, msgspec.json.decode(saved.memory))
        return self._cursors[generation]


def _parse(
    file: File,
    parsed: Parsed,
    piece: Piece,
    records: Iterable[framing.Record],
    line: int,
    memory: Memory,
    *,
    final: bool = True,
) -> int:
    """Parses the records into `piece`, and returns the number of the last line."""
    agent, has_links, sealed = file.agent, parsed.step.has_links, parsed.entry.time
    reader, for_title = reading.Reader(agent, memory), reading.Reader(agent)
    times: list[int | None] = []
    last: deque[framing.Record] = deque(maxlen=_TIMED_RECORDS)
    remarks: set[str | said.UnknownShape] = set()  # which the index takes once, however many lines repeat them
    found, witnessed = piece.events, parsed.step.witnessed
    for record in records:
        line += 1
        if len(record) < MAX_BODY:
            last.append(record)
        if line <= _TITLE_LINES and not parsed.title:
            parsed.title = _title_in(file, record, for_title)
        events, problem = reader.events(record)
        if problem and final and problem not in remarks:
            remarks.add(problem)
            found.append((line, str(problem)))
        for event in events:
            if type(event) is said.Link:  # `match` takes five times as long
                if has_links:
                    _link(parsed, event)
                continue
            if type(event) is said.Call:
                times.append(None if event.copied else event.time)
            elif type(event) is said.Result or type(event) is said.Prompt:
                times.append(event.time)
            elif type(event) is said.UnknownShape:
                if event in remarks or (problem and not final):  # the pieces of a half-written record
                    continue
                remarks.add(event)
            found.append((line, event))
        # What was already old when its file was first found has no reports to be held against.
        if witnessed and (not parsed.step.first or (times and (times[-1] or 0) > sealed - HOUR)):
            found += [(line, each) for each in reader.tellings(record)]
    times += [agent.time_of(try_object(record)) for record in last if isinstance(record, bytes)]
    # A record cannot have been written after it was sealed, so a later time is forged, or the clock was wrong.
    credible = [min(time, sealed) for time in times if time and time <= sealed + _CLOCK_SKEW]
    parsed.active = max([parsed.active, *credible])
    parsed.pieces.append(piece)
    return line


def _stated_folder(file: File, entry: Entry) -> str | None:
    is_head = entry.offset < _HEAD and file.place.role is Role.TRANSCRIPT
    if is_head and (match := file.agent.stated_folder.search(entry.body or b"")):
        with suppress(ValueError):  # then it names no folder
            return str(posixpath.normpath(json.loads(b'"' + b"".join(match.groups(b"")) + b'"')))
    return None


def _link(parsed: Parsed, link: said.Link) -> None:
    if len(parsed.ids) < MAX_LINKS:
        parsed.ids.add(link.id)
        if link.parent is not None and link.parent not in parsed.ids:
            parsed.parents.add(link.parent)


def _title_in(file: File, record: framing.Record, reader: reading.Reader) -> str | None:
    """A session's title is the beginning of its first prompt. An earlier record may say whose words these are."""
    parts = reader.spoken(record).parts if file.place.role is Role.TRANSCRIPT else ()
    prompt = next((part.text[: 10 * _TITLE_LENGTH] for part in parts if part.says is said.Says.PROMPT), None)
    return prompt and shorten(" ".join(prompt.split()), _TITLE_LENGTH).encode(errors="replace").decode()
