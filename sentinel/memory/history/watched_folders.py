"""Keeps the mirror on the folders that hold memory: the user's own, each project's, and the watched vaults."""

import os
from collections.abc import Callable, Iterable, Sequence
from heapq import nlargest
from itertools import islice

import msgspec

from sentinel.agents import configuration, instructions
from sentinel.config import Settings
from sentinel.ledger.reader import Reader
from sentinel.memory.history.allowed_folders import MAX_IMPORTS, MAX_PATH, AllowedFolders
from sentinel.memory.history.vaults import WatchedVaults
from sentinel.mirror.follower import Mirror
from sentinel.mirror.roots import Root
from sentinel.model import clock
from sentinel.model.agent_settings import SettingsVersion, decode_settings_record
from sentinel.model.entries import Draft, Kind, draft
from sentinel.model.files import Location
from sentinel.model.findings import Severity
from sentinel.model.memory import GLOBAL, PROJECT, Imports, Policy, Projects, decode_memory_record
from sentinel.model.runs import Base
from sentinel.model.text import path_of
from sentinel.scope.plan import Plan

MAX_PROJECTS = 2000
_MAX_ATTENDED = 32  # each costs a few threads. The others are looked at with every rescan
_ATTENDED_TIME = 7 * clock.DAY
_TARGETS = 500
_RECORDS_AT_START = 2000


