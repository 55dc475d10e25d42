"""Follows each file's stream, and parses its bytes as they arrive."""

import copy
import sqlite3
from collections import OrderedDict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import pairwise

import msgspec

from sentinel.agents import framing, reading
from sentinel.agents.base import Memory, Role
from sentinel.agents.fields import try_object
from sentinel.index import calls, erased_ranges, files, notices, prose_claims, unknown
from sentinel.index import memory as memory_files
from sentinel.index.files import File
from sentinel.index.notices import Detail, What
from sentinel.model import calls as said
from sentinel.model.clock import HOUR, MINUTE
from sentinel.model.entries import MAX_BODY, Entry, Kind
from sentinel.model.files import (
    Begun,
    Copied,
    Deleted,
    FileHistory,
    Found,
    Hole,
    Masked,
    Named,
    Seen,
    StreamBytes,
    decode_file_record,
)
from sentinel.model.runs import Limits

_CACHED_FILES = 64
_MAX_LINKS = 500_000
_TIMED_RECORDS = 8  # the last ones of each entry, which are asked for their time
_CLOCK_SKEW = MINUTE
_LARGEST_APPEND = 256 << 10
_PARSED = (Role.TRANSCRIPT, Role.HISTORY)


@dataclass
class _Cursor:
    """How far one generation has been parsed."""

    lines: framing.Lines
    fed: int = 0
    line: int = 0
    memory: Memory = field(default_factory=dict)
    encoded: bool | None = None


@dataclass
class _Open:
    file: File
    cursors: dict[int, _Cursor] = field(default_factory=dict)
    # Hashes of the ids and parents in its first import, which is where a broken chain tells of an earlier loss.
    ids: set[int] = field(default_factory=set)
    parents: set[int] = field(default_factory=set)
    dirty: set[int] | None = None  # the generations to save


