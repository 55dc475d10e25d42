"""Turns the lines that `tables` writes into events."""

import posixpath
import re
from collections.abc import Iterator

import msgspec

from sentinel.agents import parts, prose
from sentinel.agents.base import Memory
from sentinel.agents.fields import (
    Json,
    as_object,
    as_objects,
    as_statuses,
    as_text,
    as_time,
    names_a_call,
    parse_object,
    text_of,
)
from sentinel.agents.tool_uses import uses_of
from sentinel.agents.tools import changed_paths, shell_command
from sentinel.agents.witnessing import Part, Told, canonical
from sentinel.model.calls import Call, Event, Outcome, Prompt, Result, SessionNamed, UnknownShape
from sentinel.model.clock import MILLISECOND

ARRIVING = ("pending", "streaming")  # the statuses of a call whose arguments are not complete
SHELLS = ("bash", "shell")
_KINDS = (
    None, "user", "assistant", "system", "synthetic", "skill", "compaction", "idle",
    "agent-switched", "model-switched", "location-switched",
)  # fmt: skip
_REFUSAL = re.compile(r"(Error: )?The user (rejected permission|has specified a rule)")


def read(record: bytes, memory: Memory) -> list[Event]:
    row = parse_object(record)
    session = as_text(row.get("stored_for"))
    return [SessionNamed(session), *_events(row, memory)] if session else _events(row, memory)


def as_row(document: Json) -> Json:
    """A file of `storage/` as the row that later took its place, without what OpenCode restates."""
    row = {"id": document.get("id"), "stored_for": document.get("sessionID", document.get("id"))}
    if "messageID" in document:
        return row | {"type": "part", "message": document["messageID"], "data": document}
    if "role" in document:
        return row | {"type": "message", "data": {key: value for key, value in document.items() if key != "summary"}}
    created, folder = as_object(document.get("time")).get("created"), document.get("directory")
    return row | {"type": "session", "directory": folder, "time_created": created} if folder else row | document


def _events(row: Json, memory: Memory) -> list[Event]:
    table, data = row.get("type"), as_object(row.get("data"))
    if table == "session":
        created = as_time(row.get("time_created"), MILLISECOND)
        memory.update(cwd=as_text(row.get("directory")), version=as_text(row.get("version")), created=created)
    elif table == "message" and data.get("role") == "user":
        time = as_time(as_object(data.get("time")).get("created"), MILLISECOND)
        return [Prompt(time)] if time and not _is_copy(time, memory) else []
    elif table == "part" and data.get("type") == "text":
        # Only a part that the model streamed has an end, and it has that once it is whole.
        ended = as_object(data.get("time")).get("end") and not data.get("synthetic")
        time = time_of(row) if ended and not _is_copy(time_of(row), memory) else None
        return list(prose.reports(prose.reply_in(data), time))
    elif table == "part" and data.get("type") == "tool":
        return list(_part(data, as_text(row.get("id")), memory))
    elif table == "session_message":
        # The upgrade to OpenCode 2 copies messages from rows that stay where they are, and are read there.
        return [] if row.get("copy") else list(_message(row, memory))
    elif names_a_call(data.get("type")) or any(each.get("type") == "tool" for each in as_objects(data.get("content"))):
        return [UnknownShape(memory.get("version"))]
    return []


def converse(row: Json, memory: Memory) -> Iterator[parts.Part]:
    """A part's speaker and time are those of the message before it."""
    data = as_object(row.get("data"))
    if row.get("type") == "message":
        created = as_time(as_object(data.get("time")).get("created"), MILLISECOND)
        memory.update(role=as_text(data.get("role")), said=created)
        return
    if row.get("type") == "session_message":
        said = () if row.get("copy") else _said(row)
        yield from (msgspec.structs.replace(part, time=time_of(row)) for part in said)
        return
    if "stored_for" in row:  # its message is another file. Only what the model streamed has times
        memory.update(role="assistant" if "time" in data else "user", said=time_of(row))
    found = list(parts.of_message(memory.get("role"), data)) if "text" in data else []
    if data.get("type") == "tool":
        state = as_object(data.get("state"))
        found.append(parts.call(data.get("callID"), data.get("tool"), state.get("input")))
        if "output" in state or "error" in state:
            found.append(parts.result(data.get("callID"), state.get("output", state.get("error"))))
    yield from (msgspec.structs.replace(part, time=memory.get("said")) for part in found)


def tell(row: Json) -> Iterator[Told]:
    """Only of calls that have ended, since a row is rewritten until then."""
    data = as_object(row.get("data"))
    for tool in [data] if data.get("type") == "tool" else () if row.get("copy") else tools_of(data):
        call, state = str(tool.get("callID", tool.get("id"))), as_object(tool.get("state"))
        if state.get("status") in ("completed", "error"):
            output = _error(state) if "error" in state else text_of(state.get("output", state.get("content")))
            yield Told(call, Part.INPUT, (canonical(state.get("input")),))
            yield Told(call, Part.OUTPUT, (output,))


