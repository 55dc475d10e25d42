"""Turns Codex's records into events, and into what they say to a reader.

A record is `{timestamp, type, payload}`; in the oldest files it is the bare payload. A command may be told of twice,
by a call with its output and by an execution record. In code mode the call is a script, and only the execution
records tell which commands it ran.
"""

import posixpath
import re
from collections.abc import Iterator

from msgspec.structs import replace

from sentinel.agents import parts, prose, unknown
from sentinel.agents.base import Memory
from sentinel.agents.codex import commands, scripts
from sentinel.agents.fields import (
    Json,
    as_object,
    as_statuses,
    as_text,
    as_texts,
    as_time,
    derived_id,
    names_a_call,
    parse_object,
    text_of,
)
from sentinel.agents.parts import Part
from sentinel.agents.tool_uses import uses_of
from sentinel.agents.tools import OTHER_SHELL, changed_paths, patched_paths, shell_command
from sentinel.model.calls import (
    Call,
    Deed,
    Event,
    Mention,
    Outcome,
    Prompt,
    Report,
    Result,
    Says,
    SessionNamed,
    UnknownShape,
)
from sentinel.model.clock import MILLISECOND, SECOND, parse_time

CALLS = ("function_call", "custom_tool_call", "local_shell_call")
OUTPUTS = ("function_call_output", "custom_tool_call_output")

_REMOTE_CALLS = ("web_search_call", "image_generation_call", "tool_search_call")
# The types of record, or of a `response_item`, that hold no call.
_WITHOUT_CALLS = frozenset(
    "message agent_message reasoning compacted compaction compaction_summary ghost_snapshot world_state"
    " token_usage_record additional_tools inter_agent_communication_metadata tool_search_output".split()
)
_TYPED = re.compile(
    r"<user_shell_command>\s*<command>\n(.*?)\n</command>\s*<result>\s*(?:Exit code: (\S+))?", re.DOTALL
)
_USERS_SHELL = re.compile(r"<environment_context>.{0,8192}?<shell>([^<]{1,200})</shell>", re.DOTALL)
_REMEMBERED_CALLS = 64
_COPYING_TIME = SECOND  # a fork without ordinals restamps its parent's records as it copies them


def read(record: bytes, memory: Memory) -> list[Event]:
    row = parse_object(record)
    kind, time = row.get("type"), parse_time(row.get("timestamp"))
    payload = as_object(row.get("payload", row))
    if kind == "session_meta" or (kind is None and "id" in row and "timestamp" in row):
        return _header(row, payload, time, memory)
    if kind is None:
        session = as_text(row.get("session_id"))
        if session and "text" in row:
            return [Mention(session, as_time(row.get("ts"), SECOND))]
        return [] if "record_type" in row else list(unknown.record(row, memory.get("version") or None))
    if kind == "turn_context":
        memory["cwd"] = as_text(payload.get("cwd"))
        return []
    ordinal = row.get("ordinal")
    if isinstance(ordinal, int):
        copied = ordinal < memory.get("own_ordinal", 0)
    else:
        copied = time is not None and time < memory.get("own_time", 0)
    if copied or time is None:
        ordinal = memory["records"] = memory.get("records", 0) + 1  # since their times do not tell them apart
    if kind == "event_msg":
        return list(_event(payload, time, copied, memory))
    events = list(_item(payload, time or memory.get("started"), copied, memory))
    if payload.get("type") in CALLS and isinstance(events[0], Call) and isinstance(ordinal, int):
        events[0] = replace(events[0], record=f"#{ordinal % 10**7}", retold=copied)
    item = payload if kind == "response_item" else row
    if not events and str(item.get("type")) not in (*_WITHOUT_CALLS, *OUTPUTS, *_REMOTE_CALLS):
        events += unknown.record(item, memory.get("version") or None)
    return events


def _header(row: Json, meta: Json, time: int | None, memory: Memory) -> list[Event]:
    if "version" in memory:
        return []  # the parent's header, copied with its history
    memory.update(version=(as_text(meta.get("cli_version")) or "")[:40], cwd=as_text(meta.get("cwd")))
    if "payload" not in row:
        memory["started"] = time
    if isinstance(own := meta.get("subagent_history_start_ordinal"), int):
        memory["own_ordinal"] = own
    if meta.get("forked_from_id") and time:
        memory["own_time"] = time + _COPYING_TIME
    thread = as_text(meta.get("id"))
    return [SessionNamed(thread)] if thread else []


def _item(item: Json, time: int | None, copied: bool, memory: Memory) -> Iterator[Event]:
    kind, call = item.get("type"), as_text(item.get("call_id"))
    if kind in CALLS:
        yield from _call(item, time, copied, memory)
    elif kind in OUTPUTS and call:
        text = commands.output_of(item)
        if call not in memory.get("shells", ()):
            yield Result(call, Outcome.NOT_RUN if commands.is_refusal(text) else Outcome.RAN, time)
            yield from scripts.end(call, time, memory)
            if (printable := memory.pop("printable", None)) and printable[1] in text and time and not copied:
                yield Report(Deed(printable[0]), time, printable[1], printed=True)
        elif not (commands.is_running(text) and (copied or call in memory.get("ended", ()))):
            # That would displace the exit status which an execution record gave.
            outcome, statuses = commands.outcome_of_output(text)
            yield Result(call, outcome, time, statuses)
    elif kind == "message" and item.get("role") == "user":
        if shell := _USERS_SHELL.match(text_of(item.get("content"))):
            memory["shell"] = shell[1]
        if not copied and (typed := _TYPED.match(text_of(item.get("content")))):
            call = derived_id(time, typed[1])
            yield Call(call, "!", typed[1], time, memory.get("cwd"), typed=True)
            yield Result(call, Outcome.RAN, time, as_statuses(typed[2]))
    elif kind == "message" and item.get("role") == "assistant":
        yield from prose.reports(text_of(item.get("content")), None if copied else time)
    elif kind not in _REMOTE_CALLS and names_a_call(kind) and "output" not in item:
        yield UnknownShape(memory.get("version") or None)


