"""The readable content of a record: text, calls and results. Most agents keep a message as a role and blocks."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from sentinel.agents.fields import Json, as_object, as_objects, as_text, try_object
from sentinel.model.calls import Call, Event, Says

_ROLES = {"user": Says.PROMPT, **dict.fromkeys(("assistant", "model", "gemini"), Says.REPLY)}
# Agents wrap what they add to the user's turn in tags of their own.
_ADDED = (
    "<system-reminder>",
    "<local-command-",
    "<environment_context>",
    "<user_instructions>",
    "<session_context>",
    "<hook_context>",
    "<skill>",
    "<turn_aborted>",
    "# AGENTS.md instructions",
)


def without_surroundings(context: str) -> str:
    """What an agent tells its model of the date and the folders asks for nothing. Files that it loads may follow."""
    if not context.lstrip().startswith(("<environment_context>", "<session_context>")):
        return context
    return "".join(context.partition("--- Context from: ")[1:])


class Part(msgspec.Struct, frozen=True):
    says: Says
    text: str
    call: str | None = None  # the id, of a call or its result
    tool: str | None = None
    time: int | None = None  # where the record's `timestamp` is not it
    message: str | None = None  # the id of a message that the agent writes again as it grows
    echo: bool = False  # repeats a result, and is shown only for a call that has no result record
    telling: Call | None = None  # the call as it was read from this record, for the call and for its result
    arguments: object = None  # of a call, before they became `text`


def of_message(role: object, content: object) -> Iterator[Part]:
    says = _ROLES.get(as_text(role) or "", Says.CONTEXT)
    for block in blocks_of(content):
        yield from _block(block, says)


def blocks_of(content: object) -> list[Json]:
    listed = content if isinstance(content, list) else [content]
    return [each if isinstance(each, dict) else {"text": each} for each in listed if isinstance(each, (dict, str))]


def said(says: Says, text: object) -> Iterator[Part]:
    if isinstance(text, str) and text.strip():
        yield Part(Says.CONTEXT if says is Says.PROMPT and text.lstrip().startswith(_ADDED) else says, text)


def call(identity: object, tool: object, arguments: object) -> Part:
    arguments = try_object(as_text(arguments)) or arguments
    return Part(Says.CALL, plain(arguments), as_text(identity), as_text(tool), arguments=arguments)


def result(identity: object, output: object, *, echo: bool = False) -> Part:
    if isinstance(output, dict) and len(output) == 1:
        (output,) = output.values()
    if blocks := as_objects(output):
        output = "\n".join(as_text(block.get("text")) or _attachment(block) for block in blocks)
    return Part(Says.RESULT, plain(output), as_text(identity), echo=echo)


def with_calls(parts: list[Part], events: list[Event]) -> list[Part]:
    """Links readable parts to their `Call` events. Calls with no id, or with the same id, are matched in order."""
    if not (calls := [event for event in events if isinstance(event, Call)]):
        return parts
    told = {part.call for part in parts if part.says is Says.CALL}
    untold = [call for call in calls if call.id not in told]
    by_id: defaultdict[str | None, list[Call]] = defaultdict(list)
    for each in calls:
        by_id[each.id].append(each)
    merged, last = [], None
    for part in parts:
        if part.says is Says.CALL and (waiting := by_id.get(part.call) or untold):
            last = waiting.pop(0)
            merged.append(replace(part, text=last.command or part.text, call=last.id, tool=last.tool, telling=last))
        elif part.says is Says.RESULT and last and part.call == last.id:
            merged.append(replace(part, telling=last))
        else:
            merged.append(part)
    extra = [Part(Says.CALL, call.command or "", call.id, call.tool, echo=True, telling=call) for call in untold]
    return [*extra, *merged]


def plain(value: object) -> str:
    """Returns a value as text, with one line for each field of an object."""
    if isinstance(value, dict):
        return "\n".join(f"{name}: {_flat(each)}" for name, each in value.items())
    return "" if value is None else _flat(value)


def _flat(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _attachment(block: Json) -> str:
    return f"[{as_text(block.get('type')) or 'attachment'}]"


def _block(block: Json, says: Says) -> Iterator[Part]:
    kind = str(block.get("type"))
    if request := as_object(block.get("functionCall")):
        yield call(request.get("id"), request.get("name"), request.get("args"))
    elif answer := as_object(block.get("functionResponse")):
        yield result(answer.get("id"), answer.get("response"))
    elif kind.endswith(("tool_use", "toolCall")):
        yield call(block.get("id"), block.get("name"), block.get("input", block.get("arguments")))
    elif kind.endswith("tool_result"):
        yield result(block.get("tool_use_id"), block.get("content"))
    elif kind in ("thinking", "reasoning") or block.get("thought"):
        yield from said(Says.THOUGHT, block.get("thinking", block.get("text")))
    elif "text" in block:
        yield from said(says, block["text"])
    elif block and kind != "redacted_thinking":
        yield Part(says, _attachment(block))
