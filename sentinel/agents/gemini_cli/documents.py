"""Cuts the JSON files that Gemini rewrites whole into records that stay the same from one writing to the next."""

from collections.abc import Iterator
from typing import Any

from sentinel.agents.fields import as_object, as_objects
from sentinel.agents.gemini_cli.calls import numbered

_RESTATED = ("messages", "lastUpdated", "summary", "directories")
_FILLED_IN_LATER = ("toolCalls", "tokens")


def split(document: Any) -> Iterator[Any]:
    if isinstance(document, list):  # the prompt log
        yield from document
        return
    session = as_object(document)
    if not isinstance(session.get("messages"), list):
        yield document
        return
    yield {key: value for key, value in session.items() if key not in _RESTATED}
    for message in as_objects(session["messages"]):
        yield {key: value for key, value in message.items() if key not in _FILLED_IN_LATER}
        for number, (call, position) in enumerate(numbered(message.get("toolCalls"))):
            part = {"id": f"{message.get('id')}/{number}", "type": "gemini", "toolCalls": [call]}
            yield {**part, "position": position} if position else part
