"""Claude Code."""

import re
from collections.abc import Iterable, Sequence
from types import MappingProxyType

from sentinel.agents.base import Agent, Loss, Memory, Place, Role
from sentinel.agents.claude_code import housekeeping, records, wrapper
from sentinel.agents.fields import basename, script_of
from sentinel.model.calls import Event

_TEMPORARY = re.compile(r"\.tmp(\.[0-9a-f]+)*$|\.lock$|\.sw[a-p]$|~$|/\.DS_Store$")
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
    hook_files = ("settings.json", "settings.local.json")

    def place(self, name: str) -> Place | None:
        if name == "history.jsonl":
            return Place(Role.HISTORY)
        top, *parts = name.split("/")
        if top != "projects" or not parts:
            return None
        if _TEMPORARY.search(name):
            return Place(Role.STATE)
        if len(parts) <= 2:
            session, dot, rest = parts[-1].partition(".jsonl")
            # A transcript that the agent cannot read is set aside under a longer name.
            if session and dot and (not rest or rest.startswith(".superseded-")):
                return Place(Role.TRANSCRIPT, session)
            return Place(Role.STATE)
        if parts[1] == "memory":
            return Place(Role.MEMORY)
        if parts[2] == "subagents" and name.endswith(".jsonl"):
            return Place(Role.TRANSCRIPT, parts[1])
        return Place(Role.OUTPUT if parts[2] == "tool-results" else Role.STATE, parts[1])

    def read(self, record: bytes, memory: Memory) -> Iterable[Event]:
        return records.read(record)

    def is_process(self, exe: str, argv: Sequence[str]) -> bool:
        if not argv or argv[0] in _BUNDLED_TOOLS or argv[0].startswith("/proc/self/fd/"):
            return False
        if basename(exe) in ("node", "nodejs", "bun"):
            script = script_of(argv)
            return basename(script) == "claude" or script.endswith(("/claude-code/cli.js", "/claude-agent-sdk/cli.js"))
        return bool(_BINARY.search(exe))

    def unwrap(self, argv: Sequence[str]) -> str | None:
        return wrapper.unwrap(argv)

    def explain(self, loss: Loss) -> str | None:
        return housekeeping.explain(loss)
