"""Decides whether a footprint's path or host is the one that somebody asks about."""

import posixpath
import re
from fnmatch import fnmatchcase

from sentinel.model.errors import SentinelError
from sentinel.model.sensitive_paths import from_home
from sentinel.shell import unparsed
from sentinel.shell.network import host_of

_LONGEST = 4096
_LONGEST_GLOB = 200
_GLOB = re.compile(r"[*?\[]")
_PORT = re.compile(r":[0-9]+$")
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


class WantedTarget:
    """A path with all below it, or a host with its subdomains and ports. A relative path matches in any folder."""

    def __init__(self, text: str, home: str) -> None:
        if not text.strip() or len(text) > _LONGEST:
            raise SentinelError(f"Give a path or a host, of at most {_LONGEST:,} characters.")
        self._home = home
        self._path = None if "://" in text else self._parts(posixpath.normpath(text))
        self._is_rooted = text.startswith(("/", "~"))
        self._host = None if self._is_rooted else host_of(text) if "://" in text else text.lower()
        self._host = (
            f"[{self._host}]" if self._host and re.fullmatch(r"[0-9a-f]*(:[0-9a-f]*){2,}", self._host) else self._host
        )
        name = self._path[-1] if self._path and "/" in text else _PORT.sub("", self._host or "")
        is_spelt = name not in ("~", *_LOOPBACK) and ":" not in name and not _GLOB.search(name)
        self._name = name.lower() if is_spelt else ""

    def may_be_in(self, command: str | None, *others: str | None) -> bool:
        """False only if a call with these texts cannot touch the target. This saves parsing the command."""
        text = unparsed.without_quotes(" ".join(filter(None, (command, *others)))).lower()
        return self._name in text or not command or unparsed.may_reach_unnamed(command)

    def is_host(self, target: str) -> bool:
        if not self._host:
            return False
        name, wanted = (_PORT.sub("", each) for each in (target.lower(), self._host))
        if (port := self._host[len(wanted) :]) and not (
            target.endswith(port) or (name == target and port in (":80", ":443"))
        ):
            return False
        return _is_like(name, wanted) or name.endswith(f".{wanted}") or {name, wanted} <= set(_LOOPBACK)

    def is_path(self, target: str, is_whole: bool) -> bool:
        """Whether a touched path matches. `is_whole` means that all in it was touched, if it is a folder."""
        if not (wanted := self._path):
            return False
        parts = self._parts(target)
        if not self._is_rooted:
            starts = range(len(parts) - len(wanted) + 1)
            return any(all(map(_is_like, parts[at:], wanted)) for at in starts)
        if "**" in parts:  # what `find` looks for
            at = parts.index("**")
            return all(map(_covers, parts[:at], wanted)) and (len(wanted) <= at or _covers(parts[-1], wanted[-1]))
        return (len(parts) >= len(wanted) or is_whole) and all(map(_covers, parts, wanted))

    def _parts(self, path: str) -> list[str]:
        return from_home(path.rstrip("/") + "/", self._home).split("/")[:-1]


def _is_like(name: str, pattern: str) -> bool:
    return name == pattern or (
        len(pattern) <= _LONGEST_GLOB and bool(_GLOB.search(pattern)) and fnmatchcase(name, pattern)
    )


def _covers(touched: str, wanted: str) -> bool:
    """Whether two parts of a path match. Either may be a glob, whose `*` does not match a leading dot."""
    return _is_like(touched, wanted) or (
        touched.startswith(".") == wanted.startswith(".") and _is_like(wanted, touched)
    )
