"""Finds the folders in which agents work, and those around them that hold instruction files. It runs in the worker."""

import os
import posixpath
from collections import deque
from collections.abc import Iterator
from itertools import islice

from sentinel.agents import instructions
from sentinel.index.round import Round
from sentinel.memory.history.allowed_folders import AllowedFolders
from sentinel.model.clock import HOUR, MINUTE
from sentinel.model.entries import Kind, draft
from sentinel.model.memory import Projects
from sentinel.model.text import path_of

_DEPTH = 4
_SEARCHED = 2000  # folders below one project
_NAMES = 5000  # in one folder
_NESTED = 100
_AT_ONCE = 100  # folders of up to 4 KiB, in one entry
_NOT_THE_USERS = instructions.NOT_ENTERED | {"vendor", "third_party", "site-packages", "target", "dist", "build"}


class Finder:
    def __init__(self) -> None:
        self._looked = 0  # a new worker goes through all that is sealed once

    def __call__(self, round: Round) -> None:
        record, versions = round.record, round.record.versions
        started, policy = record.started, versions.policy
        if not started or not policy or started.homes:
            return
        allowed = AllowedFolders(
            path_of(started.home), started.owner, policy.anywhere, tuple(map(path_of, started.excluded))
        )
        own = [allowed.folder_of(base.path) + "/" for base in started.bases if base.agent != "other"]
        known, found = record.workplaces.projects(), {}

        def is_news(base: str, worked: int) -> bool:
            return base not in found and (base not in known or worked > known[base] + HOUR)

        for named, worked, is_start in record.workplaces.active(self._looked, round.since if self._looked else 0):
            base, worked = versions.local(named), min(worked, round.horizon.time)
            if not base or not is_news(base, worked):
                continue
            folder = allowed.folder_of(base)
            around = [*_upward(folder), *(_nested(folder, allowed) if is_start else ())]
            for each in around if allowed.is_project(folder) else ():
                # An agent's own folder has a root already.
                wanted = (is_start or each != folder or _has_instructions(each)) and f"{each}/" not in own
                if wanted and is_news(allowed.base_of(each), worked) and allowed.is_project(each):
                    found[allowed.base_of(each)] = worked
        self._looked = round.horizon.time - MINUTE
        latest_first = iter(sorted(found.items(), key=lambda pair: -pair[1]))
        while batch := dict(islice(latest_first, _AT_ONCE)):
            round.drafts.append(draft(Kind.MEMORY, Projects(batch)))


def _upward(folder: str) -> Iterator[str]:
    while folder != "/":
        yield folder
        folder = posixpath.dirname(folder)


def _has_instructions(folder: str) -> bool:
    return any(os.path.lexists(f"{folder}/{name}") for name in instructions.IN_PROJECT)


def _nested(project: str, allowed: AllowedFolders) -> list[str]:
    found: list[str] = []
    waiting = deque([(project, 0)] if allowed.is_project(project) else [])
    for _ in range(_SEARCHED):
        if not waiting or len(found) == _NESTED:
            break
        folder, depth = waiting.popleft()
        try:
            with os.scandir(folder) as listing:
                entries = {entry.name: entry.is_dir(follow_symlinks=False) for entry in islice(listing, _NAMES)}
            if os.lstat(folder).st_uid != allowed.owner:
                continue
        except OSError:
            continue  # gone, or closed: then no agent loads from it either
        if not entries.keys().isdisjoint(instructions.FILES):
            found.append(folder)
        below = (name for name, is_folder in entries.items() if is_folder and name[0] != "." and depth < _DEPTH)
        waiting += [(f"{folder}/{name}", depth + 1) for name in sorted(below) if name not in _NOT_THE_USERS]
    return found
