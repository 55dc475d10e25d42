"""Reads Gemini's records: a header, then messages and the edits `$set`, `$patch` and `$rewindTo`."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from sentinel.agents import parts, prose, unknown
from sentinel.agents.base import Memory
from sentinel.agents.fields import Json, as_object, as_objects, as_text, as_texts, names_a_call, parse_object, text_of
from sentinel.agents.gemini_cli import calls
from sentinel.agents.gemini_cli.history import History
from sentinel.agents.parts import Part
from sentinel.model.calls import (
    Call,
    Event,
    Mention,
    Outcome,
    Prompt,
    Result,
    Says,
    SessionNamed,
    UnknownShape,
    Withdrawal,
)
from sentinel.model.clock import SECOND, parse_time

_TYPED = re.compile(r"I ran the following shell command:\n```sh\n(.*?)\n```\n\nThis produced", re.DOTALL)
_MESSAGES = ("user", "gemini", "info", "warning", "error")
_SUMMARY_REPLY = "Got it. Thanks for the additional context!"
_RESTATED = ("messages", "lastUpdated", "summary", "directories")
_FILLED_IN_LATER = ("toolCalls", "tokens")


def read(record: bytes, memory: Memory) -> list[Event]:
    row = parse_object(record)
    if "messageId" in row and "sessionId" in row:
        return _logged(row)
    history = History(memory)
    # Gemini's reader tries the shapes in this order.
    if isinstance(row.get("$rewindTo"), str):
        return list(history.rewind(row["$rewindTo"]))
    if isinstance(row.get("$patch"), dict):
        return list(_patch(row["$patch"], history))
    if isinstance(row.get("id"), str):
        return list(_message(row, history, memory))
    if isinstance(row.get("$set"), dict):
        return list(_set(row["$set"], history, memory))
    if "sessionId" in row:
        history.start(whole=True)
        events = list(_named(row, memory))
        if any(as_objects(value) for key, value in row.items() if key not in ("messages", "directories")):
            events += unknown.record(row)
        return events + [event for each in as_objects(row.get("messages")) for event in _message(each, history, memory)]
    return [UnknownShape()] if any(map(names_a_call, (*row, row.get("type")))) else list(unknown.record(row))


def is_prompt(message: Json) -> bool:
    """As Gemini decides whether a session is worth keeping."""
    text = text_of(message.get("content")).strip()
    ignored = not text or text.startswith(("/", "?", "<session_context>", "<hook_context>"))
    return message.get("type") == "user" and not ignored


def _logged(row: Json) -> list[Event]:
    session, text = as_text(row["sessionId"]), as_text(row.get("message"))
    # A session of slash commands alone keeps no transcript.
    return [Mention(session, parse_time(row.get("timestamp")))] if session and text and text[0] not in "/?" else []


def _named(fields: Json, memory: Memory) -> Iterator[Event]:
    if fields.get("kind") == "subagent":
        memory["subagent"] = True  # it belongs to the session whose folder it is in
    if (session := as_text(fields.get("sessionId"))) and not memory.get("subagent"):
        yield SessionNamed(session)


def _message(message: Json, history: History, memory: Memory) -> Iterator[Event]:
    identity, time = as_text(message.get("id")) or "", parse_time(message.get("timestamp"))
    content, held = message.get("content"), []
    # `split` gives each call a record of its own, whose id is its message's with a number.
    holder, first = identity.partition("/")[0], message.get("position")
    for entry, position in calls.numbered(message.get("toolCalls")):
        position += first % 2**31 if isinstance(first, int) else 0
        if not (call := calls.call_of(entry, time or parse_time(entry.get("timestamp")), holder, position)):
            yield UnknownShape()
            continue
        held.append((call, result := calls.result_of(call, entry)))
        yield from (call, result) if result else (call,)
    if any(names_a_call(key) for key in (*message, message.get("type")) if key != "toolCalls"):
        yield UnknownShape()
    elif str(message.get("type")) not in _MESSAGES:
        yield from unknown.record(message)
    quoted = _quoted(content, time)
    yield from quoted
    yield from _responses(content, time, history)
    text, prompt = text_of(content), is_prompt(message)
    if message.get("type") == "gemini" and text == _SUMMARY_REPLY:
        memory["summary"] = time or 1
    if message.get("type") == "gemini" and time and time > memory.get("summary", 0) + SECOND:
        yield from prose.reports(text, time)
    # What follows a compaction's summary is the kept history again, under new ids and times.
    if prompt and time and time > memory.get("summary", 0) + SECOND:
        yield Prompt(time)
        if typed := _TYPED.match(text):
            yield Call(identity, "!", typed[1], time, typed=True)
            yield Result(identity, Outcome.RAN, time)
    yield from history.put(identity, held, [call.id for call in quoted], prompt=prompt)


def _quoted(content: object, time: int | None) -> list[Call]:
    """Resuming and compacting repeat calls as parts of a message's content. Gemini invents ids for those with none."""
    found = (calls.call_of(as_object(part.get("functionCall")), time) for part in as_objects(content))
    return [call for call in found if call and not call.id.startswith("synth_")]


