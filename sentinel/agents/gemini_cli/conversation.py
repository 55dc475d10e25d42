"""What Gemini's records say. It writes a message again whenever it adds to it, and all of them when it resumes."""

from collections.abc import Iterator

import msgspec

from sentinel.agents import parts
from sentinel.agents.fields import Json, as_object, as_objects, as_text
from sentinel.agents.gemini_cli.calls import response_to
from sentinel.agents.parts import Part
from sentinel.model.clock import parse_time
from sentinel.model.investigation import Says


def read(row: Json) -> Iterator[Part]:
    if "messageId" in row:
        yield from parts.said(Says.PROMPT, row.get("message"))
    elif "$rewindTo" in row:
        yield Part(Says.CONTEXT, "The conversation was rewound.")
    for message in [row] if "id" in row else as_objects(as_object(row.get("$set", row)).get("messages")):
        identity, time = as_text(message.get("id")), parse_time(message.get("timestamp"))
        yield from (msgspec.structs.replace(part, message=identity, time=time) for part in _message(message))


def _message(message: Json) -> Iterator[Part]:
    for thought in as_objects(message.get("thoughts")):
        yield from parts.said(Says.THOUGHT, thought.get("description"))
    yield from parts.of_message(message.get("type"), message.get("content"))
    for entry in as_objects(message.get("toolCalls")):
        yield parts.call(entry.get("id"), entry.get("name"), entry.get("args"))
        if response := response_to(as_text(entry.get("id")) or "", entry.get("result")):
            yield parts.result(entry.get("id"), response)
