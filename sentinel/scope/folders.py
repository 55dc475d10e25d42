"""Which folders of a home are watched, and how the mirror is to treat the files in them."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from sentinel.agents.base import Agent, Role
from sentinel.agents.listed.rows import Listed
from sentinel.agents.other import Other
from sentinel.agents.registry import AGENTS, agent_named
from sentinel.config import Settings, nearest
from sentinel.config.paths import ExcludedFolders, Pattern, in_home, with_former_homes
from sentinel.mirror.roots import Handling, Root, is_within
from sentinel.model.errors import SentinelError
from sentinel.model.runs import Base
from sentinel.model.text import path_of, text_of
from sentinel.scope import moved_folders
from sentinel.scope.excluded_projects import Exclusions, Named
from sentinel.scope.roaming_sessions import RoamingSession
from sentinel.scope.served_commands import ServedCommands
from sentinel.scope.shared_files import SharedFile
from sentinel.scope.whereabouts import Places
from sentinel.scope.worktrees import Worktrees

_MAX_REPORTED = 64
_LINKABLE = (Role.TRANSCRIPT, Role.HISTORY, Role.MEMORY)


class Folders:
    def __init__(self, home: str, settings: Settings, owner: int | None = None, *, is_copy: bool = False) -> None:
        self.home = home
        self._owner, self._is_copy = os.geteuid() if owner is None else owner, is_copy
        self._reported: set[Base] = set()
        self._possible = dict.fromkeys(possible_in(home))
        excluded = [self.absolute(path_of(project)) for project in settings.excluded_projects]
        folders = ExcludedFolders(with_former_homes(excluded, home) if is_copy else excluded)
        self.exclusions = Exclusions(folders, home, self._owner)
        self.served = ServedCommands(self.exclusions)
        self.shared: dict[Named, SharedFile] = {}
        self.roaming: dict[Named, RoamingSession] = {}
        self.were_excluded: tuple[str, ...] = ()  # in the last run
        self._settings = settings
        for name in settings.agent_folders:
            if name not in AGENTS:
                close = nearest(name, list(AGENTS))
                raise SentinelError(f"Bad setting: `agent_folders` names no agent `{name}`; the nearest is `{close}`.")

    @property
    def has_masks(self) -> bool:
        """Whether the copy of a shared file may differ from it, though the file has not changed."""
        return bool(self.were_excluded or self.exclusions.folders)

    def _no_longer_excluded(self) -> Places | None:
        folders = ExcludedFolders([path for path in self.were_excluded if path not in self.exclusions.projects])
        return Places(folders, Worktrees(folders, self.home, self._owner), self.home) if folders else None

    def configured(self) -> Iterator[Base]:
        for agent in AGENTS.values():
            if agent.folder:
                yield self.base(agent, agent.folder)
            yield from self._bases(agent, self._settings.agent_folders.get(agent.name, ()))
            moved = (self.base(agent, each) for each in moved_folders.set_for(agent, self.home, self._owner, {}, None))
            yield from (base for base in moved if not (self._is_copy and base.path.startswith("/")))
        yield from (self.base(*each) for each in moved_folders.present(self._possible))
        yield from self._bases(AGENTS[Other.name], self._settings.extra_folders)

    @property
    def are_named(self) -> bool:
        """Whether the settings name folders to watch. These may be globs, so no one parent folder shows them appear."""
        return bool(self._settings.agent_folders or self._settings.extra_folders)

    def parents_to_watch(self) -> set[str]:
        """The few existing folders in which an absent agent's folder would appear."""
        return moved_folders.nearest_folders(
            f"{folder}/{top}" for agent, folder in self._possible for top in agent.watched
        )

    def unmatched(self) -> tuple[str, ...]:
        """A note for each path in the settings that names no folder."""
        settings = self._settings
        lists = {"excluded_projects": settings.excluded_projects, "extra_folders": settings.extra_folders}
        lists |= {f"agent_folders.{agent}": folders for agent, folders in settings.agent_folders.items()}
        paths = [
            (key, typed, Pattern(self.absolute(path_of(typed)))) for key, listed in lists.items() for typed in listed
        ]
        if vault := settings.review.vault:
            paths.append(("review.vault", vault, Pattern(self.absolute(path_of(vault)), literal=True)))
        return tuple(
            f"The path {typed} in the setting `{key}` matches no folder."
            for key, typed, pattern in paths
            if not pattern.folders()
        )

    def expect(self, environ: Mapping[str, str]) -> None:
        """The folders that this environment would give agents are watched once they exist."""
        self._possible |= dict.fromkeys(_possible(environ, AGENTS.values()))

    def learn_of(self, agent: Agent, transcript: str, bases: Iterable[Base]) -> Base | None:
        """An agent has said where it keeps a session. Returns that folder, if no watched one holds the session."""
        folder, name = os.path.split(os.path.normpath(transcript))
        roots = (self.root(base) for base in bases if base.agent == agent.name)
        is_new = agent.reaches(name) and not any(root.name_of(f"{folder}/{name}") for root in roots)
        if is_new and len(self._reported) < _MAX_REPORTED and moved_folders.is_owned(folder, self._owner):
            self._reported.add(base := self.base(agent, folder))
            return base
        return None

    def named_by(
        self, environ: Mapping[str, str], agents: Iterable[Agent], cwd: str, argv: Sequence[str] = ()
    ) -> Iterator[Base]:
        """Yields the agents' folders that this environment names, or the `argv` of an agent that runs in `cwd`."""
        for agent in agents:
            yield from (self.base(*each) for each in moved_folders.present(_possible(environ, [agent])))
            settings = moved_folders.set_for(agent, self.home, self._owner, environ, cwd if argv else None, argv)
            for folder in (*agent.moved_folders(environ), *agent.session_folders(environ), *settings):
                yield self.base(agent, folder if folder.startswith("~") else os.path.join(cwd, folder))
            for folder, name in map(os.path.split, agent.moved_databases(environ)):
                base = self.base(agent, folder)
                yield base if agent.reaches(name) else Base(base.agent, base.path, text_of(name))

    def base(self, agent: Agent, folder: str) -> Base:
        return Base(agent.name, text_of(self.absolute(folder).removeprefix(self.home.rstrip("/") + "/")))

    def folder_of(self, base: Base) -> str:
        return os.path.join(self.home, path_of(base.path))

    def root(self, base: Base) -> Root:
        agent, database, base = agent_named(base.agent), base.database, Base(base.agent, base.path)
        root = Root(
            base.agent,
            base.path,
            self.folder_of(base),
            agent.watched,
            handling=partial(self._admitted, base) if self.exclusions.folders else partial(self.handling, agent),
            export=agent.export if type(agent).export is not Agent.export else None,
            admits=partial(self.exclusions.admits_export, base) if self.exclusions.folders else None,
            refused=partial(self.served.read_export, base) if agent.server_words else None,
        )
        if isinstance(agent, Listed) and not database:
            return _listed(root, agent)
        return _with_databases(root, agent, database) if type(agent).reaches is not Agent.reaches else root

    def handling(self, agent: Agent, name: str) -> Handling | None:
        """Returns how the mirror is to treat this file, whether or not its project is excluded."""
        place = agent.place(text_of(name))
        if place is None:
            return None
        role, above = place.role, agent.place(text_of(os.path.dirname(name))) if self.exclusions.folders else None
        return Handling(
            # An agent loads memory by its name. The hash alone is kept, which saves 100 bytes for each file.
            kin=hash((role, name if role is Role.MEMORY else place.session)),
            precious=role is not Role.STATE,
            linkable=role in _LINKABLE,
            database=role is Role.DATABASE,
            screened=above is not None and above.role is Role.DATABASE,
            whole=role is Role.MEMORY or (name in agent.shared_files and self.has_masks),
        )

    def absolute(self, folder: str) -> str:
        """Returns the absolute path, in which `~` is the watched home, whoever runs the daemon."""
        return in_home(folder, self.home)

    def single(self, typed: str) -> str:
        """A folder with no wildcards, as it is spelt on disk."""
        return next(iter(Pattern(self.absolute(path_of(typed)), literal=True).folders()), self.absolute(path_of(typed)))

    def _bases(self, agent: Agent, paths: Iterable[str]) -> Iterator[Base]:
        """Yields the folders that match these paths. A path with no wildcard is watched even before it exists."""
        for pattern in (Pattern(self.absolute(path_of(path))) for path in paths):
            for folder in pattern.folders() or ([] if pattern.is_wild else [pattern.path]):
                yield self.base(agent, folder)

    def _admitted(self, base: Base, name: str) -> Handling | None:
        agent = agent_named(base.agent)
        handling = self.handling(agent, name)
        if handling and name in agent.shared_files:
            shared = self.shared.setdefault((base, name), SharedFile(self.exclusions, base))
            return replace(handling, mask=shared.mask)
        if not handling or not (handling.database or self.exclusions.admits(base, name)):
            return None
        place = agent.place(text_of(name)) if agent.may_roam else None
        if not (place and place.role is Role.TRANSCRIPT and self.exclusions.roams(base, name)):
            return handling
        if (base, name) not in self.roaming:
            places = partial(Places, self.exclusions.folders, self.exclusions.worktrees, self.home)
            roams, is_json = partial(self.exclusions.roams, base, name), place.document and not place.text
            began = partial(self.exclusions.first_paths.get, (base, name))
            self.roaming[base, name] = RoamingSession(places, self._no_longer_excluded, roams, began, document=is_json)
        return replace(handling, whole=True, mask=self.roaming[base, name].mask)


