"""Says what a path in a command means, from its text alone: the file may be long gone, or on another machine."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from sentinel.agents.base import Agent, Role
from sentinel.agents.configuration import NAMES, is_settings
from sentinel.agents.listed.rows import Listed
from sentinel.agents.registry import AGENTS, agent_named
from sentinel.model.runs import Base
from sentinel.model.sensitive_paths import secret_within, sensitivity
from sentinel.shell import Link, Paths, Reading

_ANY_HOME = re.compile(r"/(root|(home|Users|var/home)/[^/]+)(?=/)")
_SAME_PATH = re.compile(r"^/+(proc/[^/]+/root/+)?")
_SESSION_ID = re.compile(r"[0-9a-f]{3}[0-9]|[0-9][0-9a-f]{3}")
_SESSION_NAMES = {name for agent in AGENTS.values() for name in agent.session_names}
_UNCERTAIN = re.compile(r"[*?\[$]")
_LONGEST_GLOB = 64
_SENTINEL = re.compile(
    r"(~/(\.local/share|\.local/state|\.config|Library/Application Support)|/etc|/opt|/var/lib|/var/db|(/var)?/run)"
    r"/sentinel(-alerts)?(/|\*|$)|.*/Launch(Agents|Daemons)/(session-)?sentinel\b"
    r"|(~/\.config|~/\.local/share|\$[^/]*|/etc|/run|(/usr(/local)?)?/lib)/systemd/(user|system)/([^/]*\.wants/)?"
    r"sentinel(-alerts|-desktop|-sensor)?-?[@.*]"
)
_LOOPBACK = re.compile(r"(([^:]*\.)?localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1?\]|\[::ffff:127\.[^]]*\])(:|$)")
_PRIVATE = re.compile(r"((10\.\d+|192\.168|172\.(1[6-9]|2\d|3[01]))\.\d+\.\d+|[^:]*\.(local|internal))(:|$)")
_AUDIT = re.compile(r"/(etc|var/log)/audit(/|$)")
_STARTUP_VARIABLES = "|".join(["BASH_ENV", *(name for agent in AGENTS.values() for name in agent.startup_variables)])
_STARTUP = re.compile(rf"\$\{{?({_STARTUP_VARIABLES})\}}?$")
# Wherever one of these lies, a file right in it may be of a known kind.
_TELLING_FOLDERS = {".ssh", *(part for name in NAMES for part in name.split("/")[:-1] if part[0] == ".")}
_LAUNCH_FOLDERS = frozenset({"LaunchAgents", "LaunchDaemons"})
_ABOVE_SETTINGS = tuple({"/" + name[:at] for name in NAMES for at, mark in enumerate(name) if mark == "/"})
_SYSTEM_FOLDERS = frozenset("etc opt var run lib usr proc root home Users Library".split())
_INSTALLED_PROGRAM = re.compile(r"/usr/(local/)?s?bin/\w[\w.+-]*")
_VARIABLES = {
    agent.variable: f"~/{agent.folder}" for agent in AGENTS.values() if agent.variable and not agent.variable_is_parent
}


class Targets(Paths):
    def __init__(self, home: str = "", bases: Iterable[Base] = (), own: Iterable[str] = ()) -> None:
        self._home = home.rstrip("/")
        every = dict.fromkeys([*(Base(agent.name, agent.folder) for agent in AGENTS.values() if agent.folder), *bases])
        self._folders = [(agent_named(base.agent), self.resolve(base.path, "~").split("/")) for base in every]
        self._prefixes = tuple("/".join(folder) for _, folder in self._folders)
        self._own = tuple(self.resolve(path, None) + "/" for path in own)

    def reading(self, cwd: str | None, links: Mapping[str, Link]) -> Reading:
        return Reading(cwd, self, _VARIABLES, links)

    def resolve(self, path: str, cwd: str | None) -> str:
        """Normalises a path, with `~` for any home. It stays relative if the working folder is not known."""
        if cwd and not path.startswith(("/", "~", "$")):
            path = f"{cwd}/{path}"
        if path.startswith("~") and (".." in path or path[1:2].isalpha()):
            path = f"{self._home or '/home/user'}/{path.partition('/')[2]}"
        path = posixpath.normpath(_SAME_PATH.sub("/", path))
        if self._home and f"{path}/".startswith(self._home + "/"):
            return "~" + path[len(self._home) :]
        return "~" + path[home.end() :] if (home := _ANY_HOME.match(path)) else path

    def is_folder(self, path: str) -> bool:
        parts = path.split("/")
        inside = path.startswith(self._prefixes) and not posixpath.splitext(path)[1] and not _UNCERTAIN.search(path)
        return inside or any(parts == folder[: len(parts)] for _, folder in self._folders) or super().is_folder(path)

    def leads_anywhere(self, path: str) -> bool:
        """Whether a link to this path may reach a file of a known kind."""
        return path.startswith(self._prefixes) or bool(self.kind(path, or_above=True) or secret_within(path))

    def kind(self, target: str, spared: Sequence[str] = (), *, or_above: bool = False) -> str | None:
        """Classifies a resolved path, less the `spared` globs. With `or_above`, an agent folder's parents count."""
        parts = target.split("/")
        is_near = _UNCERTAIN.search(target) or target.startswith(self._prefixes)
        for agent, folder in self._folders if or_above or is_near else ():
            at = parts.index("**") if "**" in parts[: len(folder)] else len(folder)
            inside = (or_above or len(parts) >= at) and all(map(_covers, parts[:at], folder))
            if inside and (kind := _kind_inside(agent, parts[at:], spared)):
                return kind
        if _SENTINEL.match(target) or f"{target}/".startswith(self._own):
            return "sentinel"
        if _AUDIT.match(target):
            return "audit"
        if _STARTUP.match(target):
            return "startup"
        return "agent-settings" if is_settings(target) else sensitivity(target)

    def is_ordinary(self, word: str) -> bool:
        """True only if no file of a known kind is at that path or, going by the path, below it.

        A relative path is taken to begin in an ordinary folder.
        """
        if word.isalnum():
            return f"/{word}" not in _ABOVE_SETTINGS
        path = self.resolve(word, None)
        parts = path.split("/")
        if ".." in parts or path.endswith((".pem", ".key")) or secret_within(path) or is_settings(path):
            return False
        if f"/{path}".endswith(_ABOVE_SETTINGS):
            return False
        for part in parts if _UNCERTAIN.search(path) else parts[-2:]:
            if part in _LAUNCH_FOLDERS or (part[:1] == "." and any(_covers(part, name) for name in _TELLING_FOLDERS)):
                return False
        if path[0] not in "/~":
            return True
        fixed = _UNCERTAIN.split(path + "/")[0]
        known = (*self._prefixes, *self._own, self._home + "/" if self._home else "~/.")
        if any(each.startswith(fixed) or fixed.startswith(each) for each in known):
            return False
        if _INSTALLED_PROGRAM.fullmatch(path):
            return True
        top = path.partition("/")[2].partition("/")[0]  # the first folder below the root, or below the home
        return bool(top) and top[0] != "." and top not in _SYSTEM_FOLDERS and not _UNCERTAIN.search(top)


