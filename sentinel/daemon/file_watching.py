"""Keeps the file watcher on the right folders, as they come and go and as running agents reveal new ones."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from sentinel.agents.listed.table import LISTED
from sentinel.agents.registry import HOLDERS, agent_of_process
from sentinel.daemon.faults import Faults
from sentinel.daemon.pace import Pace
from sentinel.daemon.sources import FileSource
from sentinel.daemon.tasks import Tasks
from sentinel.host.openings import Openings
from sentinel.host.processes import Processes
from sentinel.mirror.flood_poller import FloodPoller
from sentinel.mirror.poller import Poller
from sentinel.mirror.roots import Root, is_within
from sentinel.mirror.watcher import Hint, Watcher
from sentinel.scope.moved_folders import is_owned
from sentinel.scope.plan import Plan
from sentinel.system.platform import HERE
from sentinel.system.safe_files import Stamp, stamp_of

log = logging.getLogger("sentinel")

_MAX_BASES = 64
_HINTS_AT_ONCE = 512
_MATCH_REST = 100  # times as long as matching took, since `**` can mean a large tree


class FileWatching:
    def __init__(
        self,
        plan: Plan,
        files: FileSource,
        processes: Processes,
        faults: Faults,
        tasks: Tasks,
        pace: Pace,
        *,
        has_sensor: bool,
    ) -> None:
        self._plan, self._files, self._mirror, self._processes = plan, files, files.mirror, processes
        self._faults, self._tasks, self._pace = faults, tasks, pace
        self._heard: dict[Hint, None] = {}  # a flood of writes to one file takes one place
        self._hearing = threading.Lock()
        self._events = 0
        self._next_match = 0.0
        self._parent_stamps: dict[str, Stamp] = {}
        self._revealed = set(files.bases) - set(plan.folders.configured())
        self._flood_poller = FloodPoller(self._mirror.live)
        self._inodes: dict[str, int] = {}  # of the agents' folders
        self._poller = Poller(self._hear_polled, self._open_files) if HERE.file_events == "fsevents" else None
        self._watcher = Watcher(self._hear_event if self._poller else self._hear, self._poller)
        self._openings = Openings(processes.glance) if plan.in_use and not has_sensor else None
        self._attended: list[Root] = []
        self._narrowed: dict[Root, Root] = {}
        self._landmarks: set[str] = set()  # the folders whose coming or going changes what is to be watched
        files.memory.listeners.append(self._refresh)
        self._refresh()

    @property
    def unwatched(self) -> dict[str, str]:
        return self._watcher.unwatched

    @property
    def pause(self) -> float | None:
        return self._flood_poller.pause

    def poll_in_flood(self) -> None:
        for hint in self._flood_poller.changes():
            self._hint(hint)

    def poll(self) -> None:
        self._discover()
        changed = (stamp_of(folder) != stamp for folder, stamp in self._parent_stamps.items())
        if self._pace.thorough or self._plan.folders.are_named or any(changed):
            self._match_settings()
            self._refresh()
        for folder in self.unwatched:
            self._hint_folder(folder)
        self._mirror.poll()
        if self._poller:
            self._poller.live = self._mirror.live()
            self._poller.keep_running()
        if self._mirror.was_short:
            self._mirror.rescan()

    def close(self) -> None:
        self._watcher.close()
        if self._poller:
            self._poller.close()

    def _open_files(self) -> Iterator[str]:
        """Yields the watched files that agents hold open. The system gives their paths with links resolved."""
        if opened := self._processes.agents_files() if self._plan.in_use else []:
            for root in (root for root in self._attended if root.agent not in HOLDERS):
                real = os.path.realpath(root.folder)
                paths = (root.folder + path.removeprefix(real) for path in opened if is_within(path, real))
                yield from filter(root.wants, paths)

    def _hear_event(self, hint: Hint) -> None:
        if self._poller and not (hint.folder or hint.gone):
            self._poller.note(hint.path)
        self._hear(hint)

    def _hear_polled(self, path: str, folder: bool) -> None:
        self._hear(Hint(path, folder))

    def _hear(self, hint: Hint) -> None:
        """Queues a file event for the sealing loop. This runs on the watcher's thread."""
        with self._hearing:
            if not self._heard:
                self._tasks.post(self._take_hints)
            self._heard.pop(hint, None)  # it keeps its order against the other hints on its path
            self._heard[hint] = None
            self._events += 1

    def _take_hints(self) -> None:
        with self._hearing:
            hints = list(islice(self._heard, _HINTS_AT_ONCE))
            for hint in hints:
                del self._heard[hint]
            if self._heard:
                self._tasks.post(self._take_hints)
            events, self._events = self._events, 0
        self._flood_poller.note(hints, events)
        for hint in hints:
            self._hint(hint)

    def _hint(self, hint: Hint) -> None:
        if hint.lost:
            text = "The queue of file events overflowed. Every file was compared with its copy afterwards."
            self._faults.report("overflow", text)
        if hint.folder and not hint.gone and f"{os.path.dirname(hint.path)}/*" in self._landmarks:
            self._refresh()  # the new folder is among the most recent, which are watched
        if hint.folder and hint.path in self._landmarks:
            self._refresh()
            self._hint_folder(hint.path)
        else:
            self._mirror.hint(hint.path, folder=hint.folder, gone=hint.gone, closed=hint.closed)

    def _hint_folder(self, folder: str) -> None:
        below = [root.path_of(name) for root in self._mirror.roots if root.folder == folder for name in root.watched]
        for path in below or [folder]:
            self._mirror.hint(path, folder=True)

    def _refresh(self) -> None:
        roots = [self._narrow(root) if root.latest else root for root in self._files.memory.attended()]
        if roots != self._attended:
            self._attended, self._landmarks = roots, {root.path_of(name) for root in roots for name in root.landmarks}
        if self._openings:
            self._openings.watch(root.folder for root in roots if root.agent not in HOLDERS)
        for folder in self._watcher.refresh(roots):
            self._mirror.hint(folder, folder=True)
        for folder in {root.folder for root in roots if root.agent not in HOLDERS}:
            with suppress(OSError):  # that agent is not installed
                if self._inodes.setdefault(folder, inode := os.stat(folder).st_ino) != inode:
                    self._inodes[folder] = inode
                    text = f"{folder} was replaced. The new folder is watched, and compared with the copy of the old."
                    self._faults.report(f"replaced {folder}", text, seal=False)

    def _narrow(self, root: Root) -> Root:
        assert root.latest
        names = root.latest()
        if root not in self._narrowed or self._narrowed[root].only != names:
            self._narrowed[root] = replace(root, only=names)
        return self._narrowed[root]

    def _match_settings(self) -> None:
        """Expands the configured folders again, since a wildcard may match a folder that was made later."""
        files, folders = self._files, self._plan.folders
        if (began := time.monotonic()) < self._next_match:
            return
        parents = folders.parents_to_watch() if self._pace.resting else ()
        self._parent_stamps = {folder: stamp for folder in parents if (stamp := stamp_of(folder))}
        files.unmatched = folders.unmatched()
        for base in folders.configured():
            if base not in files.bases:
                log.info("Also watching %s, which is new, or which a setting now names.", folders.folder_of(base))
                files.add_base(base)
        self._next_match = began + (time.monotonic() - began) * _MATCH_REST

    def _discover(self) -> None:
        """Follow a running agent to a folder that only its own environment names."""
        files, plan = self._files, self._plan
        for process, environ in self._processes.new_agents(self._pace.request_look) if plan.in_use else ():
            self._pace.note_activity()
            agents = filter(None, [agent_of_process(process.exe, process.argv), *LISTED])
            for base in plan.folders.named_by(environ, agents, process.cwd or plan.home, process.argv):
                folder = plan.folders.folder_of(base)
                fresh = base not in files.bases
                known = {os.path.realpath(root.folder) for root in self._mirror.roots if root.agent == base.agent}
                if fresh and (base.database or os.path.realpath(folder) not in known) and is_owned(folder, plan.owner):
                    if len(self._revealed) >= _MAX_BASES:
                        text = f"{folder} is not watched: running agents have revealed {_MAX_BASES} folders already."
                        self._faults.report("revealed", f"{text} Name it in the setting `agent_folders`.", seal=False)
                        continue
                    log.info("Also watching %s, where a running agent keeps its sessions.", folder)
                    self._revealed.add(base)
                    files.add_base(base)
