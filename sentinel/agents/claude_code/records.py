"""Reads one record of a Claude Code transcript, or of its list of prompts."""

import re

import msgspec

from sentinel.agents.claude_code import steps
from sentinel.agents.claude_code.steps import EXIT_CODE
from sentinel.agents.contents import Contents, unknown_shapes
from sentinel.agents.fields import Json, as_object, as_objects, as_text, as_time, try_object
from sentinel.agents.tool_uses import uses_of
from sentinel.agents.tools import changed_paths, shell_command
from sentinel.model.calls import Call, Link, Mention, Outcome, Prompt, Replacement, Result, Says, UnknownShape
from sentinel.model.clock import MILLISECOND, parse_time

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
_TYPED = re.compile(r"<bash-input>(.*)</bash-input>", re.DOTALL)
_REFUSAL = re.compile(
    r"<tool_use_error>|Permission to use |Permission for this |Claude requested permissions|PreToolUse:"
    r"|This command requires approval"
)


def interpret(row: Json, out: Contents) -> None:
    kind, content = row.get("type"), as_object(row.get("message")).get("content")
    if kind in ("user", "assistant", "attachment", "system", "progress") and isinstance(row.get("uuid"), str):
        out.add(Link(row["uuid"], None if row.get("isSidechain") else as_text(row.get("parentUuid"))))
    if kind in ("user", "assistant", "attachment"):
        out.teach(steps.of_origin, row)
    if kind in ("user", "assistant"):
        out.message(None if row.get("isMeta") or row.get("isCompactSummary") else kind, content)
        (_user if kind == "user" else _assistant)(row, content, out)
    elif kind == "attachment":
        _attachment(as_object(row.get("attachment")), out)
    elif kind is None and isinstance(row.get("display"), str):
        _history(row, out)
    elif row.get("message") is not None and not str(kind).startswith("api-") and _holds_a_call(row):
        out.add(UnknownShape(as_text(row.get("version"))))
    elif kind in ("system", "summary"):
        out.say(Says.CONTEXT, row.get("content", row.get("summary")))
    elif str(kind) not in _BOOKKEEPING:
        out.add(*unknown_shapes(row, as_text(row.get("version"))))


def _holds_a_call(row: Json) -> bool:
    return b'"tool_use"' in msgspec.json.encode(row)


def _assistant(row: Json, content: object, out: Contents) -> None:
    out.teach(steps.of_reply, row, content)
    time = parse_time(row.get("timestamp"))
    if not isinstance(content, (list, str)):
        out.add(UnknownShape(as_text(row.get("version"))))
    copied = row.get("requestSessionId") not in (None, row.get("sessionId")) or bool(row.get("forkedFrom"))
    for position, block in enumerate(as_objects(content)):
        kind, call, tool = str(block.get("type")), as_text(block.get("id")), as_text(block.get("name"))
        if kind == "tool_use" and call and tool:
            given = as_object(block.get("input"))
            # Sealed verdicts name a call by its command, so that must always come from the same field.
            command, unmatchable = shell_command(tool, {"command": given.get("command")}, SHELL_TOOLS)
            paths, uses = (changed_paths(tool, given), uses_of(tool, given)) if command is None else ((), ())
            out.add(
                Call(
                    call,
                    tool,
                    command,
                    time,
                    as_text(row.get("cwd")),
                    copied,
                    paths=paths,
                    uses=uses,
                    record=as_text(row.get("uuid")),
                    position=position,
                    unmatchable=unmatchable,
                )
            )
            if tool in _EXPANDING_TOOLS and time:
                out.add(Prompt(time, expands=True))
        elif kind == "text":
            out.reply(as_text(block.get("text")) or "", None if copied else time)
        elif _CALL_BLOCK.search(kind) and kind not in _REMOTE_CALL_BLOCKS:
            out.add(UnknownShape(as_text(row.get("version"))))


def _user(row: Json, content: object, out: Contents) -> None:
    out.teach(steps.of_turn, row, content)
    time = parse_time(row.get("timestamp"))
    results = [block for block in as_objects(content) if block.get("type") == "tool_result"]
    for block in results:
        if call := as_text(block.get("tool_use_id")):
            outcome, statuses = _outcome(row, block)
            altered, record = bool(row.get("executedInput")), as_text(row.get("sourceToolAssistantUUID"))
            out.add(Result(call, outcome, time, statuses, altered, record))
    if time and not results:
        text = _first_text(content)
        out.add(Prompt(time, expands="<command-name>" in text[:2000]))
        if isinstance(row.get("uuid"), str) and (typed := _TYPED.fullmatch(text)):
            out.add(Call(row["uuid"], "!", typed[1], time, as_text(row.get("cwd")), typed=True))


def _first_text(content: object) -> str:
    if isinstance(content, str):
        return content
    return next((block["text"] for block in as_objects(content) if isinstance(block.get("text"), str)), "")


def _outcome(row: Json, block: Json) -> tuple[Outcome, tuple[int, ...]]:
    text = _first_text(block.get("content"))
    if not block.get("is_error"):
        return Outcome.RAN, _success_statuses(row.get("toolUseResult"), text)
    if row.get("toolCallEnded"):
        return Outcome.UNKNOWN, ()
    if code := EXIT_CODE.match(text):
        # From 128 up the agent names a signal, in numbers of its own.
        return Outcome.RAN, (int(code[1]),) if int(code[1]) < 128 else ()
    if (
        as_object(row.get("permissionDecision")).get("decision") == "reject"
        or as_object(row.get("toolResultRemedy")).get("kind") == "spawn_arg_limit"
        or row.get("toolDenialBeforeRun")
        or row.get("toolDenialKind") == "permission-rule"
        or _REFUSAL.match(text)
    ):
        return Outcome.NOT_RUN, ()
    # Older versions word an interruption and a refusal alike.
    return Outcome.UNKNOWN, ()


def _success_statuses(details: object, text: str) -> tuple[int, ...]:
    if not isinstance(details, dict):
        # A subagent's result has no details: grep's status 1 looks like 0, and only the text tells of the background.
        return () if "background" in text else (0, 1)
    if details.get("interrupted") or details.get("backgroundTaskId") or details.get("taskId"):
        return ()
    return (0, 1) if details.get("returnCodeInterpretation") or details.get("exitMeaning") else (0,)


def _attachment(attachment: Json, out: Contents) -> None:
    if attachment:
        out.teach(steps.of_attachment, attachment)
    if attachment.get("type") == "queued_command":  # typed while the agent was working
        out.message("user", attachment.get("prompt"))
    hook_output = as_object(try_object(as_text(attachment.get("stdout"))).get("hookSpecificOutput"))
    command, call = as_object(hook_output.get("updatedInput")).get("command"), attachment.get("toolUseID")
    if isinstance(command, str) and isinstance(call, str):
        out.add(Replacement(call, command))


def _history(row: Json, out: Contents) -> None:
    out.say(Says.PROMPT, row["display"])
    # A session of slash commands alone never gets a transcript.
    if isinstance(row.get("sessionId"), str) and not row["display"].startswith("/"):
        out.add(Mention(row["sessionId"], as_time(row.get("timestamp"), MILLISECOND), as_text(row.get("project"))))
