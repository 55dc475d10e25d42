"""GitHub Copilot CLI.

Its records name parents that it never writes to disk, so a broken chain tells nothing and none is reported.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sentinel.agents import unknown
from sentinel.agents.base import Agent, Loss, Memory, Place, Role
from sentinel.agents.contents import Contents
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
    try_object,
)
from sentinel.agents.loading import Instructions
from sentinel.agents.projects import AgentFiles, Project, by_header, first_named
from sentinel.agents.tools import shell_command
from sentinel.agents.witnessing import Part, Reported, ReportedCall, Signal, Told, canonical
from sentinel.model.calls import Outcome, Prompt, Result, Says
from sentinel.model.clock import parse_time
from sentinel.model.witness import Reporting

_REMEMBERED_CALLS = 256
_FAMILIES = frozenset("session system user assistant tool permission hook subagent skill abort model".split())
_WORKSPACE = re.compile(r"""^cwd: (['"]?)(/.*)\1\r?\n""", re.MULTILINE)
_HEADLESS = ("-p", "--prompt")
_SCRIPTS = ("/@github/copilot/index.js", "/@github/copilot/npm-loader.js")
_SHELL_TOOLS = ("bash", "local_shell")
_EXIT = re.compile(r"<(?:shellId: \S+ completed|exited) with exit code (\d+)>\s*$")
# Hooks do not name their event, so each is recognised by a field that only that event has.
_SIGNALS = {"source": Signal.START, "stopReason": Signal.IDLE, "reason": Signal.END, "prompt": Signal.PROMPT}
_FROM_HOOKS = re.compile(r'\n\n(Tool "[^"\n]{1,200}" \w{1,20}\. )?Additional guidance from \w{1,40} hooks:')
_MASK = "******"  # stands for a secret, in the transcript alone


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

    def interpret(self, row: Json, out: Contents) -> None:
        kind, data, time = row.get("type"), as_object(row.get("data")), parse_time(row.get("timestamp"))
        memory = out.memory
        if out.wants_words:
            out.say(Says.THOUGHT, data.get("reasoningText"))
            out.message(_family(kind), data.get("content", data.get("summaryContent")))
        if kind in ("session.start", "session.resume"):
            memory["cwd"] = as_text(_cwd(row))
            memory.setdefault("version", as_text(data.get("copilotVersion")))
        elif kind == "user.message" and time:
            out.add(Prompt(time))
        elif kind == "assistant.message":
            out.reply(as_text(data.get("content")), time)
            requests = as_objects(data.get("toolRequests"))
            for position, request in enumerate(requests):
                _call(request, "name", time, out, record=as_text(row.get("id")), position=position)
            _requested(memory, (each.get("toolCallId") for each in requests))
            if any(names_a_call(key) and isinstance(data[key], list) for key in data if key != "toolRequests"):
                out.unread()
        elif kind == "tool.execution_start" and (key := _key(data.get("toolCallId"))) in memory.get("requested", ()):
            # A hook may have changed the arguments since the request. The two are then listed apart.
            memory["requested"].remove(key)
            _call(data, "toolName", time, out, retold=True)
        elif kind in ("tool.execution_start", "tool.user_requested"):
            typed = kind == "tool.user_requested"
            _call(data, "toolName", time, out, typed=typed, record=as_text(row.get("id")))
            _requested(memory, [data.get("toolCallId")] if typed else [])
        elif kind == "tool.execution_complete" and (answered := as_text(data.get("toolCallId"))):
            _result(answered, data, time, out)
        elif names_a_call(kind) or (_family(kind) == "tool" and "arguments" in data):
            out.unread()
        elif _family(kind) not in _FAMILIES:
            out.unknown(row)

    def reports_verbatim(self, tool: str) -> bool:
        return tool in _SHELL_TOOLS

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
        held_calls = any(part.says is Says.CALL for row in cut for part in self.converse(row, {}))
        if cut and (loss.by_agent or (loss.commands and not held_calls)):
            return "Copilot's rewind to before a prompt"
        return None

    def read_report(self, payload: Json) -> Reported | None:
        """Reads a hook's report. Copilot's hooks give neither the event's name nor a call id."""
        if not (tool := as_text(payload.get("toolName"))):
            if payload.get("parentAgentId"):  # the end of a subagent's turn is not the end of the session's
                return None
            return next((Reported(signal) for field, signal in _SIGNALS.items() if field in payload), None)
        given, result = _asked(payload.get("toolArgs")), as_object(payload.get("toolResult"))
        command, output = (
            shell_command(tool, given, _SHELL_TOOLS)[0],
            _text(result.get("textResultForLlm", payload.get("error"))),
        )
        code = _EXIT.search(output[-200:]) if output and result and tool in _SHELL_TOOLS else None
        ended = "toolResult" in payload or "error" in payload
        call = ReportedCall(
            None,
            tool,
            given,
            command,
            ended,
            output,
            statuses=as_statuses(code and code[1]),
            detached=tool in _SHELL_TOOLS and bool(result) and not code,
        )
        return Reported(Signal.CALL, (call,))

    def tell(self, row: Json) -> Iterator[Told]:
        data = as_object(row.get("data"))
        call = str(data.get("toolCallId"))
        if row.get("type") == "tool.execution_start":
            yield Told(call, Part.INPUT, (canonical(_asked(data.get("arguments"))),))
        elif row.get("type") == "tool.execution_complete":
            result = as_object(data.get("result"))
            if (text := _text(result.get("content", as_object(data.get("error")).get("message")))) is not None:
                # It keeps what a command printed beside the result, if another hook has replaced that.
                replaced = "shellExecution" in data and result.get("detailedContent", text) != text
                yield Told(call, Part.OUTPUT, (text,), replaced or _MASK in text)


def _is_window(argv: Sequence[str]) -> bool:
    return not any(word.partition("=")[0] in _HEADLESS for word in argv)


def _cwd(row: Json) -> object:
    return as_object(as_object(row.get("data")).get("context")).get("cwd")


def _requested(memory: Memory, calls: Iterable[object]) -> None:
    memory["requested"] = [*memory.get("requested", ()), *map(_key, calls)][-_REMEMBERED_CALLS:]


def _key(call: object) -> str:
    return derived_id(call)[:12]


def _family(kind: object) -> str:
    return str(kind).partition(".")[0]


def _call(asked: Json, tool: str, time: int | None, out: Contents, **telling: Any) -> None:
    named = asked.get("toolCallId"), asked.get(tool), asked.get("arguments")
    out.call(*named, _SHELL_TOOLS, time=time, cwd=out.memory.get("cwd"), **telling)


def _result(call: str, data: Json, time: int | None, out: Contents) -> None:
    result, error = as_object(data.get("result")), as_object(data.get("error"))
    out.output(call, result.get("content", error.get("message")))
    if data.get("success"):
        code = _EXIT.search((as_text(result.get("content")) or "")[-200:])
        out.add(Result(call, Outcome.RAN, time, as_statuses(code and code[1])))
    else:
        out.add(Result(call, Outcome.NOT_RUN if error.get("code") in ("denied", "rejected") else Outcome.UNKNOWN, time))


def _asked(given: object) -> object:
    """Some hooks are given the arguments as the text of an object."""
    return try_object(as_text(given)) or given


def _text(text: object) -> str | None:
    return _FROM_HOOKS.split(text, maxsplit=1)[0] if isinstance(text, str) else None
