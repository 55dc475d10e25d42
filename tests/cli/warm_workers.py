"""Workers for scans that run in the test's own process, forked from a server that has loaded their code once.

The test's process cannot fork them itself, since it has threads and open stores.
"""

import gc
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from sentinel.daemon import forked_worker
from sentinel.system import wire
from sentinel.system.platform import HERE

_USUAL_START = wire.python
_in_use = threading.Lock()


@contextmanager
def warm_worker(store):
    """In the place of `forked_worker`. A test that changes how processes are started gets none."""
    is_usual = HERE.forks_safely and wire.python is _USUAL_START
    if not is_usual or os.path.lexists(store.socket) or not _in_use.acquire(blocking=False):
        yield None
        return
    try:
        worker = _Worker(_server()[0], store)
        try:
            yield worker
        finally:
            worker.end()
    finally:
        _in_use.release()


class _Worker:
    """As much of a Child as a scan uses. Its pid is not given out again before `end`."""

    def __init__(self, server, store):
        (asked, asking), (hearing, answering) = os.pipe(), os.pipe()
        order = json.dumps([str(store.path), dict(os.environ), os.getcwd()])
        socket.send_fds(server, [order.encode()], [asked, answering, 2])
        os.close(asked)
        os.close(answering)
        self.stdin, self.stdout = os.fdopen(asking, "wb"), os.fdopen(hearing, "rb")
        self._server, self.pid = server, int(server.recv(32))

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)

    def end(self, grace=0):
        if not self.stdout.closed:
            if grace == 0:
                self.kill()
            with suppress(BrokenPipeError):
                self.stdin.close()
            self._server.send(b"wait")
            self._server.recv(32)
            self.stdout.close()


@cache
def _server():
    """It ends with this process, whose end of the socket is then closed."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        command = [sys.executable, "-m", __name__]
        return ours, subprocess.Popen(command, stdin=theirs, stdout=subprocess.DEVNULL, cwd=Path(__file__).parents[2])


def _serve(tests):
    gc.disable()
    import sentinel.daemon.worker_rounds  # noqa: F401 (for the forks)

    while (message := socket.recv_fds(tests, 1 << 20, 3))[0]:
        (store, environ, folder), descriptors = json.loads(message[0]), message[1]
        if not (pid := os.fork()):
            for number, descriptor in enumerate(descriptors):
                os.dup2(descriptor, number)
            os.environ.clear()
            os.environ.update(environ)
            os.chdir(folder)
            time.tzset()
            forked_worker._work(Path(store))
        for descriptor in descriptors:
            os.close(descriptor)
        tests.send(b"%d" % pid)
        if not tests.recv(32):
            return
        os.waitpid(pid, 0)
        tests.send(b"ended")


if __name__ == "__main__":
    _serve(socket.socket(fileno=0))
