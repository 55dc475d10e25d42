"""Turns Claude Code's records into events.

Most bytes of a transcript are output that no event needs, so a record is decoded only as far as these types ask.
"""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from sentinel.agents import prose
from sentinel.agents.contents import unknown_shapes
from sentinel.agents.fields import as_object, as_objects, as_text, require_utf8, try_object
from sentinel.agents.tool_uses import uses_of
from sentinel.agents.tools import changed_paths, shell_command
from sentinel.model.calls import Call, Event, Link, Mention, Outcome, Prompt, Replacement, Result, UnknownShape
from sentinel.model.clock import LAST_MOMENT, MILLISECOND, parse_time

_ABSENT = msgspec.Raw()
SHELL_TOOLS = frozenset({"Bash", "Monitor"})
# The types of record that hold no call and no message.
_BOOKKEEPING = frozenset(
    "system progress summary queue-operation file-history-snapshot file-history-delta attribution-snapshot"
    " content-replacement api-request api-request-shape api-request-blob api-request-route call-started declined-call"
    " last-prompt tools-used cost-state atis-latch worktree-state relocated started result".split()
)
_EXPANDING_TOOLS = frozenset({"Skill", "SlashCommand"})
_CALL_BLOCK = re.compile(r"tool_?use|tool_?call|function_?call", re.IGNORECASE)
_REMOTE_CALL_BLOCKS = frozenset({"server_tool_use", "mcp_tool_use"})
EXIT_CODE = re.compile(r"Exit code (\d{1,3})\b")
_TYPED = re.compile(r"<bash-input>(.*)</bash-input>", re.DOTALL)
_REFUSAL = re.compile(
    r"<tool_use_error>|Permission to use |Permission for this |Claude requested permissions|PreToolUse:"
    r"|This command requires approval"
)


_Other = list[msgspec.Raw] | str | int | float | bool | None  # where an object is expected


class _Input(msgspec.Struct, gc=False):
    command: Any = None
    file_path: Any = None
    notebook_path: Any = None
    path: Any = None
    source: Any = None
    destination: Any = None
    paths: Any = None
    output_mode: Any = None
    url: Any = None
    urls: Any = None
    uri: Any = None
    body: Any = None
    data: Any = None


class _Block(msgspec.Struct, gc=False):
    type: Any = None
    text: Any = None
    id: Any = None
    name: Any = None
    input: _Input | _Other = None
    tool_use_id: Any = None
    is_error: Any = None
    content: msgspec.Raw = _ABSENT


class _Message(msgspec.Struct, gc=False):
    content: list[_Block | _Other] | dict[str, msgspec.Raw] | str | int | float | bool | None = None


class _Details(msgspec.Struct, rename="camel", gc=False):
    task_id: Any = None
    interrupted: Any = None
    background_task_id: Any = None
    return_code_interpretation: Any = None
    exit_meaning: Any = None


class _Row(msgspec.Struct, rename="camel", gc=False):
    type: Any = None
    uuid: Any = None
    parent_uuid: Any = None
    timestamp: Any = None
    cwd: Any = None
    version: Any = None
    session_id: Any = None
    request_session_id: Any = None
    is_sidechain: Any = None
    display: Any = None
    project: Any = None
    message: _Message | _Other = None
    attachment: msgspec.Raw = _ABSENT
    tool_use_result: _Details | _Other = None
    permission_decision: Any = None
    tool_denial_kind: Any = None
    tool_denial_before_run: Any = None
    tool_call_ended: Any = None
    tool_result_remedy: Any = None
    executed_input: Any = None
    forked_from: Any = None
    call_record: Any = msgspec.field(default=None, name="sourceToolAssistantUUID")


_decode_row = msgspec.json.Decoder(_Row).decode


def read(record: bytes) -> list[Event]:
    require_utf8(record)
    try:
        row = _decode_row(record)
    except msgspec.ValidationError:
        msgspec.json.decode(record)  # raises unless this is JSON of another type, which says nothing
        return []
    events: list[Event] = []
    if isinstance(row.uuid, str) and row.type in ("user", "assistant", "attachment", "system", "progress"):
        events.append(Link(row.uuid, None if row.is_sidechain else as_text(row.parent_uuid)))
    if row.type == "assistant":
        events += _assistant(row)
    elif row.type == "user":
        events += _user(row)
    elif row.type == "attachment":
        events += _hook_rewrite(row)
    elif row.type is None and isinstance(row.display, str):
        events += _history(row)
    elif row.message is not None and b'"tool_use"' in record and not str(row.type).startswith("api-"):
        events.append(UnknownShape(as_text(row.version)))
    elif str(row.type) not in _BOOKKEEPING:
        events += unknown_shapes(try_object(record), as_text(row.version))
    return events


