"""Qwen Code. Its transcripts only grow: a rewind or a compaction starts a branch, and archiving is a rename."""

import re
from collections.abc import Iterator, Mapping, Sequence

from sentinel.agents import unknown
from sentinel.agents.base import Agent, Loss, Moving, Place, Retention, Role
from sentinel.agents.contents import Contents
from sentinel.agents.evidence import has_expired, setting
from sentinel.agents.fields import Json, as_object, as_objects, as_statuses, as_text, is_program, names_a_call
from sentinel.agents.gemini_cli import is_saved_chat
from sentinel.agents.gemini_cli import project as gemini_project
from sentinel.agents.loading import Imports, Instructions, PromptHook
from sentinel.agents.parts import blocks_of
from sentinel.agents.projects import AgentFiles, Project, in_dashed_folder
from sentinel.agents.tools import shell_command
from sentinel.agents.witnessing import Part, Reported, ReportedCall, Signal, Told, canonical, signal_of
from sentinel.model.calls import Link, Outcome, Prompt, Result
from sentinel.model.clock import DAY, parse_time

_SED_EDIT = re.compile(r"\s*sed\s(.*\s)?(-[A-Za-z]*i|--in-place)")
_SCRIPTS = ("/qwen-code/cli.js", "/qwen-code/cli-entry.js", "/qwen-code/dist/index.js")
_STATE = (".meta.json", ".runtime.json", ".worktree.json", ".pr.json")
_RECORDS = ("user", "assistant", "tool_result", "system")
_DEFAULT_RETENTION_DAYS = 30
_SHELL_TOOLS = ("run_shell_command", "monitor")
_SIGNALS = {
    "SessionStart": Signal.START,
    "UserPromptSubmit": Signal.PROMPT,
    "Stop": Signal.IDLE,
    "SessionEnd": Signal.END,
}
_END = re.compile(r"\nExit Code: (\S{1,9})\nSignal: \S{1,20}\nProcess Group PGID: \S{1,9}")
# After their reports, it shortens the results of a turn that are too long together.
_SHORTENED = ("Tool output truncated", "<persisted-output>")


