"""Turns the system's file events into hints. They only cut the delay: rescans find whatever they miss."""

import errno
import logging
import os
import stat
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from sentinel.mirror.poller import Poller
from sentinel.mirror.roots import Root, is_within
from sentinel.system import privacy

# Without this filter, our own reads would come back as events.
_WANTED: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileAttribEvent,
    events.FileClosedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
    events.EventsLostEvent,
]
_ARRIVALS: list[type[events.FileSystemEvent]] = [events.FileCreatedEvent, events.DirCreatedEvent, events.DirMovedEvent]
_INOTIFY_LOG = logging.getLogger("watchdog.observers.inotify")
_LIMITS = {
    errno.ENOSPC: "the limit on inotify watches is reached (sysctl fs.inotify.max_user_watches)",
    errno.EMFILE: "the limit on inotify instances is reached (sysctl fs.inotify.max_user_instances)",
}
_PASSING = (_LIMITS[errno.EMFILE], f"it cannot be watched: {os.strerror(errno.ENFILE)}", privacy.REASON)


@dataclass(frozen=True, slots=True)
class Hint:
    path: str
    folder: bool = False
    gone: bool = False
    lost: bool = False  # the system dropped events of this folder
    closed: bool = False  # by somebody who had it open for writing


class _Handler(events.FileSystemEventHandler):
    def __init__(self, folder: str, real: str, wanted: Callable[[str], bool], tell: Callable[[Hint], None]) -> None:
        self._folder, self._real, self._wanted, self._tell = folder, real, wanted, tell

    def dispatch(self, event: events.FileSystemEvent) -> None:
        if isinstance(event, events.EventsLostEvent):
            self._tell(Hint(self._folder, folder=True, lost=True))
            return
        gone = event.event_type in (events.EVENT_TYPE_DELETED, events.EVENT_TYPE_MOVED)
        for real, left in ((event.dest_path, False), (event.src_path, gone)):
            path = self._folder + os.fsdecode(real).removeprefix(self._real)
            if real and self._wanted(path):
                self._tell(Hint(path, event.is_directory, left, closed=event.event_type == events.EVENT_TYPE_CLOSED))


class _Awaiting(events.FileSystemEventHandler):
    """Watches the nearest folder above a root that does not exist yet."""

    def __init__(self, root: str, tell: Callable[[Hint], None]) -> None:
        self._root, self._tell = root, tell

    def dispatch(self, event: events.FileSystemEvent) -> None:
        if is_within(self._root, os.fsdecode(event.dest_path or event.src_path)):
            self._tell(Hint(self._root, folder=True))


class _Exhaustion(logging.Filter):
    """Collects the folders for which inotify watches ran out, which watchdog only logs."""

    def __init__(self) -> None:
        super().__init__()
        self.folders: deque[tuple[str, str]] = deque(maxlen=1024)  # each with the reason

    def filter(self, record: logging.LogRecord) -> bool:
        match record.args:
            case (bytes(path), OSError(errno=int(number))) if number in _LIMITS:
                self.folders.append((os.fsdecode(path), _LIMITS[number]))
                return False
        return True


