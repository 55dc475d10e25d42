"""Reads Gemini's records: a header, then messages and the edits `$set`, `$patch` and `$rewindTo`."""

import re
from collections.abc import Iterator
from typing import Any

from sentinel.agents.contents import Contents, call_of
from sentinel.agents.fields import Json, as_object, as_objects, as_text, as_texts, names_a_call, text_of
from sentinel.agents.gemini_cli import calls, steps
from sentinel.agents.gemini_cli.history import History
from sentinel.model.calls import Call, Event, Mention, Outcome, Prompt, Result, Says, SessionNamed, Withdrawal
from sentinel.model.clock import SECOND, parse_time
from sentinel.model.session_steps import Opened

_TYPED = re.compile(r"I ran the following shell command:\n```sh\n(.*?)\n```\n\nThis produced", re.DOTALL)
_SHELLS = (calls.SHELL_TOOL,)
_MESSAGES = ("user", "gemini", "info", "warning", "error")
_SUMMARY_REPLY = "Got it. Thanks for the additional context!"
_RESTATED = ("messages", "lastUpdated", "summary", "directories")
_FILLED_IN_LATER = ("toolCalls", "tokens")


def interpret(row: Json, out: Contents) -> None:
    """Gemini writes a message again whenever it adds to it, and all of them when it resumes."""
    if "messageId" in row and "sessionId" in row:
        _logged(row, out)
        return
    history = History(out.memory)
    # Gemini's reader tries the shapes in this order.
    if isinstance(row.get("$rewindTo"), str):
        out.add(*history.rewind(row["$rewindTo"]))
        out.say(Says.CONTEXT, "The conversation was rewound.")
    elif isinstance(row.get("$patch"), dict):
        out.add(*_patch(row["$patch"], history))
    elif isinstance(row.get("id"), str):
        _message(row, history, out)
    elif isinstance(row.get("$set"), dict):
        _set(row["$set"], history, out)
    elif "sessionId" in row:
        history.start(whole=True)
        _named(row, out)
        if any(as_objects(value) for key, value in row.items() if key not in ("messages", "directories")):
            out.unknown(row)
        for message in as_objects(row.get("messages")):
            _message(message, history, out)
    elif any(map(names_a_call, (*row, row.get("type")))):
        out.unread()
    else:
        out.unknown(row)


def is_prompt(message: Json) -> bool:
    """Whether the message counts as a prompt, by the rule with which Gemini decides to keep a session."""
    text = text_of(message.get("content")).strip()
    ignored = not text or text.startswith(("/", "?", "<session_context>", "<hook_context>"))
    return message.get("type") == "user" and not ignored


def _logged(row: Json, out: Contents) -> None:
    out.say(Says.PROMPT, text := as_text(row.get("message")))
    # A session of slash commands alone keeps no transcript.
    if (session := as_text(row["sessionId"])) and text and text[0] not in "/?":
        out.add(Mention(session, parse_time(row.get("timestamp"))))


def _named(fields: Json, out: Contents) -> None:
    if fields.get("kind") == "subagent":
        out.memory["subagent"] = True  # it belongs to the session whose folder it is in
        out.teach(lambda _: [Opened(out.time, parent="")])
    if (session := as_text(fields.get("sessionId"))) and not out.memory.get("subagent"):
        out.add(SessionNamed(session))


def _message(message: Json, history: History, out: Contents) -> None:
    identity, time = as_text(message.get("id")) or "", parse_time(message.get("timestamp"))
    kind, content, held = message.get("type"), message.get("content"), []
    out.stamp(time, identity or None)
    for thought in as_objects(message.get("thoughts")) if out.wants_words else ():
        out.say(Says.THOUGHT, thought.get("description"))
    out.message(kind, content)
    if kind == "user":
        out.teach(steps.of_prompt, content)
    # `split` gives each call a record of its own, whose id is its message's with a number.
    holder, first = identity.partition("/")[0], message.get("position")
    for entry, position in calls.numbered(message.get("toolCalls")):
        asked, began = (
            (entry.get("id"), entry.get("name"), entry.get("args")),
            time or parse_time(entry.get("timestamp")),
        )
        place = position + (first % 2**31 if isinstance(first, int) else 0)
        if call := out.call(*asked, _SHELLS, time=began, record=holder, position=place):
            if response := calls.response_to(call.id, entry.get("result")):
                out.output(call.id, response)
            held.append((call, result := calls.result_of(call, entry, response)))
            if result:
                out.add(result)
                out.teach(steps.of_call, call.id, entry, response, identity, position)
    if any(names_a_call(key) for key in (*message, kind) if key != "toolCalls"):
        out.unread()
    elif str(kind) not in _MESSAGES:
        out.unknown(message)
    if out.wants_steps:
        return
    out.add(*(quoted := _quoted(content, time)), *_responses(content, time, history))
    text, prompt = text_of(content), is_prompt(message)
    if kind == "gemini" and text == _SUMMARY_REPLY:
        out.memory["summary"] = time or 1
    # What follows a compaction's summary is the kept history again, under new ids and times.
    if time and time > out.memory.get("summary", 0) + SECOND:
        if kind == "gemini":
            out.reply(text, time)
        elif prompt:
            out.add(Prompt(time))
            if typed := _TYPED.match(text):
                out.add(Call(identity, "!", typed[1], time, typed=True), Result(identity, Outcome.RAN, time))
    out.add(*history.put(identity, held, [call.id for call in quoted], prompt=prompt))


def _quoted(content: object, time: int | None) -> list[Call]:
    """Resuming and compacting repeat calls as parts of a message's content. Gemini invents ids for those with none."""
    telling = {"time": time, "copied": True, "retold": True}
    asked = [as_object(part["functionCall"]) for part in as_objects(content) if "functionCall" in part]
    found = (call_of(each.get("id"), each.get("name"), each.get("args"), _SHELLS, telling) for each in asked)
    return [call for call in found if call and not call.id.startswith("synth_")]


def _responses(content: object, time: int | None, history: History) -> Iterator[Result]:
    """Yields the results of calls that appear only as quotations, after a resume or a compaction."""
    for part in as_objects(content):
        answer = as_object(part.get("functionResponse"))
        if (call := as_text(answer.get("id"))) and history.only_quotes(call):
            response = as_object(answer.get("response"))
            if "error" in response:
                yield Result(call, calls.outcome_of_error(response), time)
            else:
                yield Result(call, Outcome.RAN, time, calls.statuses_of(response))


def _patch(patch: Json, history: History) -> Iterator[Event]:
    unquoted = []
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
    yield from history.judge(history.remove(as_texts(patch.get("removeIds"))), unquoted)


def _set(fields: Json, history: History, out: Contents) -> None:
    if "sessionId" in fields:
        history.start(whole=False)
        _named(fields, out)
    if isinstance(fields.get("messages"), list):
        cut, running = history.remove_all(), out.memory.pop("running", {})
        for message in as_objects(fields["messages"]):
            _message(message, history, out)
        out.memory["running"] = running
        out.add(*history.judge(cut))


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
