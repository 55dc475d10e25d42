"""OpenCode, which keeps its sessions in SQLite, beside its credentials."""

import os
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from sentinel.agents import unknown
from sentinel.agents.base import Agent, Loss, Memory, Place, Role
from sentinel.agents.fields import Json, as_object, as_text, is_program
from sentinel.agents.loading import Instructions
from sentinel.agents.opencode import housekeeping, other_rows, records, schema, storage, tables
from sentinel.agents.parts import Part
from sentinel.agents.projects import AgentFiles, Project, first_named
from sentinel.model.calls import Event
from sentinel.model.rows import RowSorter

_CHANNEL = re.compile(r"opencode(-[^/]*)?\.db")
_NO_DATABASE = ("-wal", "-shm", "-journal", ".json", ".jsonl", ".toml", ".log")


class OpenCode(Agent):
    name = "opencode"
    title = "OpenCode"
    folder = ".local/share/opencode"
    variable = "XDG_DATA_HOME"
    variable_is_parent = True
    program = "opencode"
    instructions = Instructions(in_home=(".config/opencode/AGENTS.md",))
    folder_flags = ("--dir", "")
    server_words = ("serve", "web", "acp")
    upkeep_words = ("session", "delete")
    watched = ("opencode.db", *storage.FOLDERS)

    def moved_databases(self, environ: Mapping[str, str]) -> list[str]:
        name = environ.get("OPENCODE_DB", "")
        folder = next(iter(self.moved_folders(environ)), f"~/{self.folder}")
        return [os.path.join(folder, name)] if name not in ("", ":memory:") else []

    def reaches(self, name: str) -> bool:
        return bool(_CHANNEL.fullmatch(name.partition("/")[0]))

    def place(self, name: str) -> Place | None:
        """`OPENCODE_DB` can give a database any name. Only those that are watched or reached are asked about."""
        top, _, leaf = name.partition("/")
        if top in storage.FOLDERS:
            return storage.place(name)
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

    def sort_rows(self, table: str, columns: Sequence[str]) -> RowSorter | None:
        return schema.sorter(table, columns)

    def export(self, database: sqlite3.Connection) -> Iterator[tuple[str, Iterable[bytes]]]:
        return tables.sessions(database)

    def read(self, record: bytes, memory: Memory) -> Iterable[Event]:
        return records.read(record, memory)

    def converse(self, record: Json, memory: Memory) -> Iterable[Part]:
        return records.converse(record, memory)

    def time_of(self, record: Json) -> int | None:
        return records.time_of(record)

    def describe(self, record: Mapping[str, Any]) -> tuple[str | None, str]:
        identity, table = super().describe(record)
        data = as_object(record.get("data"))
        kind = (
            as_text(data.get("type")) or as_text(data.get("role")) or as_text(record.get("kind", record.get("table")))
        )
        return identity, f"{kind} {table}" if kind else table

    def project_of(self, name: str, files: AgentFiles) -> Project:
        if name.partition("/")[0] in storage.FOLDERS:
            return Project(folder := storage.directory(name, files), awaited=not folder)
        return Project(first_named(files, [name], lambda row: row.get("directory")))

    def is_process(self, exe: str, argv: Sequence[str]) -> bool:
        return any(is_program(exe, argv, name) for name in ("opencode", ".opencode", "opencode.exe", "opencode2"))

    def explain(self, loss: Loss) -> str | None:
        return other_rows.explain(loss) if loss.place.role is Role.UNKNOWN else housekeeping.explain(loss)
