"""Gemini CLI."""

import re
from collections.abc import Mapping, Sequence
from glob import glob
from typing import Any

from sentinel.agents import unknown
from sentinel.agents.base import Agent, Place, Role
from sentinel.agents.fields import as_text, basename, is_program
from sentinel.agents.gemini_cli import housekeeping, project, records, reports
from sentinel.agents.loading import SKILLS_FOLDER, Imports, Instructions, OwnMemory, PromptHook

# A file that Gemini cannot read is set aside under a longer name.
_CHAT = re.compile(r"(?P<stem>.+)\.(?P<form>jsonl?)(\.unreadable-\d+)?", re.DOTALL)
_SCRIPTS = ("/gemini-cli/bundle/gemini.js", "/gemini-cli/dist/index.js")
_OPTIONS = "shopt -u promptvars nullglob extglob nocaseglob dotglob; "
_WRAPPERS = (
    re.compile(
        _OPTIONS + r"_bgpids_file=(?:[\w./+-]+|'[^'\n]*')\n"
        r"""\(\n  trap 'jobs -p > "\$_bgpids_file"' EXIT\n(.*)\n\)\n__code=\$\?\nexit \$__code""",
        re.DOTALL,
    ),
    re.compile(_OPTIONS + r"\{ (.*?);? \}; __code=\$\?; pgrep -g 0 >[\w./+-]+ 2>&1; exit \$__code;", re.DOTALL),
)
_INNER_SHELL = re.compile(r"(?:\S+/)?(?:sh|bash|zsh)\s+-c\s+(.*)", re.DOTALL | re.IGNORECASE)


def is_saved_chat(leaf: str) -> bool:
    """Whether the file is a copy made by `/chat save`, which the user may overwrite or delete."""
    return leaf.startswith("checkpoint") and leaf.endswith(".json")


class GeminiCli(Agent):
    name = "gemini-cli"
    title = "Gemini CLI"
    folder = ".gemini"
    variable = "GEMINI_CLI_HOME"
    variable_is_parent = True
    other_folders = (".cache/.gemini",)  # under the macOS sandbox
    watched = ("tmp",)
    side_folders = ("tmp/bin", "tmp/background-processes", "tmp/*/checkpoints", "tmp/*/plans", "tmp/*/shell_history")
    session_names = ("session-*", "chats")
    short_id_length = 8
    program = "gemini"
    reconciled = True
    witnessed = True
    plain_shell = False
    upkeep_words = ("--delete-session",)
    hook_files = ("settings.json",)
    settings_files = ("settings.json", ".env")
    retention = housekeeping.RETENTION
    instructions = Instructions(
        files=("GEMINI.md",),
        usual="GEMINI.md",
        in_project=(SKILLS_FOLDER, ".gemini/skills", ".gemini/commands"),
        in_folder=("GEMINI.md", "skills", "commands"),
        in_home=(SKILLS_FOLDER,),
        exported_skills=SKILLS_FOLDER,
        imports=Imports(5),
        never_recorded=re.compile(r"(^|/)\.(agents|gemini)/(skills/.*/SKILL|GEMINI|tmp/[^/]+/memory/MEMORY)\.md$"),
        recorded_by_some=re.compile(r"(^|/)GEMINI\.md$"),
    )
    own_memory = OwnMemory("gemini-memory", ("memory", "tmp/*/memory"))
    prompt_hook = PromptHook("settings.json", "BeforeAgent", 20_000)
    teaches = True
    # Gemini has no field for the working folder, but names it in a message to the model.
    stated_folder = re.compile(
        Agent.stated_folder.pattern + rb"|\*\*Workspace Directories:\*\*\\n  - (/(?:[^\"\\]|\\[^n]){0,4096})\\n"
    )

    interpret = staticmethod(records.interpret)
    reporting = reports.REPORTING
    read_report = staticmethod(reports.read)
    tell = staticmethod(reports.tell)
    split = staticmethod(records.split)
    project_of = staticmethod(project.of_file)
    explain = staticmethod(housekeeping.explain)

    def possible_folders(self, environ: Mapping[str, str]) -> list[str]:
        return [f"{home}/{self.other_folders[0]}"] if (home := environ.get("GEMINI_CLI_HOME")) else []

    def settings_folders(self, folder: str) -> tuple[str, ...]:
        return (folder.replace(self.other_folders[0], self.folder),)

    def is_own_folder(self, path: str) -> bool:
        """Antigravity also creates `.gemini`, so a folder with only Antigravity's files does not count."""
        own, other = (
            any(glob(name, root_dir=path) for name in names) for names in (("tmp", "*.json"), ["antigravity*"])
        )
        return super().is_own_folder(path) and (own or not other)

    def place(self, name: str) -> Place | None:
        match name.split("/"):
            case ["tmp", _, "logs.json"]:
                return Place(Role.HISTORY, document=True)
            case ["tmp", _, leaf] if is_saved_chat(leaf):
                return Place(Role.STATE)
            case ["tmp", _, "chats", *_] if unknown.is_credential(name):
                return None
            case ["tmp", _, "chats", *parents, leaf] if chat := _CHAT.fullmatch(leaf):
                # A main session's name holds only the first eight characters of its id.
                session = parents[0] if parents else chat["stem"].rpartition("-")[2] or chat["stem"]
                return Place(Role.TRANSCRIPT, session, document=chat["form"] == "json")
            case ["tmp", _, "chats", _, *_]:
                return unknown.place(name, unknown.session_in(name.partition("/chats/")[2]))
            case ["tmp", _, "tool-outputs", *parents, _]:
                return Place(Role.OUTPUT, parents[0].removeprefix("session-") if parents else None)
            case ["tmp", _, "memory", *_, leaf] if leaf.endswith(".md"):
                return Place(Role.MEMORY)
        return None

    def describe(self, record: Mapping[str, Any]) -> tuple[str | None, str]:
        if edit := next((key for key in ("$set", "$patch", "$rewindTo") if key in record), None):
            return None, f"{edit} record"
        kind = as_text(record.get("type"))
        return as_text(record.get("id")), f"{kind} message" if kind else "header"

    def is_process(self, exe: str, argv: Sequence[str]) -> bool:
        return is_program(exe, argv, "gemini", _SCRIPTS)

    def unwrap(self, argv: Sequence[str]) -> str | None:
        return unwrapped(argv)

    def as_run(self, command: str) -> str:
        return _as_run(command)


def unwrapped(argv: Sequence[str]) -> str | None:
    """Recovers a call's command from the shell that Gemini starts for it."""
    if len(argv) != 3 or argv[1] != "-c" or basename(argv[0]) != "bash":
        return None
    return next((match[1] for pattern in _WRAPPERS if (match := pattern.fullmatch(argv[2]))), None)


def _as_run(command: str) -> str:
    """Gemini runs X in the place of `sh -c "X"`."""
    command = command.strip()
    if inner := _INNER_SHELL.fullmatch(command):
        command = inner[1]
        if len(command) > 1 and command[0] == command[-1] and command[0] in "'\"":
            command = command[1:-1]
    return command.strip()
