"""Tells what kinds of memory a path holds."""

import json
import os
import posixpath
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sentinel.agents.instructions import DEFAULT_LOADER, LOADED_BY, MEMORY_KINDS, RULE_FOLDERS, loader_of
from sentinel.agents.loading import Setting
from sentinel.agents.registry import AGENTS, agent_named
from sentinel.config.memory import MemorySettings
from sentinel.memory.check.agent_memory import INDEX
from sentinel.memory.check.files import Files, is_markdown, is_visible, name_of
from sentinel.memory.check.problems import Kind
from sentinel.memory.check.vault import has_folder, is_ignored
from sentinel.memory.dates import leading_date
from sentinel.memory.entries import decode, fold

_BASELINE = ".sentinel-baseline.json"
_USUAL_FOLDERS = {agent.folder: agent.name for agent in MEMORY_KINDS.values()}
_HIDDEN = {*_USUAL_FOLDERS, *(name.partition("/")[0] for name in (*LOADED_BY, *RULE_FOLDERS))}  # searched though hidden
_MEMORIES = {agent.name: agent.own_memory for agent in AGENTS.values() if agent.own_memory}
_GENERATED = {memory.kind for memory in _MEMORIES.values() if memory.generated}
# A project has a folder named like an agent's too, but without these.
_AGENTS_OWN = {
    name.partition("/")[0]
    for agent in _MEMORIES
    for name in (*AGENTS[agent].watched, *(_MEMORIES[agent].folders if _MEMORIES[agent].generated else ()))
}


@dataclass(frozen=True)
class Target:
    kind: Kind
    folder: str
    files: tuple[str, ...] = ()  # this field and the next ones apply only to instructions
    personal: bool = False  # they are in an agent's own folder, and apply to every project
    home: str | None = None
    budgets: tuple[tuple[str, int], ...] = ()  # in bytes, for each agent that has one

    @property
    def baseline(self) -> str:
        """The baseline's path. It lies beside generated memory, which is the agent's own repository, not in it."""
        beside = f"../.{os.path.basename(self.folder.rstrip('/'))}{_BASELINE}"
        return os.path.join(self.folder, beside if self.kind in _GENERATED else _BASELINE)


