"""Where agents keep their instructions, skills and memory, gathered from what each one declares."""

import re
from collections.abc import Iterable, Mapping

from sentinel.agents.base import Agent
from sentinel.agents.fields import basename
from sentinel.agents.registry import AGENTS
from sentinel.model.files import Location
from sentinel.model.memory import GLOBAL, PROJECT


def _joined(lists: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for names in lists for name in names))


_ALL = {name: agent.instructions for name, agent in AGENTS.items()}
# Each name of an instruction file, with the agent whose rules for imports and size it follows.
LOADED_BY: Mapping[str, str] = {
    basename(path): agent for agent, each in _ALL.items() for path in (*each.files, *each.at_top)
}
RULE_FOLDERS: Mapping[str, str] = {each.rules: agent for agent, each in _ALL.items() if each.rules}
FILES = _joined(each.files for each in _ALL.values())
IN_PROJECT = _joined([FILES, RULE_FOLDERS, *(each.at_top + each.in_project for each in _ALL.values())])
IN_HOME = _joined([FILES, *(each.in_home for each in _ALL.values())])
IN_AGENTS_FOLDER: Mapping[str, tuple[str, ...]] = {agent: each.in_folder for agent, each in _ALL.items()}
EXPORTED_SKILLS = _joined([each.exported_skills] for each in _ALL.values() if each.exported_skills)
MAIN = frozenset({*LOADED_BY, "MEMORY.md"})  # always loaded
NOT_ENTERED = frozenset({".git", "node_modules", "__pycache__", ".venv", "venv"}).union(
    *(each.shipped for each in _ALL.values())
)
# The agent whose own memory is of each kind.
MEMORY_KINDS: Mapping[str, Agent] = {agent.own_memory.kind: agent for agent in AGENTS.values() if agent.own_memory}
# A file that no agent claims, and any file whose imports are to be sealed, is read as this agent would read it.
DEFAULT_LOADER = AGENTS["claude-code"]

_TOPS = {
    PROJECT: tuple(f"{top}/" for top in IN_PROJECT),
    GLOBAL: tuple(f"{top}/" for top in _joined([IN_HOME, *IN_AGENTS_FOLDER.values()])),
}
_STEERING_STEMS = tuple(name.partition(".")[0].lower() for name in (*FILES, "SKILL.md", "MEMORY.md"))
_STEERING_FILES = frozenset({*map(str.lower, LOADED_BY), ".mcp.json"})
_STEERING_FOLDERS = _joined(
    [[path.rpartition("/")[0] for path in IN_PROJECT if "/" in path and not path.startswith(".github/")], RULE_FOLDERS]
)


def loader_of(path: str) -> str | None:
    """The agent that takes the file for instructions, if any does."""
    in_folders = (agent for folder, agent in RULE_FOLDERS.items() if f"/{folder}/" in f"/{path}")
    return LOADED_BY.get(basename(path)) or (next(in_folders, None) if path.lower().endswith((".md", ".mdc")) else None)


def is_imported(location: Location) -> bool:
    """Whether the file is sealed only because an instruction file imports it."""
    return location.agent in _TOPS and not f"{location.name}/".startswith(_TOPS[location.agent])


def steers_agents(path: str) -> bool:
    """Whether a project's file may hold instructions or settings for some agent."""
    path, leaf = path.lower(), basename(path).lower()
    if leaf in _STEERING_FILES or (leaf.startswith(_STEERING_STEMS) and re.fullmatch(r"[\w.]*\.md", leaf)):
        return True
    return any(f"/{folder}/" in f"/{path}" for folder in _STEERING_FOLDERS)


def background_writer(name: str) -> str | None:
    """The agent that rewrites a file of this name in its folder by itself, with no call."""
    top = name.partition("/")[0]
    for agent in MEMORY_KINDS.values():
        if agent.own_memory and agent.own_memory.generated and top in agent.own_memory.folders:
            return agent.name
    return None
