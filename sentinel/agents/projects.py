"""What an agent's files say of the project that they belong to. A session belongs to the folder in which it began."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from hashlib import md5, sha256
from itertools import islice
from typing import Protocol

from sentinel.agents.fields import Json, as_text, try_object

_FIRST_RECORDS = 1000
_LONGEST_LABEL = 200  # past this, Claude Code cuts a folder's name and adds a hash


class AgentFiles(Protocol):
    """The files below one agent's folder. Those that are missing are empty."""

    def records(self, name: str) -> Iterator[bytes]:
        """Yields a file's first lines, decompressed, except a last line that is still being written."""

    def text(self, name: str) -> bytes: ...

    def names(self, folder: str) -> list[str]: ...


@dataclass(frozen=True)
class Label:
    """A folder name that an agent derives from a project's path. Several paths can give the same name."""

    name: str
    spell: Callable[[str], str]  # the name for a path
    projects: Callable[[], Iterable[str]] = tuple  # the projects that the folder's records name


@dataclass(frozen=True)
class Project:
    """What is known of a file's project. With no field set, the file belongs to no single project."""

    folder: str | None = None
    digest: str | None = None  # of the folder's path, as `digest_of` or `md5_of` gives it
    label: Label | None = None  # for as long as no record names the folder
    awaited: bool = False  # a record that names it should still come
    others: tuple[str, ...] = ()  # the further folders of a window that has several
    roams: bool = False  # the agent does not say, so the session goes wherever the paths in its records lead


@dataclass(frozen=True)
class SharedLine:
    """A line of a file that all projects write to."""

    session: str | None = None
    folder: str | None = None
    time: int | None = None
    bare: bytes = b""  # a shorter record that says only that the session had a prompt


def digest_of(folder: str) -> str:
    return sha256(folder.encode(errors="replace")).hexdigest()


def md5_of(folder: str) -> str:
    return md5(folder.encode(errors="replace"), usedforsecurity=False).hexdigest()


def dashed(path: str) -> str:
    """Turns a path into a folder name as Claude Code does. JavaScript counts a character beyond U+FFFF as two."""
    return re.sub(r"[^A-Za-z0-9]", lambda match: "--" if match[0] > "\uffff" else "-", path)[:_LONGEST_LABEL]


def dashed_inside(path: str) -> str:
    return dashed(path.lstrip("/-")).rstrip("-")


def cwd_of(row: Json) -> object:
    return row.get("cwd")


def first_named(files: AgentFiles, names: Iterable[str], pick: Callable[[Json], object] = cwd_of) -> str | None:
    rows = (try_object(record) for name in names for record in islice(files.records(name), _FIRST_RECORDS))
    return next(filter(None, (as_text(pick(row)) for row in rows)), None)


def by_header(files: AgentFiles, name: str, pick: Callable[[Json], object] = cwd_of) -> Project:
    """Returns the project of a file that names it in its first records or not at all."""
    folder = first_named(files, [name], pick)
    return Project(folder, awaited=not folder and next(files.records(name), None) is None)


def in_dashed_folder(
    files: AgentFiles, name: str, transcripts: Iterable[str], chats: str, spell: Callable[[str], str] = dashed
) -> Project:
    """Returns the project of a file below `projects/LABEL`, from its session's `transcripts` or those in `chats`."""
    if name.count("/") < 2:
        return by_header(files, name)
    if folder := first_named(files, transcripts):
        return Project(folder)

    def projects() -> Iterator[str]:
        others = (other for other in files.names(chats) if other.endswith(".jsonl"))
        return filter(None, (first_named(files, [other]) for other in others))

    unwritten = name.endswith(".jsonl") and next(files.records(name), None) is None
    return Project(label=Label(spell(name.split("/")[1]), spell, projects), awaited=unwritten)
