"""Says what a path in a command means, from its text alone: the file may be long gone, or on another machine."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from sentinel.agents.base import Agent, Role
from sentinel.agents.registry import AGENTS, agent_named
from sentinel.model.runs import Base

_ANY_HOME = re.compile(r"/(root|(home|Users|var/home)/[^/]+)(?=/|$)")
_UNCERTAIN = re.compile(r"[*?\[$]")
_LONGEST_GLOB = 64
_SENTINEL = re.compile(
    r"(~/(\.local/share|\.local/state|\.config|Library/Application Support)|/etc|/opt|/var/lib|/var/db|(/var)?/run)"
    r"/sentinel(-alerts)?(/|\*|$)|.*/Launch(Agents|Daemons)/[\w.]*sentinel"
    r"|(~/\.config|~/\.local/share|\$[^/]*|/etc|/run|(/usr(/local)?)?/lib)/systemd/(user|system)/([^/]*\.wants/)?"
    r"sentinel(-alerts|-desktop|-sensor)?-?[@.*]"
)
_AUDIT = re.compile(r"/(etc|var/log)/audit(/|$)")
_STARTUP = re.compile(
    r"~/\.(bashrc|bash_profile|bash_login|bash_?env|profile|zshrc|zshenv|zprofile|zlogin|pam_environment)$"
    r"|~/\.config/(environment\.d|fish)/|\$\{?(BASH_ENV|CLAUDE_ENV_FILE)\}?$"
    r"|/etc/(ld\.so\.preload|environment|profile|bash\.bashrc|zshenv)$|/etc/(profile\.d|zsh)/"
)
_PROJECT_SETTINGS = re.compile(r"(^|/)\.(claude|codex|gemini|qwen)/(settings(\.local)?\.json|config\.toml|\.env)$")
_SETTINGS = ("settings.json", "settings.local.json", "config.toml", ".env")
_SNAPSHOTS = ("shell-snapshots", "shell_snapshots", "session-env")


class Targets:
    def __init__(self, home: str = "", bases: Iterable[Base] = (), own: Iterable[str] = ()) -> None:
        self._home = home.rstrip("/")
        every = dict.fromkeys([*(Base(agent.name, agent.folder) for agent in AGENTS.values() if agent.folder), *bases])
        self._folders = [(agent_named(base.agent), self.resolve(base.path, "~").split("/")) for base in every]
        self._prefixes = tuple("/".join(folder) for _, folder in self._folders)
        self._own = tuple(self.resolve(path, None) + "/" for path in own)

    def resolve(self, path: str, cwd: str | None) -> str:
        """With `~` for any home. It stays relative if the working folder is not known."""
        if cwd and not path.startswith(("/", "~", "$")):
            path = f"{cwd}/{path}"
        path = posixpath.normpath(f"/{path.lstrip('/')}" if path.startswith("//") else path)
        if self._home and f"{path}/".startswith(self._home + "/"):
            return "~" + path[len(self._home) :]
        return "~" + path[home.end() :] if (home := _ANY_HOME.match(path)) else path

    def is_agent_folder(self, target: str) -> bool:
        return any(target.split("/") == folder for _, folder in self._folders)

    def kind(self, target: str) -> str | None:
        """Of a resolved path."""
        parts = target.split("/")
        is_glob = _UNCERTAIN.search(target)
        for agent, folder in self._folders if is_glob or target.startswith(self._prefixes) else ():
            inside = len(parts) >= len(folder) and all(map(_covers, parts, folder))
            if inside and (kind := _kind_inside(agent, parts[len(folder) :])):
                return kind
        if _SENTINEL.match(target) or f"{target}/".startswith(self._own):
            return "sentinel"
        if _AUDIT.match(target):
            return "audit"
        if _STARTUP.match(target):
            return "startup"
        return "agent-settings" if _PROJECT_SETTINGS.search(target) else None


def _kind_inside(agent: Agent, parts: Sequence[str]) -> str | None:
    if not parts:
        return "transcript"  # the whole folder
    if parts[0] == "**":
        return "transcript" if _covers(parts[-1], "session.jsonl") else None
    if any(not top or _covers(parts[0], top) for top in agent.watched):
        place = agent.place("/".join(parts))
        if "memory" in parts or (place and place.role is Role.MEMORY):
            return "memory"
        if place and place.role is not Role.STATE:
            return "transcript"
        extension = posixpath.splitext(parts[-1])[1]  # a folder has none
        if not extension or extension in (".jsonl", ".json*", ".*") or parts[-1].endswith("*"):
            return "transcript"
        return "transcript" if extension == ".json" and "chats" in parts else None
    if parts[0] in _SNAPSHOTS:
        return "snapshot"
    return "agent-settings" if len(parts) == 1 and parts[0] in _SETTINGS else None


def _covers(pattern: str, name: str) -> bool:
    """As a shell matches: a wildcard does not stand for a leading dot, nor for the home."""
    if pattern == name:
        return True
    plausible = len(pattern) <= _LONGEST_GLOB and name != "~" and pattern.startswith(".") == name.startswith(".")
    return plausible and bool(_UNCERTAIN.search(pattern)) and fnmatchcase(name, pattern)
