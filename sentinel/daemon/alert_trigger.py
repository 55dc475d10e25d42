"""Starts the delivery of alerts when there may be something to send, and again if that fails."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sentinel.alerts.progress import REMINDER_TIME
from sentinel.daemon.children import Child
from sentinel.model.clock import SECOND

_SPACING = 5  # findings that come within this many seconds share an alert
# A delivery that is under way misses a new finding, and a finding that went on growing is due again later.
_REPEATS = (30, REMINDER_TIME / SECOND + 35)
_LONGEST_RETRY = 900
_DELIVERY_SECONDS = 300


class AlertTrigger:
    def __init__(self, deliver: Callable[[], Child], file: Path | None, waiting: Callable[[], bool]) -> None:
        """`file` is written for the deliveries that the service manager starts under other rights."""
        self._deliver, self._file, self._waiting = deliver, file, waiting
        self._process: Child | None = None
        self._times: list[float] = []
        self._started = -float(_SPACING)
        self._retry = 0

    @property
    def pause(self) -> float | None:
        if self._process:
            return 0.5
        return max(max(self._times[0], self._started + _SPACING) - time.monotonic(), 0) if self._times else None

    def trigger(self) -> None:
        now = time.monotonic()
        self._times = [now, *(now + later for later in _REPEATS)]

    def advance(self) -> None:
        now = time.monotonic()
        if self._process and (status := self._process.poll()) is not None:
            self._process = None
            self._note(failed=status != 0)
        if self.pause == 0:
            self._times, self._started = [later for later in self._times if later > now], now
            try:
                self._process = self._deliver()
                self._process.allow(_DELIVERY_SECONDS)
            except OSError:
                self._note(failed=True)
            with suppress(OSError):  # the next trigger tries again
                if self._file:
                    self._file.write_bytes(b"")
                    self._file.chmod(0o644)

    def _note(self, *, failed: bool) -> None:
        self._retry = min(2 * self._retry or _SPACING, _LONGEST_RETRY) if failed else 0
        if failed:
            self._times = sorted([*self._times, time.monotonic() + self._retry])
        elif not self._times and self._waiting():
            self._times = [time.monotonic() + _LONGEST_RETRY]
