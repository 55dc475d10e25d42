"""Puts a sealed version of a memory file back, or undoes one change. What it replaces is never lost."""

import itertools
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Protocol

from sentinel.memory import entries, home_files
from sentinel.memory.history import diff
from sentinel.memory.records import Item, Places, VersionView
from sentinel.model.errors import SentinelError
from sentinel.model.text import path_of
from sentinel.system.accounts import as_user

_RECENT = 20  # versions among which the present content is looked for


@dataclass(frozen=True)
class Rewrite:
    """A write that was worked out and has yet to be made."""

    path: Path
    now: bytes | None
    wanted: bytes | None
    is_sealed: bool  # `now` is in the store
    owner: int

    def apply(self) -> Path | None:
        """Makes the write. Returns the path of a backup of the replaced content, if the store lacks that content."""
        kept = None
        with as_user(self.owner):
            if home_files.read(self.path) != self.now:
                raise SentinelError(f"{self.path} has changed meanwhile. Try again.")
            if self.now and not self.is_sealed and self.now != self.wanted:
                names = (self.path.with_name(f"{self.path.name}.{number}~") for number in itertools.count(1))
                home_files.write(kept := next(name for name in names if not os.path.lexists(name)), self.now)
            if self.wanted is None:
                self.path.unlink(missing_ok=True)
            elif self.wanted != self.now:
                home_files.write(self.path, self.wanted)
        return kept


class SealedVersions(Protocol):
    def history(self, path: str, limit: int | None = None) -> list[VersionView]:
        """Returns the versions of a file, or of all files in a folder, newest first."""

    def numbered(self, number: int) -> VersionView: ...

    def content(self, number: int) -> bytes: ...


class Restorer:
    def __init__(self, sealed: SealedVersions, places: Places) -> None:
        self._sealed, self._places = sealed, places

    def choose(self, path: str) -> list[tuple[VersionView, list[VersionView]]]:
        """Picks what to restore, with its history: a file's last different version, or a folder's deleted files."""
        histories: dict[str, list[VersionView]] = {}
        for version in self._sealed.history(path):
            histories.setdefault(version.path, []).append(version)
        if not histories:
            raise SentinelError(f"No version of {path} is sealed. See: sentinel memory log")
        chosen = []
        for name, history in histories.items():
            now = self._present(self._place(history[0]))
            if now is None or os.path.join(self._places.home, name) == path:
                others = (
                    each for each in history if each.bytes and each.review != "reverted" and each.digest != _digest(now)
                )
                chosen += [(version, history) for version in itertools.islice(others, 1)]
        if not chosen:
            raise SentinelError(f"There is nothing to bring back to {path}. Name a version from: sentinel memory log")
        return chosen

    def saved(self, version: VersionView) -> bytes:
        if version.what == "deleted":
            raise SentinelError(f"Version {version.id} is the deletion of {version.path}. Name the one before it.")
        return self._sealed.content(version.id)

    def restore(
        self, version: VersionView, history: list[VersionView] | None = None, *, with_rejected: bool = False
    ) -> Rewrite:
        def wanted(now: bytes | None) -> bytes:
            content = self.saved(version)
            return content if with_rejected else _without(content, version.rejected, now or b"", version.path)

        return self._rewrite(version, wanted, history)

    def revert(self, item: Item) -> Rewrite:
        assert item.after is not None
        if not item.before_known:
            raise SentinelError(
                f"Sentinel first saw {item.path} after this change, and cannot know what it held before."
                " Edit the file yourself, then keep the change."
            )
        version = self._sealed.numbered(item.after)
        before = None if item.before is None else self._sealed.content(item.before)
        after = None if version.what == "deleted" else self._sealed.content(item.after)

        def undo(now: bytes | None) -> bytes | None:
            if now in (after, before):
                return before
            if now is None and before is not None:
                return None  # deleted since, which is a change of its own
            if (undone := diff.undone(before or b"", after or b"", now or b"", version.path)) is None:
                raise SentinelError(
                    f"The lines that this change wrote to {item.path} were edited since. Revert the later change first,"
                    " or bring a version back with: sentinel memory restore"
                )
            return undone

        return self._rewrite(version, undo)

    def _rewrite(
        self,
        version: VersionView,
        change: Callable[[bytes | None], bytes | None],
        history: list[VersionView] | None = None,
    ) -> Rewrite:
        now = self._present(path := self._place(version))
        recent = history or self._sealed.history(version.path, _RECENT)
        is_sealed = any(each.digest == _digest(now) for each in recent)
        return Rewrite(path, now, change(now), is_sealed, self._places.owner)

    def _place(self, version: VersionView) -> Path:
        """Returns the path to write. A link is followed only if its target is the same as when it was sealed."""
        path = Path(path_of(self._places.home), path_of(version.path))
        return path.resolve() if version.target and os.path.realpath(path) == path_of(version.target) else path

    def _present(self, path: Path) -> bytes | None:
        with as_user(self._places.owner):
            return home_files.read(path)


def _without(content: bytes, rejected: tuple[str, ...], now: bytes, name: str) -> bytes:
    """Removes the rejected lines from a version, except those that someone has since put back in the file."""
    if not (unwanted := set(rejected) - {line.strip() for line in entries.decode(now).split("\n")}):
        return content
    if entries.unreadable(content):
        raise SentinelError(
            f"That version of {name} holds rejected lines, and is not text. Use --to FILE, and edit it."
        )
    lines = re.findall(r"[^\r\n]*(?:\r\n?|\n|\Z)", home_files.editable(content, name))
    return home_files.encoded_like(content, "".join(line for line in lines if line.strip() not in unwanted))


def _digest(content: bytes | None) -> str | None:
    return None if content is None else sha256(content).hexdigest()
