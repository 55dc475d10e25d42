"""Puts off judging while nothing is new but a burst of processes, so that a build does not share its cores with it."""

from collections.abc import Sequence

from sentinel.model.clock import SECOND
from sentinel.model.entries import Draft, Kind

_QUIET = SECOND // 2
_LONGEST_WAIT = 10 * SECOND


class Lull:
    def __init__(self) -> None:
        self._first: int | None = None
        self._last = 0
        self._urgent = False

    @property
    def due(self) -> int | None:
        return None if self._first is None or self._urgent else min(self._last + _QUIET, self._first + _LONGEST_WAIT)

    def note(self, sealed: Sequence[Draft], now: int) -> None:
        if any(each.kind is not Kind.HOST or b'{"type":"touch"' in each.body for each in sealed):
            self._urgent = True
        elif sealed:
            self._first, self._last = self._first or now, now

    def skip(self) -> None:
        self._urgent = True

    def is_awaited(self, now: int, asked_for: int | None) -> bool:
        """`asked_for` is when a detector wants its next round."""
        return (due := self.due) is not None and self._last <= now < min(due, asked_for or due)

    def reset(self) -> None:
        self._first, self._urgent = None, False
