"""Reads a thread's history as a conversation."""

import re
import sqlite3
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from sentinel.agents.parts import Part
from sentinel.agents.reading import speaker
from sentinel.agents.shown_names import shown_name
from sentinel.index import listing
from sentinel.index.call_identity import MAX_TEXT, looks_random
from sentinel.index.history import Held, Thread, Threads
from sentinel.investigate.records import Turn
from sentinel.ledger.reader import Reader
from sentinel.model.calls import Cause, Fate, Says, Verdict
from sentinel.model.clock import parse_time, rfc3339
from sentinel.model.views import CallView, Selection
from sentinel.system.spill import SpilledDict

SessionTurns = Callable[[str], Iterable[Turn]]  # of a session's transcripts


def session_turns(db: sqlite3.Connection, ledger: Reader, session: str) -> Iterator[Turn]:
    threads, calls = Threads(db, ledger), JudgedCalls(listing.list_calls(db, session))
    for thread in threads.of_session(session):
        if thread.is_transcript:
            yield from turns(thread, calls, threads.withdrawn(thread), everything=False)


def turns(
    thread: Thread, calls: "Iterable[CallView] | JudgedCalls", withdrawn: Mapping[str, Cause], *, everything: bool
) -> Iterator[Turn]:
    """Yields a thread's turns. Records with no readable content appear with `everything`, or if they have a `fate`."""
    file = thread.file
    speech, repeats = speaker(file.agent, file.place.role), _Repeats()
    judged, answered = calls if isinstance(calls, JudgedCalls) else JudgedCalls(calls), _Results()
    taken: Counter[int] = Counter()
    for held in thread.history():
        spoken = speech(held.record)
        parts = [part for part in spoken.parts if repeats.is_new(part, held)]
        if not parts and (everything or held.fate):
            parts = [Part(Says.RECORD, spoken.label)]
        for part in parts:
            call, time = judged.of(part, taken), part.time or spoken.time
            hidden = None if held.fate else withdrawn.get(part.call or "")
            yield Turn(
                session=file.session,
                agent=shown_name(file.history.location.agent),
                path=file.path,
                generation=held.version.generation or 0,
                line=held.line,
                time=None if time is None else rfc3339(time),
                kind=part.says,
                text=part.text,
                tool=part.tool,
                call=part.call,
                call_number=answered.number_of(part, call),
                verdict=call.verdict if call else None,
                reason=call.reason if call else None,
                fate=Fate.REMOVED if hidden else held.fate,
                cause=hidden or held.cause,
            )


def told_once(told: Sequence[tuple[Thread, Iterable[Turn]]]) -> list[Iterable[Turn]]:
    """Drops an abridged transcript's turns that a full one has, unless they have a `fate`. Read them in order."""
    full: list[Iterable[Turn]] = []
    short: list[Iterable[Turn]] = []
    for thread, found in told:
        (short if thread.file.agent.is_abridged(thread.file.path) else full).append(found)
    seen: set[int] = set()

    def noted(turn: Turn) -> Turn:
        seen.update((_mark(turn, timed=True), _mark(turn, timed=False)))
        return turn

    def is_new(turn: Turn) -> bool:
        is_listed_from_another = bool(seen) and turn.kind is Says.CALL and turn.call_number is None
        return bool(turn.fate) or not (is_listed_from_another or _mark(turn, timed=bool(turn.time)) in seen)

    return [*(map(noted, each) for each in full), *(filter(is_new, each) for each in short)] if short else full


def _mark(turn: Turn, *, timed: bool) -> int:
    """Hashes a turn by its time, or else by its words without the tags that its agent put around them."""
    return hash((turn.kind, turn.time, turn.call) if timed else (turn.kind, re.sub(r"</?\w+>", "", turn.text).strip()))


def within(found: Iterable[Turn], selection: Selection) -> Iterator[Turn]:
    """Yields the turns of one thread in the selected period. A turn with no time takes that of the turn before."""
    time = None
    for turn in found:
        time = turn.time or time
        if not selection.is_timed or selection.covers(parse_time(time)):
            yield turn


class _Judged(NamedTuple):
    number: int
    verdict: Verdict
    reason: str


class JudgedCalls:
    """Finds the judged call that a part tells of, also among calls that share an id. It serves many threads."""

    def __init__(self, calls: Iterable[CallView]) -> None:
        self._first: SpilledDict[int, tuple[int, Verdict, str]] = SpilledDict()
        self._namesakes: dict[int, list[tuple[int, Verdict, str]]] = {}
        for view in calls:
            judged = (view.number, view.verdict, view.reason)
            for key in (hash((view.id, view.command, view.time)), hash((view.id, view.command))):
                if first := self._first.get(key):
                    self._namesakes.setdefault(key, [first]).append(judged)
                else:
                    self._first[key] = judged

    def of(self, part: Part, taken: Counter[int]) -> _Judged | None:
        """Returns the verdict for a call part. `taken` counts the identical calls that this thread has shown."""
        if part.says is not Says.CALL or not (call := part.telling):
            return None
        alike = (call.id, call.command and call.command[:MAX_TEXT])
        for key in (hash((*alike, call.time and rfc3339(call.time))), hash(alike)):
            if namesakes := self._namesakes.get(key):
                taken[key] += 1
                return _Judged(*namesakes[min(taken[key], len(namesakes)) - 1])
            if only := self._first.get(key):
                return _Judged(*only)
        return None


class _Results:
    """Says which call a result belongs to. Calls that are made together under one id are answered in their order."""

    def __init__(self) -> None:
        self._waiting: dict[str | None, deque[int]] = {}
        self._last: SpilledDict[str | None, int] = SpilledDict()

    def number_of(self, part: Part, call: _Judged | None) -> int | None:
        if call:
            if self._last.pop(part.call, None) is not None:
                self._waiting.pop(part.call, None)  # the rest of the earlier ones were never answered
            self._waiting.setdefault(part.call, deque()).append(call.number)
            return call.number
        if part.says is not Says.RESULT:
            return None
        if waiting := self._waiting.get(part.call):
            self._last[part.call] = waiting.popleft()
            if not waiting:
                del self._waiting[part.call]
        return self._last.get(part.call)


class _Repeats:
    """Drops what a transcript records twice. It identifies a call as the index does: see `index.call_identity`."""

    def __init__(self) -> None:
        self._seen: SpilledDict[int, None] = SpilledDict()
        self._announced: SpilledDict[str | None, None] = SpilledDict()
        self._unanswered: Counter[str | None] = Counter()

    def is_new(self, part: Part, held: Held) -> bool:
        if part.says is Says.CALL and not part.echo:
            self._announced[part.call] = None
        if part.echo and part.says is Says.RESULT and part.call in self._announced:
            return False
        if not (identity := part.call or part.message):
            return True
        said = hash((identity, part.says, part.text, part.tool))
        new, call = said not in self._seen, part.telling
        if call and (call.record or not call.retold):
            this = hash((said, call.record if looks_random(call.record) else (call.record, call.time), call.position))
            new = this not in self._seen
            self._seen[this] = None
        elif part.says is Says.RESULT:
            new = new or self._unanswered[part.call] > 0
        self._seen[said] = None
        if new and part.says is Says.CALL:
            self._unanswered[part.call] += 1
        elif new and part.says is Says.RESULT and self._unanswered[part.call]:
            self._unanswered[part.call] -= 1
            if not self._unanswered[part.call]:
                del self._unanswered[part.call]
        return new or held.fate is Fate.REPLACEMENT