class Transcripts:
    def __init__(self, db: sqlite3.Connection, source: StreamBytes, limits: Limits) -> None:
        self._db, self._source, self._limits = db, source, limits
        self._open: OrderedDict[bytes, _Open] = OrderedDict()

    def add_record(self, entry: Entry) -> None:
        record = decode_file_record(entry.body or b"")
        if isinstance(record, Found):
            self._db.execute("INSERT INTO files (id, stream) VALUES (?, ?)", (entry.number, entry.stream))
            session, time = files.place_of(record.location).session, entry.time
            file = File(entry.number, FileHistory(entry.stream, record.location), session, False, time, time, 0, False)
            self._keep(_Open(file, dirty={1}))
            return
        state = self._load(entry.stream)
        file = state.file
        was_present, generation = file.history.present, file.last
        file.history.apply(record)
        self._touch(state)
        if isinstance(record, Named):
            file.session, file.named = record.session, True
            return
        if isinstance(record, Masked):
            erased_ranges.add_in_file(self._db, file.id, entry)
            return
        memory_files.add_change(self._db, file, entry, record)
        if isinstance(record, Deleted | Begun) and was_present and file.place.role not in (Role.STATE, Role.MEMORY):
            folder = record.folder if isinstance(record, Deleted) else None
            detail = Detail(path=folder, since=file.looked, grown=file.grown)
            what = What.DELETED if isinstance(record, Deleted) else What.SUPERSEDED
            notices.add(self._db, entry, what, detail, file.id, generation)
            if file.place.text and isinstance(record, Deleted):
                self._parse_whole(state, entry, generation, final=True)
        if isinstance(record, Begun):
            state.ids, state.parents = set(), set()
        elif isinstance(record, Copied):
            self._grow(state, entry, None)
        elif isinstance(record, Seen):
            self._settle(state, entry)
            file.grown = max(record.grown, self._last_said(file, record.grown, entry.time))
        file.looked = entry.time

    def add_data(self, entry: Entry) -> None:
        state = self._load(entry.stream)
        state.file.history.advance(entry.offset + entry.size)
        state.file.grown = state.file.looked = entry.time
        memory_files.add_data(self._db, state.file, entry)
        self._touch(state)
        self._grow(state, entry, None if entry.resealed else entry.body)

    def skip_data(self, entry: Entry) -> None:
        """Takes note of the bytes, and goes on parsing after them."""
        state = self._load(entry.stream)
        history = state.file.history
        history.advance(entry.offset + entry.size)
        state.file.grown = state.file.looked = entry.time
        cursor = self._cursor(state, history.growing)
        cursor.fed = history.generations[history.growing - 1].size
        cursor.lines = framing.Lines(self._limits.record_bytes)
        erased_ranges.add_in_file(self._db, state.file.id, entry, anywhere=True)
        self._touch(state)

    def flush(self) -> None:
        for state in self._open.values():
            self._save(state)

    def _grow(self, state: _Open, entry: Entry, data: bytes | None) -> None:
        file, generation = state.file, state.file.history.growing
        if file.place.role not in _PARSED:
            return
        cursor, size = self._cursor(state, generation), file.history.generations[generation - 1].size
        if cursor.encoded is None:
            whole = data is not None and len(data) == size
            head = data if data and whole else b"".join(file.history.read(self._source, generation, 0, framing.HEAD))
            if len(head) < framing.HEAD:
                return
            cursor.encoded = framing.is_encoded(head)
        holed = entry.kind == Kind.DATA and data is None
        if holed and (cursor.encoded or file.place.document):
            erased_ranges.add_in_file(self._db, file.id, entry, anywhere=True)
        if cursor.encoded:
            return
        if file.place.document:
            end = b"".join(file.history.read(self._source, generation, max(size - 8, 0))).rstrip()
            # Text has no end to look for. An import or a rewrite is parsed once it is whole, and an append at once.
            appended = entry.kind == Kind.DATA and entry.size < _LARGEST_APPEND
            if appended if file.place.text else end.endswith((b"}", b"]")):
                self._parse_whole(state, entry, generation, final=False)
            return
        fresh = data is not None and cursor.fed + len(data) == size
        chunk = b""
        for chunk in (data,) if data and fresh else file.history.read(self._source, generation, cursor.fed):
            cursor.fed += len(chunk)
            if holed and isinstance(chunk, Hole) and cursor.fed > size - entry.size:
                erased_ranges.add_in_file(self._db, file.id, entry)
            cursor.line = self._parse(state, entry, generation, cursor.lines.feed(chunk), cursor.line, cursor.memory)
        if cursor.lines.pending and chunk[-8:].rstrip().endswith(b"}"):
            # The last record may lack its line end for good. If one does come, the record is parsed again.
            tail, memory = [cursor.lines.tail()], copy.deepcopy(cursor.memory)
            self._parse(state, entry, generation, tail, cursor.line, memory, final=False)

    def _settle(self, state: _Open, entry: Entry) -> None:
        """The file is whole as it stands."""
        file = state.file
        if file.place.role in _PARSED:
            cursor, size = self._cursor(state, file.last), file.history.size
            head = b"".join(file.history.read(self._source, file.last, 0, framing.HEAD)) if cursor.fed < size else b""
            if cursor.fed < size and (file.place.document or framing.is_encoded(head)):
                cursor.fed = size
                self._parse_whole(state, entry, file.last, final=True)
        # A record that was erased, or could not be parsed, may be the very one that the others refer to.
        whole = (
            not file.seen and len(state.ids) < _MAX_LINKS and not erased_ranges.ErasedRanges(self._db).in_file(file.id)
        )
        dangling = state.parents - state.ids if whole else set()
        if dangling and not notices.select(self._db, "file = ? AND what = ?", file.id, str(What.DAMAGED)):
            notices.add(self._db, entry, What.BROKEN_CHAIN, Detail(count=len(dangling)), file.id, file.last)
        file.seen, state.ids, state.parents = True, set(), set()

    def _last_said(self, file: File, grown: int, now: int) -> int:
        """The time of its last call or prompt since Sentinel came, which a file back-dated unseen still tells."""
        if grown > now - HOUR:
            return 0
        query = (
            "SELECT max(time) FROM (SELECT time FROM calls WHERE file = ?1 UNION ALL"
            " SELECT time FROM prompts WHERE file = ?1)"
            " WHERE time BETWEEN (SELECT time FROM runs ORDER BY entry LIMIT 1) AND ?2"
        )
        return int(self._db.execute(query, (file.id, now)).fetchone()[0] or 0)

    def _parse_whole(self, state: _Open, entry: Entry, generation: int, *, final: bool) -> None:
        records = state.file.records(self._source, generation, self._limits)
        if state.file.place.text and not final:
            records = (record for record, _ in pairwise(records))  # the last may be unfinished
        self._parse(state, entry, generation, records, 0, {}, final=final)

    def _parse(
        self,
        state: _Open,
        entry: Entry,
        generation: int,
        records: Iterable[framing.Record],
        line: int,
        memory: Memory,
        *,
        final: bool = True,
    ) -> int:
        db, file = self._db, state.file
        agent, name = file.agent, file.history.location.agent
        batch = calls.Batch(db, file, entry.number, memory)
        reader = reading.Reader(agent, memory)
        times: list[int | None] = []
        last: deque[framing.Record] = deque(maxlen=_TIMED_RECORDS)
        for record in records:
            line += 1
            if len(record) < MAX_BODY:
                last.append(record)
            events, problem = reader.events(record)
            if problem and final:
                notices.add(db, entry, What.DAMAGED, Detail(str(problem), line=line), file.id, generation, str(problem))
            for event in events:
                match event:
                    case said.Link():
                        _link(state, event)
                    case said.Call():
                        batch.add_call(event, line)
                        times.append(None if event.copied else event.time)
                    case said.Result():
                        batch.add_result(event, line)
                        times.append(event.time)
                    case said.Prompt():
                        batch.begin_turn()
                        calls.add_prompt(db, file.id, event)
                        times.append(event.time)
                    case said.Report():
                        prose_claims.add_report(db, file.id, entry.number, event)
                    case said.Replacement():
                        batch.add_replacement(event)
                    case said.Mention():
                        calls.add_mention(db, name, entry.number, event)
                    case said.SessionNamed() if not file.named:
                        file.session, file.named = event.id, True
                    case said.UnknownShape():
                        unknown.add(db, file.id, event)
                    case said.Withdrawal():
                        detail = Detail(event.explanation, line=line, calls=event.calls)
                        once = sha256(msgspec.json.encode(event)).hexdigest()[:16]
                        notices.add(db, entry, What.WITHDRAWN, detail, file.id, generation, once)
        batch.flush()
        times += [agent.time_of(try_object(record)) for record in last if isinstance(record, bytes)]
        # A record cannot have been written after it was sealed, so a later time is forged, or the clock was wrong.
        credible = [min(time, entry.time) for time in times if time and time <= entry.time + _CLOCK_SKEW]
        file.active = max([file.active or 0, *credible]) or None
        return line

    def _cursor(self, state: _Open, generation: int) -> _Cursor:
        if generation not in state.cursors:
            cursor = state.cursors[generation] = _Cursor(framing.Lines(self._limits.record_bytes))
            query = "SELECT parsed, line, memory FROM generations WHERE file = ? AND number = ?"
            if (row := self._db.execute(query, (state.file.id, generation)).fetchone()) and row[2]:
                cursor.fed, cursor.line, cursor.memory = row[0], row[1], msgspec.json.decode(row[2])
        return state.cursors[generation]

    def _load(self, stream: bytes) -> _Open:
        if state := self._open.get(stream):
            self._open.move_to_end(stream)
            return state
        (file,) = files.select(self._db, "stream = ?", stream)
        state = _Open(file)
        if not file.seen and file.place.role in _PARSED:
            reader = reading.Reader(file.agent)
            for record in file.records(self._source, 1, self._limits):
                for event in reader.events(record)[0]:
                    if isinstance(event, said.Link):
                        _link(state, event)
        self._keep(state)
        return state

    def _keep(self, state: _Open) -> None:
        if len(self._open) >= _CACHED_FILES:
            # Loading a file whose first import is unfinished means parsing it again, so large ones stay.
            cheap = (key for key, each in self._open.items() if each.file.seen or each.file.history.size < MAX_BODY)
            self._save(self._open.pop(next(cheap, next(iter(self._open)))))
        self._open[state.file.history.stream] = state

    def _touch(self, state: _Open) -> None:
        state.dirty = {*(state.dirty or ()), state.file.history.growing, state.file.last}

    def _save(self, state: _Open) -> None:
        if state.dirty is None:
            return
        file = state.file
        files.save(self._db, file)
        for number in sorted(state.dirty):
            cursor = self._cursor(state, number)
            ranges = msgspec.json.encode(file.history.generations[number - 1].ranges)
            parsed, memory = cursor.fed - cursor.lines.pending, msgspec.json.encode(cursor.memory, order="sorted")
            self._db.execute(
                "INSERT OR REPLACE INTO generations VALUES (?, ?, ?, ?, ?, ?)",
                (file.id, number, ranges, parsed, cursor.line, memory),
            )
        state.dirty = None
        state.cursors = {n: cursor for n, cursor in state.cursors.items() if n in (file.last, file.history.growing)}


def _link(state: _Open, link: said.Link) -> None:
    if not state.file.seen and len(state.file.history.generations) == 1 and len(state.ids) < _MAX_LINKS:
        state.ids.add(hash(link.id))
        if link.parent is not None and hash(link.parent) not in state.ids:
            state.parents.add(hash(link.parent))
