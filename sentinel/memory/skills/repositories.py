"""Finds a folder's repository. Clones of one remote, and the working trees of one clone, count as the same."""

import os
import re

from sentinel.agents.registry import AGENTS
from sentinel.model.skills import Repository
from sentinel.model.text import path_of, text_of, to_text
from sentinel.system.safe_files import read_owned

_MAX_FILE = 64 << 10
_WORKTREES = "|".join(re.escape(agent.worktrees) for agent in AGENTS.values() if agent.worktrees)
_AGENTS_TREE = re.compile(rf"(.+)/(?:{_WORKTREES})/[^/]+")
_ORIGIN = re.compile(r'^\[remote "origin"\][^\[]*?^\s*url\s*=\s*(\S+)', re.MULTILINE)
_ADDRESS = re.compile(r"(?:\w+://)?(?:[^/]*@)?([^/:]+)(?::\d+(?=/))?[:/]+(.+?)(?:\.git)?/*")


def locate(folder: str, owner: int, remote: str | None = None) -> tuple[str, Repository]:
    """Returns the top of the folder's working tree, and its repository. A missing folder is its own repository."""
    folder = top = os.path.normpath(folder)
    if (own := _AGENTS_TREE.match(folder)) and not os.path.isdir(path_of(own[0])):
        return own[0], locate(own[1], owner, remote)[1]
    while os.path.isabs(top) and top.strip("/"):
        if git := _git_folder(path_of(top), owner):
            found = _ORIGIN.search(_small_file(os.path.join(git, "config"), owner))
            main = text_of(git).removesuffix("/.git")
            return top, Repository(main, _address(found[1] if found else remote))
        top = os.path.dirname(top)
    return folder, Repository(folder, _address(remote))


def _git_folder(top: str, owner: int) -> str | None:
    git = os.path.join(top, ".git")
    if pointer := re.match(r"gitdir: (.+)", _small_file(git, owner)):
        git = os.path.join(top, path_of(pointer[1].strip()))
        git = os.path.join(git, path_of(_small_file(os.path.join(git, "commondir"), owner).strip()))
    return os.path.normpath(git) if _small_file(os.path.join(git, "HEAD"), owner) else None


def _small_file(path: str, owner: int) -> str:
    """The service can read any file, and a transcript chose this path, so only the watched user's own are read."""
    return to_text(read_owned(path, owner, _MAX_FILE))


def _address(url: str | None) -> str | None:
    """Reduces a remote's URL to host and path, with no credentials, and the same over SSH and HTTPS."""
    if not url or url.startswith("."):
        return None
    found = None if url.startswith(("/", "file:")) else _ADDRESS.fullmatch(url[:1000])
    return f"{found[1].lower()}/{found[2]}" if found else url.removeprefix("file://")[:1000]