class QwenCode(Agent):
    name = "qwen-code"
    title = "Qwen Code"
    folder = ".qwen"
    variable = "QWEN_HOME"
    moving = Moving("advanced.runtimeOutputDir", "settings.json", ".qwen/settings.json")
    watched = ("projects", "tmp")
    session_names = ("-*", "agent-*", "chats", "subagents")
    program = "qwen"
    reconciled = True
    witnessed = True
    reports_deletions = True
    alters_commands = True
    writing_seconds = 30  # it writes from a queue
    hook_files = ("settings.json",)
    settings_files = ("settings.json", ".env")
    prompt_hook = PromptHook("settings.json", "UserPromptSubmit", 20)
    instructions = Instructions(
        files=("QWEN.md",),
        in_project=(".qwen/skills", ".qwen/commands"),
        in_folder=("QWEN.md", "skills", "commands"),
        imports=Imports(5),
    )
    retention = Retention(
        keys=("general.cleanupPeriodDays",),
        user="settings.json",
        project=(".qwen/settings.json",),
        managed=("etc/qwen-code/settings.json", "Library/Application Support/QwenCode/settings.json"),
        defaults=("etc/qwen-code/system-defaults.json", "Library/Application Support/QwenCode/system-defaults.json"),
        variables=("QWEN_CODE_SYSTEM_SETTINGS_PATH", "QWEN_CODE_SYSTEM_DEFAULTS_PATH"),
    )

    def moved_folders(self, environ: Mapping[str, str]) -> list[str]:
        return [folder for name in ("QWEN_RUNTIME_DIR", "QWEN_HOME") if (folder := environ.get(name))]

    def settings_folders(self, folder: str) -> tuple[str, ...]:
        """A folder for its sessions alone has no settings."""
        return self.folder, folder

    def place(self, name: str) -> Place | None:
        match name.split("/"):
            case ["projects", _, "chats", *_, leaf] if leaf.endswith(".jsonl"):
                session, _, suffix = leaf.partition(".")
                roles = {"jsonl": Role.TRANSCRIPT, "ledger.jsonl": Role.STATE}
                return Place(roles.get(suffix, Role.UNKNOWN), session)
            case ["projects", _, "subagents", session, leaf] if leaf.endswith(".jsonl"):
                return Place(Role.TRANSCRIPT, session)
            case ["projects", _, "chats" | "subagents", *_, leaf] if leaf.endswith(_STATE):
                return None
            case ["projects", _, "chats" | "subagents", *below] if below:
                return unknown.place(name, unknown.session_in(*below))
            case ["projects", _, "memory", *_, leaf] if leaf.endswith(".md"):
                return Place(Role.MEMORY)
            # Early versions kept their files as Gemini CLI did, from which they were forked.
            case ["tmp", _, "chats", *below] if below:
                return unknown.place(name, unknown.session_in(*below))
            case ["tmp", _, leaf] if leaf == "logs.json" or is_saved_chat(leaf):
                return Place(Role.STATE)
        return None

    def interpret(self, row: Json, out: Contents) -> None:
        time, copied, kind = parse_time(row.get("timestamp")), "forkedFrom" in row, row.get("type")
        message, out.memory["version"] = as_object(row.get("message")), as_text(row.get("version"))
        if identity := as_text(row.get("uuid")):
            out.add(Link(identity, None if row.get("isSidechain") else as_text(row.get("parentUuid"))))
        if kind == "user" and time and not copied:
            out.add(Prompt(time))
        elif kind == "assistant":
            if message and not isinstance(message.get("parts"), list):
                out.unread()
            out.reply(message.get("parts"), None if copied else time)
        elif kind not in _RECORDS:
            out.unknown(row)
        telling = {"time": time, "cwd": as_text(row.get("cwd")), "copied": copied, "record": identity}
        for position, part in enumerate(blocks_of(message.get("parts"))):
            if asked := as_object(part.get("functionCall")):
                call, tool = asked.get("id"), asked.get("name")
                out.call(call, tool, asked.get("args"), _SHELL_TOOLS, position=position, **telling)
                continue
            out.message(message.get("role"), part)
            if call := as_text(as_object(part.get("functionResponse")).get("id")):
                out.add(_result(call, as_object(row.get("toolCallResult")), time))
            elif any(map(names_a_call, (*part, part.get("type")))):
                out.unread()

    def reports_verbatim(self, tool: str) -> bool:
        """Another hook may append to a result with no marker. Only a shell result has a known last line to cut at."""
        return tool == "run_shell_command"

    def project_of(self, name: str, files: AgentFiles) -> Project:
        if name.startswith("tmp/"):
            return gemini_project.of_file(name, files)
        chats = "/".join([*name.split("/")[:2], "chats"])
        session = (self.place(name) or Place(Role.STATE)).session
        own = [f"{chats}/{session}.jsonl", f"{chats}/archive/{session}.jsonl", name] if session else []
        return in_dashed_folder(files, name, own, chats)

    def is_process(self, exe: str, argv: Sequence[str]) -> bool:
        return is_program(exe, argv, "qwen", _SCRIPTS)

    def as_run(self, command: str) -> str:
        return command.strip()

    def runs_in_process(self, command: str) -> bool:
        return bool(_SED_EDIT.match(command[:1000]))

    def explain(self, loss: Loss) -> str | None:
        if loss.how != "deleted":
            return None
        if loss.watched.deleting and loss.watched.idle:
            return "a deletion that Qwen Code reported"
        if loss.name.split("/")[2] != "subagents":
            return "a deletion by Qwen Code's own process" if loss.by_agent else None
        # The sweep goes by a time that a shell can set, so here the acting process proves nothing.
        days = setting(loss, "general", "cleanupPeriodDays")
        days = max(days, 1) if isinstance(days, int) else _DEFAULT_RETENTION_DAYS
        if has_expired(loss.age, days * DAY):
            return f"Qwen Code's retention sweep of subagent transcripts unchanged for {days} days"
        return None

    def read_report(self, payload: Json) -> Reported | None:
        event = payload.get("hook_event_name")
        if event == "SessionDelete":
            return Reported(Signal.DELETION, about=as_text(payload.get("deleted_session_id")) or "")
        if event not in ("PreToolUse", "PostToolBatch"):
            return signal_of(payload, _SIGNALS)
        ended = event == "PostToolBatch"
        calls = as_objects(payload.get("tool_calls")) if ended else [payload]
        return Reported(
            Signal.CALL, tuple(_reported_call(each, ended, bool(payload.get("agent_id"))) for each in calls)
        )

    def tell(self, row: Json) -> Iterator[Told]:
        details = as_object(row.get("toolCallResult"))
        stopped = details.get("errorType") == "execution_denied" and details.get("executionStatus") != "not_started"
        for part in as_objects(as_object(row.get("message")).get("parts")):
            if request := as_object(part.get("functionCall")):
                loose = request.get("name") not in _SHELL_TOOLS  # it mends paths, and a person may change an edit
                yield Told(str(request.get("id")), Part.INPUT, (canonical(request.get("args")),), loose)
            elif (answer := as_object(part.get("functionResponse"))) and (text := _output(answer)[0]) is not None:
                yield Told(str(answer.get("id")), Part.OUTPUT, (text,), stopped or text.startswith(_SHORTENED))


def _result(call: str, details: Json, time: int | None) -> Result:
    if details.get("executionStatus") == "not_started":
        return Result(call, Outcome.NOT_RUN, time)
    # Older versions call a non-zero exit a success, so only a stated status counts.
    statuses = as_statuses(as_object(details.get("resultDisplay")).get("exitCode"))
    return Result(
        call, Outcome.RAN if statuses or details.get("status") == "success" else Outcome.UNKNOWN, time, statuses
    )


def _reported_call(call: Json, ended: bool, by_helper: bool) -> ReportedCall:
    identity, tool = as_text(call.get("tool_call_id")) or "", as_text(call.get("tool_name")) or ""
    given, parts = call.get("tool_input"), as_objects(as_object(call.get("tool_response")).get("response_parts"))
    command = shell_command(tool, given, _SHELL_TOOLS)[0]
    output, status = _output(as_object(parts[0].get("functionResponse")) if parts else {})
    return ReportedCall(
        identity,
        tool,
        given,
        command,
        ended,
        output,
        statuses=as_statuses(status),
        # No transcript has the calls of the helper that keeps its memory, of a slash command, or of a script.
        optional=by_helper or identity.startswith(f"{tool}-") or ":code:" in identity,
        detached=tool == "monitor" or bool(as_object(given).get("is_background")),
    )


def _output(answer: Json) -> tuple[str | None, str | None]:
    """Returns a call's output and exit status, without the text that another hook adds after a command's last line."""
    response = as_object(answer.get("response"))
    text = as_text(response.get("error", response.get("output")))
    ends = list(_END.finditer(text or "")) if answer.get("name") in _SHELL_TOOLS else []
    return (text[: ends[-1].end()], ends[-1][1]) if text and ends else (text, None)
