"""Makes each Python that has this folder on its path take itself for a Mac's. `MAC` names a folder of switches.

While `MAC/dialog` exists, an opening in Documents does not return, and leaves `MAC/asked`. While `MAC/denied` exists,
it fails with EPERM. `stat` works throughout. Both are as openclaw/openclaw#14628 and openai/codex#37229 report.
"""

import ctypes
import errno
import io
import os
import time
from pathlib import Path

import watchdog.observers
from watchdog.observers.fsevents import FSEventsObserver

from sentinel.system import platform

MAC = Path(os.environ["MAC"])


def protected(call):
    def asking(path=".", *arguments, **options):
        found = call(path, *arguments, **options)  # first, since Python's audit hooks come before the system call
        if not isinstance(path, int) and "/Documents/" in os.fsdecode(os.path.realpath(path)) + "/":
            while (MAC / "dialog").exists():
                (MAC / "asked").touch()
                time.sleep(0.02)
            if (MAC / "denied").exists():
                os.close(found) if isinstance(found, int) else getattr(found, "close", list)()
                raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))
        return found

    return asking


platform.HERE = platform.MACOS
watchdog.observers.Observer = FSEventsObserver
ctypes.CDLL.launch_activate_socket = staticmethod(lambda *_: errno.ESRCH)  # as for a process that is no launchd job
os.open, os.scandir, os.listdir, io.open = map(protected, (os.open, os.scandir, os.listdir, io.open))
