"""Which folders of a home are watched, and how the mirror is to treat the files in them."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from sentinel.agents.base import Agent, Role
from sentinel.agents.other import Other
from sentinel.agents.registry import AGENTS, agent_named
from sentinel.config import Settings, nearest
from sentinel.mirror.roots import Handling, Root
from sentinel.model.errors import SentinelError
from sentinel.model.runs import Base
from sentinel.model.text import path_of, text_of
from sentinel.service.exclusions import Exclusions

_LINKABLE = (Role.TRANSCRIPT, Role.HISTORY, Role.MEMORY)
_NAMING_THEIR_PROJECT = (Role.TRANSCRIPT, Role.STATE, Role.UNKNOWN)  # other files may quote any folder


class Folders:
    def __init__(self, home: str, settings: Settings) -> None:
        self.home = home
        self.exclusions = Exclusions([self.absolute(project) for project in settings.excluded_projects])
        self._settings = settings
        for name in settings.agent_folders:
            if name not in AGENTS:
                close = nearest(name, list(AGENTS))
                raise SentinelError(f"Bad setting: `agent_folders` names no agent `{name}`; the nearest is `{close}`.")

    def configured(self) -> Iterator[Base]:
        for agent in AGENTS.values():
            for folder in (*filter(None, [agent.folder]), *self._settings.agent_folders.get(agent.name, ())):
                yield self.base(agent, folder)
        for folder in self._settings.extra_folders:
            yield self.base(AGENTS[Other.name], folder)

    def named_by(self, environ: Mapping[str, str], agents: Iterable[Agent], cwd: str) -> Iterator[Base]:
        for agent in agents:
            for folder in agent.moved_folders(environ):
                yield self.base(agent, folder if folder.startswith("~") else os.path.join(cwd, folder))

    def base(self, agent: Agent, folder: str) -> Base:
        return Base(agent.name, text_of(self.absolute(folder).removeprefix(self.home.rstrip("/") + "/")))

    def folder_of(self, base: Base) -> str:
        return os.path.join(self.home, path_of(base.path))

    def root(self, base: Base) -> Root:
        agent = agent_named(base.agent)
        return Root(
            *(base.agent, base.path, self.folder_of(base), agent.watched),
            handling=partial(self._handling, agent),
            export=agent.export if type(agent).export is not Agent.export else None,
            admits=self.exclusions.admits if self.exclusions.projects else None,
        )

    def _handling(self, agent: Agent, name: str) -> Handling | None:
        place = agent.place(text_of(name))
        if place is None:
            return None
        role = place.role
        if self.exclusions.projects and self.exclusions.by_name(name, if_unsure=role is not Role.TRANSCRIPT):
            return None
        return Handling(
            kin=(role, name if role is Role.MEMORY else place.session),  # an agent loads memory by its name
            precious=role is not Role.STATE,
            linkable=role in _LINKABLE,
            database=role is Role.DATABASE,
            screened=role in _NAMING_THEIR_PROJECT,
            whole=role is Role.MEMORY,
        )

    def absolute(self, folder: str) -> str:
        """`~` is the watched home, whoever runs the daemon."""
        below = folder[2:] if folder == "~" or folder.startswith("~/") else folder
        return os.path.normpath(os.path.join(self.home, below))