def _responses(content: object, time: int | None, history: History) -> Iterator[Result]:
    """The results of calls that are known only from such a repetition."""
    for part in as_objects(content):
        answer = as_object(part.get("functionResponse"))
        if (call := as_text(answer.get("id"))) and history.only_quotes(call):
            response = as_object(answer.get("response"))
            if "error" in response:
                yield Result(call, calls.outcome_of_error(response), time)
            else:
                yield Result(call, Outcome.RAN, time, calls.statuses_of(response))


def _patch(patch: Json, history: History) -> Iterator[Event]:
    before, unquoted = list(history.messages), []
    for update in (patch, *as_objects(patch.get("updates"))):
        if not (identity := as_text(update.get("id"))):
            continue
        if "content" in update:
            quoted = _quoted(update["content"], None)
            yield from quoted
            unquoted += history.quote(identity, [call.id for call in quoted])
        for entry, position in calls.numbered(update.get("toolCalls")):
            call = as_text(entry.get("id")) or ""
            if history.contradicts(
                history.name_in(identity, call, position),
                calls.statuses_of(calls.response_to(call, entry.get("result"))),
            ):
                yield Withdrawal((call,), None)
    history.remove(as_texts(patch.get("removeIds")))
    yield from history.judge(before, unquoted)


def _set(fields: Json, history: History, memory: Memory) -> Iterator[Event]:
    if "sessionId" in fields:
        history.start(whole=False)
        yield from _named(fields, memory)
    if isinstance(fields.get("messages"), list):
        before, running = list(history.messages), memory.get("running", [])
        history.messages.clear()
        for message in as_objects(fields["messages"]):
            yield from _message(message, history, memory)
        memory["running"] = running
        yield from history.judge(before)


def converse(row: Json) -> Iterator[Part]:
    """Gemini writes a message again whenever it adds to it, and all of them when it resumes."""
    if "messageId" in row:
        yield from parts.said(Says.PROMPT, row.get("message"))
    elif "$rewindTo" in row:
        yield Part(Says.CONTEXT, "The conversation was rewound.")
    for message in [row] if "id" in row else as_objects(as_object(row.get("$set", row)).get("messages")):
        identity, time = as_text(message.get("id")), parse_time(message.get("timestamp"))
        yield from (msgspec.structs.replace(part, message=identity, time=time) for part in _parts(message))


def _parts(message: Json) -> Iterator[Part]:
    for thought in as_objects(message.get("thoughts")):
        yield from parts.said(Says.THOUGHT, thought.get("description"))
    yield from parts.of_message(message.get("type"), message.get("content"))
    for entry in as_objects(message.get("toolCalls")):
        yield parts.call(entry.get("id"), entry.get("name"), entry.get("args"))
        if response := calls.response_to(as_text(entry.get("id")) or "", entry.get("result")):
            yield parts.result(entry.get("id"), response)


def split(document: Any) -> Iterator[Any]:
    """Cuts a file that Gemini rewrites whole into records that stay the same from one writing to the next."""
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
        for number, (call, position) in enumerate(calls.numbered(message.get("toolCalls"))):
            part = {"id": f"{message.get('id')}/{number}", "type": "gemini", "toolCalls": [call]}
            yield {**part, "position": position} if position else part
