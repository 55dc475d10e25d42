"""A time in which the store cannot be written, and what is said of it afterwards."""

from contextlib import suppress
from pathlib import Path

from sentinel.daemon.timers import steady
from sentinel.model import clock
from sentinel.model.clock import SECOND
from sentinel.model.entries import Draft, Kind, draft
from sentinel.model.findings import Finding, Ruling, Severity

_MARKER = "unwritten"  # an empty file, which a full disk still takes
_RETRY_SECONDS = 1
_UNKNOWN = "Files were compared afterwards; what was both written and removed in that time cannot be known."


class Outage:
    def __init__(self, store: Path, why: str) -> None:
        self.why = why
        self.overflowed = False  # there was more to read than memory may hold
        self._marker = store / _MARKER
        self._began = self._tried = steady()
        with suppress(OSError):  # the next start then says only that the daemon did not stop cleanly
            self._marker.touch(0o600)

    @property
    def pause(self) -> float:
        """Until the disk is tried again."""
        return max(self._tried + _RETRY_SECONDS - steady(), 0)

    @property
    def summary(self) -> str:
        held = f"Sealing was held up for {clock.duration(round(steady() - self._began) * SECOND)}. {self.why}"
        if self.overflowed:
            return f"{held} More was written meanwhile than Sentinel holds in memory. {_UNKNOWN}"
        return f"{held} Sentinel went on reading, and has sealed all that it read."

    def go_on(self, why: str) -> None:
        self.why, self._tried = why, steady()

    def end(self) -> None:
        forget(self._marker.parent)


def left_behind(store: Path, size: int) -> list[Draft]:
    """The warning, if the last daemon ended in an outage. Call `forget` once it is sealed."""
    summary = f"The daemon ended while the store could not be written, and lost what it held in memory. {_UNKNOWN}"
    return [warning(summary, size)] if (store / _MARKER).exists() else []


def forget(store: Path) -> None:
    with suppress(OSError):  # there is none, or it costs one more warning
        (store / _MARKER).unlink()


def warning(summary: str, size: int) -> Draft:
    finding = Finding(f"unwritten:{size}", "monitor-gap", Severity.WARNING, clock.now(), summary, (size,))
    return draft(Kind.FINDING, Ruling(finding))
