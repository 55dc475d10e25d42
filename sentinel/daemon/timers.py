"""The daemon's recurring work, timed by a clock that nobody can set and that runs on during sleep."""

import sys
import time
from collections.abc import Callable, Iterator

_STEADY = time.CLOCK_BOOTTIME if sys.platform == "linux" else time.CLOCK_MONOTONIC


def steady() -> float:
    return time.clock_gettime(_STEADY)


class Timetable:
    def __init__(self, *jobs: tuple[Callable[[], object], float]) -> None:
        """Each job comes with the seconds between two of its runs."""
        self._jobs = jobs
        self._next = [steady() + seconds for _, seconds in jobs]

    @property
    def pause(self) -> float:
        return max(min(self._next) - steady(), 0)

    def due(self) -> Iterator[Callable[[], object]]:
        """However many runs of a job were missed, it comes once."""
        for number, (job, seconds) in enumerate(self._jobs):
            if (now := steady()) >= self._next[number]:
                self._next[number] = now + seconds
                yield job
