"""Says when something in an agent's folder is opened, which is the first sign of an agent starting. Linux only."""

import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from sentinel.host import libc

_OPEN, _ONLY_FOLDER = 0x20, 0x1000000
_PAUSE_SECONDS = 0.01


class Openings:
    def __init__(self, tell: Callable[[], object]) -> None:
        """`tell` is called on another thread."""
        self._descriptor: int | None = None
        self._tell = tell
        self._thread: threading.Thread | None = None
        with suppress(OSError, AttributeError):  # no inotify here, or none to spare
            self._descriptor = libc.call("inotify_init1", os.O_CLOEXEC)

    def watch(self, folders: Iterable[str]) -> None:
        if self._descriptor is None:
            return
        if not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=self._listen, args=(self._descriptor,), name="openings", daemon=True)
            self._thread.start()
        for folder in folders:
            with suppress(OSError):  # that agent is not installed
                libc.call("inotify_add_watch", self._descriptor, os.fsencode(folder), _OPEN | _ONLY_FOLDER)

    def _listen(self, descriptor: int) -> None:
        while os.read(descriptor, 1 << 16):
            self._tell()
            time.sleep(_PAUSE_SECONDS)
