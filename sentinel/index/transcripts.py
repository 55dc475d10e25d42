"""Follows each file's stream, and writes what its records say into the tables.

What happens to a file is indexed in the ledger's order. Its bytes are parsed at once too, unless they join the backlog.
"""

import copy
import os
import sqlite3
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import sha256

import msgspec

from sentinel.agents.base import Memory, Role
from sentinel.agents.witnessing import Telling
from sentinel.index import backlog, calls, erased_ranges, files, notices, prose_claims, unknown, witnesses
from sentinel.index import memory as memory_files
from sentinel.index.files import File
from sentinel.index.notices import Detail, What
from sentinel.index.parser_pool import Done, Job, Task
from sentinel.index.parsing import MAX_LINKS, Change, Parsed, Parser, Piece, Position, Step, with_body
from sentinel.ledger.reader import Reader
from sentinel.model import calls as said
from sentinel.model.clock import HOUR
from sentinel.model.entries import Entry
from sentinel.model.files import (
    Begun,
    Copied,
    Deleted,
    FileHistory,
    Found,
    Masked,
    Moved,
    Named,
    Seen,
    decode_file_record,
)
from sentinel.model.parsing import Order, Turn
from sentinel.model.runs import Limits

_CACHED_FILES = 64
_AT_ONCE = 2 << 20  # in a daemon's run, a larger step joins the backlog
_STEP_COST = 2048
_PARSED = (Role.TRANSCRIPT, Role.HISTORY)
_STEP = "entry, change, generation, size, cost, first, done, witnessed"


@dataclass
class _Open:
    file: File
    parser: Parser = field(init=False)
    positions: dict[int, Position] = field(default_factory=dict)  # the positions that a parser process has reached
    awaiting: dict[int, Memory] = field(default_factory=dict)  # for each generation, its calls that have no result yet
    in_backlog: bool = False
    dirty: set[int] | None = None  # the generations to save


