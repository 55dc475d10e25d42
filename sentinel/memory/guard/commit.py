"""A commit that is about to be made, with the history against which it is judged."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, cached_property

from sentinel.agents.loading import FILE_NAMES
from sentinel.config.memory import MemorySettings
from sentinel.memory.entries import MAX_BYTES, Entry, fold, is_archive, split, unreadable
from sentinel.memory.guard import reasons
from sentinel.memory.guard.repository import Change, Repository, Tree
from sentinel.model.text import text_of

MAX_COMMITS = 500
_LFS_POINTER = "version https://git-lfs"


@dataclass(frozen=True)
class Refusal:
    file: str  # for notes, their vault's folder, ending in a slash
    message: str
    examples: tuple[str, ...]


class Commit:
    def __init__(
        self, repository: Repository, changes: Sequence[Change], baseline: str | None, settings: MemorySettings
    ) -> None:
        self.changes, self.settings = changes, settings
        self._repository, self._baseline = repository, baseline
        self.entries = cache(self._entries)

    @cached_property
    def before(self) -> Tree:
        return self._repository.committed()

    @cached_property
    def after(self) -> Tree:
        merged = self.before | {change.path: change.new for change in self.changes}
        return {path: blob for path, blob in merged.items() if blob}

    def text(self, blob: str | None) -> str:
        return self._repository.text(blob)

    def encoding_fault(self, path: str) -> str:
        """Returns a remark for a refusal if the file is not valid text, since converting it may look like a loss."""
        for side, tree in (("staged", self.after), ("committed", self.before)):
            raw = self._repository.content(tree.get(path))
            if len(raw) < MAX_BYTES and (fault := unreadable(raw)):
                return f"; the {side} file {fault[1]}"
        return ""

    def earlier(self, file: str) -> Iterator[list[Change]]:
        """Yields earlier commits' changes, newest first, back to the file's last reason or to the baseline."""
        for changes in self._history:
            if text_of(file) in reasons.excused(self._repository, changes):
                return
            yield changes

    def is_memory(self, path: str) -> bool:
        return f"/{path}".endswith(f"/{self.settings.file}") and not is_trash(path)

    def is_guarded(self, path: str) -> bool:
        name, stem = posixpath.basename(path), posixpath.splitext(posixpath.basename(self.settings.file))[0]
        return not is_trash(path) and (
            self.is_memory(path)
            or name in FILE_NAMES
            or (fold(name).startswith(fold(stem)) and is_archive(name, self.settings))
            or any(fnmatchcase(fold(each), fold(pattern)) for pattern in self.settings.guarded for each in (path, name))
        )

    def is_in(self, path: str, vault: str, folder: str) -> bool:
        return fold(path).startswith(fold(posixpath.normpath(posixpath.join(vault, folder))) + "/")

    def archives(self, folder: str, tree: Tree) -> list[str]:
        below = (path for path in tree if path.startswith(prefix(folder)) and not is_trash(path))
        return [path for path in below if is_archive(path.removeprefix(prefix(folder)), self.settings)]

    @cached_property
    def _history(self) -> list[list[Change]]:
        others = [f":(literal){path}" for path in self.before if self.is_guarded(path) and not path.endswith(".md")]
        return self._repository.history(self._baseline, [":(icase)*.md", reasons.RECORD, *others], MAX_COMMITS)

    def _entries(self, blob: str | None) -> list[Entry]:
        """An encrypted file, or a pointer to one kept elsewhere, has no entries that could be compared."""
        text = self.text(blob)
        return [] if text.startswith((_LFS_POINTER, "\0GITCRYPT")) else split(text)


def prefix(folder: str) -> str:
    return f"{folder}/" if folder else ""


def is_trash(path: str) -> bool:
    return not {".trash", "node_modules"}.isdisjoint(path.lower().split("/"))
