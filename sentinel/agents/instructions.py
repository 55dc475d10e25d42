"""Where agents keep their instructions, skills and memory, apart from the folders that hold their transcripts."""

import re
from collections.abc import Mapping

from sentinel.agents.base import Agent, Place, Role
from sentinel.agents.fields import basename
from sentinel.model.files import Location
from sentinel.model.memory import GLOBAL, PROJECT, VAULT

# Each name of an instruction file, with the agent whose rules for imports and size it follows.
LOADED_BY: Mapping[str, str] = {
    "CLAUDE.md": "claude-code",
    "CLAUDE.local.md": "claude-code",
    "AGENTS.md": "codex",
    "AGENTS.override.md": "codex",
    "GEMINI.md": "gemini-cli",
    "QWEN.md": "qwen-code",
    ".cursorrules": "cursor",
    "copilot-instructions.md": "copilot-cli",
}
RULE_FOLDERS: Mapping[str, str] = {
    ".claude/rules": "claude-code",
    ".cursor/rules": "cursor",
    ".github/instructions": "copilot-cli",
}
# Loaded from the working folder, from those above it, and by some agents from those below.
FILES = tuple(name for name, agent in LOADED_BY.items() if agent not in ("cursor", "copilot-cli"))
IN_PROJECT = (
    *FILES,
    *RULE_FOLDERS,
    *(".claude/CLAUDE.md", ".claude/skills", ".claude/commands", ".claude/agents"),
    *(".claude/agent-memory", ".agents/skills", ".codex/skills", ".gemini/skills", ".gemini/commands"),
    *(".cursorrules", ".github/copilot-instructions.md"),
)
IN_HOME = (*FILES, ".agents/skills", ".config/opencode/AGENTS.md")
IN_AGENTS_FOLDER: Mapping[str, tuple[str, ...]] = {
    "claude-code": ("CLAUDE.md", "rules", "skills", "commands", "agents", "agent-memory"),
    "codex": ("AGENTS.md", "AGENTS.override.md", "memories", "skills", "prompts"),
    "gemini-cli": ("GEMINI.md", "skills", "commands"),
    "qwen-code": ("QWEN.md", "skills", "commands"),
    "copilot-cli": ("copilot-instructions.md", "skills"),
    "pi": ("AGENTS.md", "skills"),
}
MAIN = frozenset({*LOADED_BY, "MEMORY.md"})  # always loaded
# `.system` holds the skills that Codex ships, and unpacks again when it is updated.
NOT_ENTERED = frozenset({".git", "node_modules", "__pycache__", ".venv", "venv", ".system"})

_TEMPORARY = re.compile(r"\.tmp(\.[0-9a-f]+)*$|\.(lock|sw[a-p]|pyc)$|~$|(^|/)(\.DS_Store|4913|\.?#[^/]*|sed\w{6})$")

_TOPS = {
    PROJECT: tuple(f"{top}/" for top in IN_PROJECT),
    GLOBAL: tuple(f"{top}/" for tops in (IN_HOME, *IN_AGENTS_FOLDER.values()) for top in tops),
}


def loader_of(path: str) -> str | None:
    """The agent that takes the file for instructions, if any does."""
    in_folders = (agent for folder, agent in RULE_FOLDERS.items() if f"/{folder}/" in f"/{path}")
    return LOADED_BY.get(basename(path)) or (next(in_folders, None) if path.lower().endswith((".md", ".mdc")) else None)


def is_imported(location: Location) -> bool:
    """Whether the file is sealed only because an instruction file imports it."""
    return location.agent in _TOPS and not f"{location.name}/".startswith(_TOPS[location.agent])


class _Holder(Agent):
    """Stands in `Location.agent` for memory files that are no one agent's."""

    folder = ""
    watched = ("",)
    sole_writer = False

    def place(self, name: str) -> Place | None:
        return None if _TEMPORARY.search(name) else Place(Role.MEMORY)


class Global(_Holder):
    name = GLOBAL
    title = "The user's instructions"


class Project(_Holder):
    name = PROJECT
    title = "A project's instructions"


class Vault(_Holder):
    name = VAULT
    title = "A vault"


HOLDERS: Mapping[str, Agent] = {holder.name: holder for holder in (Global(), Project(), Vault())}
