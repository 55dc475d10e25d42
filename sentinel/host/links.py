"""Knows a sensitive file under its other names. People link their dotfiles, and a thief may link to a key."""

import os
import stat
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from glob import escape, iglob
from itertools import islice

from msgspec.structs import replace

from sentinel.model.host import Access
from sentinel.model.sensitive_paths import CREDENTIAL_NAMES, CREDENTIALS, is_secret, sensitivity
from sentinel.model.text import path_of, text_of

MAX_SECRETS = 128
_MAX_LISTED = 512  # for one pattern
_MAY_BE_LINKS = (".*", ".ssh/*", ".config/*", ".config/*/config.*", ".*/settings*.json", ".*/config.toml")
_ENV_FILES = (".env", ".env.local", ".env.production")
_OWN_VIEW = ("/proc/", "/dev/")  # these mean something else to each process


class Links:
    def __init__(self, uid: int) -> None:
        self.secrets: dict[int, str] = {}  # the user's own, by inode
        # A change to any of these is always reported by name.
        self.spared: set[int] = set()  # the inodes of what the home's links lead to, and of the watched paths
        self.settings_names: Collection[str] = ()  # of agents' settings that lie in no hidden folder
        self._uid, self._home = uid, ""
        self._linked: dict[str, str] = {}  # links in the home, by where they lead
        self._real = lru_cache(4096)(os.path.realpath)

    def look(self, home: str, watched: Sequence[str]) -> None:
        """Finds the secret files and the links in the home, and the env files beside the `watched` paths."""
        self._home = home
        self._real.cache_clear()
        patterns = [*(each.replace("*", "**") for each in CREDENTIALS), *(f".*/{name}" for name in CREDENTIAL_NAMES)]
        in_projects = [f"{folder}/{name}" for folder in {*map(os.path.dirname, watched)} for name in _ENV_FILES]
        secrets = {}
        for path in (*_matches(home, patterns), *in_projects):
            with suppress(OSError, ValueError):  # most do not exist
                status = os.stat(path)
                if stat.S_ISREG(status.st_mode) and status.st_uid == self._uid and is_secret(path, home):
                    secrets[status.st_ino] = path
        self.secrets = dict(islice(secrets.items(), MAX_SECRETS))
        links = filter(os.path.islink, _matches(home, _MAY_BE_LINKS))
        self._linked = {text_of(os.path.realpath(link)): text_of(link) for link in links}
        self.spared = set(_inodes(*map(path_of, self._linked), *watched))

    def resolved(self, name: str, *, follow: bool = False) -> str:
        """Resolves the links in a process's path, as they are now. The last name is followed only with `follow`."""
        if not name.startswith("/") or name.startswith(_OWN_VIEW):
            return name
        folder, leaf = os.path.split(path_of(name).rstrip("/"))
        with suppress(OSError, ValueError):  # a link went meanwhile
            path = os.path.join(self._real(folder), leaf)
            return text_of(os.path.realpath(path) if follow and os.path.islink(path) else os.path.normpath(path))
        return name

    def with_alias(self, access: Access, inode: int = 0) -> Access:
        alias = self._secret_name(access.target, inode) if inode in self.secrets else None
        if alias is None and self._linked:
            alias = self._name_through_link(access.target)
        return replace(access, alias=alias) if alias and alias != access.target else access

    def _name_through_link(self, path: str) -> str | None:
        """Deep in a linked folder only sensitive files get a second name, since it may be a cache on another disk."""
        linked = path
        while linked and linked not in self._linked:
            linked = linked.rpartition("/")[0]
        if not linked:
            return None
        below = path[len(linked) :]
        alias = self._linked[linked] + below
        return alias if below.count("/") < 2 or sensitivity(alias, self._home) else None

    def _secret_name(self, path: str, inode: int) -> str | None:
        """Returns the secret's path if it still has this inode on this file system, since numbers are reused."""
        with suppress(OSError, ValueError):  # it is gone, so its number proves nothing
            status = os.stat(self.secrets[inode])
            if (status.st_ino, status.st_dev) == (inode, os.stat(os.path.dirname(path_of(path))).st_dev):
                return text_of(self.secrets[inode])
        return None


def _inodes(*paths: str) -> Iterator[int]:
    for path in paths:
        with suppress(OSError, ValueError):  # it is not there yet
            yield os.stat(path).st_ino


def _matches(home: str, patterns: Sequence[str]) -> Iterator[str]:
    for pattern in patterns if home else ():
        yield from islice(iglob(f"{escape(home)}/{pattern}", recursive=True), _MAX_LISTED)
