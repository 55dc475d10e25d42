"""Turns the lines that `tables` writes into events."""

import re
from collections.abc import Iterator

import msgspec

from sentinel.agents import parts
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
)
from sentinel.agents.file_tools import changed_paths
from sentinel.model.calls import Call, Event, Outcome, Prompt, Result, UnknownShape
from sentinel.model.clock import MILLISECOND

_REFUSAL = re.compile(r"(Error: )?The user (rejected permission|has specified a rule)")


def read(record: bytes, memory: Memory) -> list[Event]:
    row = parse_object(record)
    table, data = row.get("type"), as_object(row.get("data"))
    if table == "session":
        created = as_time(row.get("time_created"), MILLISECOND)
        memory.update(cwd=as_text(row.get("directory")), version=as_text(row.get("version")), created=created)
    elif table == "message" and data.get("role") == "user":
        time = as_time(as_object(data.get("time")).get("created"), MILLISECOND)
        return [Prompt(time)] if time and not _is_copy(time, memory) else []
    elif table == "part" and data.get("type") == "tool":
        return list(_tool(data, memory))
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
    found = list(parts.of_message(memory.get("role"), data)) if "text" in data else []
    if data.get("type") == "tool":
        state = as_object(data.get("state"))
        found.append(parts.call(data.get("callID"), data.get("tool"), state.get("input")))
        if "output" in state or "error" in state:
            found.append(parts.result(data.get("callID"), state.get("output", state.get("error"))))
    yield from (msgspec.structs.replace(part, time=memory.get("said")) for part in found)


def _tool(part: Json, memory: Memory) -> Iterator[Event]:
    call, tool, state = as_text(part.get("callID")), as_text(part.get("tool")), as_object(part.get("state"))
    if not call or not tool or not state:
        yield UnknownShape(memory.get("version"))
        return
    status, times = state.get("status"), as_object(state.get("time"))
    if status == "pending":
        return  # its arguments are still arriving
    start, end = as_time(times.get("start"), MILLISECOND), as_time(times.get("end"), MILLISECOND)
    command = as_text(as_object(state.get("input")).get("command")) if tool == "bash" else None
    paths = changed_paths(tool, state.get("input"))
    yield Call(call, tool, command, start, memory.get("cwd"), _is_copy(start, memory), paths=paths)
    if status == "completed":
        yield Result(call, Outcome.RAN, end, as_statuses(as_object(state.get("metadata")).get("exit")))
    elif status == "error":
        yield Result(
            call, Outcome.NOT_RUN if _REFUSAL.match(as_text(state.get("error")) or "") else Outcome.UNKNOWN, end
        )


def _is_copy(time: int | None, memory: Memory) -> bool:
    """A fork keeps the times of what it copies."""
    return time is not None and time < (memory.get("created") or 0)
