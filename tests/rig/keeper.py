"""A child process that changes the machine, and undoes the change when its standard input closes.

The input also closes when the test process is killed, which a `finally` there would not survive.
"""

import fcntl
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.rig.layout import LOCK, SYSTEM_PATH

REPOSITORY = Path(__file__).resolve().parents[2]


@contextmanager
def exclusive():
    """Waits until no other run uses the rig. Yields the lock."""
    with LOCK.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield lock


@contextmanager
def kept(lock, module, *arguments):
    """Runs `module` as a keeper while the block runs. Yields its pid."""
    with subprocess.Popen(
        [sys.executable, "-m", module, *arguments],
        cwd=REPOSITORY,
        env={"PATH": SYSTEM_PATH},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        pass_fds=[lock.fileno()],  # The next run waits until the change is undone.
        start_new_session=True,  # Ctrl-C must not interrupt the undoing.
    ) as keeper:
        if keeper.stdout.readline() != b"ready\n":
            raise RuntimeError(f"{module} failed to start; see its standard error")
        yield keeper.pid
    if keeper.returncode:
        raise RuntimeError(f"{module} failed; see its standard error")


def keep(change):
    """The keeper's side: stays inside the context manager `change` until released."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with change:
        print("ready", flush=True)
        sys.stdin.read()
