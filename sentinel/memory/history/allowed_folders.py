"""Which folders may be sealed as projects or vaults, and how the mirror is to treat the files in them.

A project is named by a transcript, so by the agent, and perhaps on another machine. It must be the watched user's,
and unless the home is their own on this machine, it and every link in it must stay inside that home.
"""

import os
import stat
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from sentinel.agents import instructions
from sentinel.agents.registry import agent_named
from sentinel.config.paths import ExcludedFolders
from sentinel.mirror.roots import Handling, Root, is_within
from sentinel.model.memory import GLOBAL, PROJECT, VAULT
from sentinel.model.text import path_of, text_of

MAX_IMPORTS = 100  # each may cost a thread
MAX_PATH = 512  # the names of all that the sensor follows have to fit one message


@dataclass(frozen=True)
class AllowedFolders:
    home: str
    owner: int
    anywhere: bool
    excluded: tuple[str, ...] = ()

    @cached_property
    def _excluded(self) -> ExcludedFolders:
        return ExcludedFolders(self.excluded)

    def folder_of(self, base: str) -> str:
        return os.path.normpath(os.path.join(self.home, path_of(base)))

    def base_of(self, folder: str) -> str:
        return "" if folder == self.home else text_of(folder.removeprefix(self.home.rstrip("/") + "/"))

    def owns(self, folder: str) -> bool:
        """Whether it is a folder of the watched user's, by a name with no link in it."""
        try:
            status = os.lstat(folder)
            return stat.S_ISDIR(status.st_mode) and status.st_uid == self.owner and os.path.realpath(folder) == folder
        except (OSError, ValueError):
            return False

    def allows(self, folder: str) -> bool:
        """Whether the folder may be watched. The home may not, since it is already a root of its own."""
        inside = is_within(folder, self.home.rstrip("/"))
        hidden = self._excluded.holds(folder)
        fits = len(os.fsencode(folder)) <= MAX_PATH and not is_within(self.home, folder.rstrip("/"))
        return (inside or self.anywhere) and fits and not hidden

    def is_project(self, folder: str) -> bool:
        return self.allows(folder) and self.owns(folder)

    def project(self, base: str) -> Root:
        return self._root(PROJECT, base, instructions.IN_PROJECT, self.home)

    def personal(self, base: str, names: tuple[str, ...]) -> Root:
        folder = self.folder_of(base)
        return self._root(GLOBAL, base, names, self.home if is_within(folder, self.home) else folder)

    def imported(self, holder: str, base: str, name: str) -> Root:
        root = self.personal(base, (name,)) if holder == GLOBAL else self._root(PROJECT, base, (name,), self.home)

        def handling(name: str) -> Handling | None:
            # The agent can write an import, so a link must not bring a key or a token into the store.
            is_note = os.path.realpath(root.path_of(name)).lower().endswith(".md")
            return root.handling(name) if is_note else None

        return replace(root, handling=handling)

    def vault(self, base: str, main: str) -> Root:
        """Returns the root for a vault. A user of this machine named it, so it may lie outside the home."""
        folder = self.folder_of(base)
        stays = self._confined(folder, self.home if is_within(folder, self.home) else folder)

        def reaches(name: str) -> bool:
            hidden = any(part.startswith(".") or part in instructions.NOT_ENTERED for part in name.split("/"))
            return not hidden and stays(name)

        def handling(name: str) -> Handling | None:
            # A note is followed across a rename. The memory file is loaded by its name, so there a rename is a loss.
            wanted = name.lower().endswith((".md", ".markdown")) or name == main
            # An agent can ask for a watch, and must not bring a key or a token into the store through a link.
            real = os.path.realpath(path) if wanted and os.path.islink(path := f"{folder}/{name}") else name
            is_note = real.lower().endswith((".md", ".markdown")) or os.path.basename(real) == os.path.basename(name)
            return _handling((base, name == main)) if wanted and is_note and reaches(name) else None

        return Root(VAULT, base, folder, ("",), handling, reaches=reaches)

    def _root(self, holder: str, base: str, tops: tuple[str, ...], bounds: str) -> Root:
        folder, place = self.folder_of(base), agent_named(holder).place
        stays, below = self._confined(folder, bounds), tuple(f"{top}/" for top in tops)
        above = {"", *(top.rsplit("/", up)[0] for top in tops for up in range(1, top.count("/") + 1))} - set(tops)

        def is_below_a_top(name: str) -> bool:
            return f"{name}/".startswith(below) and instructions.NOT_ENTERED.isdisjoint(name.split("/"))

        def reaches(name: str) -> bool:
            return (name in above or is_below_a_top(name)) and stays(name)

        def handling(name: str) -> Handling | None:
            return _handling((base, name)) if is_below_a_top(name) and place(text_of(name)) and stays(name) else None

        return Root(holder, base, folder, ("",), handling, reaches=reaches, only=tops)

    def _confined(self, folder: str, bounds: str) -> Callable[[str], bool]:
        """Returns a test of whether a name stays within `bounds` and outside the excluded projects."""
        bounds = os.path.realpath(bounds).rstrip("/")

        def stays(name: str) -> bool:
            path = f"{folder}/{name}"
            return (self.anywhere or is_within(os.path.realpath(path), bounds)) and not self._excluded.holds(path)

        return stays


def _handling(kin: object) -> Handling:
    return Handling(kin, precious=False, linkable=True, screened=False, whole=True)
