"""Follows a session from project to project by the paths in its records, where its agent names no project.

A session enters an excluded project with a record that names a path in one. It leaves with a call whose file or folder
lies elsewhere. A relative path starts at the folder that its call states. Failing that, it starts at the nearest folder
around the session's last work in which it exists, or else around its first. Failing that too, it is an excluded
project's if it begins as that project's path ends, as `acme/a.py` and `clients/acme` do for `~/clients/acme`.
"""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from sentinel.agents.listed.projects import is_in_a_project
from sentinel.config.paths import ExcludedFolders, folded, in_home, names_home, parts_of, upwards
from sentinel.model.text import path_of
from sentinel.scope.record_paths import call_in, first_word, paths_beginning, paths_in, text_in
from sentinel.scope.worktrees import Worktrees

_SHARED = ("/tmp/", "/var/", "/opt/", "/private/")
_CHANGE_FOLDER = ("cd", "pushd")
_FOLDER_OPTIONS = ("-C", "--cwd", "--dir", "--directory", "--prefix")
_TAKE_FOLDERS = frozenset("ls tree find du cp mv rm tar zip rsync diff code pytest".split())
_SEARCH = ("grep", "rg")  # their first operand is a pattern
_MOST_STOPS = 8

# An absolute path, if it can be told; and the folder at which it starts, if an excluded folder's name told that.
_Resolved = tuple[str | None, str | None]


class Places:
    """The excluded folders, with their git worktrees."""

    def __init__(self, folders: ExcludedFolders, worktrees: Worktrees, home: str) -> None:
        self.home = home
        self.holds = cache(lambda path: folders.holds(path) or worktrees.excludes_work(path))
        self._excluded, self._worktrees = folders, worktrees.listed()
        self.folders = [*(each.path for each in folders.patterns), *folders.matches, *self._worktrees]
        # For each name in those paths, the folders that come before it, in the settings' order.
        self.above: defaultdict[str, dict[str, None]] = defaultdict(dict)
        for folder in self.folders:
            for below, above in pairwise(upwards(folder)):
                self.above[folded(os.path.basename(below))][above] = None

    def is_named(self, path: str) -> bool:
        """Whether the path is an excluded one as it is spelt. Unlike `holds`, this does not ask the disk."""
        return path in self._worktrees or self._excluded.holds(path, through_links=False)


class Context(NamedTuple):
    """All that a record's meaning takes from the records before it."""

    work: str | None = None  # the file or folder that the session last worked on
    folder: str | None = None  # where its last command ran, unless it has worked elsewhere since
    start: str | None = None  # where the relative path began that led into an excluded project
    terminal: str | None = None  # where a command that ended with `cd` left its shell
    began: str | None = None  # the session's first file or folder, which may be known before a record names it


class Step(NamedTuple):
    entered: str | None  # an excluded path that a record names
    workplaces: list[str]
    worktrees: list[str]  # that it makes of an excluded project
    context: Context  # for the next record


