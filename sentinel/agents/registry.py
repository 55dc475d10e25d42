"""The agents that Sentinel knows."""

from collections.abc import Sequence
from functools import lru_cache

from sentinel.agents.base import Agent
from sentinel.agents.claude_code import ClaudeCode
from sentinel.agents.codex import Codex
from sentinel.agents.copilot_cli import CopilotCli
from sentinel.agents.cursor import Cursor
from sentinel.agents.fields import is_runtime
from sentinel.agents.gemini_cli import GeminiCli
from sentinel.agents.listed.table import LISTED
from sentinel.agents.opencode import OpenCode
from sentinel.agents.other import Global, Other, Project, Vault
from sentinel.agents.pi import Pi
from sentinel.agents.qwen_code import QwenCode

_WITH_PROCESSES = (ClaudeCode(), Codex(), GeminiCli(), CopilotCli(), QwenCode(), Pi(), Cursor(), OpenCode())
AGENTS: dict[str, Agent] = {agent.name: agent for agent in (*_WITH_PROCESSES, *LISTED, Other())}
HOLDERS: dict[str, Agent] = {holder.name: holder for holder in (Global(), Project(), Vault())}  # of memory files


def agent_named(name: str) -> Agent:
    """A store may name an agent that a later version added. Its files are then plain JSONL."""
    return AGENTS.get(name) or HOLDERS.get(name) or AGENTS[Other.name]


def agent_of_process(exe: str, argv: Sequence[str]) -> Agent | None:
    for agent in _candidates(exe):
        if agent.is_process(exe, argv):
            return agent
    return None


def agent_of_editor(exe: str) -> Agent | None:
    return next((agent for agent in AGENTS.values() if agent.is_editor(exe)), None)


@lru_cache(1024)
def _candidates(exe: str) -> tuple[Agent, ...]:
    """Returns the agents that `exe` may be. Except under Node or Bun, arguments can only rule an agent out."""
    return tuple(agent for agent in _WITH_PROCESSES if is_runtime(exe) or agent.is_process(exe, ("",)))


def unwrap(argv: Sequence[str]) -> tuple[Agent, str] | None:
    """The agent that starts shells with such arguments, and the command that this one runs."""
    for agent in _WITH_PROCESSES if "-c" in argv or "-lc" in argv else ():
        if (command := agent.unwrap(argv)) is not None:
            return agent, command
    return None