@dataclass(frozen=True)
class Finder:
    settings: MemorySettings
    owner: int | None = None
    home: str | None = None
    agent_folders: Mapping[str, str] = field(default_factory=dict)  # the agent's name, by the folder's path

    def at(self, path: str, kind: Kind | None = None) -> list[Target]:
        if os.path.isfile(path):
            folder, name = os.path.split(path)
            if fold(name) in (fold(INDEX), fold(self.settings.file)) and kind != "instructions":
                return self.at(folder, kind)
            return self._instructions(folder, [name]) if kind == "instructions" or loader_of(path) else []
        if not kind and (agent := self._personal_agent(path)):
            return list(self._of_agent(path, agent))
        files = Files(path, self.owner)
        kind = kind or self.kind_of(path)
        if kind and kind not in ("vault", "instructions"):
            return [Target(kind, path)]
        everything = files.walk("", lambda name: is_visible(name) or name in _HIDDEN)
        names = [name for name in everything if "/worktrees/" not in name and not is_ignored(name, self.settings)]
        instructions = self._instructions(path, [name for name in names if loader_of(name)])
        if kind:
            return instructions if kind == "instructions" else [Target(kind, path), *instructions]
        if found := [*self._nested(files, names), *instructions]:
            return found
        return [Target("vault", path)] if any(map(is_markdown, names)) else []

    def watched(self, folder: str) -> list[Target]:
        return self.at(folder) or [Target("vault", folder)]

    def of_files(self, paths: Iterable[str]) -> list[Target]:
        """Instruction files, taken together by repository, as `at` would find them."""
        projects = defaultdict(list)
        for path in (Path(each) for each in paths if loader_of(each) and os.path.isfile(each)):
            if self.agent_folders.keys().isdisjoint(map(str, path.parents)):
                owners = (each.parent for each in reversed(path.parents) if each.name in _USUAL_FOLDERS)
                tops = (each for each in path.parents if str(each) != self.home and os.path.lexists(each / ".git"))
                top = next(tops, next(owners, path.parent))
                projects[str(top)].append(name_of(str(path.relative_to(top))))
        return [each for folder, names in projects.items() for each in self._instructions(folder, sorted(names))]

    def around(self, folder: str) -> list[Target]:
        """The vault or memory that the folder is in. A stray MEMORY.md does not make a vault of the home."""
        for each in map(str, (Path(folder), *Path(folder).parents)):
            if each == self.home and not self._is_laid_out(Files(each, self.owner)):
                break
            if self.kind_of(each):
                return self.at(each)
        return []

    def everywhere(self, working_folder: str) -> list[Target]:
        """The agents' own folders, the repository that the working folder is in, and the instructions above it."""
        found = [each for folder, agent in self.agent_folders.items() for each in self._of_agent(folder, agent)]
        for folder in map(str, (Path(working_folder), *Path(working_folder).parents)):
            children = Files(folder, self.owner).children()
            if ".git" in children and folder != self.home:
                found += [each for each in self.at(folder) if each.kind != "vault" or self.kind_of(each.folder)]
            elif folder not in self.agent_folders:
                found += self._instructions(folder, [name for name in children if name in LOADED_BY])
        return found

    def kind_of(self, folder: str) -> Kind | None:
        files, path = Files(folder, self.owner), Path(folder)
        children = files.children()
        if self._is_laid_out(files):
            return "vault"
        agent = next(filter(None, (self._agent_at(str(parent)) for parent in path.parents[:3])), None)
        if agent in _MEMORIES and path.name in map(posixpath.basename, _MEMORIES[agent].folders):
            return _MEMORIES[agent].kind
        if INDEX in children:
            for name, memory in _MEMORIES.items():
                if memory.marker in children or folder in self._moved(name):
                    return memory.kind
            if _reads_like_an_index(files):
                return _MEMORIES[DEFAULT_LOADER.name].kind
        return "vault" if self.settings.file in children else None  # docs/memory.md is not a memory file

    def _is_laid_out(self, files: Files) -> bool:
        return any(has_folder(files, name) for name in (".obsidian", self.settings.inbox, self.settings.daily))

    def _agent_at(self, folder: str) -> str | None:
        return self.agent_folders.get(folder) or _USUAL_FOLDERS.get(os.path.basename(folder))

    def _personal_agent(self, folder: str) -> str | None:
        own = _AGENTS_OWN & Files(folder, self.owner).children().keys()
        return self._agent_at(folder) if own or folder in self.agent_folders else None

    def _of_agent(self, folder: str, agent: str) -> Iterator[Target]:
        files = Files(folder, self.owner)
        loaded = agent_named(agent).instructions
        rules_folder = posixpath.basename(loaded.rules or "")
        rules = filter(is_markdown, files.walk(rules_folder)) if rules_folder in loaded.in_folder else ()
        yield from self._instructions(folder, [*(name for name in files.children() if name in LOADED_BY), *rules])
        if not (memory := _MEMORIES.get(agent)):
            return
        names = []
        for pattern in memory.folders:
            top, star, rest = pattern.partition("/*/")
            names += [f"{top}/{project}/{rest}" for project in files.children(top)] if star else [pattern]
        for name in (*names, *self._moved(agent)):
            if any(map(is_markdown, files.children(name))):
                yield Target(memory.kind, files.path(name))

    def _nested(self, files: Files, names: Sequence[str]) -> Iterator[Target]:
        folders = {posixpath.dirname(name) for name in names if posixpath.basename(name) in (INDEX, self.settings.file)}
        for folder in sorted(folders):
            inside_another = any(str(parent) in folders for parent in Path(folder).parents)
            if not inside_another and (kind := self.kind_of(files.path(folder))):
                yield Target(kind, files.path(folder))

    def _instructions(self, folder: str, names: Sequence[str]) -> list[Target]:
        if not names:
            return []
        budgets = []
        for agent in AGENTS.values():
            if budget := agent.instructions.budget:
                chosen = (each for each in self._values(agent.name, budget.setting) if isinstance(each, int))
                budgets.append((agent.name, next(chosen, budget.default)))
        personal = bool(self._personal_agent(folder))
        return [Target("instructions", folder, tuple(names), personal, self.home, tuple(budgets))]

    def _moved(self, agent: str) -> list[str]:
        """The folders to which its settings move the agent's memory."""
        setting = _MEMORIES[agent].moved_by
        values = self._values(agent, setting) if setting else ()
        paths = (each.removeprefix("~/") for each in values if isinstance(each, str) and "\0" not in each)
        return [os.path.normpath(os.path.join(self.home or "/", path)) for path in paths]

    def _values(self, agent: str, setting: Setting) -> Iterator[object]:
        parse = tomllib.loads if setting.file.endswith(".toml") else json.loads
        for folder in (folder for folder, owner in self.agent_folders.items() if owner == agent):
            try:
                yield parse(decode(Files(folder, self.owner).read(setting.file)))[setting.key]
            except (OSError, ValueError, LookupError, TypeError, RecursionError):
                continue  # the agent cannot have read such a setting either


def _reads_like_an_index(files: Files) -> bool:
    """Whether a folder looks like a copy of an agent's memory: an undated index, and its name or its topic files."""
    index = files.note(INDEX)
    if not index or any(leading_date(item.text) for item in index.items()):
        return False
    topics = (files.note(name) for name in list(filter(is_markdown, files.children()))[:20])
    return os.path.basename(files.root) == "memory" or any(
        note and note.values("name") and note.values("description") for note in topics
    )
