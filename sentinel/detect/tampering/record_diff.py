"""Which records a file lost, had changed, or had inserted. It streams both versions, and keeps only hashes."""

import re
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from itertools import islice

from sentinel.agents import framing, reading
from sentinel.agents.base import Agent
from sentinel.agents.fields import try_object
from sentinel.agents.framing import Record, Unparsed
from sentinel.index.call_identity import Occurrences
from sentinel.model.calls import Call, Result
from sentinel.model.findings import RecordNote
from sentinel.model.text import shorten

Lines = Callable[[], Iterator[framing.Record]]

_KEPT_BYTES = 32 << 20  # of the differing records themselves; past this, they are only counted
_KEPT_NOTES = 200
_MANY_RECORDS = 300_000
_KEPT_CALLS = 10_000  # of those that are gone
_OVER_A_LIMIT = re.compile(rb"[\w ]+ (\(limits\.\w+\)|once decompressed)")  # as `framing.Unparsed` says it
_GONE = tuple(text.encode() for text in framing.GONE.values())
_BLOCK = 1024  # records, on average. Their content says where a block ends, so an edit shifts no later block.
_MARGIN = 2000  # records that stay at either end of a stretch, so that a changed result still has its call


@dataclass
class Difference:
    total: int = 0  # records in the old version
    lost: int = 0
    changed: int = 0
    inserted: int = 0
    reordered: bool = False
    at_end: bool = False  # nothing that followed the first lost record is left
    lacks_last: bool = False  # the old version's last record is lost or changed
    only_torn: bool = False  # all that was lost is a last line that did not parse
    calls: int = 0  # in the old version
    lost_calls: list[str] = field(default_factory=list)  # gone, or no longer reading the same
    unlisted_calls: int = 0  # gone too, beyond those that `lost_calls` has room for
    inserted_calls: list[str] = field(default_factory=list)
    notes: list[RecordNote] = field(default_factory=list)
    whole: bool = True  # `lost_records` and `added_records` are complete; otherwise they are empty
    # The records are read again when asked for, since thousands of differences may be waiting to be reported.
    lost_from: tuple[Lines, Collection[int]] | None = None
    added_from: tuple[Lines, Collection[int]] | None = None

    @property
    def lost_records(self) -> list[bytes]:
        return _picked(*self.lost_from) if self.lost_from else []

    @property
    def added_records(self) -> list[bytes]:
        return _picked(*self.added_from) if self.added_from else []

    @property
    def harmless(self) -> bool:
        return not (self.lost or self.changed or self.inserted or self.reordered)


class _LineSet:
    """Line numbers, added in order. A deleted file can have millions, and a `set` takes ten times the memory."""

    def __init__(self, lines: Iterable[int] = ()) -> None:
        self._lines = array("Q", lines)
        self.add = self._lines.append

    def __contains__(self, line: object) -> bool:
        assert isinstance(line, int)
        place = bisect_left(self._lines, line)
        return place < len(self._lines) and self._lines[place] == line

    def __iter__(self) -> Iterator[int]:
        return iter(self._lines)

    def __len__(self) -> int:
        return len(self._lines)


