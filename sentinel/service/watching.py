"""Keeps the file watcher on the right folders, as they come and go and as running agents reveal new ones."""

import logging
import os
from collections.abc import Callable
from functools import partial

from sentinel.agents.instructions import HOLDERS
from sentinel.agents.registry import agent_of_process
from sentinel.host.openings import Openings
from sentinel.mirror.watcher import Hint, Watcher
from sentinel.service.sealer import Sealer

log = logging.getLogger("sentinel")

_MAX_BASES = 64


class Watching:
    def __init__(self, sealer: Sealer, later: Callable[[Callable[[], object]], None]) -> None:
        """`later` has the daemon's loop run something."""
        self._sealer, self._mirror = sealer, sealer.mirror
        self._watcher = Watcher(lambda hint: later(partial(self._hint, hint)))
        self._openings = Openings(sealer.processes.glance) if sealer.plan.in_use and not sealer.feed else None
        self._landmarks: set[str] = set()  # the folders whose coming or going changes what is to be watched
        sealer.memory.listeners.append(self._refresh)
        self._refresh()

    @property
    def unwatched(self) -> dict[str, str]:
        return self._watcher.unwatched

    def poll(self) -> None:
        self._discover()
        self._refresh()
        for folder in self.unwatched:
            self._hint_folder(folder)
        self._mirror.poll()

    def close(self) -> None:
        self._watcher.close()

    def _hint(self, hint: Hint) -> None:
        if hint.folder and hint.path in self._landmarks:
            self._refresh()
            self._hint_folder(hint.path)
        else:
            self._mirror.hint(hint.path, folder=hint.folder, gone=hint.gone)

    def _hint_folder(self, folder: str) -> None:
        below = [root.path_of(name) for root in self._mirror.roots if root.folder == folder for name in root.watched]
        for path in below or [folder]:
            self._mirror.hint(path, folder=True)

    def _refresh(self) -> None:
        roots = self._sealer.memory.attended()
        self._landmarks = {root.path_of(name) for root in roots for name in root.landmarks}
        if self._openings:
            self._openings.watch(root.folder for root in roots if root.agent not in HOLDERS)
        for folder in self._watcher.refresh(roots):
            self._mirror.hint(folder, folder=True)

    def _discover(self) -> None:
        """Follow a running agent to a folder that only its own environment names."""
        sealer, plan = self._sealer, self._sealer.plan
        for process, environ in sealer.processes.new_agents() if plan.in_use else ():
            agents = filter(None, [agent_of_process(process.exe, process.argv)])
            for base in plan.folders.named_by(environ, agents, process.cwd or plan.home):
                folder = plan.folders.folder_of(base)
                fresh = base not in sealer.bases and len(sealer.bases) < _MAX_BASES
                known = {os.path.realpath(root.folder) for root in self._mirror.roots if root.agent not in HOLDERS}
                if fresh and os.path.realpath(folder) not in known and _is_owned(folder, plan.owner):
                    log.info("Also watching %s, where a running agent keeps its sessions.", folder)
                    sealer.add_base(base)


def _is_owned(folder: str, owner: int) -> bool:
    try:
        return os.stat(folder).st_uid == owner
    except (OSError, ValueError):
        return False
