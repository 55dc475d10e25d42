"""Resolves a command's paths, through the links and the working folder that it sets up as it goes."""

import posixpath
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from sentinel.shell.effects import Effect

MAX_WORD = 4096


class Link(NamedTuple):
    source: str
    hard: bool = False


class Paths:
    """How paths are spelt, and what is known of them. A caller that knows more overrides these."""

    def resolve(self, path: str, cwd: str | None) -> str:
        """Normalises a path. It stays relative if the working folder is not known."""
        return posixpath.normpath(f"{cwd}/{path}" if cwd and not path.startswith(("/", "~", "$")) else path)

    def is_folder(self, path: str) -> bool:
        return path in (".", "..", "~", "/", "/tmp", "/var/tmp", "/dev/shm")


class FileSystem:
    """The file system as the command has left it so far."""

    def __init__(self, cwd: str | None, paths: Paths, links: Mapping[str, Link]) -> None:
        self.cwd = cwd and paths.resolve(cwd, None)
        self.links = dict(links)  # by their own paths
        self.made: set[str] = set()  # folders
        self._paths = paths

    def resolve(self, word: str) -> str:
        """The path of a word, from the working folder."""
        if self.links and "/.." in word:  # `..` goes up from the link's target, not from the link
            head, _, rest = word.partition("/..")
            word = f"{self.follow(self._paths.resolve(head, self.cwd))}/..{rest}"
        return self._paths.resolve(word[:MAX_WORD], self.cwd)[:MAX_WORD]

    def follow(self, path: str, *, hard: bool = True) -> str:
        """Where the path leads, through the links that are known."""
        if not self.links:
            return path
        parts = path.split("/")
        for name in sorted(self.links, key=len, reverse=True):
            link, own = self.links[name], name.split("/")
            head, rest = parts[: len(own)], parts[len(own) :]
            same = head == own or (len(head) == len(own) and head[:-1] == own[:-1] and _overlap(head[-1], own[-1]))
            if same and (hard or not link.hard) and not (rest and link.source.endswith((".jsonl", ".json"))):
                return self._paths.resolve("/".join([link.source, *rest]), None)
        return path

    def is_folder(self, word: str) -> bool:
        path = self.resolve(word)
        return f"{self.cwd}/".startswith(f"{path}/") or path in self.made or self._paths.is_folder(self.follow(path))

    def relink(self, path: str, effect: Effect, program: str | None) -> None:
        """Updates the known links: a moved link keeps its target, and a removed or replaced link is forgotten."""
        if effect.name == "move":
            return
        moved = self.resolve(effect.source) if program == "mv" and effect.source else None
        for name in list(self.links):
            if moved and f"{name}/".startswith(f"{moved}/"):
                self.links[path + name[len(moved) :]] = self.links.pop(name)
            elif f"{name}/".startswith(f"{path}/"):
                self.links.pop(name, None)

    def link(self, kind: str, path: str, source: str, *, relative: bool) -> None:
        """Adds a `symlink`, a `hardlink` or a `mount`. `relative` is for `ln -r`, whose source is found from here."""
        beside = posixpath.dirname(path) if kind == "symlink" and not relative else self.cwd
        link = Link(self.follow(self._paths.resolve(source, beside)), kind == "hardlink")
        if re.search(r"[*?]", posixpath.basename(path)):  # a link for each file that matches
            self.links[path] = link
        else:
            self.links |= {path: link, posixpath.join(path, posixpath.basename(link.source)): link}


def _overlap(one: str, other: str) -> bool:
    """Whether two names can mean the same file. Either may be a glob."""
    return len(one + other) < 200 and (fnmatchcase(one, other) or fnmatchcase(other, one))
