"""OpenCode, which keeps its sessions in SQLite, beside its credentials."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from sentinel.agents.base import Agent, Loss, Memory, Place, Role
from sentinel.agents.fields import Json, as_object, as_text, is_program
from sentinel.agents.opencode import housekeeping, records, tables
from sentinel.agents.parts import Part
from sentinel.agents.projects import AgentFiles, Project, first_named
from sentinel.model.calls import Event

_DATABASE = "opencode.db"


class OpenCode(Agent):
    name = "opencode"
    title = "OpenCode"
    folder = ".local/share/opencode"
    variable = "XDG_DATA_HOME"
    folder_flags = ("--dir", "")
    server_words = ("serve", "web", "acp")
    upkeep_words = ("session", "delete")
    watched = (_DATABASE,)

    def moved_folders(self, environ: Mapping[str, str]) -> list[str]:
        return [f"{data.rstrip('/')}/opencode" for data in super().moved_folders(environ)]

    def place(self, name: str) -> Place | None:
        if name == _DATABASE:
            return Place(Role.DATABASE)
        top, _, leaf = name.partition("/")
        if top == _DATABASE and leaf.endswith(".jsonl"):
            return Place(Role.TRANSCRIPT, unquote(leaf.removesuffix(".jsonl")))
        return None

    def export(self, database: sqlite3.Connection) -> Iterator[tuple[str, Iterable[bytes]]]:
        return tables.sessions(database)

    def read(self, record: bytes, memory: Memory) -> Iterable[Event]:
        return records.read(record, memory)

    def converse(self, record: Json, memory: Memory) -> Iterable[Part]:
        return records.converse(record, memory)

    def describe(self, record: Mapping[str, Any]) -> tuple[str | None, str]:
        identity, table = super().describe(record)
        data = as_object(record.get("data"))
        kind = as_text(data.get("type")) or as_text(data.get("role"))
        return identity, f"{kind} {table}" if kind else table

    def project_of(self, name: str, files: AgentFiles) -> Project:
        return Project(first_named(files, [name], lambda row: row.get("directory")))

    def is_process(self, exe: str, argv: Sequence[str]) -> bool:
        return any(is_program(exe, argv, name) for name in ("opencode", ".opencode", "opencode.exe"))

    def explain(self, loss: Loss) -> str | None:
        return housekeeping.explain(loss)
