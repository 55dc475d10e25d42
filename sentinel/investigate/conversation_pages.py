"""A page of a conversation. Only its records and a few before them are parsed, however long the session is."""

import heapq
import sqlite3
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, takewhile

import msgspec
from msgspec.structs import replace

from sentinel.agents.file_changes import replacements
from sentinel.agents.reading import speaker
from sentinel.index import listing
from sentinel.index.history import Bulk, Held, Thread, Threads
from sentinel.index.line_seeking import Seeker
from sentinel.investigate.conversation import turns
from sentinel.investigate.evidence import evidence_of
from sentinel.investigate.records import Edit, Passage, Run, Spot, Stretch, Turn
from sentinel.investigate.side_by_side import SideBySide
from sentinel.ledger.reader import Reader
from sentinel.model.calls import Cause, Fate, Says
from sentinel.model.errors import SentinelError
from sentinel.model.text import shorten

_PAGE = Stretch.PAGE
_ONWARD = 4  # pages
_BEFORE = 300  # records, from which a reader learns what is a repetition, and which call a result answers
_TEXT, _WHOLE_TEXT = 5000, 500_000
_RUNS, _EDITS, _UNRECORDED = 30, 20, 400


@dataclass(frozen=True)
class _Excerpt(Thread):
    """Stands for a whole thread, and notes which of its records was last taken."""

    held: Sequence[tuple[int, Held]] = ()
    taken: list[int] = field(default_factory=list)

    def history(self, undone: Callable[[Cause], bool] | None = None) -> Iterator[Held]:
        for place, held in self.held:
            self.taken.append(place)
            yield held


def stretch(db: sqlite3.Connection, ledger: Reader, session: str, spot: Spot) -> Stretch:
    threads, witness = Threads(db, ledger), SideBySide(db, ledger, session)
    own, wanted = threads.of_session(session), spot.thread or _holder(db, session, spot.call)
    transcripts = [each for each in own if each.is_transcript]
    named = (each for each in own if any(version.file.path == wanted for version in each.versions))
    thread = next(named, None if spot.thread else next(iter(transcripts), None))
    if spot.thread and not thread:
        raise SentinelError(f"This session has no file {shorten(spot.thread, 200)}.")
    is_main = not transcripts or thread is transcripts[0]
    unrecorded = [_passage(turn, None, _TEXT) for turn in islice(witness.unrecorded(), _UNRECORDED if is_main else 0)]
    if not thread:
        return Stretch((), None, 0, 0, 0, None, tuple(unrecorded), ())
    seeker = Seeker.of(db, ledger, thread)
    held, window = _sought(seeker, thread, spot) if seeker else _window(thread, spot)
    excerpt = _Excerpt(thread.versions, thread.limits, thread.holed, held)
    edits = _edits(thread, held)
    ids = msgspec.json.encode([call for call, _ in edits]).decode()
    named_calls = listing.list_calls(db, session, "c.id IN (SELECT value FROM json_each(?2))", ids)
    calls = {call.number: call for call in named_calls}
    passages, since = [], ""
    for turn in witness.marked(turns(excerpt, calls.values(), threads.withdrawn(thread), everything=False)):
        if (place := excerpt.taken[-1]) < window.first:
            since = turn.time or since
            continue
        passage = _passage(turn, place, _WHOLE_TEXT if spot.whole and place == window.found else _TEXT)
        if turn.kind is Says.CALL:
            call = calls.get(-1 if turn.call_number is None else turn.call_number)
            changes = () if passage.cut else edits.get((turn.call, turn.text), ())
            passage = replace(passage, edits=changes, evidence=evidence_of(db, ledger, call) if call else None)
        passages.append(passage)
    until = max(map(_time, passages), default="")
    among = [
        each for each in unrecorded if since < _time(each) and (window.end == window.records or _time(each) <= until)
    ]
    merged = tuple(heapq.merge(passages, among, key=_time))
    paths = tuple(each.file.path for each in transcripts)
    return replace(window, threads=paths, thread=thread.file.path, passages=merged)


def _holder(db: sqlite3.Connection, session: str, call: str | None) -> str | None:
    query = "SELECT base || '/' || name FROM calls c JOIN files f ON f.id = c.file WHERE c.id = ? AND +session = ?"
    return next((str(path) for (path,) in db.execute(query, (call, session))), None)


