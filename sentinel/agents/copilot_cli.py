"""GitHub Copilot CLI.

Its records name parents that it never writes to disk, so a broken chain tells nothing and none is reported.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sentinel.agents import copilot_reports, parts, prose, unknown
from sentinel.agents.base import Agent, Loss, Memory, Place, Role
from sentinel.agents.evidence import cut_turns, rows
from sentinel.agents.fields import (
    Json,
    as_object,
    as_objects,
    as_statuses,
    as_text,
    derived_id,
    is_program,
    names_a_call,
    parse_object,
)
from sentinel.agents.loading import Instructions
from sentinel.agents.projects import AgentFiles, Project, by_header, first_named
from sentinel.agents.tool_uses import uses_of
from sentinel.agents.tools import changed_paths, shell_command
from sentinel.agents.witnessing import Reported, Told
from sentinel.model.calls import Call, Event, Outcome, Prompt, Result, Says, UnknownShape
from sentinel.model.clock import parse_time
from sentinel.model.witness import Reporting

_REMEMBERED_CALLS = 256
_FAMILIES = frozenset("session system user assistant tool permission hook subagent skill abort model".split())
_WORKSPACE = re.compile(r"""^cwd: (['"]?)(/.*)\1\r?\n""", re.MULTILINE)
_HEADLESS = ("-p", "--prompt")
_SCRIPTS = ("/@github/copilot/index.js", "/@github/copilot/npm-loader.js")


class CopilotCli(Agent):
    name = "copilot-cli"
    title = "Copilot CLI"
    folder = ".copilot"
    variable = "COPILOT_HOME"
    watched = ("session-state",)
    program = "copilot"
    reconciled = True
    witnessed = True
    alters_commands = True
    unreported_tools = ("read_bash", "read_powershell", "read_agent")  # when a background job ends
    upkeep_words = _HEADLESS
    settings_files = ("settings.json", "hooks/sentinel.json")
    reporting = Reporting(session="sessionId", parent="parentAgentId", piped=True, tools_apart=True)
    instructions = Instructions(
        at_top=(".github/copilot-instructions.md",),
        rules=".github/instructions",
        in_folder=("copilot-instructions.md", "skills"),
    )

    def place(self, name: str) -> Place | None:
        match name.split("/"):
            case ["session-state", session, "events.jsonl"]:
                return Place(Role.TRANSCRIPT, session)
            case ["session-state", leaf] if leaf.endswith(".jsonl"):
                return Place(Role.TRANSCRIPT, leaf.removesuffix(".jsonl"))
            case ["session-state", session, "workspace.yaml" | "plan.md" | "vscode.metadata.json"]:
                return Place(Role.STATE, session)
            case ["session-state", session, "checkpoints" | "research", *_, leaf] if leaf.endswith(".md"):
                return Place(Role.STATE, session)
            case ["session-state", session, "session.db" | "session.db-wal"]:  # the model's to-do list
                return Place(Role.STATE, session)
            case ["session-state", session, "files", _, *_]:  # what the model saves, and what the user pastes
                return Place(Role.STATE, session) if unknown.place(name) else None
            case ["session-state", session, "rewind-snapshots" | "rewind-file-snapshots", *below]:
                # The index quotes prompts. The rest are copies of a project's files, whose names hide any credentials.
                return Place(Role.STATE, session) if below == ["index.json"] else None
            case ["session-state", session, _, *_]:
                return unknown.place(name, session)
            case ["session-state", leaf]:
                return unknown.place(name, unknown.session_in(leaf))
        return None

    def read(self, record: bytes, memory: Memory) -> Iterable[Event]:
        return list(_events(parse_object(record), memory))

    def converse(self, record: Json, memory: Memory) -> Iterator[parts.Part]:
        kind, data = record.get("type"), as_object(record.get("data"))
        if kind == "tool.execution_complete":
            output = as_object(data.get("result")).get("content", as_object(data.get("error")).get("message"))
            yield parts.result(data.get("toolCallId"), output)
        elif kind in ("tool.execution_start", "tool.user_requested"):
            yield parts.call(data.get("toolCallId"), data.get("toolName"), data.get("arguments"))
        else:
            yield from parts.said(Says.THOUGHT, data.get("reasoningText"))
            yield from parts.of_message(str(kind).partition(".")[0], data.get("content", data.get("summaryContent")))
            for request in as_objects(data.get("toolRequests")):
                yield parts.call(request.get("toolCallId"), request.get("name"), request.get("arguments"))

    def read_report(self, payload: Json) -> Reported | None:
        return copilot_reports.read(payload)

    def tell(self, record: Json) -> Iterable[Told]:
        return copilot_reports.tell(record)

    def reports_verbatim(self, tool: str) -> bool:
        return tool in copilot_reports.SHELL_TOOLS

    def project_of(self, name: str, files: AgentFiles) -> Project:
        if name.count("/") < 2:
            return by_header(files, name, _cwd)
        session = "/".join(name.split("/")[:2])
        if folder := first_named(files, [f"{session}/events.jsonl"], _cwd):
            return Project(folder)
        if stated := _WORKSPACE.search(files.text(f"{session}/workspace.yaml").decode(errors="replace")):
            return Project(stated[2])
        return by_header(files, f"{session}/events.jsonl", _cwd)

    def is_process(self, exe: str, argv: Sequence[str]) -> bool:
        return is_program(exe, argv, "copilot", _SCRIPTS)

    def explain(self, loss: Loss) -> str | None:
        if loss.place.role is not Role.TRANSCRIPT:
            return None
        if loss.how == "deleted":
            if all(str(row.get("type")).startswith(("session.", "system.")) for row in rows(loss.before())):
                return "Copilot's removal of a session that held no prompt"
            if loss.watched.idle and loss.watched.closed and any(map(_is_window, loss.commands)):
                return "a deletion in Copilot's own interface"
            return "a deletion by Copilot's own process" if loss.by_agent else None
        cut = cut_turns(loss, lambda row: row.get("type") == "user.message")
        held_calls = any(isinstance(event, Call) for row in cut for event in _events(row, {}))
        if cut and (loss.by_agent or (loss.commands and not held_calls)):
            return "Copilot's rewind to before a prompt"
        return None


def _is_window(argv: Sequence[str]) -> bool:
    return not any(word.partition("=")[0] in _HEADLESS for word in argv)


def _cwd(row: Json) -> object:
    return as_object(as_object(row.get("data")).get("context")).get("cwd")


def _events(row: Json, memory: Memory) -> Iterator[Event]:
    kind, data, time = row.get("type"), as_object(row.get("data")), parse_time(row.get("timestamp"))
    if kind in ("session.start", "session.resume"):
        memory["cwd"] = as_text(as_object(data.get("context")).get("cwd"))
        memory.setdefault("version", as_text(data.get("copilotVersion")))
    elif kind == "user.message" and time:
        yield Prompt(time)
    elif kind == "assistant.message":
        yield from prose.reports(as_text(data.get("content")) or "", time)
        requests = as_objects(data.get("toolRequests"))
        for position, request in enumerate(requests):
            yield _call(request, request.get("name"), time, memory, record=as_text(row.get("id")), position=position)
        _requested(memory, (each.get("toolCallId") for each in requests))
        if any(names_a_call(key) and isinstance(data[key], list) for key in data if key != "toolRequests"):
            yield UnknownShape(memory.get("version"))
    elif kind == "tool.execution_start" and (key := _key(data.get("toolCallId"))) in memory.get("requested", ()):
        # A hook may have changed the arguments since the request. The two are then listed apart.
        memory["requested"].remove(key)
        yield _call(data, data.get("toolName"), time, memory, retold=True)
    elif kind in ("tool.execution_start", "tool.user_requested"):
        typed = kind == "tool.user_requested"
        yield _call(data, data.get("toolName"), time, memory, typed=typed, record=as_text(row.get("id")))
        _requested(memory, [data.get("toolCallId")] if typed else [])
    elif kind == "tool.execution_complete" and (call := as_text(data.get("toolCallId"))):
        yield _result(call, data, time)
    elif names_a_call(kind) or (str(kind).startswith("tool.") and "arguments" in data):
        yield UnknownShape(memory.get("version"))
    elif str(kind).partition(".")[0] not in _FAMILIES:
        yield from unknown.record(row, memory.get("version"))


def _requested(memory: Memory, calls: Iterable[object]) -> None:
    memory["requested"] = [*memory.get("requested", ()), *map(_key, calls)][-_REMEMBERED_CALLS:]


def _key(call: object) -> str:
    return derived_id(call)[:12]


def _call(data: Json, tool: object, time: int | None, memory: Memory, **telling: Any) -> Event:
    call = as_text(data.get("toolCallId"))
    if not call or not isinstance(tool, str):
        return UnknownShape(memory.get("version"))
    command, unmatchable = shell_command(tool, data.get("arguments"), copilot_reports.SHELL_TOOLS)
    paths = changed_paths(tool, data.get("arguments"))
    return Call(
        call,
        tool,
        command,
        time,
        memory.get("cwd"),
        paths=paths,
        uses=uses_of(tool, data.get("arguments")),
        unmatchable=unmatchable,
        **telling,
    )


def _result(call: str, data: Json, time: int | None) -> Result:
    if not data.get("success"):
        refused = as_object(data.get("error")).get("code") in ("denied", "rejected")
        return Result(call, Outcome.NOT_RUN if refused else Outcome.UNKNOWN, time)
    code = copilot_reports.EXIT.search((as_text(as_object(data.get("result")).get("content")) or "")[-200:])
    return Result(call, Outcome.RAN, time, as_statuses(code and code[1]))
