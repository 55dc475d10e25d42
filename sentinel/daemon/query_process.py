"""Answers queries for clients that cannot open the store, in child processes so that sealing is not delayed."""

import os
import pickle
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module

from sentinel.api.requests import Alerts, Follow, Live, PageQuery, Query
from sentinel.api.server import reply
from sentinel.config.store import Store
from sentinel.model.errors import SentinelError
from sentinel.system.children import Children, read_job

_AT_ONCE = 4
_QUEUE_SECONDS = 30
_STUCK_SECONDS = 60
_LONGEST_SECONDS = 3600  # a query holds a snapshot, which keeps the ledger's WAL from being emptied
_TURN_SECONDS = 0.5  # a client may ask again before the warm process has said that it is done
_NICE = 10


class QueryProcesses:
    def __init__(self, store: Store, children: Children) -> None:
        self._store, self._children = store, children
        self._places: dict[int, threading.Semaphore] = {}
        self._warm: dict[int, list[_WarmProcess]] = {}

    def answer(self, query: Query, live: Live, uid: int, connection: socket.socket) -> None:
        places = self._places.setdefault(uid, threading.Semaphore(_AT_ONCE))
        if not places.acquire(timeout=_QUEUE_SECONDS):
            raise SentinelError("Too many requests at once. Try again in a moment.")
        with ExitStack() as cleanup:
            cleanup.callback(places.release)
            job, warm = (self._store, query, live), self._warm.setdefault(uid, [])
            if isinstance(query, PageQuery) and any(each.try_answer(job, connection) for each in warm.copy()):
                return
            nice = 0 if isinstance(query, Alerts) else _NICE
            child = self._children.start(__name__, job=job, nice=nice, stdout=connection.fileno())
            child.allow(_LONGEST_SECONDS)
            if isinstance(query, Follow) and query.selection is None:  # a viewer has a page in sight
                cleanup.enter_context(self._keeping_warm(warm))
            child.wait()

    @contextmanager
    def _keeping_warm(self, warm: list["_WarmProcess"]) -> Iterator[None]:
        try:
            process = _WarmProcess(self._children)
        except OSError:  # each page then starts its own
            yield
            return
        warm.append(process)
        try:
            yield
        finally:
            warm.remove(process)
            process.close()


class _WarmProcess:
    """A child process that answers the viewer's queries in turn, since starting one takes longer than most queries."""

    def __init__(self, children: Children) -> None:
        self._channel, theirs = socket.socketpair()
        with theirs:
            self._child = children.start(__name__, "warm", nice=_NICE, stdin=theirs.fileno())
        self._busy = threading.Lock()

    def try_answer(self, job: tuple[Store, Query, Live], connection: socket.socket) -> bool:
        """Has the process answer the query. Returns False if it stayed busy or has ended, and did not take the job."""
        if not self._busy.acquire(timeout=_TURN_SECONDS):
            return False
        is_taken = False
        try:
            self._child.allow(_LONGEST_SECONDS)
            with suppress(OSError):
                socket.send_fds(self._channel, [b"."], [connection.fileno()])
                self._channel.sendall(pickle.dumps(job))
                is_taken = True
                self._channel.recv(1)
        finally:
            self._child.deadline = None
            self._busy.release()
        return is_taken

    def close(self) -> None:
        with self._busy:
            self._channel.close()
        self._child.end()


def _answer(job: tuple[Store, Query, Live], descriptor: int) -> None:
    from sentinel.api.queries import answer

    with socket.socket(fileno=descriptor) as connection:
        connection.settimeout(_STUCK_SECONDS)
        with suppress(OSError), connection.makefile("wb") as out:  # the client went away
            reply(out, lambda: answer(*job))


def _stay_warm() -> None:
    """Reads a client's connection and then a job from the socket on stdin, and sends a byte back after each answer."""
    with suppress(KeyboardInterrupt, EOFError, OSError), socket.socket(fileno=os.dup(0)) as channel:  # the daemon ends
        import_module("sentinel.api.page_answers")
        while descriptors := socket.recv_fds(channel, 1, 1)[1]:
            _answer(read_job(), descriptors[0])
            channel.sendall(b".")


if __name__ == "__main__":
    if sys.argv[1:]:
        _stay_warm()
    else:
        _answer(read_job(), os.dup(1))
