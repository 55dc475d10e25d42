"""Makes many paths into a few, so that a package install is a few rows."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable

from msgspec.structs import replace

from sentinel.host.live import Gap
from sentinel.model.clock import MINUTE
from sentinel.model.host import Access, HostEvent
from sentinel.model.sensitive_paths import CREDENTIALS, sensitivity

NAMED_FILES = 256  # ordinary ones, for each call in a minute

_BULK = re.compile(r"/(node_modules|site-packages|__pycache__|\.git/objects|\.npm|\.cache|\.cargo/registry)(?=/)")
_CACHED_LOGINS = tuple(f"/{path}" for path in CREDENTIALS if _BULK.search(f"/{path}"))
_TELLING = re.compile(r"/(\.[^/]*|(\.(?!git/)[^/]*|bin|hooks|fish|conf\.d|profile\.d|environment\.d)/[^/]*)$")


def stands_out(path: str, home: str = "") -> bool:
    """Whether a change to this path is always shown by name, as for start-up files, settings and hidden files."""
    return not bulk_folder(path) and bool(_TELLING.search(path) or sensitivity(path, home))


def bulk_folder(path: str) -> str | None:
    """The folder of packages or cached files that holds the path. Nobody wants its files one by one."""
    found = _BULK.search(path)
    return path[: found.end()] if found and not path.endswith(_CACHED_LOGINS) else None


class BurstFolding:
    """Folds, in the sensor, the writes and deletions that the daemon would give as folders anyway.

    A package install makes thousands a second, and carrying each one to the daemon would slow the install down.
    """

    def __init__(self) -> None:
        self._named: defaultdict[int, set[str]] = defaultdict(set)  # by pid
        self._since = 0

    def fold(
        self, items: Iterable[HostEvent | Gap], home: str, is_needed: Callable[[str], bool]
    ) -> list[HostEvent | Gap]:
        """Replaces each burst of accesses with one event for its folder, in the place of the burst's first."""
        kept: list[HostEvent | Gap] = []
        folders: dict[tuple[int, str, str], tuple[int, Access, set[str]]] = {}
        for item in items:
            if not (isinstance(item, Access) and (folder := self._folder(item, home)) and not is_needed(item.target)):
                kept.append(item)
                continue
            if (key := (item.pid, item.action, folder)) not in folders:
                folders[key] = len(kept), item, set()
                kept.append(item)
            folders[key][2].add(item.target)
        for (_, _, folder), (place, first, files) in folders.items():
            kept[place] = replace(first, target=folder, files=len(files)) if len(files) > 1 else first
        return kept

    def _folder(self, access: Access, home: str) -> str | None:
        if access.action not in ("write", "delete") or access.files or access.alias:
            return None
        if folder := bulk_folder(access.target):
            return folder
        if abs(access.time - self._since) > MINUTE:
            self._since = access.time
            self._named.clear()
        named = self._named[access.pid]
        if len(named) < 2 * NAMED_FILES:  # some of them stand out, and the daemon counts those apart
            named.add(access.target)
        return None if access.target in named or stands_out(access.target, home) else access.target.rpartition("/")[0]


def folded(paths: Collection[str], limit: int) -> dict[str, str]:
    """What each path is shown as: itself, or the deepest folder above it that leaves at most `limit` in all."""
    names = {path: path.split("/") for path in paths}
    shallow, deep = 1, max(map(len, names.values()), default=1)
    while shallow < deep:
        depth = (shallow + deep + 1) // 2
        fits = len({tuple(each[:depth]) for each in names.values()}) <= limit
        shallow, deep = (depth, deep) if fits else (shallow, depth - 1)
    tops = {path: "/".join(each[:shallow]) or "/" for path, each in names.items()}
    members = Counter(tops.values())
    return {path: top if members[top] > 1 else path for path, top in tops.items()}