def compare(before: Lines, after: Lines, agent: Agent, *, parsed: bool, blanked: bool = False) -> Difference:
    shared = 0
    for old, new in zip(_numbered(before), _numbered(after), strict=False):
        if old[1] != new[1]:
            break
        shared += 1
    found = Difference(total=shared)
    most = None if blanked else max(shared, _MANY_RECORDS)
    remaining = Counter(_digest(record) for _, record in islice(_numbered(after), shared, most))
    if shared + remaining.total() == most:
        remaining.clear()
        before, after, count = without_shared(before, after)
        found = compare(before, after, agent, parsed=parsed, blanked=True)
        found.total += count
        return found
    kept: Counter[bytes] = Counter()
    kept_order, lost_lines, last, anchored = sha256(), _LineSet(), 0, False
    for last, record in islice(_numbered(before), shared, None):
        found.total += 1
        if remaining and remaining[digest := _digest(record)] > kept[digest]:
            kept[digest] += 1
            kept_order.update(digest)
            anchored = anchored or _is_unique(record, agent)
        else:
            lost_lines.add(last)
    record = b""  # it may be tens of megabytes, and is about to be read again
    if found.total == shared:
        return found
    if kept and not anchored and kept.total() < len(lost_lines):
        # After a cut the agent goes on writing, and repeats some rows word for word. Those did not survive it.
        first = next(islice(_numbered(after), shared, None))[1]
        if not kept[_digest(first)]:
            kept, kept_order = Counter(), sha256()
            lost_lines = _LineSet(line for line, _ in islice(_numbered(before), shared, None))

    new_order, added_lines, last_kept = sha256(), [], 0
    found.at_end, found.lacks_last = not kept, last in lost_lines
    for line, record in islice(_numbered(after), shared, None):
        if kept[digest := _digest(record)] > 0:
            kept[digest] -= 1
            new_order.update(digest)
            last_kept = line
        else:
            added_lines.append(line)
    found.reordered = new_order.digest() != kept_order.digest()
    _describe(found, before, after, agent, lost_lines, set(added_lines), last_kept)
    if parsed:
        _compare_calls(found, before, after, agent, last_kept)
    only_last = len(lost_lines) == 1 and found.lacks_last
    if only_last and found.whole and _is_torn(torn := found.lost_records[0], agent):
        found.only_torn = parsed and not found.inserted
        if any(record.startswith(torn) for record in found.added_records):  # it was still being written
            found.lost, found.changed, found.notes = 0, 0, [note for note in found.notes if note.fate == "inserted"]
    return found


