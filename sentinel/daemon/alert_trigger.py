"""The daemon's whole part in alerts: it starts the couriers when there may be something to send."""

import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from sentinel.alerts.progress import REMINDER_TIME
from sentinel.model.clock import SECOND

_SPACING = 5  # findings that come within this many seconds share an alert
# A courier that was busy misses a ring, and a finding that went on growing is due again later.
_ECHOES = (30, REMINDER_TIME / SECOND + 35)
_LONGEST_RETRY = 900
_COURIER_SECONDS = 300


class Bell:
    def __init__(self, courier: Sequence[str], file: Path | None, waiting: Callable[[], bool]) -> None:
        """`file` is written for the couriers that the service manager starts under other rights."""
        self._command, self._file, self._waiting = courier, file, waiting
        self._process: subprocess.Popen[bytes] | None = None
        self._times: list[float] = []
        self._rung = -float(_SPACING)
        self._retry = 0

    @property
    def pause(self) -> float | None:
        if self._process:
            return 0.5
        return max(max(self._times[0], self._rung + _SPACING) - time.monotonic(), 0) if self._times else None

    def ring(self) -> None:
        now = time.monotonic()
        self._times = [now, *(now + echo for echo in _ECHOES)]

    def advance(self) -> None:
        now = time.monotonic()
        if self._process and now - self._rung > _COURIER_SECONDS:
            self._process.kill()
        if self._process and (status := self._process.poll()) is not None:
            self._process = None
            self._note(failed=status != 0)
        if self.pause == 0:
            self._times, self._rung = [later for later in self._times if later > now], now
            try:
                self._process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL)
            except OSError:
                self._note(failed=True)
            with suppress(OSError):  # the next ring tries again
                if self._file:
                    self._file.write_bytes(b"")
                    self._file.chmod(0o644)

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def _note(self, *, failed: bool) -> None:
        self._retry = min(2 * self._retry or _SPACING, _LONGEST_RETRY) if failed else 0
        if failed:
            self._times = sorted([*self._times, time.monotonic() + self._retry])
        elif not self._times and self._waiting():
            self._times = [time.monotonic() + _LONGEST_RETRY]