def _window(thread: Thread, spot: Spot) -> tuple[list[tuple[int, Held]], Stretch]:
    """Returns a page's records, after those that lead up to them. A spot that is not found gives the last page."""
    seeks = spot.record is not None or bool(spot.call or spot.line)
    first = None if seeks or not spot.page else (spot.page - 1) * _PAGE
    length = _PAGE * (_ONWARD if spot.onward else 1)
    kept: deque[tuple[int, Held | Bulk]] = deque(maxlen=_BEFORE + _PAGE + length)
    runs: list[Run] = []
    found, place, fate = None, 0, None
    for part in thread.outline():
        like, count = (part.like, part.block.records) if isinstance(part, Bulk) else (part, 1)
        if seeks and found is None and (found := _found_in(part, place, spot)) is not None:
            first = found - found % _PAGE
        if first is None or place < first + length:
            kept.append((place, part))
        if like.fate and like.fate is fate:
            runs[-1].count += count
        elif like.fate and like.fate is not Fate.REPLACEMENT:
            runs.append(Run(place, like.fate, count))
        place, fate = place + count, None if like.fate is Fate.REPLACEMENT else like.fate
    if first is None or first >= place:
        first = _last_page(place)
        length = place - first
    wanted = range(first - _BEFORE, first + length)
    near = (
        enumerate(part if isinstance(part, Bulk) else (part,), at)
        for at, part in kept
        if at + (part.block.records if isinstance(part, Bulk) else 1) > wanted.start
    )
    chosen = [each for records in near for each in records if each[0] in wanted]
    end = chosen[-1][0] + 1 if chosen else 0
    return chosen, Stretch((), None, first, end, place, found, (), tuple(runs[:_RUNS]))


def _sought(seeker: Seeker, thread: Thread, spot: Spot) -> tuple[list[tuple[int, Held]], Stretch]:
    """Does what `_window` does, by seeking, for a transcript that was never rewritten, so places are lines."""
    found = (
        seeker.line_with(msgspec.json.encode(spot.call)) if spot.call else spot.line - 1 if spot.line else spot.record
    )
    first = found - found % _PAGE if found is not None else (spot.page - 1) * _PAGE if spot.page else seeker.lines
    end = min(first + _PAGE * (_ONWARD if spot.onward else 1), seeker.lines)
    if first >= seeker.lines:
        first = _last_page(seeker.lines)
    held = list(takewhile(lambda each: each[0] < end, seeker.history(max(first - _BEFORE, 0))))
    runs = (Run(0, Fate.REMOVED, seeker.lines),) if thread.versions[1:] else ()
    return held, Stretch((), None, first, end, seeker.lines, found, (), runs)


def _last_page(records: int) -> int:
    """Returns the first record of the last page, which begins a page earlier if it would be nearly empty."""
    return max(records - 1 - _PAGE // 4, 0) // _PAGE * _PAGE


def _found_in(part: Held | Bulk, place: int, spot: Spot) -> int | None:
    """The place of the wanted record, if it is among these."""
    if not isinstance(part, Bulk):
        return place if _is_at(spot, place, part) else None
    if spot.call:
        is_near = msgspec.json.encode(spot.call) in part.raw()
    elif spot.line:
        is_near = part.block.line < spot.line <= part.block.line + part.block.lines
    else:
        is_near = (spot.record or 0) < place + part.block.records
    return next((at for at, held in enumerate(part if is_near else (), place) if _is_at(spot, at, held)), None)


def _is_at(spot: Spot, place: int, held: Held) -> bool:
    if spot.call:
        return isinstance(held.record, bytes) and msgspec.json.encode(spot.call) in held.record
    if spot.line:
        return held.line == spot.line and spot.generation in (None, held.version.generation)
    return place == spot.record


def _edits(thread: Thread, held: Sequence[tuple[int, Held]]) -> dict[tuple[str | None, str], tuple[Edit, ...]]:
    """Returns the edits of every call in these records, by the call's id and text."""
    speech = speaker(thread.file.agent, thread.file.place.role)
    return {
        (part.call, part.text): tuple(Edit(*pair) for pair in islice(replacements(part.arguments), _EDITS))
        if part.telling and part.telling.paths
        else ()
        for _, each in held
        for part in speech(each.record).parts
        if part.says is Says.CALL
    }


def _passage(turn: Turn, place: int | None, room: int) -> Passage:
    room *= 4 if turn.kind in (Says.CALL, Says.PROMPT, Says.REPLY) else 1
    if max(len(turn.text), len(turn.witness or "")) <= room:
        return Passage(turn, place)
    witness = turn.witness and _cut(turn.witness, room)
    return Passage(replace(turn, text=_cut(turn.text, room), witness=witness), place, cut=True)


def _cut(text: str, room: int) -> str:
    """Shortens text at a line's end if possible, since half of a secret would not be recognised."""
    return text if len(text) <= room else text[: max(text.rfind("\n", 0, room), 0) or room] + "…"


def _time(passage: Passage) -> str:
    return passage.turn.time or ""
