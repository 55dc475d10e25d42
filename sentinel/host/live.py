"""The protocol between the sensor and a live source of process events."""

import time
from dataclasses import dataclass
from typing import Protocol

from sentinel.model.clock import MILLISECOND
from sentinel.model.host import Access, HostEvent

_STEP = 10 * MILLISECOND
# This clock counts through sleep and is slewed with the wall clock, so only a step changes their distance.
_SINCE_BOOT = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


@dataclass(frozen=True)
class Gap:
    """The record is broken here."""

    reason: str
    lost: int = 0  # events, where that is known


@dataclass(frozen=True)
class Reading:
    items: list[HostEvent | Gap]  # their serials mean nothing yet
    until: int | None  # everything that happened before this time has now been given
    doubt: Gap | None = None  # it lies somewhere since the last reading, and nothing says where


def unseen(
    since: int, until: int, reason: str = "files were opened faster than the sensor could record them"
) -> Access:
    """Returns an event that says that accesses of that time are missing. It is no gap, since no process is."""
    return Access(until, 0, 0, 0, "incomplete", "", reason, since=since)


class Source(Protocol):
    name: str
    gives_accesses: bool

    @property
    def problem(self) -> str | None:
        """Why the source sees nothing at present, or None."""

    @property
    def alarm(self) -> int | None:
        """A descriptor that is readable when the events cannot wait for the next report. None if they never can."""

    def fileno(self) -> int:
        """Returns a descriptor that is readable when the source has events."""

    def read(self) -> Reading:
        """Returns what has happened, without blocking. Raises SentinelError if the source has ended."""

    def close(self) -> None: ...


class WallClock:
    """Turns the kernel's time since boot into wall-clock time, and notices when the wall clock is set."""

    def __init__(self) -> None:
        self._boot = _boot_time()

    def at(self, nanoseconds: int) -> int:
        return self._boot + nanoseconds // 1000

    def now(self) -> int:
        return self.at(time.clock_gettime_ns(_SINCE_BOOT))

    def stepped(self) -> bool:
        """Whether the wall clock was set since the last call. Later times follow the new setting."""
        boot = _boot_time()
        if abs(boot - self._boot) < _STEP:
            return False
        self._boot = boot
        return True


def _boot_time() -> int:
    while True:
        before, wall, after = time.clock_gettime_ns(_SINCE_BOOT), time.time_ns(), time.clock_gettime_ns(_SINCE_BOOT)
        if after - before < 200_000:  # else this process was preempted between the two clocks
            return (wall - after) // 1000
