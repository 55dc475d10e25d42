"""Processes that each do one job after another, for work that one core is too slow for."""

import gc
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from sentinel.model.errors import SentinelError
from sentinel.system import wire
from sentinel.system.children import Child
from sentinel.system.heap import keep_freed_memory

SIZE = min(max(os.cpu_count() or 1, 2), 4)  # two even on one core, so that one slow job does not hold up the others
_STUCK_SECONDS = 60.0  # in which a process that owes a result has used no processor time
Setup = Callable[[], Callable[[Any], object]]


class Process:
    """One worker process. It exits when its input closes, and so never outlives its parent."""

    def __init__(self, setup: Setup) -> None:
        """The new process calls `setup` once, and what that returns with each job."""
        self._process = Child(wire.python(__name__), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        # A thread for each way, so that the next job is in the pipe before the process has finished the last.
        self._sender, self._receiver = ThreadPoolExecutor(1, "pool"), ThreadPoolExecutor(1, "pool")
        self._setup = pickle.dumps(setup)
        self._jobs: list[Future[bytes]] = []

    def close(self) -> None:
        self._process.kill()
        for thread in (self._sender, self._receiver):
            thread.shutdown(cancel_futures=True)
        self._process.end()

    @property
    def load(self) -> int:
        return sum(not each.done() for each in self._jobs)

    def end_if_stuck(self) -> None:
        """Kills the process if it has stopped using processor time during a job. Its jobs then fail."""
        job = next((each for each in self._jobs if not each.done()), None)
        if job and self._process.idle_seconds(job) > _STUCK_SECONDS:
            self._process.kill()

    def submit(self, job: object) -> Future[bytes]:
        """Sends a job to the process. Pass the returned future to `result`."""
        self._sender.submit(self._send, self._setup, pickle.dumps(job))
        future = self._receiver.submit(self._receive)
        self._setup, self._jobs = b"", [each for each in (*self._jobs, future) if not each.done()]
        return future

    def _send(self, setup: bytes, job: bytes) -> None:
        assert self._process.stdin
        try:
            wire.send(self._process.stdin, (setup, job))
            self._process.stdin.flush()
        except Exception:  # The job then fails, and is not awaited for ever.
            self._process.kill()

    def _receive(self) -> bytes:
        assert self._process.stdout
        try:
            return bytes(wire.receive(self._process.stdout, bytes))
        except wire.Garbled:
            raise SentinelError("A process that reads transcripts ended.") from None


def result(future: Future[bytes]) -> Any:
    """Waits for a job and returns its result, or raises what the job raised."""
    if isinstance(outcome := pickle.loads(future.result()), Exception):
        raise outcome
    return outcome


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # its parent ends it
        signal.signal(number, signal.SIG_IGN)
    keep_freed_memory()
    gc.set_threshold(50_000)  # jobs make millions of short-lived objects, and few cycles
    with suppress(wire.Garbled, BrokenPipeError):
        while True:
            setup, job = wire.receive(sys.stdin.buffer, tuple[bytes, bytes])
            if setup:
                do = pickle.loads(setup)()
                gc.freeze()
            try:
                outcome = do(pickle.loads(job))
            except Exception as error:  # The parent deals with it, as if it had done the job itself.
                outcome = error
            wire.send(sys.stdout.buffer, pickle.dumps(outcome))
            sys.stdout.buffer.flush()
    os._exit(0)  # nobody is left to flush a reply to


if __name__ == "__main__":
    main()