class WatchedFolders:
    def __init__(self, plan: Plan, settings: Settings, mirror: Mirror, ledger: Reader, held: Iterable[Base]) -> None:
        """`held` are the folders of the sealed files that are present."""
        self._requested = WatchedVaults()
        self.listeners: list[Callable[[], None]] = []  # told when `attended` has changed
        self._allowed = AllowedFolders(plan.home, plan.owner, plan.is_own_home, plan.folders.exclusions.projects)
        self._settings, self._mirror, self._ledger, self._many = settings, mirror, ledger, bool(plan.homes)
        self._home, self._bases = plan.home, list[Base]()
        self._held = {base.path for base in held if base.agent == PROJECT}
        self._projects: dict[Root, int] = {}  # when an agent last worked there
        self._by_base: dict[str, Root] = {}
        self._imports: list[Root] = []
        self._vaults: dict[str, Root] = {}
        self._targets: set[str] = set()
        self._scripts: set[str] = set()  # that hooks run
        self._told: list[str] = []
        self._watched: list[str] = []
        vault = settings.review.vault
        self._configured = self._allowed.base_of(plan.folders.single(vault)) if vault else None

    def start(self, bases: Iterable[Base]) -> list[Draft]:
        self._mirror.add_root(self._allowed.personal("", instructions.IN_HOME))
        for base in bases:
            self.add_base(base)
        entries = islice(self._ledger.of_kind(Kind.MEMORY, newest_first=True), _RECORDS_AT_START)
        records = [decode_memory_record(entry.body) for entry in entries if entry.body]
        self._add_projects(dict.fromkeys(sorted(self._held), 0))
        for record in records:
            if isinstance(record, Projects):
                self._add_projects(record.folders)
        sealed = islice(self._ledger.of_kind(Kind.SETTINGS, newest_first=True), _RECORDS_AT_START)
        self._add_scripts(entry.body for entry in sealed if entry.body)
        self._follow_vaults()
        settings = self._settings
        memory, unreviewed = msgspec.to_builtins(settings.memory), Severity(settings.review.unreviewed)
        return [draft(Kind.MEMORY, Policy(memory, unreviewed, self._allowed.anywhere, self._configured))]

    def add_base(self, base: Base) -> None:
        self._bases.append(base)
        if names := instructions.IN_AGENTS_FOLDER.get(base.agent):
            self._mirror.add_root(self._allowed.personal(base.path, names))

    def follow(self, concluded: Sequence[Draft]) -> None:
        """Starts to watch the worker's new projects, imports and scripts, and the targets of the mirror's links."""
        records = (decode_memory_record(each.body) for each in concluded if each.kind is Kind.MEMORY)
        found = [record for record in records if isinstance(record, Projects | Imports)]
        for record in found:
            if isinstance(record, Projects):
                self._add_projects(record.folders)
            else:
                self._add_imports(record.files)
        before, self._targets = self._targets, self._mirror.targets
        has_new_scripts = self._add_scripts(each.body for each in concluded if each.kind is Kind.SETTINGS)
        if found or has_new_scripts or before != self._targets:
            self._tell()

    def reread(self) -> None:
        """Follow the vaults that are watched now, after something was submitted or signed."""
        if self._follow_vaults():
            self._tell()

    def attended(self) -> list[Root]:
        """Returns the roots to watch live. The others are checked only at each rescan."""
        latest = nlargest(_MAX_ATTENDED, self._projects, key=self._projects.__getitem__)
        recent = {root.base for root in latest if self._projects[root] > clock.now() - _ATTENDED_TIME}
        return [root for root in self._mirror.roots if root.agent != PROJECT or root.base in recent]

    def sensed(self) -> list[str]:
        """Returns the paths whose writers the sensor should report, including the targets of linked dotfiles."""
        targets = sorted(path for path in self._targets if len(os.fsencode(path)) <= MAX_PATH)[:_TARGETS]
        return [*(root.path_of(name) for root in self.attended() for name in root.tops), *targets, *self.settings()]

    def settings(self) -> list[str]:
        """Where the agents' settings may be, on the machine and in the projects in use, and their hooks' scripts."""
        projects = [root.base for root in self.attended() if root.agent == PROJECT and root.base in self._by_base]
        found = configuration.files(self._home, self._bases, dict.fromkeys(projects), managed=True)
        return [
            os.path.join(self._home, path_of(path)) for path in (*(each.path for each in found), *sorted(self._scripts))
        ]

    def _add_scripts(self, bodies: Iterable[bytes]) -> bool:
        before = len(self._scripts)
        for record in map(decode_settings_record, bodies):
            if isinstance(record, SettingsVersion) and record.script and len(self._scripts) < _TARGETS:
                self._scripts.add(record.location.path)
        return len(self._scripts) > before

    def _add_projects(self, folders: dict[str, int]) -> None:
        for base, worked in folders.items():
            if base not in self._by_base and len(self._by_base) < MAX_PROJECTS and self._may_follow(base):
                self._by_base[base] = self._allowed.project(base)
                self._mirror.add_root(self._by_base[base])
            if root := self._by_base.get(base):
                self._projects[root] = max(worked, self._projects.get(root, 0))

    def _add_imports(self, files: Iterable[Location]) -> None:
        """Gives each imported file its own root, beside the root of the file that imports it."""
        for file in files:
            path = self._allowed.folder_of(file.path)
            is_followed = file.agent == GLOBAL or file.base in self._by_base
            if is_followed and len(self._imports) < MAX_IMPORTS and self._allowed.allows(path) and not self._has(path):
                self._imports.append(self._allowed.imported(file.agent, file.base, path_of(file.name)))
                self._mirror.add_root(self._imports[-1])

    def _has(self, path: str) -> bool:
        return any((name := root.name_of(path)) and root.handling(name) for root in self._mirror.roots)

    def _may_follow(self, base: str) -> bool:
        """Whether a project may be watched. A removed project with sealed files still is, so that its loss is seen."""
        folder = self._allowed.folder_of(base)
        return not self._many and self._allowed.allows(folder) and (base in self._held or self._allowed.owns(folder))

    def _follow_vaults(self) -> bool:
        self._requested.read(self._ledger)
        before, self._watched = self._watched, self._requested.watched(self._configured)
        for base in set(before) - set(self._watched):
            self._mirror.roots.remove(self._vaults[base])
        for base in (base for base in self._watched if base not in before):
            if root := self._vaults.get(base):
                self._mirror.roots.append(root)
                self._mirror.hint(root.folder, folder=True)
            else:
                self._vaults[base] = self._allowed.vault(base, self._settings.memory.file)
                self._mirror.add_root(self._vaults[base])
        return before != self._watched

    def _tell(self) -> None:
        before, self._told = self._told, self.sensed()
        for listener in self.listeners if before != self._told else ():
            listener()
