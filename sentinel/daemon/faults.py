"""Reports the daemon's own faults: errors that it recovered from, and times when the store cannot be written."""

import threading
from collections import deque
from contextlib import suppress
from pathlib import Path

from sentinel.daemon.tasks import steady
from sentinel.model import clock
from sentinel.model.clock import SECOND
from sentinel.model.entries import Draft, Kind, draft
from sentinel.model.errors import describe
from sentinel.model.findings import Finding, Ruling, Severity
from sentinel.model.views import Remark

COMPARED = "Files were compared afterwards; what was both written and removed in that time cannot be known."
_MARKER = "unwritten"  # an empty file, which a full disk still takes
_RETRY_SECONDS = 1
_NOTE_SECONDS = 3600
_REPEAT_SECONDS = 600  # a fault that comes and goes must not fill the store
_CLOCK_STEP = 2 * SECOND  # a time daemon slews away less than that


class Faults:
    """Collects the daemon's faults. Each shows in `status` for an hour, and most are sealed as `info` findings."""

    def __init__(self) -> None:
        self._reported: deque[tuple[str, str, bool]] = deque(maxlen=256)
        self._noted: dict[str, tuple[float, str]] = {}
        self._sealed: dict[str, float] = {}
        self._boot = clock.booted()

    @property
    def notes(self) -> list[Remark]:
        return [Remark(text) for when, text in self._noted.values() if steady() - when < _NOTE_SECONDS]

    @property
    def has_news(self) -> bool:
        """Whether a fault waits for `take`."""
        return bool(self._reported)

    def report(self, what: str, text: str, *, seal: bool = True) -> None:
        """Queues a fault for `take`. Any thread may call this."""
        self._reported.append((what, text, seal))

    def report_thread(self, death: threading.ExceptHookArgs) -> None:
        """Reports a dead thread, as `threading.excepthook`. The thread's owner starts it again."""
        why = describe(death.exc_value) if isinstance(death.exc_value, Exception) else f"{death.exc_type.__name__}."
        self.report("thread", f"A thread of the daemon died, and its work was taken up again. {why}")

    def clock_stepped(self) -> bool:
        """Reports a jump of the system clock since the last call, and returns whether there was one."""
        before, self._boot = self._boot, clock.booted()
        if abs(step := self._boot - before) < _CLOCK_STEP:
            return False
        span, way = clock.duration(round(abs(step) / SECOND) * SECOND), "forward" if step > 0 else "back"
        self.report(f"clock-{way}", f"The clock was set {way} by {span}. Times jump there; the order of entries holds.")
        return True

    def take(self, size: int) -> list[Draft]:
        """Returns findings for the queued faults, to be appended to a ledger of `size` entries."""
        drafts: list[Draft] = []
        while self._reported:
            (what, text, seal), now = self._reported.popleft(), steady()
            self._noted[what] = now, text
            if seal and now - self._sealed.get(what, -_REPEAT_SECONDS) >= _REPEAT_SECONDS:
                self._sealed[what] = now
                drafts.append(_finding(what, "monitor-gap", Severity.INFO, text, size + len(drafts)))
        return drafts


class Outage:
    """A time in which the store cannot be written."""

    def __init__(self, store: Path, why: str) -> None:
        self.why = why
        self.overflowed = False  # there was more to read than memory may hold
        self._store = store
        self._began = self._tried = steady()
        with suppress(OSError):  # the next start then says only that the daemon did not stop cleanly
            (store / _MARKER).touch(0o600)

    @property
    def pause(self) -> float:
        """The seconds left until the next attempt to write to the store."""
        return max(self._tried + _RETRY_SECONDS - steady(), 0)

    @property
    def summary(self) -> str:
        held = f"Sealing was held up for {clock.duration(round(steady() - self._began) * SECOND)}. {self.why}"
        if self.overflowed:
            return f"{held} More was written meanwhile than Sentinel holds in memory. {COMPARED}"
        return f"{held} Sentinel went on reading, and has sealed all that it read."

    def warning(self, entry: int) -> Draft:
        return _finding("unwritten", "monitor-gap", Severity.WARNING, self.summary, entry)

    def go_on(self, why: str) -> None:
        self.why, self._tried = why, steady()

    def end(self) -> None:
        forget_outage(self._store)


def unfinished_outage(store: Path, entry: int) -> list[Draft]:
    """Returns a warning if the last daemon ended during an outage. Call `forget_outage` once that is sealed."""
    if not (store / _MARKER).exists():
        return []
    summary = f"The daemon ended while the store could not be written, and lost what it held in memory. {COMPARED}"
    return [_finding("unwritten", "monitor-gap", Severity.WARNING, summary, entry)]


def forget_outage(store: Path) -> None:
    with suppress(OSError):  # there is none, or it costs one more warning
        (store / _MARKER).unlink()


def store_tampered(what: str, summary: str, entry: int) -> Draft:
    return _finding(what, "store-tampered", Severity.CRITICAL, summary, entry)


def _finding(what: str, kind: str, severity: Severity, summary: str, entry: int) -> Draft:
    return draft(Kind.FINDING, Ruling(Finding(f"{what}:{entry}", kind, severity, clock.now(), summary, (entry,))))
