"""Faults that the daemon got over by itself. Each is a note in `status` for an hour, and an `info` finding for good."""

import threading
import time
from collections import deque

from sentinel.daemon.timers import steady
from sentinel.model import clock
from sentinel.model.clock import SECOND
from sentinel.model.entries import Draft, Kind, draft
from sentinel.model.errors import describe
from sentinel.model.findings import Finding, Ruling, Severity
from sentinel.model.views import Remark

_NOTE_SECONDS = 3600
_REPEAT_SECONDS = 600  # a fault that comes and goes must not fill the store
_CLOCK_STEP = 2  # seconds; a time daemon slews away less than that


class Mishaps:
    def __init__(self) -> None:
        self._reported: deque[tuple[str, str, bool]] = deque(maxlen=256)
        self._noted: dict[str, tuple[float, str]] = {}
        self._sealed: dict[str, float] = {}
        self._boot = _boot_time()

    @property
    def notes(self) -> list[Remark]:
        return [Remark(text) for when, text in self._noted.values() if steady() - when < _NOTE_SECONDS]

    def report(self, what: str, text: str, *, seal: bool = True) -> None:
        """From any thread."""
        self._reported.append((what, text, seal))

    def report_thread(self, death: threading.ExceptHookArgs) -> None:
        """For `threading.excepthook`. Whoever owns the thread starts it again."""
        why = describe(death.exc_value) if isinstance(death.exc_value, Exception) else f"{death.exc_type.__name__}."
        self.report("thread", f"A thread of the daemon died, and its work was taken up again. {why}")

    def clock_stepped(self) -> bool:
        """True once for each step."""
        before, self._boot = self._boot, _boot_time()
        if abs(step := self._boot - before) < _CLOCK_STEP:
            return False
        span, way = clock.duration(round(abs(step)) * SECOND), "forward" if step > 0 else "back"
        self.report(f"clock-{way}", f"The clock was set {way} by {span}. Times jump there; the order of entries holds.")
        return True

    def take(self, size: int) -> list[Draft]:
        """What is to be sealed, in a ledger of that size."""
        drafts: list[Draft] = []
        while self._reported:
            (what, text, seal), now = self._reported.popleft(), steady()
            self._noted[what] = now, text
            if seal and now - self._sealed.get(what, -_REPEAT_SECONDS) >= _REPEAT_SECONDS:
                self._sealed[what], entry = now, size + len(drafts)
                finding = Finding(f"{what}:{entry}", "monitor-gap", Severity.INFO, clock.now(), text, (entry,))
                drafts.append(draft(Kind.FINDING, Ruling(finding)))
        return drafts


def _boot_time() -> float:
    while True:
        before, wall, after = steady(), time.time(), steady()
        if after - before < 0.1:  # else this process was held up between the two clocks
            return wall - after