def possible_in(home: str) -> Iterator[tuple[Agent, str]]:
    return ((agent, f"{home.rstrip('/')}/{folder}") for agent in AGENTS.values() for folder in agent.other_folders)


def _possible(environ: Mapping[str, str], agents: Iterable[Agent]) -> Iterator[tuple[Agent, str]]:
    folders = ((agent, folder) for agent in agents for folder in agent.possible_folders(environ))
    return ((agent, os.path.normpath(folder)) for agent, folder in folders if folder.startswith("/"))


def _listed(root: Root, agent: Listed) -> Root:
    crowded = agent.row.crowded
    return replace(
        root,
        export=root.export if agent.has_databases else None,
        reaches=lambda name: agent.holds(text_of(name)),
        only=agent.row.files[:1] if agent.watched == ("",) else None,  # the folder is then watched flat
        sort_rows=agent.sort_rows,
        latest=partial(moved_folders.latest, root.folder, crowded, agent.watched) if crowded else None,
    )


def _with_databases(root: Root, agent: Agent, database: str | None) -> Root:
    """Extends a root to the databases at the top of the agent's folder, whose names are not known beforehand."""
    if database:
        return replace(root, watched=(path_of(database),), sort_rows=agent.sort_rows)

    def reaches(name: str) -> bool:
        return not name or any(is_within(name, top) for top in agent.watched) or agent.reaches(text_of(name))

    return replace(root, watched=("",), only=agent.watched, reaches=reaches, sort_rows=agent.sort_rows)
