"""Reads the audit log a step at a time, and yields entries to be sealed."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from sentinel.host.audit.assembly import PATIENCE, WINDOW, Assembler
from sentinel.host.audit.batches import Batches
from sentinel.host.audit.coverage import SOURCE
from sentinel.host.audit.event import Event
from sentinel.host.audit.files import LogFiles
from sentinel.host.audit.recorder import Recorder
from sentinel.host.audit.records import text
from sentinel.model.clock import LAST_MOMENT, SECOND, now
from sentinel.model.entries import Draft
from sentinel.model.host import Span
from sentinel.model.text import counted

_EVENTS_PER_STEP = 256


class AuditLog:
    def __init__(
        self,
        paths: Sequence[Path],
        uid: int,
        known: Sequence[Span],
        *,
        follow: bool,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`known` has every span sealed earlier, as far as it went, with that of the last batch at the end."""
        known = [span for span in known if span.source == SOURCE]
        self._follow = follow
        self._clock = clock
        self._files = LogFiles(paths)
        self._assembler = Assembler()
        self._batches = Batches(known, clock())
        self._recorder = Recorder(uid, known, self._batches)
        self._unread = True
        self._unreleased = False

    @property
    def behind(self) -> bool:
        """Whether the last step left work. Only a step finds out that the log has grown."""
        return self._unread or self._unreleased

    @property
    def due(self) -> float | None:
        """Seconds until a step has something to release with no new input."""
        deadlines = [at for at in (self._assembler.deadline(), self._batches.deadline) if at is not None]
        return max(0.0, min(deadlines) - self._clock()) if deadlines and self._follow else None

    @property
    def folders(self) -> list[Path]:
        return self._files.folders

    @property
    def problems(self) -> list[str]:
        counts = (
            (self._assembler.strange_lines, "line", "that cannot be read as audit records"),
            (self._assembler.other_nodes, "record", "from other machines, which Sentinel ignores"),
            (self._recorder.damaged, "event", "with records missing or damaged"),
            (self._recorder.foreign, "event", "of an architecture that Sentinel cannot read"),
        )
        found = [f"The audit log has {counted(number, noun)} {what}." for number, noun, what in counts if number]
        return self._files.problems + found

    def step(self) -> list[Draft]:
        moment = self._clock()
        self._batches.tick(moment)
        if not self._unreleased:
            lines = self._files.read()
            self._unread = lines is not None
            if lines:
                self._assembler.feed(lines, moment)
        events = self._assembler.release(_EVENTS_PER_STEP, moment if self._follow and not self._unread else None)
        self._unreleased = len(events) == _EVENTS_PER_STEP
        for event in events:
            self._recorder.take(event)
        if not self.behind:
            self._batches.flush()
            if self._assembler.interrupted:
                self._batches.end_span()
        if self._follow:
            self._batches.notice()
        return self._batches.take()

    def close(self) -> list[Draft]:
        settled = -1 if self._follow or self._unread else now() - int(PATIENCE * SECOND)
        for event in self._assembler.drain(settled):
            self._recorder.take(event)
        self._batches.end_span()
        self._files.close()
        self._unread = self._unreleased = False
        return self._batches.take()


def users_who_ran(paths: Sequence[Path], wanted: Callable[[str, Sequence[str]], bool]) -> set[int]:
    """The uids with a successful exec that is wanted. A copied home does not say which uid was its owner's."""
    users: set[int] = set()
    for event in _events(paths):
        call = event.call
        if call is None or call.syscall.family != "exec" or call.failed or call.uid in users:
            continue
        if wanted(text(call.exe) or "", event.arguments()[0]):
            users.add(call.uid)
    return users


def _events(paths: Sequence[Path]) -> Iterator[Event]:
    assembler = Assembler()
    with closing(LogFiles(paths)) as files:
        while (lines := files.read()) is not None:
            assembler.feed(lines, 0.0)
            yield from assembler.release(4 * WINDOW)
    yield from assembler.drain(LAST_MOMENT)