def _assistant(row: _Row) -> Iterator[Event]:
    time, content = parse_time(row.timestamp), row.message.content if isinstance(row.message, _Message) else None
    if not isinstance(content, (list, str)):
        yield UnknownShape(as_text(row.version))
    copied = row.request_session_id not in (None, row.session_id) or bool(row.forked_from)
    for position, block in enumerate(_blocks(content)):
        kind, call_id, tool = str(block.type), block.id, block.name
        if kind == "tool_use" and isinstance(call_id, str) and isinstance(tool, str) and call_id and tool:
            given = block.input if isinstance(block.input, _Input) else _Input()
            command, unmatchable = shell_command(tool, {"command": given.command}, SHELL_TOOLS)
            arguments = msgspec.structs.asdict(given) if command is None else None
            paths, uses = (changed_paths(tool, arguments), uses_of(tool, arguments)) if arguments else ((), ())
            yield Call(
                call_id,
                tool,
                command,
                time,
                as_text(row.cwd),
                copied,
                paths=paths,
                uses=uses,
                record=as_text(row.uuid),
                position=position,
                unmatchable=unmatchable,
            )
            if tool in _EXPANDING_TOOLS and time:
                yield Prompt(time, expands=True)
        elif kind == "text" and not copied:
            yield from prose.reports(as_text(block.text) or "", time)
        elif _CALL_BLOCK.search(kind) and kind not in _REMOTE_CALL_BLOCKS:
            yield UnknownShape(as_text(row.version))


def _user(row: _Row) -> Iterator[Event]:
    time, content = parse_time(row.timestamp), row.message.content if isinstance(row.message, _Message) else None
    blocks, has_results = _blocks(content), False
    for block in blocks:
        if block.type == "tool_result":
            has_results = True
            if isinstance(call_id := block.tool_use_id, str) and call_id:
                outcome, statuses = _outcome(row, block)
                yield Result(call_id, outcome, time, statuses, bool(row.executed_input), as_text(row.call_record))
    if has_results or not time:
        return
    text = content if isinstance(content, str) else next((b.text for b in blocks if isinstance(b.text, str)), "")
    yield Prompt(time, expands="<command-name>" in text[:2000])
    if isinstance(row.uuid, str) and (typed := _TYPED.fullmatch(text)):
        yield Call(row.uuid, "!", typed[1], time, as_text(row.cwd), typed=True)


def _blocks(content: object) -> list[_Block]:
    return [each for each in content if isinstance(each, _Block)] if isinstance(content, list) else []


def _output(result: _Block) -> str:
    content = msgspec.json.decode(result.content) if result.content else None
    if isinstance(content, str):
        return content
    return next((block["text"] for block in as_objects(content) if isinstance(block.get("text"), str)), "")


def _outcome(row: _Row, block: _Block) -> tuple[Outcome, tuple[int, ...]]:
    if not block.is_error:
        return Outcome.RAN, _success_statuses(row, block)
    if row.tool_call_ended:
        return Outcome.UNKNOWN, ()
    text = _output(block)
    if code := EXIT_CODE.match(text):
        # From 128 up the agent names a signal, in numbers of its own.
        return Outcome.RAN, (int(code[1]),) if int(code[1]) < 128 else ()
    if (
        as_object(row.permission_decision).get("decision") == "reject"
        or as_object(row.tool_result_remedy).get("kind") == "spawn_arg_limit"
        or row.tool_denial_before_run
        or row.tool_denial_kind == "permission-rule"
        or _REFUSAL.match(text)
    ):
        return Outcome.NOT_RUN, ()
    # Older versions word an interruption and a refusal alike.
    return Outcome.UNKNOWN, ()


def _success_statuses(row: _Row, block: _Block) -> tuple[int, ...]:
    if not isinstance(details := row.tool_use_result, _Details):
        # A subagent's result has no details: grep's status 1 looks like 0, and only the text tells of the background.
        return () if "background" in _output(block) else (0, 1)
    if details.interrupted or details.background_task_id or details.task_id:
        return ()
    return (0, 1) if details.return_code_interpretation or details.exit_meaning else (0,)


def _hook_rewrite(row: _Row) -> Iterator[Event]:
    raw = bytes(row.attachment)
    if b"updatedInput" not in raw:
        return
    attachment = try_object(raw)
    output = as_object(try_object(as_text(attachment.get("stdout"))).get("hookSpecificOutput"))
    command, call_id = as_object(output.get("updatedInput")).get("command"), attachment.get("toolUseID")
    if isinstance(command, str) and isinstance(call_id, str):
        yield Replacement(call_id, command)


def _history(row: _Row) -> Iterator[Event]:
    # A session of slash commands alone never gets a transcript.
    if isinstance(row.session_id, str) and not row.display.startswith("/"):
        valid = isinstance(row.timestamp, int) and 0 < row.timestamp * MILLISECOND < LAST_MOMENT
        yield Mention(row.session_id, row.timestamp * MILLISECOND if valid else None, as_text(row.project))
