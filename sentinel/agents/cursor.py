"""Cursor's agent transcripts, which the editor and the CLI write alike. They hold no ids, times or results."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from sentinel.agents import unknown
from sentinel.agents.base import Agent, Loss, Memory, Place, Role
from sentinel.agents.evidence import begins
from sentinel.agents.fields import (
    Json,
    as_object,
    as_objects,
    as_text,
    derived_id,
    is_program,
    names_a_call,
    parse_object,
    text_of,
    try_object,
)
from sentinel.agents.file_tools import changed_paths
from sentinel.agents.projects import AgentFiles, Label, Project
from sentinel.model.calls import Call, Event, Outcome, Result, UnknownShape

_SHELL_TOOLS = ("Shell", "run_terminal_cmd")


class Cursor(Agent):
    name = "cursor"
    title = "Cursor"
    folder = ".cursor"
    watched = ("projects",)
    sole_writer = False

    def place(self, name: str) -> Place | None:
        match name.split("/"):
            case ["projects", _, "agent-transcripts", top, *_] if name.endswith((".jsonl", ".txt")):
                # The older .txt form is prose, and no record of it can be told from another.
                return Place(Role.TRANSCRIPT if name.endswith(".jsonl") else Role.STATE, top.partition(".")[0])
            case ["projects", _, "agent-transcripts", *below] if below:
                return unknown.place(name, unknown.session_in(*below))
        return None

    def read(self, record: bytes, memory: Memory) -> Iterable[Event]:
        return list(_events(parse_object(record), memory))

    def describe(self, record: Mapping[str, Any]) -> tuple[str | None, str]:
        role = as_text(record.get("role"))
        return None, f"{role} message" if role else super().describe(record)[1]

    def project_of(self, name: str, files: AgentFiles) -> Project:
        """Its records name no folder. Only the CLI leaves a note of it, once the user has trusted the folder."""
        if name.count("/") < 2:
            return Project()
        label = name.split("/")[1]
        trusted = as_text(try_object(files.text(f"projects/{label}/.workspace-trusted")).get("workspacePath"))
        if trusted and _label(trusted) == _label(label):
            return Project(trusted)
        return Project(label=Label(_label(label), _label))

    def is_process(self, exe: str, argv: Sequence[str]) -> bool:
        """The editor does not count: the user's own terminals run beneath it."""
        return is_program(exe, argv, "cursor-agent") or ("/cursor-agent/versions/" in exe and exe.endswith("/node"))

    def explain(self, loss: Loss) -> str | None:
        if loss.how != "deleted" and begins(_messages(loss.after()), _messages(loss.before())):
            return "Cursor writing the file anew, with every message kept"
        return None


def _label(path: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", path).strip("-")


def _messages(records: Iterable[bytes]) -> Iterator[bytes]:
    return (record for record in records if try_object(record).get("type") != "turn_ended")


def _events(row: Json, memory: Memory) -> Iterator[Event]:
    content = as_object(row.get("message")).get("content")
    if row.get("role") == "user":
        memory.update(turn=derived_id(memory.get("turn"), text_of(content)), calls=0)
    elif names_a_call(row.get("type")):
        yield UnknownShape()
    for block in as_objects(content):
        tool, arguments = as_text(block.get("name")), block.get("input")
        if block.get("type") == "tool_use" and tool:
            memory["calls"] = memory.get("calls", 0) + 1
            call = as_text(block.get("id")) or derived_id(memory.get("turn"), memory["calls"], tool, arguments)
            command = as_text(as_object(arguments).get("command")) if tool in _SHELL_TOOLS else None
            yield Call(call, tool, command, paths=changed_paths(tool, arguments))
            yield Result(call, Outcome.UNKNOWN)  # none will come
        elif names_a_call(block.get("type")):
            yield UnknownShape()