class Watcher:
    def __init__(self, tell: Callable[[Hint], None], poller: Poller | None = None) -> None:
        """`tell` is called on other threads. With a `poller`, the system is asked only for whole trees."""
        self._poller = poller
        self.unwatched: dict[str, str] = {}  # folders that must be polled, with the reason
        self._tell = tell
        self._watches: dict[str, tuple[tuple[str, int] | None, ObservedWatch | None]] = {}
        self._interested: dict[str, list[tuple[Root, str]]] = {}
        self._awaited: dict[str, tuple[_Awaiting, ObservedWatch]] = {}
        self._exhaustion = _Exhaustion()
        _INOTIFY_LOG.addFilter(self._exhaustion)
        self._observer = Observer()
        self._observer.start()

    def refresh(self, roots: Iterable[Root]) -> list[str]:
        """Watch the roots as they are now. Returns the folders that appeared, went or were replaced."""
        changed: list[str] = []
        # On Linux one more thread reads the kernel's events, and watchdog has no public way to ask after it.
        reader = getattr(self._observer, "_inotify_fd", None)
        if not self._observer.is_alive() or (reader and not reader.is_alive()):
            self._start_again()
        interested: dict[str, list[tuple[Root, str]]] = {}
        for root in roots:
            if not self._poller:
                self._await(root.folder)
            for name in root.landmarks:
                interested.setdefault(root.path_of(name), []).append((root, name))
        self._interested = interested
        for path in set(self._watches) - set(interested):
            self._forget(path, self._watches.pop(path)[1])
        absent: set[str] = set()  # most are, and then so is all below them
        for path, names in interested.items():
            known, watch = self._watches.get(path, (None, None))
            possible = path.rpartition("/")[0] not in absent and any(root.may_hold(name) for root, name in names)
            identity = _identity(path, known) if possible else None
            if identity is None and (possible or path.rpartition("/")[0] in absent):
                absent.add(path)
            if identity is None and known is None and path in self._watches:
                continue
            # The folders above a top are watched flat, for their files and for the coming and going of the rest.
            recursive = any(name in root.tops for root, name in names)
            # Unlike watches, descriptors can run out for a moment, and cost nothing to ask for again.
            again = self.unwatched.get(path) in _PASSING
            again |= bool(self._poller and identity and recursive and not watch and path not in self.unwatched)
            if again or identity != known or (watch and (watch.is_recursive != recursive or not self._is_alive(watch))):
                self._forget(path, watch)
                self._watches[path] = identity, self._watch(path, identity[0], recursive) if identity else None
                for root, _ in names:
                    changed += map(root.path_of, root.watched) if root.name_of(path) is None else [path]
        if self._poller:
            flat = (path for path, (identity, watch) in self._watches.items() if identity and not watch)
            self._poller.flat = {
                path: tuple(root for root, _ in interested[path]) for path in flat if path not in self.unwatched
            }
            self._poller.awaited = [
                path for path, names in interested.items() if path in absent and any(not name for _, name in names)
            ]
        while self._exhaustion.folders:
            folder, reason = self._exhaustion.folders.popleft()
            for path, (identity, watch) in self._watches.items():
                if identity and watch and watch.is_recursive and is_within(folder, identity[0]):
                    self.unwatched[path] = reason
        return changed

    def close(self) -> None:
        _INOTIFY_LOG.removeFilter(self._exhaustion)
        self._observer.stop()

    def _start_again(self) -> None:
        """Restarts the observer with nothing watched, so that every folder then counts as new."""
        with suppress(Exception):  # whatever killed it may have left it in any state
            self._observer.stop()
        for known in (self._watches, self._awaited, self.unwatched):
            known.clear()
        self._observer = Observer()
        self._observer.start()

    def _await(self, folder: str) -> None:
        """Watches for a missing folder to appear. Call it before looking at the folder, so that none is missed."""
        while True:
            above = folder
            while not os.path.isdir(above) and above != os.path.dirname(above):
                above = os.path.dirname(above)
            wanted = None if above == folder else above
            if (known := self._awaited.get(folder)) and known[1].path != wanted:
                self._observer.remove_handler_for_watch(*self._awaited.pop(folder))
            if not wanted or folder in self._awaited:
                return
            try:
                handler = _Awaiting(folder, self._tell)
                self._awaited[folder] = handler, self._observer.schedule(handler, wanted, event_filter=_ARRIVALS)
            except OSError:
                return  # the next poll finds it

    def _watch(self, path: str, real: str, recursive: bool) -> ObservedWatch | None:
        def wanted(changed: str) -> bool:
            return any(root.wants(changed) for root, _ in self._interested.get(path, ()))

        if privacy.withholds(real):
            self.unwatched[path] = privacy.REASON
            return None
        if self._poller and not recursive:
            return None
        try:
            handler = _Handler(path, real, wanted, self._tell)
            return self._observer.schedule(handler, real, recursive=recursive, event_filter=_WANTED)
        except OSError as error:
            self.unwatched[path] = _LIMITS.get(error.errno or 0, f"it cannot be watched: {error.strerror}")
            return None

    def _forget(self, path: str, watch: ObservedWatch | None) -> None:
        self.unwatched.pop(path, None)
        if watch:
            with suppress(KeyError):  # two roots can lead to one folder, and share its watch
                self._observer.unschedule(watch)

    def _is_alive(self, watch: ObservedWatch) -> bool:
        """Whether the watch still has a running emitter. An emitter ends silently when its folder is deleted."""
        return any(emitter.watch == watch and emitter.is_alive() for emitter in list(self._observer.emitters))


def _identity(path: str, known: tuple[str, int] | None) -> tuple[str, int] | None:
    """Returns the folder's real path and its inode, or None if there is no such folder."""
    try:
        status = os.stat(path)
        if not stat.S_ISDIR(status.st_mode):
            return None
        is_known = known and known[1] == status.st_ino and os.path.samestat(status, os.stat(known[0]))
        return known if is_known else (os.path.realpath(path), status.st_ino)
    except OSError:
        return _identity(path, None) if known else None
