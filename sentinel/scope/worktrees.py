"""Finds the git worktrees of excluded projects that lie outside them, as some agents' apps make them.

An agent can write git's pointers too. So both must agree, and a folder in which a session was watched stays watched.
"""

import os
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from sentinel.config.paths import ExcludedFolders, subfolders, upwards
from sentinel.system.safe_files import read_owned

FILE_NAME = "worktrees"
_MAX_PATH = 4096


class Worktrees:
    """Tracks excluded projects' worktrees. Until `start`, it excludes none and only learns the watched folders."""

    def __init__(self, folders: ExcludedFolders, home: str, owner: int) -> None:
        self.excluded: dict[str, str] = {}  # the folders in which sessions began, each with its place in the project
        self.refused: set[str] = set()  # the worktrees that were watched first
        self._folders, self._home, self._owner = folders, home, owner
        self._watched: set[str] = set()
        self._around_watched: set[str] = set()  # those, with no links, and every folder above them
        self._file: Path | None = None
        self._saves = False
        self._remembered: set[bytes] = set()
        self._listed: tuple[float, dict[str, str]] = (0, {})  # with when it is stale

    def start(self, store: Path, *, saves: bool = True) -> None:
        """Only the mirror's instance `saves`, since it alone knows every folder that is watched."""
        self._file, self._saves = store / FILE_NAME, saves
        with suppress(FileNotFoundError):
            self._remembered = set(self._file.read_bytes().split())

    def excludes(self, folder: str, label: str | None = None) -> bool:
        """Whether a session's first folder is in an excluded worktree. `label` is an agent's own name for it."""
        if not self._folders or not _is_path(folder) or folder in self._watched:
            return False
        if folder not in self.excluded:
            original = self._original(folder)
            if original is None and not os.path.isdir(folder) and self.remembers(folder):
                original = ""
            if original is None:
                self._watched.add(folder)
                self._around_watched.update(upwards(os.path.realpath(folder)))
                return False
            self.excluded[folder] = original
            self._remember(folder, original)
        if label:
            self._remember(label, self.excluded[folder])
        return True

    def holds(self, path: str) -> bool:
        """Whether the path lies in a folder that was excluded as a worktree."""
        if not (self.excluded or self._remembered) or not _is_path(path):
            return False
        folders = upwards(os.path.normpath(path))
        return any(each in self.excluded or (each not in self._watched and self.remembers(each)) for each in folders)

    def would_exclude(self, path: str) -> bool:
        """Like `holds`, but also true in a worktree in which no session has begun yet."""
        return self.holds(path) or (_is_path(path) and self._original(path) is not None)

    def excludes_work(self, path: str) -> bool:
        """Like `would_exclude`, and remembers the worktree, since the records of that work will outlast it."""
        if self.holds(path):
            return True
        if not _is_path(path) or (original := self._original(path)) is None:
            return False
        for folder, same in zip(upwards(os.path.realpath(path)), upwards(original), strict=False):
            if os.path.lexists(f"{folder}/.git") or not self._folders.holds(os.path.dirname(same)):
                self._remember(folder, same)
                break
        return True

    def listed(self) -> dict[str, str]:
        """The worktrees that the excluded repositories list, each with its repository. Git lists a deleted one too."""
        if time.monotonic() >= self._listed[0] and self._folders.patterns:
            began, found = time.monotonic(), {}
            for project in self._folders.matches:
                for own in (*subfolders(f"{project}/.git/worktrees"), *subfolders(f"{project}/worktrees")):
                    if (pointer := self._pointer(f"{own}/gitdir")) and pointer.endswith("/.git"):
                        found[pointer.removesuffix("/.git")] = project
            self._listed = time.monotonic() + 50 * (time.monotonic() - began), found
        return self._listed[1]

    def remembers(self, name: str) -> bool:
        """Whether this folder or label was saved as excluded. A worktree is soon removed, but its sessions stay."""
        return any(_digest(setting, name) in self._remembered for setting in self._folders.paths)

    def _remember(self, name: str, original: str) -> None:
        """Saves a hash of the name with the excluding setting, so that it lapses when that setting is removed."""
        if not original or not self._file or not self._saves or self.remembers(name):
            return
        new = {_digest(path, name) for path in self._folders.paths if ExcludedFolders([path]).holds(original)}
        self._remembered |= new
        with suppress(OSError), self._file.open("ab") as file:  # on a full disk, the next start tries again
            file.write(b"".join(b"\n" + each for each in new))

    def _original(self, folder: str) -> str | None:
        """The excluded folder of which this one is a copy in a worktree."""
        folder = os.path.realpath(folder)
        if not os.path.lexists(folder) and (original := self._of_deleted(folder)):
            return original
        top = next((each for each in upwards(folder) if os.path.lexists(f"{each}/.git")), None)
        if not top or not (own := self._pointer(f"{top}/.git", "gitdir: ")):
            return None
        common, kind = os.path.split(os.path.dirname(own))
        original = common.removesuffix("/.git") + folder.removeprefix(top)
        if kind != "worktrees" or self._pointer(f"{own}/gitdir") != f"{top}/.git" or not self._folders.holds(original):
            return None
        projects_above = (each for each in upwards(top) if each != self._home and os.path.lexists(f"{each}/.git"))
        # Where only a part of a repository is excluded, sessions in its other parts say nothing of that one.
        scope = top if self._folders.holds(common) else folder
        is_in_watched = scope == top and not self._watched.isdisjoint(projects_above)
        if not self._file or scope in self._around_watched or is_in_watched:
            self.refused.add(top)
            return None
        return original

    def _of_deleted(self, folder: str) -> str | None:
        """Like `_original`, for a worktree that was deleted without telling git."""
        listed = self.listed()
        top = next((each for each in upwards(folder) if each in listed), None)
        if not top or os.path.lexists(top) or not self._file or top in self._around_watched:
            return None
        return listed[top] + folder.removeprefix(top)

    def _pointer(self, path: str, prefix: str = "") -> str | None:
        text = os.fsdecode(read_owned(path, self._owner, _MAX_PATH)).rstrip("\r\n")
        if not text.startswith(prefix) or not text or "\0" in text:
            return None
        return os.path.realpath(os.path.join(os.path.dirname(path), text.removeprefix(prefix)))


def _is_path(text: str) -> bool:
    return text.startswith("/") and "\0" not in text and len(text) < _MAX_PATH


def _digest(setting: str, name: str) -> bytes:
    return sha256(os.fsencode(f"{setting}\0{name}")).hexdigest().encode()
