"""The agents that Sentinel knows."""

from collections.abc import Sequence

from sentinel.agents.base import Agent
from sentinel.agents.claude_code import ClaudeCode
from sentinel.agents.codex import Codex
from sentinel.agents.copilot_cli import CopilotCli
from sentinel.agents.cursor import Cursor
from sentinel.agents.gemini_cli import GeminiCli
from sentinel.agents.instructions import HOLDERS
from sentinel.agents.opencode import OpenCode
from sentinel.agents.other import Other
from sentinel.agents.pi import Pi
from sentinel.agents.qwen_code import QwenCode

AGENTS: dict[str, Agent] = {
    agent.name: agent
    for agent in (ClaudeCode(), Codex(), GeminiCli(), CopilotCli(), QwenCode(), Pi(), Cursor(), OpenCode(), Other())
}


def agent_named(name: str) -> Agent:
    """A store may name an agent that a later version added. Its files are then plain JSONL."""
    return AGENTS.get(name) or HOLDERS.get(name) or AGENTS[Other.name]


def agent_of_process(exe: str, argv: Sequence[str]) -> Agent | None:
    return next((agent for agent in AGENTS.values() if agent.is_process(exe, argv)), None)


def unwrap(argv: Sequence[str]) -> tuple[Agent, str] | None:
    """The agent that starts shells with such arguments, and the command that this one runs."""
    for agent in AGENTS.values():
        if (command := agent.unwrap(argv)) is not None:
            return agent, command
    return None
