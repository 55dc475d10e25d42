"""Codex CLI."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from sentinel.agents import unknown
from sentinel.agents.base import Agent, Place, Role
from sentinel.agents.codex import housekeeping, records, reports
from sentinel.agents.fields import Json, as_object, as_text, as_time, basename, is_program, text_of, try_object
from sentinel.agents.loading import (
    INSTRUCTION_FILE,
    SKILLS_FOLDER,
    Budget,
    Instructions,
    OwnMemory,
    PromptHook,
    Setting,
)
from sentinel.agents.projects import AgentFiles, Project, SharedLine, by_header
from sentinel.model.clock import SECOND, parse_time
from sentinel.model.text import UUID
from sentinel.shell.syntax import WORD, unquote
from sentinel.shell.wrappers import plain_command

_ROLLOUT = re.compile(r"([^.].*)\.jsonl(\.zst)?", re.DOTALL)
_RELEASE = re.compile(r"codex-(x86_64|aarch64)-[\w-]+( \(deleted\))?")
_HELPERS = frozenset({"codex-linux-sandbox", "codex-execve-wrapper", "apply_patch", "applypatch"})
_ANY_CWD = re.compile(rb'"cwd"\s*:\s*"[^"\\]*(?:\\.[^"\\]*)*"')
_CONTEXT = re.compile(r"<environment_context>\s*(?:<cwd>|Current working directory: )([^<\n]+)")
_SETUP = "--codex-run-as-process-setup"
_SETUP_FOLDER = 6
_SNAPSHOT = re.compile(r"__CODEX_SNAPSHOT_|if \. '[^']*/shell_snapshots/")
_THREE_WORDS = re.compile(rf"({WORD}) ({WORD}) ({WORD})(?!\S)", re.DOTALL)
_EXEC = re.compile(r"\n\nexec (?='[^'\n]*' -l?c ')")


class Codex(Agent):
    name = "codex"
    title = "Codex"
    folder = ".codex"
    variable = "CODEX_HOME"
    watched = ("sessions", "archived_sessions", "history.jsonl", "session_index.jsonl")
    session_names = ("rollout-*",)
    program = "codex"
    wrapper_programs = ("codex", "codex-linux-sandbox")
    reconciled = True
    witnessed = True
    unrecorded_flags = ("--ephemeral",)
    shared_files = ("history.jsonl", "session_index.jsonl")
    folder_flags = ("-C", "--cd")
    reporting = reports.REPORTING
    server_words = ("app-server", "mcp-server")
    upkeep_words = ("delete", "exec", "e", "review", "app-server")
    hook_files = ("hooks.json", "config.toml")
    settings_files = ("config.toml", ".env")
    shell_snapshots = ("shell_snapshots",)
    retention = housekeeping.RETENTION
    instructions = Instructions(
        files=("AGENTS.override.md", INSTRUCTION_FILE),
        usual=INSTRUCTION_FILE,
        in_project=(SKILLS_FOLDER, ".codex/skills"),
        in_folder=(INSTRUCTION_FILE, "AGENTS.override.md", "memories", "skills", "prompts"),
        in_home=(SKILLS_FOLDER,),
        shipped=(".system",),
        exported_skills=SKILLS_FOLDER,
        budget=Budget(32 << 10, Setting("config.toml", "project_doc_max_bytes")),
        never_recorded=re.compile(r"(^|/)\.(agents|codex[^/]*)/(skills/.*/SKILL|memories/memory_summary)\.md$"),
    )
    own_memory = OwnMemory("codex-memory", ("memories",), marker="memory_summary.md", generated=True)
    prompt_hook = PromptHook(
        "hooks.json", "UserPromptSubmit", 20, advice="Codex asks you to trust the prompt hook when you next start it."
    )
    teaches = True

    interpret = staticmethod(records.interpret)
    read_report = staticmethod(reports.read)
    tell = staticmethod(reports.tell)
    reports_verbatim = staticmethod(reports.is_verbatim)
    explain = staticmethod(housekeeping.explain)

    def place(self, name: str) -> Place | None:
        if name == "history.jsonl":
            return Place(Role.HISTORY)
        if name == "session_index.jsonl":
            return Place(Role.STATE)
        if not name.startswith(("sessions/", "archived_sessions/")):
            return None
        if not (rollout := _ROLLOUT.fullmatch(basename(name))):
            return unknown.place(name, unknown.session_in(name))
        # A reverted thread goes on in a file that has a second id after its own.
        thread = UUID.search(rollout[1])
        return Place(Role.TRANSCRIPT, thread[0] if thread else rollout[1])

    def describe(self, record: Mapping[str, Any]) -> tuple[str | None, str]:
        payload = as_object(record.get("payload", record))
        item = as_object(payload.get("item")) or payload
        kind = as_text(item.get("type")) or as_text(record.get("type")) or "record"
        identity, role = as_text(item.get("call_id")) or as_text(item.get("id")), as_text(item.get("role"))
        return identity and f"{kind} {identity}", f"{role} {kind}" if role else kind

    def project_of(self, name: str, files: AgentFiles) -> Project:
        """A file of an unknown kind may be a rollout in another form."""
        project = by_header(files, name, _cwd)
        if (
            not project.folder
            and not name.endswith((".jsonl", ".zst"))
            and (found := _ANY_CWD.search(files.text(name)))
        ):
            return Project(as_text(try_object(b"{%s}" % found[0]).get("cwd")))
        return project

    def shared_line(self, record: Json) -> SharedLine:
        """Reads a prompt in `history.jsonl`, or a thread's title in `session_index.jsonl`. Neither names a folder."""
        if session := as_text(record.get("session_id")):
            time = as_time(record.get("ts"), SECOND)
            bare = msgspec.json.encode({"session_id": session, "ts": time and time // SECOND, "text": ""})
            return SharedLine(session, time=time, bare=bare)
        return SharedLine(as_text(record.get("id")), time=parse_time(record.get("updated_at")))

    def is_process(self, exe: str, argv: Sequence[str]) -> bool:
        if not argv or basename(argv[0]) in _HELPERS or any(word.startswith("--codex-run-as-") for word in argv[1:2]):
            return False
        return is_program(exe, argv, "codex", ("/codex/bin/codex.js",)) or bool(_RELEASE.fullmatch(basename(exe)))

    def unwrap(self, argv: Sequence[str]) -> str | None:
        return unwrapped(argv)

    def runs_in_process(self, command: str) -> bool:
        return bool(re.search(r"(^|&&)\s*apply_?patch\b", command))

    def is_own_work(self, argv: Sequence[str]) -> bool:
        return _is_own_work(argv)

    def is_helper(self, argv: Sequence[str]) -> bool:
        return list(argv[1:2]) == ["app-server"]


def _cwd(row: Json) -> object:
    """Returns a record's working folder. The oldest rollouts have it only in their first message to the model."""
    payload = as_object(row.get("payload", row))
    context = _CONTEXT.match(text_of(payload.get("content")))
    return payload.get("cwd") or (context and context[1])


def unwrapped(argv: Sequence[str]) -> str | None:
    """Recovers a call's command from the process that Codex starts for it.

    codex --codex-run-as-process-setup … [codex-linux-sandbox … --] bash -c "RESTORE SNAPSHOT; exec 'bash' -c 'COMMAND'"

    A call that asks for no login shell has the command in the place of that script.
    """
    set_up = list(argv[1:2]) == [_SETUP]
    script = plain_command(argv[-3:] if set_up else argv)
    if script is None or not _SNAPSHOT.match(script):
        return script if set_up else None
    words = _THREE_WORDS.match(_EXEC.split(script, maxsplit=1)[-1])
    return plain_command(list(map(unquote, words.groups()))) if words else None


def _is_own_work(argv: Sequence[str]) -> bool:
    """The thread that consolidates Codex's memories runs commands in their folder, and keeps no rollout."""
    folder = argv[_SETUP_FOLDER] if len(argv) > _SETUP_FOLDER and argv[1] == _SETUP else ""
    return folder.endswith("/.codex/memories")
