"""The folders that `excluded_projects` stands for, by every name that leads to them."""

import os
import time
from collections.abc import Sequence

from sentinel.config.paths import Pattern, folded, parts_of

_HOMES = ("/home/*", "/Users/*", "/var/home/*", "/root")
_FRESH_SECONDS = 0.1


def with_former_homes(paths: Sequence[str], home: str) -> tuple[str, ...]:
    """The records in a copy of a home name its folders by where the home lay when it was in use."""
    inside = [path.removeprefix(home) for path in paths if f"{path}/".startswith(f"{home}/")]
    return (*paths, *(former + rest for rest in inside for former in _HOMES))


class ExcludedFolders:
    def __init__(self, paths: Sequence[str] = ()) -> None:
        self.paths = tuple(paths)
        self._patterns: list[Pattern] = []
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
            self._patterns = [*typed, *resolved, *linked]
            self._stale = time.monotonic() + max(_FRESH_SECONDS, 50 * (time.monotonic() - began))
        return self._patterns

    def holds(self, path: str, *, through_links: bool = True) -> bool:
        """Whether it is an excluded folder, or lies in one. It may be any text that an agent wrote."""
        if not self.paths or not path.startswith("/") or "\0" in path:
            return False
        parts = parts_of(folded(os.path.normpath(path)))
        if any(pattern.holds(parts) for pattern in self.patterns):
            return True
        try:
            return through_links and self.holds(os.path.realpath(path), through_links=False)
        except (OSError, ValueError, RecursionError):
            return False  # no file can have such a name
