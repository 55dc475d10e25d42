"""The spans that are known, sealed earlier or read since, and which of them an event belongs to.

A span is a run of consecutive serials. An event that breaks a span is left out of it, so the break is a hole in the
serials, and stays one after a restart.
"""

from collections import defaultdict
from collections.abc import Sequence

import msgspec

from sentinel.model.clock import SECOND
from sentinel.model.host import Span

SOURCE = "audit"
_BLOCK = 11  # spans are indexed by the serials that they hold, less this many low bits


class Run(msgspec.Struct, eq=False):
    """A span that can grow."""

    first: int
    last: int
    start: int
    end: int
    earliest: int
    cause: str = ""
    sealed: Span | None = None  # as far as a draft has told of it

    def span(self) -> Span:
        return Span(SOURCE, self.first, self.last, self.start, self.end, self.earliest, self.cause)


class Coverage:
    def __init__(self, known: Sequence[Span]) -> None:
        self._blocks: defaultdict[int, list[Run]] = defaultdict(list)
        self._latest_start = 0
        for span in known:
            self._index(Run(span.first, span.last, span.start, span.end, span.earliest, span.cause, span))

    def holder(self, serial: int, time: int) -> Run | None:
        for run in reversed(self._blocks.get(serial >> _BLOCK, ())):
            if run.first <= serial <= run.last and run.earliest - SECOND <= time <= run.end + SECOND:  # Span.holds
                return run
        return None

    def predecessor(self, serial: int, time: int) -> Run | None:
        """The span that ends just before an event whose neighbour is no longer in the log.

        Serials start again at each boot, so a span that another has followed since is not continued.
        """
        for run in reversed(self._blocks.get((serial - 1) >> _BLOCK, ())):
            followed = run.end + SECOND < self._latest_start <= time
            if run.last == serial - 1 and time >= run.earliest - SECOND and not followed:
                return run
        return None

    def begin(self, serial: int, time: int, not_before: int, cause: str = "") -> Run:
        start = max(time, not_before)
        run = Run(serial, serial, start, start, time, cause)
        self._index(run)
        return run

    def extend(self, run: Run, time: int) -> None:
        run.last += 1
        if time > run.end:
            run.end = time
        elif time < run.earliest:
            run.earliest = time
        if not run.last % (1 << _BLOCK):
            self._blocks[run.last >> _BLOCK].append(run)

    def _index(self, run: Run) -> None:
        self._latest_start = max(self._latest_start, run.start)
        for block in range(run.first >> _BLOCK, (run.last >> _BLOCK) + 1):
            self._blocks[block].append(run)
