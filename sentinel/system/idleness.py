"""Tells a process that is stopped or deadlocked from one that is slow."""

import subprocess
import time

import psutil


class Observed(subprocess.Popen[bytes]):
    _progress: tuple[object, float] = (None, 0.0)  # how far it had come, and since when

    def idle_seconds(self, task: object) -> float:
        """Returns for how long the process has used no processor time on this task, as repeated calls have seen."""
        try:
            state = task, psutil.Process(self.pid).cpu_times()
        except (psutil.Error, OSError, SystemError):
            return 0  # it has just ended, or cannot be looked at for the moment
        if state != self._progress[0]:
            self._progress = state, time.monotonic()
        return time.monotonic() - self._progress[1]
