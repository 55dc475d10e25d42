"""Placeholder agents for files that belong to no known agent."""

import re
from collections.abc import Iterable
from dataclasses import replace

import msgspec

from sentinel.agents import projects
from sentinel.agents.base import Agent, Memory, Place, Role
from sentinel.model.calls import Event
from sentinel.model.memory import GLOBAL, PROJECT, VAULT

_TEMPORARY = re.compile(r"\.tmp(\.[0-9a-f]+)*$|\.(lock|sw[a-p]|pyc)$|~$|(^|/)(\.DS_Store|4913|\.?#[^/]*|sed\w{6})$")


class Other(Agent):
    """Any folder of JSONL files that the settings name: mirrored and watched, with no calls and so no verdicts."""

    name = "other"
    title = "An unknown agent"
    folder = ""
    watched = ("",)
    sole_writer = False
    may_roam = True

    def project_of(self, name: str, files: projects.AgentFiles) -> projects.Project:
        project = super().project_of(name, files)
        return replace(project, roams=not project.folder)

    def place(self, name: str) -> Place | None:
        stem, _, suffix = name.rpartition(".")
        return Place(Role.TRANSCRIPT, stem) if stem and suffix in ("jsonl", "ndjson") else None

    def read(self, record: bytes, memory: Memory) -> Iterable[Event]:
        msgspec.json.decode(record, type=msgspec.Raw)
        return ()


class _Holder(Agent):
    """Stands in `Location.agent` for memory files that are no one agent's."""

    folder = ""
    watched = ("",)
    sole_writer = False

    def place(self, name: str) -> Place | None:
        return None if _TEMPORARY.search(name) else Place(Role.MEMORY)


class Global(_Holder):
    name = GLOBAL
    title = "The user's instructions"


class Project(_Holder):
    name = PROJECT
    title = "A project's instructions"


class Vault(_Holder):
    name = VAULT
    title = "A vault"
