"""Antigravity. A planner's step asks for calls, and the steps after it answer them in order. Calls have no ids."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

import msgspec

from sentinel.agents import parts
from sentinel.agents.base import Memory
from sentinel.agents.fields import Json, as_object, as_objects, as_statuses, as_text, derived_id, try_object
from sentinel.agents.listed.formats import Format
from sentinel.agents.listed.projects import paths_of
from sentinel.agents.projects import AgentFiles
from sentinel.model.calls import Event, Outcome, Result, Says

_PLANNER = "PLANNER_RESPONSE"
_ARGUMENTS = {
    **dict.fromkeys(("TargetFile", "AbsolutePath", "Path", "SearchPath"), "path"),
    "CommandLine": "command",
    "Url": "url",
}
_ENDED = r"The command (?:completed successfully|(?:failed with exit code:|exited with code) (\d+))"
_MOST_WAITING = 100


class Antigravity(Format):
    stated_folder = re.compile(rb'"Cwd":\s?"(?:\\")?(/[^"\\]{0,4096})')
    aliases: ClassVar = {
        **dict.fromkeys(("write_to_file", "replace_file_content", "multi_replace_file_content"), "edit"),
        "view_file": "read",
        "read_url_content": "fetch",
        "search_web": "websearch",
    }

    def events(self, row: Json, memory: Memory) -> Iterator[Event]:
        time, (asked, answered) = self.time_of(row), self._pair(row, memory)
        for identity, tool, given in asked:
            arguments = {_ARGUMENTS.get(key, key): value for key, value in given.items()}
            yield self.call(identity, tool, arguments, time, given.get("Cwd"), identity)
        if answered:
            ended = re.search(_ENDED, (as_text(row.get("content")) or "")[:400])
            ran = row.get("status") in ("DONE", "RUNNING") and row.get("type") != "ERROR_MESSAGE"
            statuses = as_statuses(ended[1] or 0) if ended else ()
            yield Result(answered, Outcome.RAN if ran else Outcome.UNKNOWN, time, statuses)

    def converse(self, record: Json, memory: Memory) -> Iterable[parts.Part]:
        (asked, answered), content = self._pair(record, memory), as_text(record.get("content")) or ""
        said = list(parts.said(Says.THOUGHT, record.get("thinking")))
        if answered:
            said.append(parts.result(answered, content))
        elif record.get("type") == "USER_INPUT":
            prompt, _, added = content.removeprefix("<USER_REQUEST>").partition("</USER_REQUEST>")
            said += [*parts.said(Says.PROMPT, prompt.strip()), *parts.said(Says.CONTEXT, added.strip())]
        else:
            said += parts.said(Says.REPLY if record.get("type") == _PLANNER else Says.CONTEXT, content)
        said += [parts.call(*each) for each in asked]
        # The full transcript and the short one both have each step.
        step, time = self.describe(record)[0], self.time_of(record)
        return [msgspec.structs.replace(part, time=time, message=step) for part in said]

    def is_abridged(self, name: str) -> bool:
        return name.endswith("/transcript.jsonl")

    def describe(self, record: Mapping[str, Any]) -> tuple[str | None, str]:
        step = record.get("step_index")
        return None if step is None else f"step {step}", str(record.get("type", "record")).lower().replace("_", " ")

    def _pair(self, row: Json, memory: Memory) -> tuple[list[tuple[str, str, Json]], str | None]:
        """The calls that a step asks for, and the one that it answers."""
        step = self.session, row.get("step_index"), row.get("created_at")
        asked = [
            (
                derived_id(*step, number),
                tool,
                {key: _unquoted(each) for key, each in as_object(call.get("args")).items()},
            )
            for number, call in enumerate(as_objects(row.get("tool_calls")))
            if (tool := as_text(call.get("name")))
        ]
        if asked or row.get("type") in (_PLANNER, "USER_INPUT"):
            memory["waiting"] = [identity for identity, _, _ in asked[:_MOST_WAITING]]
        elif memory.get("waiting") and (row.get("source") == "MODEL" or row.get("type") == "ERROR_MESSAGE"):
            return [], memory["waiting"].pop(0)
        return asked, None


def in_history(name: str, session: str, files: AgentFiles) -> list[str]:
    """The CLI's list of prompts gives each one's workspace."""
    rows = (try_object(each) for each in files.records("history.jsonl") if session.encode() in each)
    return paths_of(row.get("workspace") for row in rows if row.get("conversationId") == session)[:1]


def _unquoted(value: object) -> object:
    """The short transcript holds each argument as JSON text."""
    is_quoted = isinstance(value, str) and value.startswith('"')
    return try_object(f'{{"value":{value}}}').get("value", value) if is_quoted else value
