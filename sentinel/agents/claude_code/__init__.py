"""Claude Code."""

import re
from collections.abc import Sequence
from itertools import pairwise
from types import MappingProxyType

from sentinel.agents import unknown
from sentinel.agents.base import Agent, Place, Role
from sentinel.agents.claude_code import housekeeping, records, reports
from sentinel.agents.fields import Json, as_text, basename, is_runtime, script_of
from sentinel.agents.loading import Imports, IndexLimit, Instructions, OwnMemory, PromptHook, Setting
from sentinel.agents.projects import AgentFiles, Project, SharedLine, in_dashed_folder
from sentinel.shell.syntax import WORD, unquote
from sentinel.shell.wrappers import POSIX_SHELL

# Titles, indexes and the like, below a project's folder and below a session's.
_PROJECT_STATE = re.compile(
    r"sessions-index\.json|bridge-pointer\.json|\.session-aliases|.*\.(ccr-tip|precompact|desktop-released)\.json"
)
_SESSION_STATE = re.compile(
    r"(custom-title|sent-prefix)\.json|.*\.meta\.json|subagents/model-calls/.*|session-memory/.*|workflows/.*\.js(on)?"
)
_BINARY = re.compile(r"(/claude(\.exe)?|/claude/versions/[^/]+)( \(deleted\))?$")
_BUNDLED_TOOLS = frozenset({"rg", "ugrep", "bfs"})
_SCRIPT = re.compile(
    rf"(?:(?:{WORD}\s+)*?&&\s+)?eval\ (?P<command>{WORD})(?:\ \\?<\ /dev/null)?\ &&\ pwd\ -P\ >\|\ {WORD}",
    re.DOTALL,
)

# With the sandbox on, the agent lists the environment's names through the same wrapper, with no call. Only these
# words may occur in that probe, so that nothing can be run under its cover.
_PROBE_END = "--- claude-code-env-keys ---'"
_PROBE_WORDS = frozenset(
    {"if", "then", "else", "fi", "while", "do", "done", "case", "in", "esac", "builtin", "echo", "typeset", "compgen"}
    | {"export", "read", "declare", "line", "IFS", "ZSH_VERSION", "claude", "code", "env", "keys", "test"}
    | {"_", "e", "n", "p", "r", "x"}
)


def _imported_path(written: str) -> str:
    return written.partition("#")[0].replace("\\ ", " ").rstrip(".,;:!?)_")


