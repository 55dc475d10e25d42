"""Packs audit events and their coverage spans into ledger entries.

The process may die between any two drafts, and the next reader skips whatever a sealed span holds. So no draft tells
of more of a span than the events drafted so far, and a span is in a SPANS entry before a batch of another follows.
"""

from collections.abc import Sequence
from operator import attrgetter

from sentinel.host.audit.coverage import Run
from sentinel.host.packing import FULL, fitted
from sentinel.model.entries import Draft, Kind, draft
from sentinel.model.host import HostBatch, HostEvent, Span

FIRST_NOTICE = 2.0  # seconds after the last event until a span's growth is sealed with no event
LATER_NOTICES = 600.0


class Batches:
    def __init__(self, known: Sequence[Span], now: float) -> None:
        self._drafts: list[Draft] = []
        self._run: Run | None = None
        self._events: list[HostEvent] = []
        self._size = 0
        self._listed = True  # a SPANS entry has the current span as far as it is sealed
        self._notice = now + FIRST_NOTICE
        self._now = now
        # After a kill, one of these is known only from the last batch, which the next batch will hide.
        self._inherited = {known[-1], max(known, key=attrgetter("end"))} if known else set()

    @property
    def deadline(self) -> float | None:
        """When the growth of the current span is to be sealed."""
        return self._notice if self._run and self._run.sealed and self._run.sealed != self._run.span() else None

    def add(self, run: Run, event: HostEvent | None) -> None:
        """Adds an event to the batch. Call this before the run is extended to hold the event."""
        if run is not self._run:
            self.end_span()
            self._run = run
        if event is None:
            return
        event, size = fitted(event)
        if self._size + size > FULL:
            self.flush()
        self._events.append(event)
        self._size += size + 1

    def end_span(self) -> None:
        """Seals the current span's final extent. A span with none of the user's events is useless, and is skipped."""
        self.flush()
        run, self._run = self._run, None
        if run and run.sealed and (not self._listed or run.sealed != run.span()):
            run.sealed = run.span()
            self._drafts.append(draft(Kind.SPANS, (run.sealed,)))
        self._listed = True

    def flush(self) -> None:
        if self._events:
            self._batch(FIRST_NOTICE)

    def tick(self, now: float) -> None:
        self._now = now

    def notice(self) -> None:
        if not self._events and (deadline := self.deadline) is not None and deadline <= self._now:
            self._batch(LATER_NOTICES)

    def take(self) -> list[Draft]:
        drafts, self._drafts = self._drafts, []
        return drafts

    def _batch(self, quiet: float) -> None:
        assert self._run
        span = self._run.sealed = self._run.span()
        others = [other for other in self._inherited if (other.first, other.start) != (span.first, span.start)]
        if others:
            self._drafts.append(draft(Kind.SPANS, sorted(others, key=attrgetter("start"))))
        self._inherited = set()
        self._drafts.append(draft(Kind.HOST, HostBatch(span, tuple(sorted(self._events, key=attrgetter("serial"))))))
        self._events, self._size, self._listed = [], 0, False
        self._notice = self._now + quiet