def time_of(row: Json) -> int | None:
    data = as_object(row.get("data"))
    times = as_object(data.get("time") or as_object(data.get("state")).get("time"))
    return as_time(times.get("created", times.get("start", row.get("time_created"))), MILLISECOND)


def kind_of(row: Json) -> str | None:
    """Of a row of `session_message`. Those that OpenCode 1 wrote are sealed without it."""
    data = as_object(row.get("data"))
    shapes = (("content", "assistant"), ("command", "shell"), ("text", "user"))
    return as_text(row.get("kind")) or next((kind for field, kind in shapes if field in data), None)


def tools_of(data: Json) -> list[Json]:
    return [block for block in as_objects(data.get("content")) if block.get("type") == "tool"]


def _part(part: Json, record: str | None, memory: Memory) -> Iterator[Event]:
    state = as_object(part.get("state"))
    times = as_object(state.get("time"))
    return _tool(part.get("callID"), part.get("tool"), state, (times.get("start"), times.get("end")), memory, record)


def _message(row: Json, memory: Memory) -> Iterator[Event]:
    kind, data, time = kind_of(row), as_object(row.get("data")), time_of(row)
    record = as_text(row.get("id"))
    if kind == "user" and time and not _is_copy(time, memory):
        yield Prompt(time)
    elif kind == "shell" and (call := _shell_id(row)):
        command, copied = as_text(data.get("command")), _is_copy(time, memory)
        yield Call(call, "shell", command, time, memory.get("cwd"), copied, typed=True)
        if end := as_time(as_object(data.get("time")).get("completed"), MILLISECOND):
            yield Result(call, Outcome.RAN, end, as_statuses(data.get("exit")))
    elif kind not in _KINDS:
        yield UnknownShape(memory.get("version"), f"messages of type `{(kind or '')[:40]}`")
    if kind == "assistant" and as_object(data.get("time")).get("completed") and not _is_copy(time, memory):
        yield from prose.reports(prose.reply_in(data.get("content")), time)
    if any(names_a_call(block.get("type")) for block in as_objects(data.get("content"))):
        yield UnknownShape(memory.get("version"))
    for position, tool in enumerate(tools_of(data)):
        times, state = as_object(tool.get("time")), as_object(tool.get("state"))
        span = times.get("ran", times.get("created")), times.get("completed")
        yield from _tool(tool.get("id"), tool.get("name"), state, span, memory, record, position)


def _tool(
    call: object,
    tool: object,
    state: Json,
    span: tuple[object, object],
    memory: Memory,
    record: str | None,
    position: int = 0,
) -> Iterator[Event]:
    if not (call and isinstance(call, str) and tool and isinstance(tool, str) and state):
        yield UnknownShape(memory.get("version"))
        return
    status, given = state.get("status"), as_object(state.get("input"))
    if status in ARRIVING:
        return
    start, end = (as_time(each, MILLISECOND) for each in span)
    command, unmatchable = shell_command(tool, given, SHELLS)
    cwd, copied = memory.get("cwd"), _is_copy(start, memory)
    if command and (folder := as_text(given.get("workdir"))):
        cwd = posixpath.join(cwd or "", folder)
    paths = changed_paths(tool, given)
    yield Call(
        call,
        tool,
        command,
        start,
        cwd,
        copied,
        paths=paths,
        uses=uses_of(tool, given),
        record=record,
        position=position,
        unmatchable=unmatchable,
    )
    if status == "completed":
        yield Result(call, Outcome.RAN, end, as_statuses(as_object(state.get("metadata")).get("exit")))
    elif status == "error":
        refused = as_object(state.get("error")).get("type") == "permission.rejected" or _REFUSAL.match(_error(state))
        yield Result(call, Outcome.NOT_RUN if refused else Outcome.UNKNOWN, end)


def _said(row: Json) -> Iterator[parts.Part]:
    kind, data = kind_of(row), as_object(row.get("data"))
    if kind == "shell":
        yield parts.call(_shell_id(row), "shell", {"command": data.get("command")})
        if output := data.get("output"):
            yield parts.result(_shell_id(row), as_object(output).get("output", output))
    yield from parts.of_message(kind, as_text(data.get("text", data.get("summary"))))
    for block in as_objects(data.get("content")):
        if block.get("type") != "tool":
            yield from parts.of_message(kind, block)
            continue
        state = as_object(block.get("state"))
        yield parts.call(block.get("id"), block.get("name"), state.get("input"))
        if "content" in state or "error" in state:
            yield parts.result(block.get("id"), state.get("content") or _error(state))


def _shell_id(row: Json) -> str | None:
    """A fork gives the row a new id, and keeps the shell's."""
    data = as_object(row.get("data"))
    return as_text(data.get("shellID", data.get("callID", row.get("id"))))


def _error(state: Json) -> str:
    error = state.get("error")
    return as_text(as_object(error).get("message", error)) or ""


def _is_copy(time: int | None, memory: Memory) -> bool:
    """A fork keeps the times of what it copies."""
    return time is not None and time < (memory.get("created") or 0)
