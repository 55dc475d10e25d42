"""Reads the lines that `tables` writes."""

import posixpath
import re
from collections.abc import Iterator

from sentinel.agents import parts
from sentinel.agents.base import Memory
from sentinel.agents.contents import Contents
from sentinel.agents.fields import Json, as_object, as_objects, as_statuses, as_text, as_time, names_a_call, text_of
from sentinel.agents.tools import shell_command
from sentinel.agents.witnessing import Part, Told, canonical
from sentinel.model.calls import Outcome, Prompt, Result, SessionNamed
from sentinel.model.clock import MILLISECOND

ARRIVING = ("pending", "streaming")  # the statuses of a call whose arguments are not complete
SHELLS = ("bash", "shell")
_KINDS = (
    None, "user", "assistant", "system", "synthetic", "skill", "compaction", "idle",
    "agent-switched", "model-switched", "location-switched",
)  # fmt: skip
_REFUSAL = re.compile(r"(Error: )?The user (rejected permission|has specified a rule)")


def interpret(row: Json, out: Contents) -> None:
    """A part's speaker and time are those of the message before it."""
    table, data, memory = row.get("type"), as_object(row.get("data")), out.memory
    if session := as_text(row.get("stored_for")):  # its message is another file. Only what the model streamed has times
        out.add(SessionNamed(session))
        memory.update(role="assistant" if "time" in data else "user", said=time_of(row))
    if table == "message":
        created = as_time(as_object(data.get("time")).get("created"), MILLISECOND)
        memory.update(role="user" if data.get("role") == "user" else "assistant", said=created)
    elif out.wants_words and table != "session_message":
        out.stamp(memory.get("said"))
        out.message(memory.get("role"), data if "text" in data else None)
    if table == "session":
        created = as_time(row.get("time_created"), MILLISECOND)
        memory.update(cwd=as_text(row.get("directory")), version=as_text(row.get("version")), created=created)
    elif table == "message" and data.get("role") == "user":
        if created and not _is_copy(created, memory):
            out.add(Prompt(created))
    elif table == "part" and data.get("type") == "text":
        # Only a part that the model streamed has an end, and it has that once it is whole.
        if as_object(data.get("time")).get("end") and not data.get("synthetic") and not _is_copy(time_of(row), memory):
            out.reply(data, time_of(row))
    elif table == "part" and data.get("type") == "tool":
        times = as_object(as_object(data.get("state")).get("time"))
        _tool(data, (data.get("callID"), data.get("tool")), (times.get("start"), times.get("end")), out, row)
    elif table == "session_message":
        # The upgrade to OpenCode 2 copies messages from rows that stay where they are, and are read there.
        if not row.get("copy"):
            _message(row, data, out)
    elif names_a_call(data.get("type")) or tools_of(data):
        out.unread()


def as_row(document: Json) -> Json:
    """A file of `storage/` as the row that later took its place, without what OpenCode restates."""
    row = {"id": document.get("id"), "stored_for": document.get("sessionID", document.get("id"))}
    if "messageID" in document:
        return row | {"type": "part", "message": document["messageID"], "data": document}
    if "role" in document:
        return row | {"type": "message", "data": {key: value for key, value in document.items() if key != "summary"}}
    created, folder = as_object(document.get("time")).get("created"), document.get("directory")
    return row | {"type": "session", "directory": folder, "time_created": created} if folder else row | document


def tell(row: Json) -> Iterator[Told]:
    """Yields the input and output of calls that have ended. OpenCode rewrites a call's row until then."""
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
    """Returns the kind of a `session_message` row. OpenCode 1's rows are sealed without it, so their fields decide."""
    data = as_object(row.get("data"))
    shapes = (("content", "assistant"), ("command", "shell"), ("text", "user"))
    return as_text(row.get("kind")) or next((kind for field, kind in shapes if field in data), None)


def tools_of(data: Json) -> list[Json]:
    return [block for block in as_objects(data.get("content")) if block.get("type") == "tool"]


def _message(row: Json, data: Json, out: Contents) -> None:
    kind, time, position = kind_of(row), time_of(row), 0
    copied, ended = _is_copy(time, out.memory), as_object(data.get("time")).get("completed")
    out.stamp(time)
    if kind == "user" and time and not copied:
        out.add(Prompt(time))
    # A fork gives the row a new id, and keeps the shell's.
    elif kind == "shell" and (call := as_text(data.get("shellID", data.get("callID", row.get("id"))))):
        given = {"command": data.get("command")}
        out.call(call, "shell", given, SHELLS, time=time, cwd=out.memory.get("cwd"), copied=copied, typed=True)
        if output := data.get("output"):
            out.output(call, as_object(output).get("output", output))
        if end := as_time(ended, MILLISECOND):
            out.add(Result(call, Outcome.RAN, end, as_statuses(data.get("exit"))))
    elif kind == "assistant" and ended and not copied:
        out.reply(data.get("content"), time)
    elif kind not in _KINDS:
        out.unread(f"messages of type `{(kind or '')[:40]}`")
    out.message(kind, as_text(data.get("text", data.get("summary"))))
    for block in as_objects(data.get("content")):
        if block.get("type") == "tool":
            times = as_object(block.get("time"))
            span = times.get("ran", times.get("created")), times.get("completed")
            _tool(block, (block.get("id"), block.get("name")), span, out, row, position)
            position += 1
            continue
        out.message(kind, block)
        if names_a_call(block.get("type")):
            out.unread()


def _tool(
    part: Json, named: tuple[object, object], span: tuple[object, object], out: Contents, row: Json, position: int = 0
) -> None:
    state, (start, end) = as_object(part.get("state")), (as_time(each, MILLISECOND) for each in span)
    status, given, cwd = state.get("status"), as_object(state.get("input")), out.memory.get("cwd")
    if not state or status in ARRIVING:
        out.show(parts.call, *named, state.get("input"))
        if not state:
            out.unread()
        return
    if (folder := as_text(given.get("workdir"))) and shell_command(str(named[1]), given, SHELLS)[0]:
        cwd = posixpath.join(cwd or "", folder)
    telling = {"copied": _is_copy(start, out.memory), "record": as_text(row.get("id")), "position": position}
    call = out.call(*named, given, SHELLS, time=start, cwd=cwd, **telling)
    if out.wants_words and state.keys() & {"output", "content", "error"}:
        out.output(named[0], state.get("output", state.get("content") or _error(state)))
    if call and status == "completed":
        out.add(Result(call.id, Outcome.RAN, end, as_statuses(as_object(state.get("metadata")).get("exit"))))
    elif call and status == "error":
        refused = as_object(state.get("error")).get("type") == "permission.rejected" or _REFUSAL.match(_error(state))
        out.add(Result(call.id, Outcome.NOT_RUN if refused else Outcome.UNKNOWN, end))


def _error(state: Json) -> str:
    error = state.get("error")
    return as_text(as_object(error).get("message", error)) or ""


def _is_copy(time: int | None, memory: Memory) -> bool:
    """Whether a record was copied by a fork, which keeps times that are earlier than the new session's creation."""
    return time is not None and time < (memory.get("created") or 0)
