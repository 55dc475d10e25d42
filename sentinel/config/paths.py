"""What a path in the settings means: `~` and `$HOME`, wildcards, and every name that leads to an excluded folder."""

import os
import re
import time
import unicodedata
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice

from sentinel.system.platform import HERE

_HOME = re.compile(r"(~|\$HOME|\$\{HOME\})(/+|$)")
_WILDCARD = re.compile(r"[*?]|\[.+\]")
_ANY_DEPTH = "**"
_MAX_DEPTH = 8  # that `**` is searched to
_MAX_MATCHES = 10_000
_HOMES = ("/home/*", "/Users/*", "/var/home/*", "/root")
_FRESH_SECONDS = 0.1


def in_home(typed: str, home: str) -> str:
    """Returns the absolute form of a path from the settings. A relative path starts at the home."""
    below = typed[match.end() :] if (match := _HOME.match(typed)) else typed
    return "/" + os.path.normpath(os.path.join(home, below)).lstrip("/")


def names_home(typed: str) -> bool:
    return bool(_HOME.match(typed))


def own_file(typed: str) -> str:
    """The path of a file that belongs to whoever runs Sentinel."""
    return in_home(typed, os.path.expanduser("~")) if names_home(typed) else os.path.expanduser(typed)


def folded(name: str) -> str:
    """Normalises a name so that names which look the same compare equal. On macOS it also folds case."""
    name = unicodedata.normalize("NFC", name)
    return name.casefold() if HERE.ignores_case else name


def parts_of(path: str) -> list[str]:
    return [part for part in path.split("/") if part]


def upwards(path: str) -> list[str]:
    """Returns an absolute path and each folder above it, the nearest first."""
    parts = parts_of(path)
    return ["/" + "/".join(parts[:count]) for count in range(len(parts), -1, -1)]


class Pattern:
    """An absolute path that may hold wildcards. Where a folder of that very name exists, they are plain characters."""

    def __init__(self, path: str, *, literal: bool = False) -> None:
        self.path = path
        parts = parts_of(path)
        self.parts = [
            (folded(part), not literal and bool(_WILDCARD.search(part)) and not _exists(parts[:count]))
            for count, part in enumerate(parts, 1)
        ]
        fixed = next((count for count, (_, wild) in enumerate(self.parts) if wild), len(parts))
        self.is_wild = fixed < len(parts)
        self._fixed, self._rest = parts[:fixed], parts[fixed:]

    def holds(self, parts: Sequence[str], start: int = 0) -> bool:
        """Whether the path with these folded parts is a match, or lies in one."""
        for at, (own, wild) in enumerate(self.parts[start:]):
            if wild and own == _ANY_DEPTH:
                return any(self.holds(parts[skip:], start + at + 1) for skip in range(at, len(parts) + 1))
            if at == len(parts) or not _matches(parts[at], own, wild):
                return False
        return True

    def resolved(self) -> str:
        """Returns the pattern with the symbolic links before its first wildcard resolved."""
        return os.path.join(os.path.realpath("/" + "/".join(self._fixed)), *self._rest)

    def folders(self, *, deep: bool = True) -> list[str]:
        """Returns the folders that match now, as they are spelt on disk. `**` is searched only if `deep`."""
        if not self.is_wild and os.path.isdir(self.path):
            return [self.path]
        return list(dict.fromkeys(islice(self._below("/", 0, _MAX_DEPTH if deep else 0), _MAX_MATCHES)))

    def _below(self, folder: str, at: int, depth: int) -> Iterator[str]:
        if at == len(self.parts):
            yield folder
            return
        own, wild = self.parts[at]
        if wild and own == _ANY_DEPTH:
            yield from self._below(folder, at + 1, depth)
            for below in subfolders(folder) if depth else ():
                if not os.path.islink(below):
                    yield from self._below(below, at, depth - 1)
        elif not wild and os.path.isdir(exact := os.path.join(folder, own)):
            yield from self._below(exact, at + 1, depth)
        else:
            for below in subfolders(folder):
                if _matches(folded(os.path.basename(below)), own, wild):
                    yield from self._below(below, at + 1, depth)


def subfolders(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as listing:
            return sorted(entry.path for entry in listing if os.path.isdir(entry))
    except OSError:
        return []  # gone or closed, so nothing in it can be matched


def _matches(name: str, own: str, wild: bool) -> bool:
    return name == own or (wild and fnmatchcase(name, own))


def _exists(parts: Sequence[str]) -> bool:
    return os.path.lexists("/" + "/".join(parts))


def with_former_homes(paths: Sequence[str], home: str) -> tuple[str, ...]:
    """Adds each path as it would be in the usual homes, since a copied home's records name its former place."""
    inside = [path.removeprefix(home) for path in paths if f"{path}/".startswith(f"{home}/")]
    return (*paths, *(former + rest for rest in inside for former in _HOMES))


class ExcludedFolders:
    def __init__(self, paths: Sequence[str] = ()) -> None:
        self.paths = tuple(paths)
        self._patterns: list[Pattern] = []
        self.matches: list[str] = []  # the folders that matched when `patterns` was last asked for
        self._stale = 0.0

    def __bool__(self) -> bool:
        return bool(self.paths)

    @property
    def patterns(self) -> list[Pattern]:
        """The paths as typed, and where links in them lead at present."""
        if time.monotonic() >= self._stale:
            began, typed = time.monotonic(), [Pattern(path) for path in self.paths]
            resolved = [Pattern(path) for each in typed if (path := each.resolved()) != each.path]
            found = [folder for each in typed for folder in each.folders(deep=False)]
            linked = [Pattern(real, literal=True) for folder in found if (real := os.path.realpath(folder)) != folder]
            self._patterns, self.matches = [*typed, *resolved, *linked], found
            self._stale = time.monotonic() + max(_FRESH_SECONDS, 50 * (time.monotonic() - began))
        return self._patterns

    def holds(self, path: str, *, through_links: bool = True) -> bool:
        """Whether the path is an excluded folder or lies in one. The path may be any text that an agent wrote."""
        if not self.paths or not path.startswith("/") or "\0" in path:
            return False
        parts = parts_of(folded(os.path.normpath(path)))
        if any(pattern.holds(parts) for pattern in self.patterns):
            return True
        try:
            return through_links and self.holds(os.path.realpath(path), through_links=False)
        except (OSError, ValueError, RecursionError):
            return False  # no file can have such a name
