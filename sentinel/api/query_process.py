"""Answers a reading request for a client that cannot open the store. A process of its own keeps it off the sealing."""

import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import msgspec

from sentinel.api.requests import Live, Query
from sentinel.api.server import reply
from sentinel.config.store import Store
from sentinel.model.errors import SentinelError
from sentinel.system import wire

_AT_ONCE = 4
_QUEUE_SECONDS = 30
_STUCK_SECONDS = 60
_LONGEST_SECONDS = 3600  # it holds a snapshot, which keeps the ledger's WAL from being emptied


class _Job(msgspec.Struct, frozen=True):
    store: bytes
    isolated_for: int | None
    query: Query
    live: Live


class Answerers:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._places: dict[int, threading.Semaphore] = {}

    def answer(self, query: Query, live: Live, uid: int, connection: socket.socket) -> None:
        places = self._places.setdefault(uid, threading.Semaphore(_AT_ONCE))
        if not places.acquire(timeout=_QUEUE_SECONDS):
            raise SentinelError("Too many requests at once. Try again in a moment.")
        try:
            job = msgspec.msgpack.encode(_Job(os.fsencode(self._store.path), self._store.isolated_for, query, live))
            subprocess.run(
                wire.python("sentinel.api.query_process"), input=job, stdout=connection.fileno(), check=False
            )
        finally:
            places.release()


def main() -> None:
    from sentinel.api.queries import answer

    os.nice(10)
    signal.alarm(_LONGEST_SECONDS)
    job = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=_Job)
    path = Path(os.fsdecode(job.store))
    connection = socket.socket(fileno=os.dup(1))
    connection.settimeout(_STUCK_SECONDS)
    with suppress(OSError), connection.makefile("wb") as out:  # the client went away
        reply(out, lambda: answer(Store(path, path, job.isolated_for), job.query, job.live))


if __name__ == "__main__":
    main()
