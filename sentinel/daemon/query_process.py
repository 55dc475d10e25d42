"""Answers a reading request for a client that cannot open the store. A process of its own keeps it off the sealing."""

import os
import socket
import threading
from contextlib import suppress

from sentinel.api.requests import Alerts, Live, Query
from sentinel.api.server import reply
from sentinel.config.store import Store
from sentinel.daemon.children import Children, read_job
from sentinel.model.errors import SentinelError

_AT_ONCE = 4
_QUEUE_SECONDS = 30
_STUCK_SECONDS = 60
_LONGEST_SECONDS = 3600  # it holds a snapshot, which keeps the ledger's WAL from being emptied


class QueryProcesses:
    def __init__(self, store: Store, children: Children) -> None:
        self._store, self._children = store, children
        self._places: dict[int, threading.Semaphore] = {}

    def answer(self, query: Query, live: Live, uid: int, connection: socket.socket) -> None:
        places = self._places.setdefault(uid, threading.Semaphore(_AT_ONCE))
        if not places.acquire(timeout=_QUEUE_SECONDS):
            raise SentinelError("Too many requests at once. Try again in a moment.")
        try:
            job, nice = (self._store, query, live), 0 if isinstance(query, Alerts) else 10
            child = self._children.start(__name__, job=job, nice=nice, stdout=connection.fileno())
            child.allow(_LONGEST_SECONDS)
            child.wait()
        finally:
            places.release()


def main() -> None:
    from sentinel.api.queries import answer

    store, query, live = read_job()
    connection = socket.socket(fileno=os.dup(1))
    connection.settimeout(_STUCK_SECONDS)
    with suppress(OSError), connection.makefile("wb") as out:  # the client went away
        reply(out, lambda: answer(store, query, live))


if __name__ == "__main__":
    main()