class Transcripts:
    def __init__(
        self, db: sqlite3.Connection, ledger: Reader, limits: Limits, moved: Callable[[int], None], *, live: bool
    ) -> None:
        self._db, self._ledger, self._limits, self._moved, self.live = db, ledger, limits, moved, live
        self._open: OrderedDict[bytes, _Open] = OrderedDict()
        # For each first import that is under way, the hashes of its records' ids and of their parents.
        self._links: dict[int, tuple[set[int], set[int]]] = {}
        (self._deferring,) = db.execute("SELECT deferring FROM progress").fetchone()

    def set_deferring(self, on: bool) -> None:
        self._deferring = on
        self._db.execute("UPDATE progress SET deferring = ?", (on,))

    def add_record(self, entry: Entry) -> None:
        record = decode_file_record(entry.body or b"")
        if isinstance(record, Found):
            self._db.execute("INSERT INTO files (id, stream) VALUES (?, ?)", (entry.number, entry.stream))
            session, time = files.place_of(record.location).session, entry.time
            file = File(entry.number, FileHistory(entry.stream, record.location), session, False, time, time, 0, False)
            self._keep(_Open(file, positions={1: Position()}, awaiting={1: {}}, dirty={1}))
            self._share_name(file)
            return
        state = self._load(entry.stream)
        file = state.file
        was_present, generation = file.history.present, file.last
        file.history.apply(record)
        self._touch(state)
        if isinstance(record, Named):
            file.session, file.named = record.session, True
            self._share_name(file)
            return
        if isinstance(record, Masked):
            if state.in_backlog:
                self._take(state, entry, Change.MASKED, file.history.growing)
            else:
                erased_ranges.add_in_file(self._db, file.id, entry)
            return
        memory_files.add_change(self._db, file, entry, record)
        if isinstance(record, Deleted | Begun) and was_present and file.place.role not in (Role.STATE, Role.MEMORY):
            folder = record.folder if isinstance(record, Deleted) else None
            detail = Detail(path=folder, since=file.looked, grown=file.grown)
            what = What.DELETED if isinstance(record, Deleted) else What.SUPERSEDED
            notices.add(self._db, entry, what, detail, file.id, generation)
            if file.place.text and isinstance(record, Deleted):
                self._take(state, entry, Change.ENDED, generation)
        if isinstance(record, Moved):
            self._moved(file.id)
        elif isinstance(record, Copied) and file.place.role in _PARSED:
            self._take(state, entry, Change.GROWN, file.history.growing, record.length)
        elif isinstance(record, Seen):
            if file.place.role in _PARSED:
                self._take(state, entry, Change.SETTLED, file.last, modified=record.fingerprint.mtime_ns // 1000)
            file.seen, file.grown = True, max(record.grown, self._last_said(file, record.grown, entry.time))
        file.looked = entry.time

    def add_data(self, entry: Entry) -> None:
        """Indexes a data entry. Its body may be unread yet, and stays so if parsing is deferred."""
        state = self._advance(entry)
        if not self._deferring:
            entry = with_body(self._ledger, entry)
        if state.file.place.role in _PARSED:
            self._take(state, entry, Change.GROWN, state.file.history.growing, entry.size)

    def skip_data(self, entry: Entry) -> None:
        """Counts a data entry's bytes without parsing them, so that parsing goes on after them."""
        state = self._advance(entry)
        self._take(state, entry, Change.SKIPPED, state.file.history.growing)

    def flush(self) -> None:
        for state in self._open.values():
            self._save(state)

    def extent(self, file: int, room: int) -> tuple[int, int, bool]:
        """Returns the last entry and cost of the steps that fit `room`, at least one, and whether that is all."""
        through = total = 0
        last: Step | None = None
        query = f"SELECT {_STEP} FROM unparsed WHERE file = ? ORDER BY entry"
        for entry, change, *rest in self._db.execute(query, (file,)):
            step = Step(entry, Change(change), *rest)
            if last and (total + step.cost > room + room // 8 or self._may_take_turns(file, last)):
                return through, total, False
            through, total, last = entry, total + step.cost, step
        return through, total, True

    def _may_take_turns(self, file: int, step: Step) -> bool:
        """Whether the step may take several turns, so that an order must end with it. Otherwise, once an erasure made
        it take one turn, the steps after it would be parsed at an entry that has long been judged.
        """
        if step.change is not Change.SETTLED:
            return False
        state = self._load_by_id(file)
        return state.parser.has_to_decode(state.file, step)

    def steps(self, turn: Turn) -> list[Step]:
        query = f"SELECT {_STEP} FROM unparsed WHERE file = ? AND entry <= ? ORDER BY entry"
        rows = self._db.execute(query, (turn.file, turn.through))
        return [Step(entry, Change(change), *rest) for entry, change, *rest in rows]

    def job(self, order: Order) -> Job:
        """Builds the order's job for a parser process. It is valid until one of its files has a turn, or moves."""
        tasks = []
        for turn in order.turns:
            if steps := self.steps(turn):
                state, generations = self._load_by_id(turn.file), {step.generation for step in steps}
                file = replace(state.file, history=state.file.history.with_only(generations))
                positions = {generation: state.parser.position(generation) for generation in generations}
                tasks.append(Task(file, steps, positions, file.id in self._links))
        return Job(tasks, order.most, self._limits, self._ledger.last_erasure())

    def carry_out(self, order: Order, entry: int, done: list[Done] | None) -> None:
        """Writes what the order's steps yield. `done` has a parser process's results; other steps are parsed here."""
        outcomes = {each.file: each for each in done or ()}
        for turn in order.turns:
            if outcome := outcomes.get(turn.file):
                state = self._load(outcome.parsed[0].entry.stream)
                self._save(state)
                parsed = outcome.parsed
                state.positions.update(outcome.positions)
                state.parser.keep_only()
            elif steps := self.steps(turn):  # an erasure may have left it none
                state = self._load_by_id(turn.file)
                parsed = list(state.parser.turn(state.file, steps, order.most, turn.file in self._links))
            else:
                continue
            self._end_turn(state, parsed, entry, order.most)

    def skip_turn(self, turn: Turn, entry: int) -> None:
        state = self._load_by_id(turn.file)
        steps = [msgspec.structs.replace(step, change=Change.SKIPPED) for step in self.steps(turn)]
        self._end_turn(state, list(state.parser.turn(state.file, steps, 0, True)), entry, 0)

    def _advance(self, entry: Entry) -> _Open:
        state = self._load(entry.stream)
        state.file.history.advance(entry.offset + entry.size)
        state.file.grown = state.file.looked = entry.time
        self._touch(state)
        return state

    def _take(
        self, state: _Open, entry: Entry, change: Change, generation: int, gained: int = 0, modified: int | None = None
    ) -> None:
        """Parses what the entry brought, or leaves it to the backlog."""
        file = state.file
        size = file.history.generations[generation - 1].size
        cost = _STEP_COST + (size if file.place.document else gained)
        step = Step(
            entry.number, change, generation, size, cost, not file.seen, witnessed=witnesses.has_listened(self._db)
        )
        later = self._deferring or state.in_backlog
        if self.live and not later:
            later = cost > _AT_ONCE or (change is Change.SETTLED and state.parser.has_to_decode(file, step))
        awaiting: Memory = {}
        while not later:
            parsed = state.parser.take(file, step, entry, _AT_ONCE, file.id in self._links)
            self._write(state, parsed, entry.number, awaiting)
            if parsed.done is None:
                return
            step = msgspec.structs.replace(step, done=parsed.done)
        row = (*msgspec.structs.astuple(step), file.id, None)
        self._db.execute(f"INSERT INTO unparsed ({_STEP}, file, awaiting) VALUES ({', '.join('?' * 10)})", row)
        written = min(modified, entry.time) if step.first and modified is not None else None
        backlog.add(self._db, file.id, step.cost, first=step.first, sealed=entry.time, written=written)
        state.in_backlog = True

    def _end_turn(self, state: _Open, turn: list[Parsed], entry: int, most: int) -> None:
        db, file = self._db, state.file
        for parsed in turn:
            step, awaiting = parsed.step, {}
            if step.done:
                (kept,) = db.execute("SELECT awaiting FROM unparsed WHERE entry = ?", (step.entry,)).fetchone()
                awaiting = msgspec.json.decode(kept)
            self._write(state, parsed, entry, awaiting)
            state.dirty = {*(state.dirty or ()), step.generation}
            if step.change is Change.SETTLED:
                file.grown = max(file.grown, self._last_said(file, file.grown, parsed.entry.time))
        spent, last = sum(each.step.cost for each in turn), turn[-1]
        if last.done is not None:  # how much is left cannot be known, and it is taken to fill an order
            progress = (last.done, most, msgspec.json.encode(awaiting), last.step.entry)
            db.execute("UPDATE unparsed SET done = ?, cost = ?, awaiting = ? WHERE entry = ?", progress)
            spent -= most
        finished = last.step.entry - (last.done is not None)
        db.execute("DELETE FROM unparsed WHERE file = ? AND entry <= ?", (file.id, finished))
        state.in_backlog = bool(db.execute("SELECT 1 FROM unparsed WHERE file = ?", (file.id,)).fetchone())
        if state.in_backlog:
            db.execute("UPDATE backlog SET cost = cost - ? WHERE file = ?", (spent, file.id))
        else:
            db.execute("DELETE FROM backlog WHERE file = ?", (file.id,))

    def _write(self, state: _Open, parsed: Parsed, now: int, awaiting_in_whole: Memory) -> None:
        """Writes one step's results into the tables. `now` is the entry that is being indexed."""
        file, step = state.file, parsed.step
        for piece in parsed.pieces:
            if piece.what in ("hole", "anywhere"):
                erased_ranges.add_in_file(self._db, file.id, parsed.entry, anywhere=piece.what == "anywhere")
            elif piece.events:
                awaiting = awaiting_in_whole if piece.what == "whole" else self._awaiting(state, step.generation)
                self._write_events(
                    file, parsed, piece, now, copy.deepcopy(awaiting) if piece.what == "tail" else awaiting
                )
        if parsed.title:  # the first stays, so a rewritten file keeps its title
            self._db.execute("INSERT OR IGNORE INTO titles VALUES (?, ?)", (file.id, parsed.title))
        if parsed.folder:
            self._db.execute("INSERT OR IGNORE INTO workplaces VALUES (?, ?, ?)", (file.id, parsed.folder, now))
        file.active = max(file.active or 0, parsed.active) or None
        if step.has_links:
            self._follow_links(file, parsed)
        elif step.first:
            self._links.pop(file.id, None)

    def _write_events(self, file: File, parsed: Parsed, piece: Piece, now: int, awaiting: Memory) -> None:
        db, entry, generation = self._db, parsed.entry, parsed.step.generation
        batch = calls.Batch(db, file, now, entry.number, awaiting)
        told = witnesses.Tellings(db, file, now, entry.number)
        for line, event in piece.events:
            match event:
                case said.Call():
                    told.note(line, event.id, batch.add_call(event, line))
                case said.Result():
                    told.note(line, event.call, batch.add_result(event, line))
                case Telling():
                    told.add(line, event)
                case said.Prompt():
                    batch.begin_turn()
                    calls.add_prompt(db, file.id, entry.number, event)
                case said.Report():
                    prose_claims.add_report(db, file.id, now, entry.number, event)
                case said.Replacement():
                    batch.add_replacement(event)
                case said.Mention():
                    calls.add_mention(db, file, entry.number, event)
                case said.SessionNamed() if not file.named:
                    file.session, file.named = event.id, True
                    self._share_name(file)
                case said.UnknownShape():
                    unknown.add(db, file.id, event)
                case said.Withdrawal():
                    detail = Detail(event.explanation, line=line, calls=event.calls)
                    once = sha256(msgspec.json.encode(event)).hexdigest()[:16]
                    notices.add(db, entry, What.WITHDRAWN, detail, file.id, generation, once)
                case str():
                    notices.add(db, entry, What.DAMAGED, Detail(event, line=line), file.id, generation, event)
        batch.flush()
        told.flush()

    def _share_name(self, file: File) -> None:
        """Gives a file with no header its full session id, from a file beside it whose name has the same short id."""
        short, folder = file.place.session, os.path.dirname(file.path)
        # A subagent's file is named by its folder, which has the whole id.
        if not (short and len(short) == file.agent.short_id_length and file.place.role is Role.TRANSCRIPT):
            return
        stored = files.select(self._db, "session >= ? AND session < ?", short, f"{short}~")
        known = {each.id: each for each in (*stored, *(state.file for state in self._open.values()))}
        alike = (each for _, each in sorted(known.items()) if (each.session or "").startswith(short))
        kin = [each for each in alike if each.place.session == short and os.path.dirname(each.path) == folder]
        whole = next((each.session for each in kin if each.named), short)
        for each in (each for each in kin if not each.named and each.session == short != whole):
            each.session = whole
            if state := self._open.get(each.history.stream):
                self._touch(state)
            else:
                files.save(self._db, each)

    def _follow_links(self, file: File, parsed: Parsed) -> None:
        if parsed.links_begin:
            self._links[file.id] = set(), set()
        ids, parents = self._links.get(file.id, (set(), set()))
        if len(ids) < MAX_LINKS:
            ids.update(map(hash, parsed.ids))
            parents.update(map(hash, parsed.parents))
        if parsed.step.change is not Change.SETTLED or parsed.done is not None:
            return
        self._links.pop(file.id, None)
        dangling = parents - ids if len(ids) < MAX_LINKS else set()
        # A record that was erased, or could not be parsed, may be the very one that the others refer to.
        if (
            dangling
            and not erased_ranges.ErasedRanges(self._db).in_file(file.id)
            and not notices.select(self._db, "file = ? AND what = ?", file.id, str(What.DAMAGED))
        ):
            notices.add(self._db, parsed.entry, What.BROKEN_CHAIN, Detail(count=len(dangling)), file.id, 1)

    def _last_said(self, file: File, grown: int, now: int) -> int:
        """Returns the time of the file's last call or prompt since Sentinel started, which survives back-dating."""
        if grown > now - HOUR:
            return 0
        query = (
            "SELECT max(time) FROM (SELECT time FROM calls WHERE file = ?1 UNION ALL"
            " SELECT time FROM prompts WHERE file = ?1)"
            " WHERE time BETWEEN (SELECT time FROM runs ORDER BY entry LIMIT 1) AND ?2"
        )
        return int(self._db.execute(query, (file.id, now)).fetchone()[0] or 0)

    def _position(self, file: int, known: dict[int, Position], generation: int) -> Position:
        query = "SELECT parsed, line, memory FROM generations WHERE file = ? AND number = ?"
        return known.get(generation) or Position(*self._db.execute(query, (file, generation)).fetchone() or ())

    def _awaiting(self, state: _Open, generation: int) -> Memory:
        if generation not in state.awaiting:
            query = "SELECT awaiting FROM generations WHERE file = ? AND number = ?"
            row = self._db.execute(query, (state.file.id, generation)).fetchone()
            state.awaiting[generation] = msgspec.json.decode(row[0]) if row else {}
        return state.awaiting[generation]

    def _load_by_id(self, file: int) -> _Open:
        return self._load(self._db.execute("SELECT stream FROM files WHERE id = ?", (file,)).fetchone()[0])

    def _load(self, stream: bytes) -> _Open:
        if state := self._open.get(stream):
            self._open.move_to_end(stream)
            return state
        (file,) = files.select(self._db, "stream = ?", stream)
        in_backlog = self._db.execute("SELECT 1 FROM backlog WHERE file = ?", (file.id,)).fetchone()
        self._keep(state := _Open(file, in_backlog=bool(in_backlog)))
        return state

    def _keep(self, state: _Open) -> None:
        if len(self._open) >= _CACHED_FILES:
            self._save(self._open.popitem(last=False)[1])
        state.parser = Parser(self._ledger, self._limits, partial(self._position, state.file.id, state.positions))
        self._open[state.file.history.stream] = state

    def _touch(self, state: _Open) -> None:
        state.dirty = {*(state.dirty or ()), state.file.history.growing, state.file.last}

    def _save(self, state: _Open) -> None:
        if state.dirty is None:
            return
        file = state.file
        files.save(self._db, file)
        for number in sorted(state.dirty):
            ranges = msgspec.json.encode(file.history.generations[number - 1].ranges)
            position = msgspec.structs.astuple(state.parser.position(number))
            awaiting = msgspec.json.encode(self._awaiting(state, number))
            row = (file.id, number, ranges, *position, awaiting)
            self._db.execute("INSERT OR REPLACE INTO generations VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        state.dirty = None
        state.positions.clear()
        state.parser.keep_only(file.last, file.history.growing)
        state.awaiting = {n: each for n, each in state.awaiting.items() if n in (file.last, file.history.growing)}
