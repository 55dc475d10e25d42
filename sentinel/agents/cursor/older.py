"""Cuts Cursor's older transcripts, which it rewrites whole, into records like those of its JSONL: one for each block.

The .txt form escapes nothing, so text that imitates its markers at the start of a line is read as markers:

    assistant:
    [Thinking] …
    [Tool call] Shell
      command: ls

    [Tool result] Shell
"""

import re
from collections.abc import Iterator

from sentinel.agents.fields import Json, as_object, as_objects, as_text

_MARKER = re.compile(
    r"(?:\A|(?<=\n\n))(?P<role>user|assistant|system|tool):$"
    r"|^\[Thinking\] ?|^\[Tool (?P<tool>call|result)\] ?(?P<name>\S*)$",
    re.MULTILINE,
)
_ARGUMENT = re.compile(r"^  (\w+): ?", re.MULTILINE)
# A command goes on over lines of any shape, so only a shell tool's own arguments end it.
_AFTER_COMMAND = re.compile(
    r"^  (command|description|explanation|timeout|block_until_ms|is_background|working_directory|required_permissions"
    r"|require_user_approval): ?",
    re.MULTILINE,
)


def of_text(text: str) -> Iterator[Json]:
    text = text.replace("\r\n", "\n")
    markers, role = list(_MARKER.finditer(text)), "assistant"
    if unmarked := text[: markers[0].start() if markers else None].strip():
        yield {"text": unmarked}
    for marker, following in zip(markers, [*markers[1:], None], strict=False):
        body = text[marker.end() : following.start() if following else None].strip("\n")
        role = marker["role"] or role
        if marker["tool"] == "call":
            yield _call(marker["name"], _arguments(body))
        elif marker["tool"]:
            yield _result(marker["name"], body)
        elif body:
            yield _record(role, {"type": "text" if marker["role"] else "thinking", "text": body})


def of_json(document: object) -> Iterator[object]:
    for message in document if isinstance(document, list) else [document]:
        fields = as_object(message)
        if not (role := as_text(fields.get("role"))) or "message" in fields:
            yield message
            continue
        for kind in ("thinking", "text"):
            if text := as_text(fields.get(kind)):
                yield _record(role, {"type": kind, "text": text})
        yield from (_call(call.get("toolName"), call.get("args")) for call in as_objects(fields.get("toolCalls")))
        if result := as_object(fields.get("toolResult")):
            yield _result(result.get("toolName"), result.get("result"))
        if rest := {
            key: fields[key] for key in fields.keys() - {"role", "thinking", "text", "toolCalls", "toolResult"}
        }:
            yield dict(sorted(rest.items()))


def _arguments(body: str) -> Json:
    first = _AFTER_COMMAND.search(body) if "  command:" in body else None
    _, *pieces = (_AFTER_COMMAND if first else _ARGUMENT).split(body)
    arguments: Json = {}
    name = ""
    for key, value in zip(pieces[::2], pieces[1::2], strict=True):
        if key in arguments:  # a line of the value before it
            arguments[name] += f"  {key}: {value}"
        else:
            name, arguments[key] = key, value
    return {key: value.removesuffix("\n") for key, value in arguments.items()} or {"input": body}


def _call(tool: object, arguments: object) -> Json:
    return _record("assistant", {"type": "tool_use", "name": tool, "input": arguments})


def _result(tool: object, output: object) -> Json:
    return _record("tool", {"type": "tool_result", "name": tool, "content": output})


def _record(role: str, block: Json) -> Json:
    return {"role": role, "message": {"content": [block]}}
