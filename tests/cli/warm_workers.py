"""Workers for scans that run in the test's own process."""

import os
from contextlib import contextmanager, suppress

from sentinel.system import wire
from tests import forks

_USUAL_START = wire.python


@contextmanager
def warm_worker(store):
    """In the place of `forked_worker`. A test that changes how processes are started gets none."""
    with forks.server(wire.python is _USUAL_START and not os.path.lexists(store.socket)) as forking:
        worker = forking and _Worker(forking, store)
        try:
            yield worker
        finally:
            if worker:
                worker.end()


class _Worker(forks.Fork):
    """As much of a Child as a scan uses."""

    def __init__(self, forking, store):
        (asked, asking), (hearing, answering) = os.pipe(), os.pipe()
        super().__init__(forking, "worker", [str(store.path)], dict(os.environ), ".", [asked, answering, os.dup(2)])
        self.stdin, self.stdout = os.fdopen(asking, "wb"), os.fdopen(hearing, "rb")

    def end(self, grace=0):
        if not self.stdout.closed:
            if grace == 0:
                self.kill()
            with suppress(BrokenPipeError):
                self.stdin.close()
            self.wait()
            self.stdout.close()
