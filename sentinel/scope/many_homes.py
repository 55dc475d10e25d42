"""Many homes in one store, such as those of an evaluation's containers. Their common folder stands for the home."""

import glob
import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path

from sentinel.agents.registry import AGENTS
from sentinel.model.errors import SentinelError
from sentinel.model.runs import Base
from sentinel.scope.folders import Folders

MAX_HOMES = 2000


@dataclass(frozen=True)
class Homes:
    pattern: str
    top: str
    paths: tuple[str, ...]
    owner: int

    @classmethod
    def matching(cls, given: str) -> "Homes":
        parts = Path(os.path.expanduser(given)).parts
        fixed = list(takewhile(lambda part: glob.escape(part) == part, parts))
        top = os.path.realpath(Path(*fixed))
        pattern = os.path.join(glob.escape(top), *parts[len(fixed) :])
        paths = sorted(islice(filter(os.path.isdir, glob.iglob(pattern, recursive=True)), MAX_HOMES + 1))
        if not paths:
            raise SentinelError(f"No folder matches {pattern}.")
        if len(paths) > MAX_HOMES:
            raise SentinelError(f"More than {MAX_HOMES:,} folders match {pattern}, which is the limit of one store.")
        owners = {os.stat(path).st_uid: path for path in paths}
        if len(owners) > 1:
            first, second, *_ = owners.values()
            raise SentinelError(f"{first} and {second} have different owners. Give each owner's homes their own store.")
        return cls(pattern, top, tuple(paths), next(iter(owners)))

    def bases(self, folders: Folders) -> Iterator[Base]:
        for home in self.paths:
            for agent in AGENTS.values():
                if agent.folder and os.path.isdir(folder := os.path.join(home, agent.folder)):
                    yield folders.base(agent, folder)
