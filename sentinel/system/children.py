"""Starts Sentinel's child processes, kills those that pass their deadline, and ends the rest on closing."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any

import psutil

from sentinel.system import wire

LOWEST = 19  # the niceness of work that nobody waits for


class Child(subprocess.Popen[bytes]):
    deadline: float | None = None
    _progress: tuple[object, float] = (None, 0.0)  # how far it had come, and since when

    def allow(self, seconds: float) -> None:
        """Sets a deadline, after which `Children.supervise` kills this child."""
        self.deadline = time.monotonic() + seconds

    def idle_seconds(self, task: object) -> float:
        """Returns for how long the process has used no processor time on this task, as repeated calls have seen."""
        try:
            state = task, psutil.Process(self.pid).cpu_times()
        except (psutil.Error, OSError, SystemError):
            return 0  # it has just ended, or cannot be looked at for the moment
        if state != self._progress[0]:
            self._progress = state, time.monotonic()
        return time.monotonic() - self._progress[1]

    def end(self, grace: float | None = 0) -> int:
        """Closes the child's input, kills it unless it ends within `grace` seconds, and returns its exit status."""
        with suppress(OSError):  # it has ended already
            if grace == 0:
                self.kill()  # first, since closing waits for whoever is writing to it
            if self.stdin:
                self.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self.wait(grace)
        self.kill()
        status = self.wait()
        if self.stdout:
            self.stdout.close()
        return status


class Children:
    """Keeps track of the running child processes. Any thread may use it."""

    def __init__(self) -> None:
        self._running: set[Child] = set()

    @property
    def any_running(self) -> bool:
        return bool(self._running)

    def start(self, module: str, *arguments: str, job: tuple[object, ...] = (), nice: int = 0, **options: Any) -> Child:
        """Runs a module as a child. `job` goes to its `read_job` by a pipe, so other processes cannot see it."""
        options.setdefault("stdin", subprocess.PIPE if job else subprocess.DEVNULL)
        child = Child(wire.python(module, *arguments), **options)
        self._running.add(child)
        if nice:
            with suppress(OSError):  # it has ended already
                os.setpriority(os.PRIO_PROCESS, child.pid, os.getpriority(os.PRIO_PROCESS, 0) + nice)
        if job and child.stdin:
            with suppress(BrokenPipeError):  # the caller sees the failure in the exit status
                pickle.dump(job, child.stdin)
                child.stdin.flush()
        return child

    def supervise(self) -> None:
        for child in list(self._running):
            if child.poll() is not None:
                self._running.discard(child)
            elif child.deadline is not None and time.monotonic() > child.deadline:
                child.kill()

    def close(self) -> None:
        for child in list(self._running):
            child.end()


def read_job() -> Any:
    """Reads the job that the parent sent, and lets Ctrl-C end this child process without a traceback."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return pickle.load(sys.stdin.buffer)


def end_with_parent() -> None:
    """Makes this child process exit when its parent closes the pipe or dies. Call it after `read_job`."""

    def wait() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()
