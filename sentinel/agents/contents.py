"""What one record holds. An agent reads each record in one way, and tells a `Contents` what it finds there.

The index wants events, a person wants words, and skills want steps. What the asker does not want is never built.
"""

from collections.abc import Callable, Container, Iterable
from typing import Any, Concatenate, Literal, ParamSpec

from msgspec.structs import replace

from sentinel.agents import parts, prose
from sentinel.agents.fields import Json, as_text
from sentinel.agents.parts import Part
from sentinel.agents.tool_uses import uses_of
from sentinel.agents.tools import changed_paths, shell_command
from sentinel.model.calls import Call, Event, Says, UnknownShape
from sentinel.model.session_steps import Step

Memory = dict[str, Any]
_Given = ParamSpec("_Given")
_SAYING = frozenset({"cmd", "command", "content", "input", "message", "output", "prompt", "text"})


class Contents:
    __slots__ = ("_stamp", "events", "memory", "parts", "steps", "time", "wants_steps", "wants_words")

    def __init__(self, memory: Memory, wanted: Literal["events", "words", "steps"] = "events", time: int = 0) -> None:
        self.memory = memory  # starts empty for each file. What events need of it must stay small, and fit for JSON
        self.time = time  # for steps: the record's, or the last one before it
        self.events: list[Event] = []
        self.parts: list[Part] = []
        self.steps: list[Step] = []
        self.wants_words, self.wants_steps = wanted == "words", wanted == "steps"
        self._stamp: tuple[int | None, str | None] = None, None

    @property
    def is_unread(self) -> bool:
        """Whether the record was not understood. Its text must still be shown, and count as told to the session."""
        return any(isinstance(event, UnknownShape) for event in self.events)

    def add(self, *events: Event) -> None:
        self.events += events

    def stamp(self, time: int | None, message: str | None = None) -> None:
        """Sets `Part.time` and `Part.message` for the words that follow."""
        self._stamp = time, message

    def show(self, make: Callable[_Given, Iterable[Part] | Part], *given: _Given.args, **named: _Given.kwargs) -> None:
        if self.wants_words:
            made, (time, message) = make(*given, **named), self._stamp
            found = [made] if isinstance(made, Part) else made
            self.parts += (replace(part, time=time, message=message) for part in found) if time or message else found

    def say(self, says: Says, text: object) -> None:
        if self.wants_words:
            self.show(parts.said, says, text)

    def message(self, role: object, content: object) -> None:
        """Adds the words in a string, a block or a list of blocks."""
        if self.wants_words:
            self.show(parts.of_message, role, content)

    def reply(self, content: object, time: int | None) -> None:
        """Notes what a reply claims to have done. A reply with no `time` is a copy or unfinished, and is skipped."""
        if time is not None and not (self.wants_words or self.wants_steps):
            self.events += prose.reports(content if isinstance(content, str) else prose.reply_in(content), time)

    def call(
        self, call: object, tool: object, arguments: object, shells: Container[str], **telling: Any
    ) -> Call | None:
        """Adds a call, or returns None if it has no id or no tool. `telling` holds the other fields of `Call`."""
        if self.wants_words:
            self.show(parts.call, call, tool, arguments)
        found = call_of(call, tool, arguments, shells, telling)
        self.events.append(found or UnknownShape(self.memory.get("version") or None))
        return found

    def output(self, call: object, output: object) -> None:
        if self.wants_words:
            self.show(parts.result, call, output)

    def unread(self, what: str = "calls") -> None:
        self.events.append(UnknownShape(self.memory.get("version") or None, what))

    def unknown(self, row: Json) -> None:
        self.events += unknown_shapes(row, self.memory.get("version") or None)

    def teach(
        self,
        make: Callable[Concatenate["Contents", _Given], Iterable[Step]],
        *given: _Given.args,
        **named: _Given.kwargs,
    ) -> None:
        if self.wants_steps:
            self.steps += make(self, *given, **named)


def unknown_shapes(row: Json, version: str | None = None) -> list[UnknownShape]:
    """The events for a record of no known type. A flat one, such as a title or a mode, is common and gives none."""
    kind = as_text(row.get("type"))
    flat = not any(isinstance(value, dict | list) for value in row.values())
    if not row or (kind and flat and _SAYING.isdisjoint(row)):
        return []
    return [UnknownShape(version, f"records of type `{kind[:40]}`" if kind else "records")]


def call_of(
    call: object, tool: object, arguments: object, shells: Container[str], telling: Json, like: str | None = None
) -> Call | None:
    """Builds a `Call`. `shells` are the tools that start the usual shell; `like` is the tool's name in `tools.py`."""
    if not (call and tool and isinstance(call, str) and isinstance(tool, str)):
        return None
    command, unmatchable = shell_command(like := like or tool, arguments, shells)
    paths, uses = ((), ()) if tool in shells else (changed_paths(like, arguments), uses_of(like, arguments))
    return Call(call, tool, command, paths=paths, uses=uses, unmatchable=unmatchable, **telling)
