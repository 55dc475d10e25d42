"""What a row of the table says, and the `Agent` that is made of it."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import takewhile
from typing import ClassVar, NamedTuple
from urllib.parse import unquote

from sentinel.agents import unknown
from sentinel.agents.base import Agent, Loss, Place, Role
from sentinel.agents.fields import basename, script_of
from sentinel.agents.listed.formats import Format
from sentinel.agents.listed.projects import FindFolders, Guessed, stated
from sentinel.agents.projects import AgentFiles, Project

_DATABASES = (".db", ".vscdb", ".sqlite", ".sqlite3")
_LIST_OF_SESSIONS = "sessions.json"  # this file lies among the sessions, and has the titles of all projects
# These lie among transcripts, and hold credentials, all projects' titles, or copies of a project's files.
_NO_RECORD = re.compile(
    r"(?i)(^|/)(\.|sessions\.json|(checkpoints?|snapshots?|rewind)(?![a-z]))"
    r"|cache|config|settings|auth-profiles|\.(db|vscdb|sqlite3?)(?![a-z])"
)
_XDG = {"XDG_CONFIG_HOME": ".config/", "XDG_DATA_HOME": ".local/share/"}
_EDITORS = re.compile(r"(?i)vscode|codium|cursor|windsurf|electron|/code(-insiders|-oss|-server)?(/|$)|studio code")


class Row(NamedTuple):
    """In a row's globs, `{session}` stands for the session's id. What else lies with a transcript is sealed too."""

    name: str
    title: str
    folders: tuple[str, ...]  # below the home, on any system
    files: tuple[str, ...]  # transcripts and databases, below such a folder
    project: FindFolders = stated("cwd")
    state: tuple[str, ...] = ()  # files that a session needs, and that change in ordinary use
    variables: tuple[str, ...] = ()  # each names the folder, or as `NAME/below` one above it
    format: type[Format] = Format
    crowded: str | None = None  # a glob for folders that are many or hold much else: only the latest get a watch
    database_variable: str | None = None  # it names a database that takes the usual one's place
    digest: str | None = None  # a pattern for a file's name, whose group is a hash of the project's path
    unsealed: tuple[str, ...] = ()  # globs for the names in a transcript's folder that may hold a credential


class Listed(Format):
    """The base class of an agent made from a `Row`. Its `folder` is empty, so it is found only by `other_folders`."""

    row: ClassVar[Row]
    folder = ""
    sole_writer = False
    known_housekeeping = False
    may_roam = True

    @cached_property
    def _globs(self) -> list[list[str]]:
        return [glob.replace("{session}", "*").split("/") for glob in (*self.row.files, *self.row.state)]

    @cached_property
    def _patterns(self) -> list[tuple[re.Pattern[str], str]]:
        return [(_compiled(glob), glob) for glob in (*self.row.files, *self.row.state)]

    @cached_property
    def _transcript_folders(self) -> re.Pattern[str] | None:
        """Matches whatever lies below a folder of transcripts. The last group is its name below that folder."""
        folders = {posixpath.dirname(glob) for glob in self.row.files if not glob.endswith(_DATABASES)}
        deepest = sorted(folders, key=lambda folder: -folder.count("/"))
        choices = [_compiled(folder).pattern.replace("?P<session>", "") for folder in deepest]
        return re.compile(f"(?s)(?:{'|'.join(choices)})/(.+)") if choices else None

    @property
    def has_databases(self) -> bool:
        return any(glob.endswith(_DATABASES) for glob in self.row.files)

    def session_folders(self, environ: Mapping[str, str]) -> list[str]:
        named = (variable.partition("/") for variable in self.row.variables)
        return [f"{environ[name]}/{below}" for name, _, below in named if environ.get(name)]

    def possible_folders(self, environ: Mapping[str, str]) -> list[str]:
        return [
            f"{environ[variable]}/{folder.removeprefix(usual)}"
            for variable, usual in _XDG.items()
            if environ.get(variable)
            for folder in self.row.folders
            if folder.startswith(usual)
        ]

    def moved_databases(self, environ: Mapping[str, str]) -> list[str]:
        name = environ.get(self.row.database_variable or "", "")
        folder = next(iter(self.possible_folders(environ)), f"~/{self.row.folders[0]}")
        return [posixpath.join(folder, name)] if name.endswith(_DATABASES) else []

    def reaches(self, name: str) -> bool:
        return any(pattern.fullmatch(name) for pattern, _ in self._patterns) or bool(self._unknown(name))

    def place(self, name: str) -> Place | None:
        """A variable can give a database any name, so callers pass only names that a variable or `reaches` accepts."""
        for pattern, glob in (*self._patterns, *(_ANY_DATABASE if self.row.database_variable else ())):
            if not (found := pattern.fullmatch(name)):
                continue
            session = found.groupdict().get("session")
            if glob.endswith(_DATABASES):
                leaf = found["export"]
                return self.place_of_export(leaf, session) if leaf else Place(Role.DATABASE)
            if basename(name) == _LIST_OF_SESSIONS or unknown.is_credential(name) or unknown.is_temporary(name):
                return None
            if glob in self.row.state:
                return Place(Role.STATE, session)
            return Place(Role.TRANSCRIPT, session and unquote(session), document=glob.endswith(".json"))
        return self._unknown(name)

    def _unknown(self, name: str) -> Place | None:
        if not (self._transcript_folders and (found := self._transcript_folders.fullmatch(name))):
            return None
        *sessions, below = found.groups()
        if _NO_RECORD.search(below) or any(fnmatchcase(below, glob) for glob in self.row.unsealed):
            return None
        session = next(filter(None, sessions), None)
        return unknown.place(name, unquote(session) if session else unknown.session_in(below))

    def holds(self, name: str) -> bool:
        """Whether `name` is a file to seal, or a folder that may contain one."""
        parts = name.split("/") if name else []
        above = (len(parts) < len(glob) and all(map(fnmatchcase, parts, glob)) for glob in self._globs)
        return any(above) or (self.reaches(name) and self.place(name) is not None)

    def is_named_by(self, parts: Sequence[str]) -> bool:
        """Whether a path from a command, which may have wildcards, covers a transcript."""

        def overlap(part: str, own: str) -> bool:
            return fnmatchcase(part.removesuffix("-wal"), own) or fnmatchcase(own, part)

        globs = self._globs[: len(self.row.files)]
        return any(len(parts) <= len(glob) and all(map(overlap, parts, glob)) for glob in globs)

    def reader_of(self, name: str) -> Agent:
        place = self.place(name)
        return type(self)(place.session or "") if place else self

    def project_of(self, name: str, files: AgentFiles) -> Project:
        """A file that names no project is held back, since it may belong to an excluded project."""
        place = self.place(name)
        is_export = name.rpartition("/")[0].endswith(_DATABASES)
        if not place or place.role is Role.DATABASE or (is_export and not files.text(name)):
            return Project()  # an export is asked about again, with its lines
        if place.role is Role.UNKNOWN:
            return Project(awaited=True)  # it may hold several projects' text, so only its session can place it
        folders = self.row.project(name, place.session or "", files)
        hashed = re.match(self.row.digest, name) if self.row.digest else None
        if hashed and (not folders or isinstance(folders, Guessed)):
            return Project(digest=hashed[1], roams=True)
        if not folders:
            return Project(awaited=folders is not None, roams=True)
        return Project(folders[0], others=tuple(folders[1:]), roams=isinstance(folders, Guessed))

    def may_be_process(self, exe: str, argv: Sequence[str]) -> bool:
        """Its name must be a word of the path, or `/root` would pass for Roo Code and `example.py` for Amp."""
        word = rf"(?<![a-z]){self.name.partition('-')[0]}(?:code|dev|d)?(?![a-z])"
        is_named = re.search(word, f"{exe}\n{script_of(argv)}".lower())
        return bool(is_named or basename(exe) == "agy" or _EDITORS.search(exe))

    def explain(self, loss: Loss) -> str | None:
        keeps_all = loss.calls_kept and loss.added and (loss.calls or len(loss.added) >= len(loss.lost))
        return f"{self.title} writing the file anew, with no call lost" if keeps_all else None


def agent_of(row: Row) -> Listed:
    tops = (takewhile(lambda part: not {"*", "{"} & set(part), glob.split("/")) for glob in row.files)
    watched = tuple(dict.fromkeys(map("/".join, tops)))
    members = {
        "row": row,
        "name": row.name,
        "title": row.title,
        "other_folders": row.folders,
        "watched": ("",) if "" in watched else watched,
    }
    agent: Listed = type(row.name, (Listed, row.format), members)()
    return agent


def _compiled(glob: str) -> re.Pattern[str]:
    pattern = re.escape(glob).replace(r"\*", "[^/]*").replace(r"\{session\}", "(?P<session>[^/.]+)")
    return re.compile(pattern + (r"(?:/(?P<export>[^/]+\.jsonl))?" if glob.endswith(_DATABASES) else ""))


_ANY_DATABASE = [(_compiled(f"*{ending}"), ending) for ending in _DATABASES]
