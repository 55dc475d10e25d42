"""Finds by `stat` what FSEvents does not report: writes to a file that stays open, and changes in one folder alone."""

import os
import stat
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress

from sentinel.mirror.roots import Root

_FAST_SECONDS, _SLOW_SECONDS = 0.05, 1
_ACTIVE_SECONDS = 300  # for that long after a change, a file is looked at often
_MAX_ACTIVE = 64
_TICK = 50_000_000  # nanoseconds, within which a second change may leave a folder's times as they are

_State = tuple[int, ...]  # of a folder, its inode alone


class Poller:
    """Polls files on its own thread. Callers must replace its public collections whole, and never change them."""

    def __init__(self, tell: Callable[[str, bool], None], open_files: Callable[[], Iterable[str]]) -> None:
        """Both callbacks run on the poller's thread. `tell` gets a path, and whether that is a folder."""
        self.live: Sequence[str] = ()
        self.awaited: Sequence[str] = ()  # roots that do not exist yet
        self.flat: Mapping[str, tuple[Root, ...]] = {}  # folders, each with the roots that want some of its names
        self._tell, self._open_files = tell, open_files
        self._active: dict[str, float] = {}  # by when each last changed, the earliest first
        self._opened: list[str] = []
        self._states: dict[str, _State] = {}
        self._listings: dict[str, tuple[object, list[str]]] = {}
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None

    def keep_running(self) -> None:
        if not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=self._run, name="poller", daemon=True)
            self._thread.start()

    def close(self) -> None:
        self._closed.set()

    def note(self, path: str) -> None:
        """Polls a file that has just changed more often, since its writer may have it open."""
        with self._lock:
            self._active.pop(path, None)
            self._active[path] = time.monotonic()
            if len(self._active) > _MAX_ACTIVE:
                del self._active[next(iter(self._active))]

    def look_at_all(self) -> None:
        """Polls every known path, and the open files: an agent that resumes an old session raises no event."""
        self._opened = list(self._open_files())
        self._listings = {folder: self._listing(folder, roots) for folder, roots in self.flat.items()}
        listed = [path for _, paths in self._listings.values() for path in paths]
        paths = dict.fromkeys([*self.awaited, *listed, *self.live, *self._busy()])
        self._look(paths)
        for path in self._states.keys() - paths.keys():
            before = self._states.pop(path)
            # Elsewhere only the events can tell whether a file that is gone was moved.
            if os.path.dirname(path) in self._listings and not os.path.lexists(path):
                self._tell(path, len(before) == 1)

    def _run(self) -> None:
        due = 0.0
        while True:
            if time.monotonic() >= due:
                self.look_at_all()
                due = time.monotonic() + _SLOW_SECONDS
            self._look(busy := self._busy())
            if self._closed.wait(_FAST_SECONDS if busy else _SLOW_SECONDS / 4):
                return

    def _busy(self) -> list[str]:
        with self._lock:
            since = time.monotonic() - _ACTIVE_SECONDS
            return [*self._opened, *(path for path, changed in self._active.items() if changed > since)]

    def _look(self, paths: Iterable[str]) -> None:
        for path in paths:
            with suppress(OSError):  # it is gone, or not there yet
                status = os.stat(path)
                is_folder = stat.S_ISDIR(status.st_mode)
                state = (status.st_ino,) if is_folder else (status.st_ino, status.st_size, status.st_ctime_ns)
                if (before := self._states.get(path)) != state:
                    self._states[path] = state
                    self._tell(path, is_folder)
                    if before and not is_folder:
                        self.note(path)

    def _listing(self, folder: str, roots: tuple[Root, ...]) -> tuple[object, list[str]]:
        """Returns a cache key for the folder's state, and the wanted paths in the folder."""
        try:
            status = os.stat(folder)
            key = (status.st_ino, status.st_ctime_ns, roots)
            if (known := self._listings.get(folder)) and known[0] == key:
                return known
            is_settled = abs(time.time_ns() - status.st_ctime_ns) > _TICK
            paths = [f"{folder}/{name}" for name in os.listdir(folder)]
        except OSError:
            return None, []  # a walk reports that
        return key if is_settled else None, [path for path in paths if any(root.wants(path) for root in roots)]
