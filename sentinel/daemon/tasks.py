"""Runs work on the sealing loop, for another thread or on a timer."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import TypeVar

from sentinel.model.clock import STEADY

_SLICE_SECONDS = 0.01  # for posted tasks, between two steps of sealing
_EARLY = 0.05  # the share of its interval by which a timer runs early, with another, to save a wake-up

Task = Callable[[], object]
_Result = TypeVar("_Result")


def steady() -> float:
    """Reads a clock that cannot be set, and that keeps running during sleep."""
    return time.clock_gettime(STEADY)


@dataclass
class _Timer:
    task: Task
    seconds: float
    due: float


class Tasks:
    def __init__(self) -> None:
        self.stopping = False
        self._queue: SimpleQueue[Task] = SimpleQueue()  # the one queue that is safe to use from a signal handler
        self._timers: list[_Timer] = []

    def post(self, task: Task) -> None:
        self._queue.put(task)

    def wake(self) -> None:
        self.post(lambda: None)

    def stop(self) -> None:
        self.stopping = True
        self.wake()

    def call(self, work: Callable[[], _Result]) -> _Result:
        """Posts the work, and waits for it on the caller's thread."""
        done: Future[_Result] = Future()

        def task() -> None:
            try:
                done.set_result(work())
            except Exception as error:  # It is the caller's failure. Nothing that a client sends may stop the loop.
                done.set_exception(error)

        self.post(task)
        return done.result()

    def every(self, seconds: float, task: Task) -> None:
        """Runs the task at this interval. Missed runs are not made up for."""
        self._timers.append(_Timer(task, seconds, steady() + seconds))

    def due(self, pause: float) -> Iterator[Task]:
        """Yields the tasks that the loop is to run now, after waiting at most `pause` seconds for one."""
        pause = min([pause, *(timer.due - steady() for timer in self._timers)])
        with suppress(Empty):  # all done, or the pause is over
            task = self._queue.get(timeout=max(pause, 0))
            deadline = time.monotonic() + _SLICE_SECONDS
            yield task
            while time.monotonic() < deadline:
                yield self._queue.get_nowait()
        now = steady()
        for timer in self._timers if any(now >= each.due for each in self._timers) else ():
            if now >= timer.due - timer.seconds * _EARLY:
                timer.due = now + timer.seconds
                yield timer.task