class ClaudeCode(Agent):
    name = "claude-code"
    title = "Claude Code"
    folder = ".claude"
    variable = "CLAUDE_CONFIG_DIR"
    watched = ("projects", "history.jsonl")
    session_names = ("-*", "agent-*", "subagents")
    program = "claude"
    reconciled = True
    witnessed = True
    plain_shell = False  # a bare `bash -c` runs one of its hooks, not a call
    substitutes = MappingProxyType(
        {"grep": ("ugrep", "rg"), "egrep": ("ugrep",), "fgrep": ("ugrep",), "find": ("bfs",)}
    )
    unrecorded_flags = ("--no-session-persistence",)
    shared_files = ("history.jsonl",)
    upkeep_words = ("project", "purge", "agents")
    hook_files = ("settings.json", "settings.local.json")
    settings_files = hook_files
    shell_snapshots = ("shell-snapshots", "session-env")
    startup_variables = ("CLAUDE_ENV_FILE",)
    worktrees = ".claude/worktrees"
    retention = housekeeping.RETENTION
    instructions = Instructions(
        files=("CLAUDE.md", "CLAUDE.local.md"),
        usual="CLAUDE.md",
        at_top=(".claude/CLAUDE.md",),
        rules=".claude/rules",
        in_project=(".claude/skills", ".claude/commands", ".claude/agents", ".claude/agent-memory"),
        in_folder=("CLAUDE.md", "rules", "skills", "commands", "agents", "agent-memory"),
        exported_skills=".claude/skills",
        imports=Imports(4, re.compile(r"(?<!\S)[*_]{0,3}@((?:\\ |[^\s*])+)"), _imported_path, in_comments=False),
        largest_file=4 << 20,
        never_recorded=re.compile(r"(^|/)\.claude[^/]*/(skills/.*/SKILL|(commands|agents)/.*)\.md$"),
        recorded_by_some=re.compile(r"(^|/)(CLAUDE(\.local)?|\.claude[^/]*/rules/.*|memory/MEMORY)\.md$"),
    )
    own_memory = OwnMemory(
        "claude-memory",
        ("memory", "projects/*/memory"),
        moved_by=Setting("settings.json", "autoMemoryDirectory"),
        index_limit=IndexLimit(lines=200, characters=25_000),  # though its own message says KB
    )
    prompt_hook = PromptHook("settings.json", "UserPromptSubmit", 20)
    teaches = True

    interpret = staticmethod(records.interpret)
    read_report = staticmethod(reports.read)
    tell = staticmethod(reports.tell)
    explain = staticmethod(housekeeping.explain)
    resembles = staticmethod(housekeeping.resembles)

    def place(self, name: str) -> Place | None:
        if name == "history.jsonl":
            return Place(Role.HISTORY)
        top, *below = name.split("/")
        if top != "projects" or not below:
            return None
        if unknown.is_temporary(name):
            return Place(Role.STATE)
        if len(below) <= 2:
            session, dot, rest = below[-1].partition(".jsonl")
            # A transcript that the agent cannot read is set aside under a longer name.
            if session and dot and (not rest or rest.startswith(".superseded-")):
                return Place(Role.TRANSCRIPT, session)
            if _PROJECT_STATE.fullmatch(below[-1]):
                return Place(Role.STATE)
            return unknown.place(name, unknown.session_in(below[-1]))
        if below[1] == "memory":
            return Place(Role.MEMORY)
        if below[2] == "subagents" and name.endswith(".jsonl"):
            return Place(Role.TRANSCRIPT, below[1])
        if below[2] == "tool-results":
            return Place(Role.OUTPUT, below[1])
        if _SESSION_STATE.fullmatch("/".join(below[2:])):
            return Place(Role.STATE, below[1])
        return unknown.place(name, below[1])

    def is_subagents(self, name: str, session: str) -> bool:
        return super().is_subagents(name, session) or basename(name).startswith("agent-")

    def project_of(self, name: str, files: AgentFiles) -> Project:
        """A subagent's transcript or a tool's result takes its session's project, even after a `cd`."""
        path = name.split("/")
        folder = "/".join(path[:2])
        session = path[2].partition(".jsonl")[0] if len(path) > 2 else ""
        own = [name] if len(path) == 3 or path[3:4] == ["subagents"] else []
        return in_dashed_folder(files, name, [f"{folder}/{session}.jsonl", *own], folder)

    def shared_line(self, record: Json) -> SharedLine:
        return SharedLine(as_text(record.get("sessionId")), as_text(record.get("project")))

    def is_process(self, exe: str, argv: Sequence[str]) -> bool:
        if not argv or argv[0] in _BUNDLED_TOOLS or argv[0].startswith("/proc/self/fd/"):
            return False
        if is_runtime(exe):
            script = script_of(argv)
            return basename(script) == "claude" or script.endswith(("/claude-code/cli.js", "/claude-agent-sdk/cli.js"))
        return bool(_BINARY.search(exe))

    def is_embedded(self, argv: Sequence[str]) -> bool:
        words = [part for word in argv for part in word.split("=", 1)]
        values = dict(pairwise(words))
        sources = values.get("--setting-sources", "user").split(",")
        return values.get("--input-format") == "stream-json" and "user" not in sources

    def unwrap(self, argv: Sequence[str]) -> str | None:
        return unwrapped(argv)


def unwrapped(argv: Sequence[str]) -> str | None:
    """Recovers a call's command from the arguments of the shell that Claude Code starts for it.

        bash -c "source SNAPSHOT … && eval 'COMMAND' < /dev/null && pwd -P >| TMP/claude-XXXX-cwd"

    The preamble varies and holds a quoted 'eval' of its own, so the script is read word by word from the left.
    """
    if len(argv) < 3 or "-c" not in argv[1:-1] or not POSIX_SHELL.fullmatch(basename(argv[0])):
        return None
    match = _SCRIPT.fullmatch(argv[-1]) if " && pwd -P >| " in argv[-1] else None
    if not match:
        return None
    command = unquote(match["command"])
    return None if _is_probe(command) else command


def _is_probe(command: str) -> bool:
    return command.endswith(_PROBE_END) and set(re.findall(r"\w+|[<>(`/?~.]", command)) <= _PROBE_WORDS
