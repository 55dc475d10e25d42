"""What a scripted model can be told to say.

A turn is one response: a block, or a list of blocks for parallel calls. It can also be a function that returns either.
The function is called when the response is due, so a test can act, or read the clock, between two calls.
"""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Shell:
    """A call of the agent's shell tool."""

    command: str
    options: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Tool:
    """Any other tool call. A string argument makes it a Codex free-form call."""

    name: str
    arguments: dict | str


@dataclass(frozen=True)
class Code:
    """A Codex code-mode script."""

    source: str


@dataclass(frozen=True)
class Say:
    """Assistant prose."""

    text: str


@dataclass(frozen=True)
class Pause:
    """Holds back the response's last event until `wait` returns (Claude Code only).

    That comes after the stop reason, because Claude Code writes a response's rows only once it has the stop reason.
    """

    wait: Callable[[], object]


@dataclass(frozen=True)
class StopReason:
    """Overrides the response's stop reason (Claude Code only)."""

    reason: str