class Whereabouts:
    def __init__(self, places: Places, began: str | None) -> None:
        self.context = Context(began=began)
        self._places = places
        self._inside: Sequence[str] = ()  # the excluded path that it last named, or those that it may be in
        self._seen: set[str] = set()  # the paths that it worked on and the folders above them, which may be gone by now
        self._made: set[str] = set()  # worktrees, which may be gone too

    def step_of(self, record: bytes) -> Step:
        call, text = call_in(record), text_in(record)
        files = [self._absolute(path) for path in call.files]
        absolute = [path for path in files if path.startswith("/")]
        at = self.context
        if work := [path for path in absolute if is_in_a_project(path)]:
            at = at._replace(work=work[-1], folder=None, began=at.began or work[0])
        stated = [self._resolve(path, at) for path in call.folders]
        exact = next((path for path, _ in reversed(stated) if path), None)
        if exact:
            at = at._replace(work=exact, folder=exact, terminal=None)
        worked = [*stated, *(self._resolve(path, at, exact) for path in files)]
        begins_with_cd = bool(call.commands) and call.commands[0][0] in _CHANGE_FOLDER
        stops = [] if begins_with_cd else [(at, exact)]  # where a relative path in the record's text may start
        named: list[_Resolved] = [(at.terminal, None)] if call.commands and not begins_with_cd else []
        made: list[str] = []
        for words in call.commands:
            if words[0] in _CHANGE_FOLDER:
                target = self._absolute(next(iter(_operands(words)), "~"))
                folder, start = self._resolve(target, at, exact)
                worked.append((folder, start))
                exact = folder if exact or target.startswith("/") else None
                folder = folder or at.folder
                terminal = folder if words is call.commands[-1] else None
                at = Context(folder or at.work, folder, start or at.start, terminal, at.began)
                stops.append((at, exact))
            else:
                operands = [self._resolve(path, at, exact) for path in _folders_among(words)]
                made += self._worktree_made(words, next((path for path, _ in operands if path), at.folder or at.work))
                named += operands
        for path in sorted(self._mentioned(text)):
            named += (self._resolve(path, *stop) for stop in stops[: 1 if path.startswith("/") else _MOST_STOPS])
        entered, start = next((each for each in (*worked, *named) if each[0] and self._holds(each[0])), (None, None))
        if start:
            at = at._replace(start=start)
        return Step(entered, [path for path, _ in worked if path and is_in_a_project(path)], made, at)

    def follow(self, step: Step) -> bool:
        """Whether the session is in an excluded project with this record."""
        self.context = step.context
        self._made.update(step.worktrees)
        for path in step.workplaces:
            if path not in self._seen:
                self._seen.update(upwards(path))
        if step.entered:
            self._inside = [step.entered]
        elif self._inside and any(_is_elsewhere(path, self._inside) for path in step.workplaces):
            self._inside = ()
        return bool(self._inside)

    def enter(self) -> None:
        """Puts the session in an excluded project, though the record that says which one is gone."""
        self._inside = self._inside or self._places.folders

    def _holds(self, path: str) -> bool:
        return self._places.holds(path) or bool(self._made and not self._made.isdisjoint(upwards(path)))

    def _mentioned(self, text: str) -> set[str]:
        """The paths in a record's text, but for the relative ones that could lead into no excluded folder."""
        mentioned = paths_in(text)
        for path in paths_beginning(self._places.above, text):
            if found := self._by_name(path):
                mentioned.add(found[0] + first_word(os.path.normpath(path).removeprefix(found[0])))
        return mentioned

    def _absolute(self, path: str) -> str:
        path = path_of(path)
        return in_home(path, self._places.home) if names_home(path) else path

    def _resolve(self, path: str, at: Context, exact: str | None = None) -> _Resolved:
        path = self._absolute(path)
        if path.startswith("/") or exact:
            return _joined(exact or "/", path), None
        if not path or path.startswith(("$", "-")) or "://" in path:
            return None, None
        if {*parts_of(path)} <= {".", ".."}:
            return at.folder and _joined(at.folder, path), None
        found = self._by_name(path)
        head = found[0] if found else next(_beginnings(path))
        is_inside = at.work is not None and self._holds(at.work)
        around = [at.folder or at.work, at.start] if is_inside else [*(upwards(at.work) if at.work else ()), at.start]
        nearest = next((each for each in around if each and self._exists(_joined(each, head))), None)
        if found and not is_inside and nearest in (None, found[1]):
            excluded = _joined(found[1], _undotted(path))
            if namesake := self._namesake(path, head, at, excluded, is_near=bool(nearest)):
                return namesake, None
            return excluded, found[1]
        return (_joined(nearest, path), nearest if found and nearest == found[1] else None) if nearest else (None, None)

    def _namesake(self, path: str, head: str, at: Context, excluded: str, *, is_near: bool) -> str | None:
        """The same relative path in the project where the session began, if the disk speaks for that one.

        `is_near` says that the excluded folder lies beside the last work. Then only the whole path can outweigh it.
        """
        for folder in upwards(at.began) if at.began else ():
            own = _joined(folder, path)
            if self._exists(_joined(folder, head)) and not self._holds(own):
                is_here, is_there = self._exists(own), self._exists(excluded)
                return own if is_here > is_there or (is_here == is_there and not is_near) else None
        return None

    def _exists(self, path: str) -> bool:
        return path in self._seen or os.path.lexists(path)

    def _by_name(self, path: str) -> tuple[str, str] | None:
        """If a relative path can lead into an excluded folder, returns its part up to that, and where it must start."""
        starts = self._places.above.get(folded(_undotted(path).partition("/")[0]), {})
        for head in _beginnings(path) if starts else ():
            if start := next((each for each in starts if self._places.is_named(_joined(each, _undotted(head)))), None):
                return head, start
        return None

    def _worktree_made(self, words: list[str], folder: str | None) -> list[str]:
        """The folder that a `git worktree add` makes, if it runs in an excluded project."""
        if words[0] != "git" or ("worktree", "add") not in pairwise(words) or not folder or not self._holds(folder):
            return []
        given = pairwise(words[words.index("add") :])
        paths = [word for before, word in given if before not in ("-b", "-B", "--reason") and not word.startswith("-")]
        return [_joined(folder, self._absolute(path)) for path in paths[:1]]


def _operands(words: list[str]) -> list[str]:
    return [word for word in words[1:] if word == "-" or not word.startswith("-")]


def _folders_among(words: list[str]) -> Iterator[str]:
    """The words of a command that name a file or folder even with no slash, which `docs` in `make docs` does not."""
    for word, following in zip(words, (*words[1:], ""), strict=True):
        option, equals, value = word.partition("=")
        if option in _FOLDER_OPTIONS:
            yield value if equals else following
    if words[0] in _TAKE_FOLDERS or words[0] in _SEARCH:
        yield from _operands(words)[1 if words[0] in _SEARCH else 0 :]


def _joined(folder: str, path: str) -> str:
    return os.path.normpath(os.path.join(folder, path))


def _undotted(path: str) -> str:
    return "/".join(part for part in parts_of(os.path.normpath(path)) if part != "..")


def _beginnings(path: str) -> Iterator[str]:
    """Yields a relative path up to its first name, then up to its second, and so on."""
    parts = parts_of(os.path.normpath(path))
    return ("/".join(parts[:count]) for count, part in enumerate(parts, 1) if part != ".." or count == len(parts))


def _is_elsewhere(path: str, excluded: Sequence[str]) -> bool:
    """Whether work on this path means that the session has left the excluded project.

    Work in a project also touches the folders above it, and files in places such as /tmp, so those do not count.
    """
    is_shared = path.startswith(_SHARED) and all(parts_of(path)[:2] != parts_of(each)[:2] for each in excluded)
    return not is_shared and not any(each.startswith(path.rstrip("/") + "/") for each in excluded)