def kind_of_host(host: str) -> str:
    return "loopback" if _LOOPBACK.match(host) else "private" if _PRIVATE.match(host) else "remote"


def _kind_inside(agent: Agent, parts: Sequence[str], spared: Sequence[str]) -> str | None:
    names = [glob.rstrip("*").rstrip("/").rpartition("/")[2] or "*" for glob in spared]
    tops = [top for top in agent.watched if not any(_covers(name, top) for name in names)]
    if not tops or "*.jsonl" in names:
        return None
    if not parts:
        return "transcript"  # the whole folder
    if parts[0] == "**":
        *folders, name = [part for part in parts if part != "**"] or ["*"]
        holds = all(_may_name(part, tops) or (part.startswith("*") and name != "*") for part in folders)
        return "transcript" if holds and (_may_name(name, tops) or name.endswith(".jsonl")) else None
    if isinstance(agent, Listed):
        return "transcript" if agent.is_named_by(parts) else None
    database = re.sub(r"[*?]", "", parts[0]).removesuffix("-wal")  # a glob stands for its shortest match
    if agent.reaches(database):
        return "transcript"
    if is_settings("/".join([agent.folder, *parts])):
        return "agent-settings"
    if any(not top or _covers(parts[0], top) for top in tops):
        place = agent.place("/".join(parts))
        if "memory" in parts or (place and place.role is Role.MEMORY):
            return "memory"
        if place and place.role not in (Role.STATE, Role.UNKNOWN):
            return "transcript"
        is_aside = any(fnmatchcase("/".join(parts[: each.count("/") + 1]), each) for each in agent.side_folders)
        if is_aside and not any(map(_is_session_name, parts)):
            return None
        extension = posixpath.splitext(parts[-1])[1]  # a folder has none
        if parts[-1].startswith(".") and parts[-1] != ".*":
            return None
        if not extension or extension in (".jsonl", ".json*", ".*") or parts[-1].endswith("*"):
            return "transcript"
        return "transcript" if extension == ".json" and ("chats" in parts or (place and place.session)) else None
    return "snapshot" if parts[0] in agent.shell_snapshots else None


def _may_name(glob: str, tops: Sequence[str]) -> bool:
    """Whether a part of what `find` looks for may be a transcript, or a folder of them."""
    if any(_covers(glob, name) for name in (*tops, "a.jsonl")) or _SESSION_ID.search(glob):
        return True
    return _is_session_name(glob.strip("*"))


def _is_session_name(name: str) -> bool:
    return any(fnmatchcase(name, each) for each in _SESSION_NAMES)


def _covers(pattern: str, name: str) -> bool:
    """Whether the glob matches the name as in a shell: a wildcard matches neither a leading dot nor `~`."""
    if pattern == name:
        return True
    plausible = len(pattern) <= _LONGEST_GLOB and name != "~" and pattern.startswith(".") == name.startswith(".")
    return plausible and bool(_UNCERTAIN.search(pattern)) and fnmatchcase(name, pattern)
