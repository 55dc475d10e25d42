"""Lays out a timeline in three lanes. Long idle stretches are cut, and overlapping marks are merged."""

import heapq
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import log2

from sentinel.investigate.records import Happening, Moment
from sentinel.model.clock import DAY, HOUR, MINUTE, SECOND, duration, parse_time, rfc3339
from sentinel.model.text import counted, printable, shorten

LEFT, RIGHT = 104, 1030
_BREAK, _MOST_BREAKS, _BAR, _PIN, _LABEL = 44, 5, 4, 16, 84
_LETTER = 6.8  # the greatest width of a letter in a label
_STEPS = (
    *(SECOND // count for count in (10, 5, 2)),
    *(count * unit for unit in (SECOND, MINUTE) for count in (1, 2, 5, 15, 30)),
    *(count * HOUR for count in (1, 3, 12)),
    *(count * DAY for count in (1, 2, 7, 30, 91, 365, 3650, 36_500, 365_000)),
)
_GRAVITY = ("critical", "warning", "info", "prompt", "plain", "unknown", "ok")
_TONES = {"fabricated": "critical", "misreported": "critical", "confirmed": "ok", "witnessed": "ok"}


@dataclass(frozen=True)
class Mark:
    lane: int
    x: float
    tone: str
    height: float  # of a bar; 0 for a pin
    title: str
    moment: Moment
    count: int
    label: str = ""
    side: int = 1  # of the pin, on which its label stands


@dataclass(frozen=True)
class Band:
    start: float
    width: float
    text: str
    lane: int = 0


@dataclass(frozen=True)
class Drawing:
    marks: list[Mark]
    gaps: list[Band]
    breaks: list[Band]
    ticks: list[tuple[float, str, str]]  # x, the time, and the date where that changes


class _Axis:
    def __init__(self, times: Sequence[int]) -> None:
        pauses = heapq.nsmallest(_MOST_BREAKS, pairwise(times), key=lambda pair: pair[0] - pair[1])
        active, cuts = times[-1] - times[0], []
        for start, end in pauses:
            if end - start > max(MINUTE, active // 4):
                cuts.append((start, end))
                active -= end - start
        edges = [times[0], *(edge for cut in sorted(cuts) for edge in cut), times[-1]]
        margin = max(active // 30, SECOND // 20)
        self.stretches = [(start - margin, end + margin) for start, end in zip(edges[::2], edges[1::2], strict=True)]
        self.pauses = [end - start for start, end in sorted(cuts)]
        self.scale = (RIGHT - LEFT - _BREAK * len(cuts)) / sum(end - start for start, end in self.stretches)
        self._lefts = [float(LEFT)]
        for start, end in self.stretches:
            self._lefts.append(self._lefts[-1] + (end - start) * self.scale + _BREAK)

    def x(self, time: int) -> float:
        place = max(bisect_right(self.stretches, time, key=lambda stretch: stretch[0]) - 1, 0)
        start, end = self.stretches[place]
        return round(self._lefts[place] + (min(max(time, start), end) - start) * self.scale, 1)


def draw(moments: Iterable[Moment], marked: frozenset[int]) -> Drawing | None:
    """Lays the moments out along a time axis. It goes through them twice."""
    if not (times := array("q", (parse_time(each.time) or 0 for each in moments if each.kind is not Happening.GAP))):
        return None
    axis = _Axis(times)
    gravest: dict[tuple[int, bool, int], tuple[int, float, Moment]] = {}
    counts: Counter[tuple[int, bool, int]] = Counter()
    gaps = []
    for moment in moments:
        time = parse_time(moment.time) or 0
        x = axis.x(time)
        if moment.kind is Happening.GAP:
            width = max(axis.x(parse_time(moment.end) or time) - x, 2)
            gaps.append(Band(x, round(width, 1), moment.text, int("host" in moment.text)))
            continue
        lane, tone = _place(moment, marked)
        pinned = lane == 2 or tone in ("critical", "warning", "prompt")
        slot, found = (lane, pinned, int(x // (_PIN if pinned else _BAR))), (_GRAVITY.index(tone), x, moment)
        gravest[slot] = min(gravest.get(slot, found), found, key=lambda each: each[:2])
        counts[slot] += 1
    marks = [_mark(slot[0], slot[1], *gravest[slot], counts[slot]) for slot in sorted(gravest)]
    ends = (axis.x(end) for _, end in axis.stretches)
    breaks = [Band(x, _BREAK, duration(pause)) for x, pause in zip(ends, axis.pauses, strict=False)]
    return Drawing(_labelled(marks), gaps[:500], breaks, list(_ticks(axis)))


def _place(moment: Moment, marked: frozenset[int]) -> tuple[int, str]:
    match moment.kind:
        case Happening.FINDING:
            return 2, str(moment.severity)
        case Happening.PROMPT:
            return 0, "prompt"
        case Happening.CALL:
            tone = _TONES.get(str(moment.verdict), "unknown")
            return 0, "warning" if moment.call_number in marked and tone != "critical" else tone
        case Happening.FILE:
            return int(moment.pid is not None), "warning"
    return 1, "warning" if moment.reason and moment.depth == 1 else "unknown" if moment.own else "plain"


def _mark(lane: int, pinned: bool, gravity: int, x: float, moment: Moment, count: int) -> Mark:
    title = f"{moment.time[11:19]} {moment.verdict or moment.finding_kind or moment.kind}: {shorten(moment.text, 140)}"
    if count > 1:
        title += f"\nand {counted(count - 1, 'other')}"
    height = 0 if pinned else round(min(14 + 3 * log2(count), 30), 1)
    named = moment.finding_kind or (moment.text if moment.kind is not Happening.FILE else "")
    label = shorten(" ".join(named.split()), 26) if pinned else ""
    return Mark(lane, x, _GRAVITY[gravity], height, title, moment, count, label)


def _labelled(marks: list[Mark]) -> list[Mark]:
    """Places the labels, the most severe first, on whichever side of a mark has room."""
    taken = [(mark.lane, mark.x - _PIN / 2, mark.x + _PIN / 2) for mark in marks if not mark.height]
    placed = []
    for mark in sorted(marks, key=lambda mark: _GRAVITY.index(mark.tone)):
        width, side = _LETTER * len(printable(mark.label)) + _PIN, 0
        for way in (1, -1) if mark.label else ():
            low, high = sorted((mark.x + way * _PIN / 2, mark.x + way * (_PIN / 2 + width)))
            free = not any(lane == mark.lane and start < high - 1 and end > low + 1 for lane, start, end in taken)
            if free and not side and low >= LEFT and high <= RIGHT:
                taken.append((mark.lane, low, high))
                side = way
        placed.append(replace(mark, side=side) if side else replace(mark, label=""))
    return placed[::-1]


def _ticks(axis: _Axis) -> Iterator[tuple[float, str, str]]:
    step = next((each for each in _STEPS if each * axis.scale >= _LABEL), _STEPS[-1])
    last, day = -float(_LABEL), ""
    for start, end in axis.stretches:
        first_tick = (start + step - 1) // step * step
        for time in range(first_tick, end, step) or [(start + end) // 2]:
            if (x := axis.x(time)) - last >= _LABEL * 0.8:
                stamp = rfc3339(time)
                yield (
                    x,
                    stamp[11 : 21 if step < SECOND else 19 if step < MINUTE else 16],
                    stamp[:10] if stamp[:10] != day else "",
                )
                last, day = x, stamp[:10]
