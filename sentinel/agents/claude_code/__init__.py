"""Claude Code."""

import re
from collections.abc import Iterable, Sequence
from types import MappingProxyType

from sentinel.agents import parts, unknown
from sentinel.agents.base import Agent, Loss, Memory, Place, Role
from sentinel.agents.claude_code import housekeeping, project, records, wrapper
from sentinel.agents.fields import Json, as_object, basename, is_runtime, script_of
from sentinel.agents.projects import AgentFiles, Project, SharedLine
from sentinel.model.calls import Event
from sentinel.model.investigation import Says

# Titles, indexes and the like, below a project's folder and below a session's.
_PROJECT_STATE = re.compile(
    r"sessions-index\.json|bridge-pointer\.json|\.session-aliases|.*\.(ccr-tip|precompact|desktop-released)\.json"
)
_SESSION_STATE = re.compile(
    r"(custom-title|sent-prefix)\.json|.*\.meta\.json|subagents/model-calls/.*|session-memory/.*|workflows/.*\.js(on)?"
)
_BINARY = re.compile(r"(/claude(\.exe)?|/claude/versions/[^/]+)( \(deleted\))?$")
_BUNDLED_TOOLS = frozenset({"rg", "ugrep", "bfs"})


class ClaudeCode(Agent):
    name = "claude-code"
    title = "Claude Code"
    folder = ".claude"
    variable = "CLAUDE_CONFIG_DIR"
    watched = ("projects", "history.jsonl")
    reconciled = True
    plain_shell = False  # those are its hooks
    substitutes = MappingProxyType(
        {"grep": ("ugrep", "rg"), "egrep": ("ugrep",), "fgrep": ("ugrep",), "find": ("bfs",)}
    )
    unrecorded_flags = ("--no-session-persistence",)
    shared_files = ("history.jsonl",)
    upkeep_words = ("project", "purge", "agents")
    hook_files = ("settings.json", "settings.local.json")
    retention = housekeeping.RETENTION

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

    def read(self, record: bytes, memory: Memory) -> Iterable[Event]:
        return records.read(record)

    def converse(self, record: Json, memory: Memory) -> Iterable[parts.Part]:
        kind, content = record.get("type"), as_object(record.get("message")).get("content")
        if kind in ("user", "assistant"):
            return parts.of_message(None if record.get("isMeta") or record.get("isCompactSummary") else kind, content)
        attachment = as_object(record.get("attachment"))
        if attachment.get("type") == "queued_command":  # typed while the agent was working
            return parts.of_message("user", attachment.get("prompt"))
        if kind in ("system", "summary"):
            return parts.said(Says.CONTEXT, record.get("content", record.get("summary")))
        return parts.said(Says.PROMPT, record.get("display"))

    def project_of(self, name: str, files: AgentFiles) -> Project:
        return project.of_file(name, files)

    def shared_line(self, record: Json) -> SharedLine:
        return project.of_line(record)

    def is_process(self, exe: str, argv: Sequence[str]) -> bool:
        if not argv or argv[0] in _BUNDLED_TOOLS or argv[0].startswith("/proc/self/fd/"):
            return False
        if is_runtime(exe):
            script = script_of(argv)
            return basename(script) == "claude" or script.endswith(("/claude-code/cli.js", "/claude-agent-sdk/cli.js"))
        return bool(_BINARY.search(exe))

    def unwrap(self, argv: Sequence[str]) -> str | None:
        return wrapper.unwrap(argv)

    def explain(self, loss: Loss) -> str | None:
        return housekeeping.explain(loss)

    def resembles(self, loss: Loss) -> str | None:
        return housekeeping.resembles(loss)
