"""OpenCode, which keeps its sessions in SQLite, beside its credentials."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from sentinel.agents import unknown
from sentinel.agents.base import Agent, Loss, Place, Role
from sentinel.agents.fields import Json, arguments_of, as_object, as_statuses, as_text, is_program, try_object
from sentinel.agents.loading import Instructions
from sentinel.agents.opencode import housekeeping, other_rows, records, schema, tables
from sentinel.agents.plugins import reports
from sentinel.agents.projects import AgentFiles, Project, first_named
from sentinel.agents.witnessing import Reported

_CHANNEL = re.compile(r"opencode(-[^/]*)?\.db")
_NO_DATABASE = ("-wal", "-shm", "-journal", ".json", ".jsonl", ".toml", ".log")
_STORAGE_FOLDERS = ("storage", "project")
# The other folders hold share secrets, snapshots, diffs, to-do lists and settings.
_KEPT = re.compile(r"(?:storage/(?:session|message|part)|(project/[^/]+/storage/session))/(?!share/)(.+)", re.DOTALL)
_READ = re.compile(r"storage/(session/[^/]+/ses|message/[^/]+/msg|part/[^/]+/prt)_[^/.]+\.json")
_SESSION = re.compile(r"(?:^|/)(ses_[^/.]+)")


class OpenCode(Agent):
    name = "opencode"
    title = "OpenCode"
    folder = ".local/share/opencode"
    variable = "XDG_DATA_HOME"
    variable_is_parent = True
    program = "opencode"
    reconciled = True
    witnessed = True
    reports_deletions = True
    alters_commands = True
    reporting = reports.REPORTING
    instructions = Instructions(in_home=(".config/opencode/AGENTS.md",))
    folder_flags = ("--dir", "")
    server_words = ("serve", "web", "acp")
    upkeep_words = ("session", "delete")
    watched = ("opencode.db", *_STORAGE_FOLDERS)

    sort_rows = staticmethod(schema.sorter)
    export = staticmethod(tables.sessions)
    interpret = staticmethod(records.interpret)
    tell = staticmethod(records.tell)
    time_of = staticmethod(records.time_of)

    def moved_databases(self, environ: Mapping[str, str]) -> list[str]:
        name = environ.get("OPENCODE_DB", "")
        folder = next(iter(self.moved_folders(environ)), f"~/{self.folder}")
        return [os.path.join(folder, name)] if name not in ("", ":memory:") else []

    def reaches(self, name: str) -> bool:
        return bool(_CHANNEL.fullmatch(name.partition("/")[0]))

    def place(self, name: str) -> Place | None:
        """`OPENCODE_DB` can give a database any name, so callers pass only watched names or those of `reaches`."""
        top, _, leaf = name.partition("/")
        if top in _STORAGE_FOLDERS:
            return _storage_place(name)
        if not top or top.endswith(_NO_DATABASE) or unknown.is_credential(top):
            return None
        if not leaf:
            return Place(Role.DATABASE)
        if "/" in leaf or not leaf.endswith(".jsonl"):
            return None
        session = unquote(leaf.removesuffix(".jsonl").partition("+")[0])
        if leaf.endswith((other_rows.UNKNOWN, other_rows.STATE)):
            return Place(Role.STATE if leaf.endswith(other_rows.STATE) else Role.UNKNOWN, session or None)
        return Place(Role.TRANSCRIPT, session)

    def read_report(self, payload: Json) -> Reported | None:
        return reports.read(payload, records.SHELLS, lambda call: as_statuses(call.get("exit")))

    def split(self, document: Any) -> Iterable[Any]:
        return [records.as_row(as_object(document))]

    def describe(self, record: Mapping[str, Any]) -> tuple[str | None, str]:
        identity, table = super().describe(record)
        data = as_object(record.get("data"))
        kind = (
            as_text(data.get("type")) or as_text(data.get("role")) or as_text(record.get("kind", record.get("table")))
        )
        return identity, f"{kind} {table}" if kind else table

    def project_of(self, name: str, files: AgentFiles) -> Project:
        if name.partition("/")[0] in _STORAGE_FOLDERS:
            return Project(folder := _storage_directory(name, files), awaited=not folder)
        return Project(first_named(files, [name], lambda row: row.get("directory")))

    def is_process(self, exe: str, argv: Sequence[str]) -> bool:
        return any(is_program(exe, argv, name) for name in ("opencode", ".opencode", "opencode.exe", "opencode2"))

    def is_helper(self, argv: Sequence[str]) -> bool:
        """OpenCode 2 starts a server, in which its sessions run."""
        return list(arguments_of(argv)[:1]) == ["serve"]

    def explain(self, loss: Loss) -> str | None:
        return other_rows.explain(loss) if loss.place.role is Role.UNKNOWN else housekeeping.explain(loss)


def _storage_place(name: str) -> Place | None:
    """The JSON files in which OpenCode kept its sessions before it had a database. Those in `storage/` are read.

    In `storage/`: `session/PROJECT/SESSION.json`, `message/SESSION/MESSAGE.json` and `part/MESSAGE/PART.json`.
    Earlier, in `project/PROJECT/storage/session/`: `info/SESSION.json`, `message/SESSION/…` and
    `part/SESSION/MESSAGE/…`.
    """
    if not (kept := _KEPT.fullmatch(name)):
        return None
    place = unknown.place(name, found[1] if (found := _SESSION.search(kept[2])) else None)
    return Place(Role.TRANSCRIPT, place.session, document=True) if place and _READ.fullmatch(name) else place


def _storage_directory(name: str, files: AgentFiles) -> str | None:
    """Returns the working folder of a file's session. A part in `storage/` names its session only in its content."""
    kept = _KEPT.fullmatch(name)
    found = kept and (_SESSION.search(kept[2]) or _SESSION.search(_text(files, name, "sessionID") or ""))
    if not (kept and found):
        return None
    if kept[1]:  # only replies said where they ran
        replies = (try_object(files.text(each)) for each in files.names(f"{kept[1]}/message/{found[1]}"))
        paths = (as_object(reply.get("path") or _metadata(reply).get("path")) for reply in replies)
        folders = (as_text(path.get("cwd")) for path in paths)
    else:
        folders = (_text(files, f"{each}/{found[1]}.json", "directory") for each in files.names("storage/session"))
    return next(filter(None, folders), None)


def _metadata(reply: Json) -> Json:
    return as_object(as_object(reply.get("metadata")).get("assistant"))


def _text(files: AgentFiles, name: str, field: str) -> str | None:
    return as_text(try_object(files.text(name)).get(field))
