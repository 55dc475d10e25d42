"""Looks at the live files directly while a flood of events lasts, since their own events then queue behind it."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from sentinel.mirror.watcher import Hint
from sentinel.system.safe_files import Stamp, stamp_of

_WINDOW_SECONDS = 0.5
_FLOOD = 200  # events in one window
_LOOK_SECONDS = 0.1
_MAX_FILES = 64
_PER_FOLDER = 8  # files polled in one folder, of those that the flood's own events named


class FloodPoller:
    def __init__(self, live: Callable[[], Sequence[str]]) -> None:
        """`live` gives the paths of the live files, the last active first."""
        self._live = live
        self._began = self._looked = 0.0
        self._events = 0
        self._heard: dict[str, None] = {}  # in this window
        self._states: dict[str, Stamp | None] = {}
        self._listings: dict[str, set[str]] = {}

    @property
    def pause(self) -> float | None:
        return _LOOK_SECONDS if self._states else None

    def note(self, hints: Sequence[Hint], events: int) -> None:
        self._turn_window()
        self._events += events
        if not self._states:
            self._heard.update(dict.fromkeys(hint.path for hint in hints if not hint.folder))
            if self._events >= _FLOOD:
                self._begin()

    def changes(self) -> Iterator[Hint]:
        self._turn_window()
        if not self._states or time.monotonic() - self._looked < _LOOK_SECONDS:
            return
        for path, before in list(self._states.items()):
            self._states[path] = state = stamp_of(path)
            # Only the events can tell whether a file that is gone was moved.
            if state and state != before:
                yield from self._arrivals(path) if path in self._listings else [Hint(path)]
        self._looked = time.monotonic()

    def _turn_window(self) -> None:
        if (now := time.monotonic()) - self._began >= _WINDOW_SECONDS:
            if self._events < _FLOOD // 4:
                self._states, self._listings = {}, {}
            self._began, self._events, self._heard = now, 0, {}

    def _begin(self) -> None:
        files = [path for path in self._live() if path not in self._heard][:_MAX_FILES]
        counts: Counter[str] = Counter()
        for path in self._heard:
            counts[folder := os.path.dirname(path)] += 1
            if counts[folder] <= _PER_FOLDER and len(files) < _MAX_FILES + 2 * _PER_FOLDER:
                files.append(path)
        # A new session appears beside the others, or in a new folder beside theirs.
        folders = dict.fromkeys(map(os.path.dirname, files))
        folders |= dict.fromkeys(map(os.path.dirname, folders))
        self._listings = {folder: _names(folder) for folder in folders}
        self._states = dict.fromkeys([*files, *folders])

    def _arrivals(self, folder: str) -> Iterator[Hint]:
        before, self._listings[folder] = self._listings[folder], _names(folder)
        new = self._listings[folder] - before
        if len(new) > _PER_FOLDER:  # the flood is here
            del self._listings[folder], self._states[folder]
            return
        for path in (os.path.join(folder, name) for name in new):
            yield Hint(path, is_folder := os.path.isdir(path))
            if len(self._states) < 4 * _MAX_FILES:
                self._states[path] = None
                if is_folder:
                    self._listings[path] = set()


def _names(folder: str) -> set[str]:
    with suppress(OSError):  # its events still come, only later
        return set(os.listdir(folder))
    return set()
