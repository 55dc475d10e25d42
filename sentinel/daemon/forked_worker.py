"""Starts a scan's worker by forking the command, which has already loaded most of what a worker needs.

That saves a third of a small scan's processor time. The fork comes before the store is opened, so the worker holds no
key, no lock and no connection of the sealer's.
"""

import gc
import os
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from io import TextIOWrapper
from pathlib import Path
from typing import NoReturn

from sentinel.config.store import Store
from sentinel.daemon import worker
from sentinel.system.children import Child
from sentinel.system.platform import HERE


@contextmanager
def forked_worker(store: Store) -> Iterator[Child | None]:
    """Forks the worker, or yields None if a daemon may do the scan or forking is unsafe."""
    is_own_program = sys.stdout and sys.stdout is sys.__stdout__ and threading.active_count() == 1
    if os.path.lexists(store.socket) or not (HERE.forks_safely and is_own_program):
        yield None
        return
    import_module("sentinel.daemon.startup")  # loaded before the fork, so that both processes share it
    sys.stdout.flush()
    pipe = subprocess.PIPE
    child = Child([sys.executable], stdin=pipe, stdout=pipe, preexec_fn=partial(_work, store.path))
    try:
        yield child
    finally:
        child.end()


def _work(store: Path) -> NoReturn:
    """Runs the worker in the place of Popen's exec. Closing the descriptors tells Popen that the exec is done."""
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the scan ends it
        gc.disable()
        gc.freeze()  # nothing of the parent's may be finalised here
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))
        import_module("sentinel.daemon.worker_rounds")
        with open(0, "rb", closefd=False) as asked, open(1, "w", closefd=False) as sys.stdout:
            if asked.peek():  # until then there may be no store, or one that another process is writing
                sys.stdin, sys.argv = TextIOWrapper(asked), [worker.__name__, str(store)]
                worker.main()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)
