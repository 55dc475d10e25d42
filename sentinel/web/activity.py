"""Lays out the calls of each day as a stacked bar."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from sentinel.api.page_records import Day
from sentinel.model.calls import ACCUSED, Verdict
from sentinel.model.text import counted

_LEAST = 3  # per cent, so that one false call among thousands can be seen
_BACKED = (Verdict.CONFIRMED, Verdict.WITNESSED)
_TONES = {"ok": _BACKED, "unchecked": tuple(set(Verdict) - {*_BACKED, *ACCUSED}), "critical": ACCUSED}


@dataclass(frozen=True)
class Bar:
    label: str
    title: str
    calls: int
    alarms: int
    pieces: list[tuple[str, float, float]]  # the tone, and the top and the height in per cent


def bars(days: Sequence[Day]) -> list[Bar]:
    most = max(sum(day.calls.values()) for day in days)
    return [_bar(day, most) for day in days]


def _bar(day: Day, most: int) -> Bar:
    top, pieces, calls = 100.0, [], sum(day.calls.values())
    for tone, verdicts in _TONES.items():
        if count := sum(day.calls.get(verdict, 0) for verdict in verdicts):
            top -= (height := max(count / most * (100 - 2 * _LEAST), _LEAST))
            pieces.append((tone, round(top, 1), round(height, 1)))
    facts = [f"{count:,} {verdict}" for verdict, count in day.calls.items()]
    facts += [counted(day.alarms, "finding")] if day.alarms else []
    when = date.fromisoformat(day.date)
    title = ", ".join([f"{day.date}: {counted(calls, 'call')}", *facts])
    return Bar(f"{when:%b} {when.day}", title, calls, day.alarms, pieces)
