"""Reads Codex's records.

A record is `{timestamp, type, payload}`; in the oldest files it is the bare payload. A command may be told of twice,
by a call with its output and by an execution record. In code mode the call is a script, and only the execution
records tell which commands it ran.
"""

import posixpath
import re
from collections.abc import Iterator

from sentinel.agents import parts, prose
from sentinel.agents.base import Memory
from sentinel.agents.codex import commands, scripts, steps
from sentinel.agents.contents import Contents
from sentinel.agents.fields import (
    Json,
    as_object,
    as_statuses,
    as_text,
    as_texts,
    as_time,
    derived_id,
    names_a_call,
    text_of,
)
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
).union(OUTPUTS, _REMOTE_CALLS)
_TYPED = re.compile(
    r"<user_shell_command>\s*<command>\n(.*?)\n</command>\s*<result>\s*(?:Exit code: (\S+))?", re.DOTALL
)
_USERS_SHELL = re.compile(r"<environment_context>.{0,8192}?<shell>([^<]{1,200})</shell>", re.DOTALL)
_REMEMBERED_CALLS = 64
_COPYING_TIME = SECOND  # a fork without ordinals restamps its parent's records as it copies them


def interpret(row: Json, out: Contents) -> None:
    kind, time, memory = row.get("type"), parse_time(row.get("timestamp")), out.memory
    payload = as_object(row.get("payload", row))
    if kind in ("session_meta", "turn_context"):
        out.teach(steps.of_header, payload, kind == "session_meta")
    if kind == "session_meta" or (kind is None and "id" in row and "timestamp" in row):
        _header(row, payload, time, out)
    elif kind is None:
        out.say(Says.PROMPT, row.get("text"))  # of the prompt log
        if (session := as_text(row.get("session_id"))) and "text" in row:
            out.add(Mention(session, as_time(row.get("ts"), SECOND)))
        elif "record_type" not in row:
            out.unknown(row)
    elif kind == "turn_context":
        memory["cwd"] = as_text(payload.get("cwd"))
    else:
        if isinstance(ordinal := row.get("ordinal"), int):
            copied = ordinal < memory.get("own_ordinal", 0)
        else:
            copied = time is not None and time < memory.get("own_time", 0)
        if copied or time is None:
            ordinal = memory["records"] = memory.get("records", 0) + 1  # since their times do not tell them apart
        if kind == "event_msg":
            _event(payload, time, copied, out)
        elif payload.get("type") in CALLS:
            _call(payload, time or memory.get("started"), copied, ordinal, out)
        else:
            _item(payload, time or memory.get("started"), copied, out)
            item = payload if kind == "response_item" else row
            if kind == "compacted":
                out.say(Says.CONTEXT, payload.get("message") or "The history was compacted.")
            elif not out.events and str(item.get("type")) not in _WITHOUT_CALLS:
                out.unknown(item)


def _header(row: Json, meta: Json, time: int | None, out: Contents) -> None:
    if "version" in (memory := out.memory):
        return  # the parent's header, copied with its history
    memory.update(version=(as_text(meta.get("cli_version")) or "")[:40], cwd=as_text(meta.get("cwd")))
    if "payload" not in row:
        memory["started"] = time
    if isinstance(own := meta.get("subagent_history_start_ordinal"), int):
        memory["own_ordinal"] = own
    if meta.get("forked_from_id") and time:
        memory["own_time"] = time + _COPYING_TIME
    if thread := as_text(meta.get("id")):
        out.add(SessionNamed(thread))


def _item(item: Json, time: int | None, copied: bool, out: Contents) -> None:
    kind, role, memory = item.get("type"), item.get("role"), out.memory
    if kind in OUTPUTS:
        call, text = as_text(item.get("call_id")), commands.output_of(item)
        out.output(call, item.get("output"))
        out.teach(steps.of_output, call or "", text)
        if call and call not in memory.get("shells", ()):
            out.add(Result(call, Outcome.NOT_RUN if commands.is_refusal(text) else Outcome.RAN, time))
            out.add(*scripts.end(call, time, memory))
            if (printable := memory.pop("printable", None)) and printable[1] in text and time and not copied:
                out.add(Report(Deed(printable[0]), time, printable[1], printed=True))
        elif call and not (commands.is_running(text) and (copied or call in memory.get("ended", ()))):
            # A "still running" result is skipped, as it would replace an execution record's exit status.
            outcome, statuses = commands.outcome_of_output(text)
            out.add(Result(call, outcome, time, statuses))
    elif kind in ("message", "agent_message"):
        out.message(role, content := item.get("content"))
        if kind == "message" and role in ("user", "developer"):
            out.teach(steps.of_message, item)
        if kind == "message" and role == "assistant":
            out.reply(text_of(content), None if copied else time)
        elif kind == "message" and role == "user":
            if shell := _USERS_SHELL.match(text := text_of(content)):
                memory["shell"] = shell[1]
            if not copied and (typed := _TYPED.match(text)):
                call = derived_id(time, typed[1])
                out.add(Call(call, "!", typed[1], time, memory.get("cwd"), typed=True))
                out.add(Result(call, Outcome.RAN, time, as_statuses(typed[2])))
    elif kind == "reasoning":
        out.show(lambda: parts.said(Says.THOUGHT, text_of(item.get("summary")) + text_of(item.get("content"))))
    elif kind == "web_search_call":
        out.show(parts.call, item.get("id"), "web_search", item.get("action"))
    elif kind not in _REMOTE_CALLS and names_a_call(kind) and "output" not in item:
        out.unread()


def _call(item: Json, time: int | None, copied: bool, ordinal: object, out: Contents) -> None:
    call = as_text(item.get("call_id")) or as_text(item.get("id"))
    tool = "local_shell" if item.get("type") == "local_shell_call" else as_text(item.get("name"))
    out.show(parts.call, call, tool, item.get("arguments", item.get("input", item.get("action"))))
    out.teach(steps.of_call, item)
    if not call or not tool:
        out.unread()
        return
    memory = out.memory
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
    uses = uses_of(tool, item.get("arguments") or item.get("input"))
    record = f"#{ordinal % 10**7}" if isinstance(ordinal, int) else None
    told: Json = {"record": record, "retold": copied and bool(record), "unmatchable": unmatchable}
    out.add(Call(call, tool, command, time, cwd, copied, paths=paths, uses=uses, script=script, **told))


def _event(event: Json, time: int | None, copied: bool, out: Contents) -> None:
    """Events repeat the messages, and add only what became of commands and patches."""
    kind, memory = event.get("type"), out.memory
    item = as_object(event.get("item")) if kind == "item_completed" else event
    if kind == "user_message" or (item is not event and item.get("type") == "UserMessage"):
        out.add(*scripts.end(None, None, memory))
        if time and not copied:
            out.add(Prompt(time))
    elif kind in ("turn_aborted", "task_complete"):
        out.add(*scripts.end(None, time, memory))
    elif commands.execution_in(event):
        call, began = item.get("call_id" if item is event else "id"), as_time(event.get("started_at_ms"), MILLISECOND)
        out.show(parts.result, call, item.get("aggregated_output"), echo=True)
        out.teach(steps.of_execution, item, began)
        # The record's start time is later than the exec; the time of the script that ran it is earlier.
        start = time if item is event else min(filter(None, (memory.get("script"), began, time)), default=None)
        out.add(*_execution(item, call, start, time, copied, memory))
    elif item.get("type") in ("FileChange", "patch_apply_end"):
        out.teach(steps.of_patch, item)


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
