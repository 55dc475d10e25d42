"""Asks for a round when a file of an agent's settings has changed. The worker reads it, and masks it."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress

from sentinel.daemon.pace import Pace
from sentinel.daemon.sources import Source
from sentinel.daemon.worker_link import WorkerLink
from sentinel.model import clock
from sentinel.model.entries import Draft


class SettingsChanges(Source):
    def __init__(self, paths: Callable[[], Iterable[str]], judging: WorkerLink, pace: Pace) -> None:
        self._paths, self._judging, self._pace = paths, judging, pace
        self._stamps: dict[str, tuple[int, int]] = {}
        self._changed = False

    def take(self) -> list[Draft]:
        if self.behind:
            self._changed = False
            self._judging.hurry(clock.now())
        return []

    @property
    def behind(self) -> bool:
        """A round that is under way may have read the file before it changed."""
        return self._changed and not (self._judging.busy or self._judging.failure)

    def poll(self) -> None:
        if self._pace.thorough:
            self.catch_up()

    def catch_up(self) -> None:
        before, self._stamps = self._stamps, {}
        for path in self._paths():
            with suppress(OSError, ValueError):  # most do not exist
                status = os.stat(path)
                self._stamps[path] = status.st_ino, status.st_ctime_ns
        self._changed |= before != self._stamps
