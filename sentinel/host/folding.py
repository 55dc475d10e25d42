"""Makes many paths into a few, so that a package install is a few rows."""

import re
from collections import Counter
from collections.abc import Collection

from sentinel.model.sensitive_paths import sensitivity

_BULK = re.compile(r"/(node_modules|site-packages|__pycache__|\.git/objects|\.npm|\.cache|\.cargo/registry)(?=/)")
_TELLING = re.compile(r"/(\.[^/]*|(\.(?!git/)[^/]*|bin|hooks|fish|conf\.d|profile\.d|environment\.d)/[^/]*)$")


def stands_out(path: str, home: str = "") -> bool:
    """Whether a change to it is always shown by name. Start-up files and settings are hidden, or in such a folder."""
    return not bulk_folder(path) and bool(_TELLING.search(path) or sensitivity(path, home))


def bulk_folder(path: str) -> str | None:
    """The folder of packages or cached files that holds the path. Nobody wants its files one by one."""
    found = _BULK.search(path)
    return path[: found.end()] if found else None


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
