"""Cursor's agent transcripts, which the editor and the CLI write alike. They hold no ids, times or outcomes."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sentinel.agents import prose, unknown
from sentinel.agents.base import Agent, Loss, Place, Role
from sentinel.agents.contents import Contents
from sentinel.agents.cursor import older
from sentinel.agents.evidence import undone_turns
from sentinel.agents.fields import (
    Json,
    as_object,
    as_text,
    basename,
    derived_id,
    is_program,
    names_a_call,
    text_of,
    try_object,
)
from sentinel.agents.loading import Instructions
from sentinel.agents.parts import blocks_of
from sentinel.agents.projects import AgentFiles, Label, Project
from sentinel.agents.tools import changed_paths, shell_command
from sentinel.agents.witnessing import Reported, ReportedCall, Signal, signal_of
from sentinel.model.calls import Outcome, Result
from sentinel.model.witness import Reporting

_SHELL_TOOLS = ("Shell", "run_terminal_cmd")
_FORMS = ("jsonl", "json", "txt")
_NO_FOLDER = re.compile(r"empty-window|\d+")  # the names under `projects` for a window that has no folder
_SIGNALS = {"sessionStart": Signal.START, "stop": Signal.IDLE, "sessionEnd": Signal.END}


class Cursor(Agent):
    name = "cursor"
    title = "Cursor"
    folder = ".cursor"
    watched = ("projects",)
    program = "cursor-agent"
    sole_writer = False
    may_roam = True
    reporting = Reporting(session="conversation_id", last_event=("hook_event_name", "sessionEnd"), piped=True)
    instructions = Instructions(at_top=(".cursorrules",), rules=".cursor/rules")

    def __init__(self, conversation: str = "") -> None:
        self._conversation = conversation  # keeps call ids distinct between conversations that begin alike

    def session_folders(self, environ: Mapping[str, str]) -> list[str]:
        return [folder] if (folder := environ.get("CURSOR_CONFIG_DIR")) else []

    def place(self, name: str) -> Place | None:
        top, found, below = name.partition("/agent-transcripts/")
        if not found or not top.startswith("projects/"):
            return None
        form = name.rpartition(".")[2]
        if form not in _FORMS or basename(name).count(".") != 1 or unknown.is_credential(name):
            return unknown.place(name, unknown.session_in(below))
        session = below.partition("/")[0].partition(".")[0]
        return Place(Role.TRANSCRIPT, session, document=form != "jsonl", text=form == "txt")

    def is_abridged(self, name: str) -> bool:
        """Cursor's databases hold the same conversation, with times and results."""
        return True

    def reader_of(self, name: str) -> Agent:
        return Cursor(basename(name).partition(".")[0])

    def interpret(self, row: Json, out: Contents) -> None:
        role, content, memory = row.get("role"), _content(row), out.memory
        memory.setdefault("turn", self._conversation)
        if names_a_call(row.get("type")):
            out.unread()
        elif content is None and row.get("type") != "turn_ended":
            out.unknown(row)
            super().interpret(row, out)
        elif role == "user":
            memory.update(turn=derived_id(memory["turn"], text_of(content).strip()), calls=0)
        elif role == "assistant":
            out.reply(content, prose.UNTIMED)
        for block in blocks_of(content):
            tool, arguments = as_text(block.get("name")), block.get("input")
            if block.get("type") == "tool_use" and tool:
                memory["calls"] = memory.get("calls", 0) + 1
                # The id uses only fields that all formats share, since Cursor may write one conversation in two.
                asked = shell_command(tool, arguments, _SHELL_TOOLS)[0], changed_paths(tool, arguments)
                derived = derived_id(memory["turn"], memory["calls"], tool, *asked)
                out.call(call := as_text(block.get("id")) or derived, tool, arguments, _SHELL_TOOLS, record=derived)
                out.add(Result(call, Outcome.UNKNOWN))  # the transcript never records a result
                continue
            out.message(role, block)
            if names_a_call(block.get("type")):
                out.unread()

    def read_report(self, payload: Json) -> Reported | None:
        """Follows https://cursor.com/docs/hooks, and was never run.

        Cursor's transcripts have no ids, times or results to compare with these reports, so they give no verdict.
        """
        if payload.get("hook_event_name") not in ("postToolUse", "postToolUseFailure"):
            return signal_of(payload, _SIGNALS)
        tool, given = as_text(payload.get("tool_name")) or "", payload.get("tool_input")
        output = as_text(payload.get("tool_output", payload.get("error_message")))
        command = shell_command(tool, given, ())[0]
        call = ReportedCall(as_text(payload.get("tool_use_id")), tool, given, command, True, output, optional=True)
        return Reported(Signal.CALL, (call,))

    def split(self, document: Any) -> Iterable[Any]:
        return older.of_text(document) if isinstance(document, str) else older.of_json(document)

    def describe(self, record: Mapping[str, Any]) -> tuple[str | None, str]:
        role = as_text(record.get("role"))
        return None, f"{role} message" if role else super().describe(record)[1]

    def project_of(self, name: str, files: AgentFiles) -> Project:
        """Cursor's records name no folder. Only the CLI notes the folder, once the user has trusted it."""
        if name.count("/") < 2:
            return Project()
        label = name.split("/")[1]
        if _NO_FOLDER.fullmatch(label):
            return replace(self._of_other_copy(name, files), roams=True)
        trusted = as_text(try_object(files.text(f"projects/{label}/.workspace-trusted")).get("workspacePath"))
        if trusted and _label(trusted) == _label(label):
            return Project(trusted)
        return Project(label=Label(_label(label), _label))

    def _of_other_copy(self, name: str, files: AgentFiles) -> Project:
        """A window with no folder may hold a second copy of a project's conversation."""
        below = name.split("/", 2)[2]
        others = (f"{each}/{below}" for each in files.names("projects") if not _NO_FOLDER.fullmatch(basename(each)))
        copy = next((other for other in others if next(files.records(other), None)), None)
        return self.project_of(copy, files) if copy else Project()

    def is_process(self, exe: str, argv: Sequence[str]) -> bool:
        """The editor does not count: the user's own terminals run beneath it."""
        return is_program(exe, argv, "cursor-agent") or ("/cursor-agent/versions/" in exe and exe.endswith("/node"))

    def is_editor(self, exe: str) -> bool:
        return basename(exe) == "cursor" or "/Cursor.app/Contents/" in exe

    def explain(self, loss: Loss) -> str | None:
        if loss.how != "deleted" and _keeps_every_message(loss):
            return "Cursor writing the file anew, with every message kept"
        return None

    def resembles(self, loss: Loss) -> str | None:
        cut = undone_turns(_messages(loss.before()), _messages(loss.after()), lambda row: row.get("role") == "user")
        return "Cursor's rewind to before a prompt" if cut else None


def _label(path: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", path).strip("-")


def _keeps_every_message(loss: Loss) -> bool:
    """Whether a rewrite kept every message. In the older formats, the last message may have grown."""
    before, after = _messages(loss.before()), _messages(loss.after())
    for old in before:
        if old != (new := next(after, b"")):
            said, says = (text_of(_content(try_object(each))) for each in (old, new))
            return loss.place.document and bool(said) and says.startswith(said) and next(before, None) is None
    return True


def _messages(records: Iterable[bytes]) -> Iterator[bytes]:
    return (record for record in records if try_object(record).get("type") != "turn_ended")


def _content(row: Json) -> object:
    return as_object(row.get("message")).get("content")