def _describe(
    found: Difference, before: Lines, after: Lines, agent: Agent, lost: _LineSet, added: set[int], last_kept: int
) -> None:
    budget = _KEPT_BYTES
    added_by_id: dict[str, int] = {}
    new_notes: dict[int, RecordNote] = {}
    for line, record in _numbered(after):
        if line in added:
            identity, note = _note(agent, "inserted", line, record)
            if identity:
                added_by_id[identity] = line
            if line < last_kept and len(new_notes) < _KEPT_NOTES:
                new_notes[line] = note
            budget -= len(record)
    replacements: set[int] = set()
    for line, record in _numbered(before):
        if line in lost:
            budget -= len(record)
            if not added and len(found.notes) >= _KEPT_NOTES:
                found.lost += 1
                continue
            identity, note = _note(agent, "lost", line, record)
            if twin := added_by_id.pop(identity or "", None) or (line if line in added and line < last_kept else None):
                found.changed += 1
                replacements.add(twin)
                note = RecordNote("changed", note.line, note.label, note.calls)
            else:
                found.lost += 1
            # Where there are too many to list, those that hold calls matter most.
            if len(found.notes) < (_KEPT_NOTES if note.calls else _KEPT_NOTES // 4):
                found.notes.append(note)
    found.inserted = sum(line < last_kept for line in added - replacements)
    found.notes += [note for line, note in new_notes.items() if line not in replacements]
    found.whole = budget > 0
    if found.whole:
        found.lost_from, found.added_from = (before, lost), (after, added)


def _picked(lines: Lines, wanted: Collection[int]) -> list[bytes]:
    return [record for line, record in _numbered(lines) if line in wanted] if wanted else []


def _compare_calls(found: Difference, before: Lines, after: Lines, agent: Agent, last_kept: int) -> None:
    new, _ = _calls(after, agent)
    old, found.unlisted_calls = _calls(before, agent, new)
    found.calls = len(old) + found.unlisted_calls
    found.lost_calls = [
        call[0]
        for call, (_, asked, outcome) in old.items()
        if call not in new or new[call][1] != asked or outcome not in (None, new[call][2])
    ]
    found.inserted_calls = [call[0] for call, (line, _, _) in new.items() if call not in old and line < last_kept]


def _calls(
    lines: Lines, agent: Agent, wanted: Container[tuple[str, int]] | None = None
) -> tuple[dict[tuple[str, int], tuple[int, int, object]], int]:
    """Returns each call's line, request hash and outcome, and how many calls outside `wanted` had no room."""
    calls: dict[tuple[str, int], tuple[int, int, object]] = {}
    left_out: set[int] = set()
    room = _KEPT_CALLS
    reader = reading.Reader(agent)
    told = Occurrences()
    for line, record in enumerate(lines(), 1):
        for event in reader.events(record)[0]:
            if isinstance(event, Call) and (key := told.of_call(event)) not in calls:
                if wanted is None or key in wanted or (room := room - 1) >= 0:
                    calls[key] = (line, hash((event.tool, event.command)), None)
                else:
                    left_out.add(hash(key))
            elif isinstance(event, Result) and (key := told.of_result(event)) in calls:
                calls[key] = (*calls[key][:2], (event.outcome, event.statuses))
    return calls, len(left_out)


def _note(agent: Agent, fate: str, line: int, record: bytes) -> tuple[str | None, RecordNote]:
    if not (row := try_object(record)):
        return None, RecordNote(fate, line, next((each.decode() for each in _GONE if record.startswith(each)), "text"))
    identity, label = agent.describe(row)
    del row  # it may be tens of megabytes, and is about to be decoded again
    events = reading.Reader(agent).events(record)[0]
    calls = [event for event in events if isinstance(event, Call)]
    if calls:
        label = f"{calls[0].tool} call" + (f" `{shorten(calls[0].command, 120)}`" if calls[0].command else "")
    elif results := [event.call for event in events if isinstance(event, Result)]:
        label = f"result of {results[0]}"
    return identity, RecordNote(fate, line, label, tuple(call.id for call in calls))


def _is_torn(record: bytes, agent: Agent) -> bool:
    """Whether the record is a partly written line. One that is too large or holds a whole record is not."""
    if record.startswith(_GONE):
        return False
    return not (try_object(record) or _OVER_A_LIMIT.match(record) or reading.Reader(agent).events(record)[0])


def _is_unique(record: bytes, agent: Agent) -> bool:
    row = try_object(record)
    return not row or "timestamp" in row or agent.describe(row)[0] is not None


def _numbered(lines: Lines) -> Iterator[tuple[int, bytes]]:
    for line, record in enumerate(lines(), 1):
        if isinstance(record, framing.Unparsed):
            yield line, record.encode() + record.digest
        elif record.strip():
            yield line, record


def _digest(record: bytes) -> bytes:
    return sha256(record).digest()[:16]


def without_shared(before: Lines, after: Lines) -> tuple[Lines, Lines, int]:
    """Blanks the long stretches that two versions of a huge file share, so that comparing them takes little memory.

    Returns both versions with their line numbers unchanged, and how many records were blanked in each.
    """
    places = {digest: (start, end) for digest, start, end in _blocks(after)}
    stretches: list[list[int]] = []  # where each begins and ends in the old version, and in the new
    for digest, start, end in _blocks(before):
        if place := places.pop(digest, None):
            if stretches and (stretches[-1][1], stretches[-1][3]) == (start, place[0]):
                stretches[-1][1], stretches[-1][3] = end, place[1]
            else:
                stretches.append([start, end, *place])
    old, new = ([range(each[n] + _MARGIN, each[n + 1] - _MARGIN) for each in stretches] for n in (0, 2))
    return partial(_blanked, before, old), partial(_blanked, after, new), sum(map(len, old))


def _blocks(lines: Lines) -> Iterator[tuple[bytes, int, int]]:
    block, start = sha256(), 0
    for end, record in enumerate(lines(), 1):
        digest = sha256(record.encode() + record.digest if isinstance(record, Unparsed) else record).digest()
        block.update(digest)
        if int.from_bytes(digest[:4]) % _BLOCK == 0:
            yield block.digest(), start, end
            block, start = sha256(), end


def _blanked(lines: Lines, stretches: list[range]) -> Iterator[Record]:
    left = sorted(filter(None, stretches), key=lambda each: -each.start)
    for place, record in enumerate(lines()):
        if left and place >= left[-1].stop:
            left.pop()
        yield b"" if left and place in left[-1] else record