def _call(item: Json, time: int | None, copied: bool, memory: Memory) -> Iterator[Event]:
    local = item.get("type") == "local_shell_call"
    call = as_text(item.get("call_id")) or as_text(item.get("id"))
    tool = "local_shell" if local else as_text(item.get("name"))
    if not call or not tool:
        yield UnknownShape(memory.get("version") or None)
        return
    command, script, unmatchable, cwd = None, None, None, memory.get("cwd")
    _forget(memory, "ended", call)  # of an earlier call with this id
    if tool in commands.SHELL_TOOLS:
        arguments = commands.arguments_of(item)
        command, cwd = commands.command_of(arguments), as_text(arguments.get("workdir")) or cwd
        argv = as_texts(arguments.get("command"))
        if commands.is_other_shell(argv[0] if argv else arguments.get("shell") or memory.get("shell")):
            unmatchable = OTHER_SHELL
        _remember(memory, "shells", call)
    else:
        command, unmatchable = shell_command(tool, item.get("arguments"), ())
        _forget(memory, "shells", call)
    if tool == "exec":
        script = as_text(item.get("input"))
        memory.update(script=time, printable=prose.printed_result(script or ""))
        if not copied:
            scripts.begin(script or "", call, time, memory)
    named = patched_paths(command or as_text(item.get("input")) or "") or changed_paths(tool, item.get("arguments"))
    paths = tuple(posixpath.join(cwd or "", path) for path in named)
    yield Call(
        call,
        tool,
        command,
        time,
        cwd,
        copied,
        paths=paths,
        uses=uses_of(tool, item.get("arguments") or item.get("input")),
        script=script,
        unmatchable=unmatchable,
    )


def _event(event: Json, time: int | None, copied: bool, memory: Memory) -> Iterator[Event]:
    kind, item = event.get("type"), as_object(event.get("item"))
    if kind == "user_message" or (kind == "item_completed" and item.get("type") == "UserMessage"):
        yield from scripts.end(None, None, memory)
        if time and not copied:
            yield Prompt(time)
    elif kind in ("turn_aborted", "task_complete"):
        yield from scripts.end(None, time, memory)
    elif kind == "exec_command_end":
        yield from _execution(event, event.get("call_id"), time, time, copied, memory)
    elif commands.execution_in(event):
        # Its own start is stamped after the exec; the script that ran it is stamped before.
        starts = (memory.get("script"), as_time(event.get("started_at_ms"), MILLISECOND), time)
        yield from _execution(item, item.get("id"), min(filter(None, starts), default=None), time, copied, memory)


def _execution(
    item: Json, call: object, start: int | None, end: int | None, copied: bool, memory: Memory
) -> Iterator[Event]:
    # A typed command is read from the message that reports it, and input to a running command starts nothing.
    if item.get("source") in ("user_shell", "unified_exec_interaction"):
        return
    command = commands.command_of(item)
    if not isinstance(call, str) or command is None:
        yield UnknownShape(memory.get("version") or None)
        return
    _remember(memory, "ended", call)
    if (printable := memory.get("printable")) and printable[1] in (as_text(item.get("aggregated_output")) or ""):
        del memory["printable"]  # a command printed it, and not the script
    if call not in memory.get("shells", ()):
        cwd = commands.folder_of(item)
        unmatchable = OTHER_SHELL if commands.is_other_shell(next(iter(as_texts(item.get("command"))), None)) else None
        if listed := scripts.executed(command, memory):
            call, start = listed
        yield Call(call, "exec_command", command, start, cwd, copied, retold=not listed, unmatchable=unmatchable)
    outcome, statuses = commands.outcome_of_execution(item)
    yield Result(call, outcome, end, statuses, command=command)


def _remember(memory: Memory, key: str, call: str) -> None:
    memory[key] = [*memory.get(key, ())[1 - _REMEMBERED_CALLS :], call]


def _forget(memory: Memory, key: str, call: str) -> None:
    memory[key] = [each for each in memory.get(key, ()) if each != call]


def converse(row: Json) -> Iterator[Part]:
    """Its events repeat its messages, and add only the output of commands that scripts ran."""
    item = as_object(row.get("payload", row))
    kind = item.get("type")
    if row.get("type") == "event_msg":
        if run := commands.execution_in(item):
            yield parts.result(run.get("call_id", run.get("id")), run.get("aggregated_output"), echo=True)
    elif row.get("type") == "compacted":
        yield from parts.said(Says.CONTEXT, item.get("message") or "The history was compacted.")
    elif kind in CALLS:
        arguments = item.get("arguments", item.get("input", item.get("action")))
        yield parts.call(item.get("call_id") or item.get("id"), item.get("name", "local_shell"), arguments)
    elif kind in OUTPUTS:
        yield parts.result(item.get("call_id"), item.get("output"))
    elif kind == "web_search_call":
        yield parts.call(item.get("id"), "web_search", item.get("action"))
    elif kind == "reasoning":
        yield from parts.said(Says.THOUGHT, text_of(item.get("summary")) + text_of(item.get("content")))
    elif kind in ("message", "agent_message"):
        yield from parts.of_message(item.get("role"), item.get("content"))
    elif row.get("type") is None:
        yield from parts.said(Says.PROMPT, row.get("text"))  # of the prompt log
