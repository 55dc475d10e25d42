"""The steps of a Claude Code transcript."""

import re
from collections.abc import Iterator

from sentinel.agents import patches
from sentinel.agents.contents import Contents
from sentinel.agents.fields import Json, as_object, as_objects, as_text, as_texts, strings_in, text_of
from sentinel.model.session_steps import HOOK, Asked, Edited, Instructed, Opened, Ran, Read, Step, Swap

EXIT_CODE = re.compile(r"Exit code (\d{1,3})\b")
_RECORDS_INSTRUCTIONS = (2, 1, 358)  # the oldest version seen to record instruction files; 2.1.200 does not
_EDITING = frozenset({"Edit", "MultiEdit", "Write", "NotebookEdit"})
_NUMBERED = re.compile(r"^ *(\d{1,9})[\t→](.*)$", re.MULTILINE)
_SKILL = re.compile(r"Base directory for this skill: (.+)\n")
# The agent's own wording, which neither a project nor its user can change.
_BUILT_IN = frozenset(
    "environment model date auto_mode deferred_tools_delta remote_session_change command_permissions"
    " plan_mode plan_mode_exit task_reminder todo_reminder".split()
)


def of_origin(out: Contents, row: Json) -> Iterator[Step]:
    if "calls" not in out.memory:
        out.memory.update(calls={}, turn=0)  # calls that share an id are answered in order
        version = tuple(map(int, re.findall(r"\d{1,9}", as_text(row.get("version")) or "")[:3]))
        parent, unrecorded = "" if row.get("isSidechain") else None, version < _RECORDS_INSTRUCTIONS
        yield Opened(out.time, as_text(row.get("cwd")), parent=parent, unrecorded="Claude Code" if unrecorded else None)
    copied = as_text(as_object(row.get("forkedFrom")).get("sessionId"))
    writer = copied or as_text(row.get("requestSessionId")) or as_text(row.get("sessionId"))
    if writer and writer != out.memory["session"]:
        yield Opened(out.time, parent=writer)


def of_reply(out: Contents, row: Json, content: object) -> tuple[()]:
    calls, turn = out.memory["calls"], out.memory["turn"]
    for block in as_objects(content):
        if block.get("type") == "tool_use" and (call := as_text(block.get("id"))):
            # A call that an earlier turn left unanswered must not take this call's result.
            waiting = [each for each in calls.get(call, ()) if each[0] == turn]
            new = turn, str(block.get("name")), as_object(block.get("input")), as_text(row.get("cwd"))
            calls[call] = waiting if new in waiting else [*waiting, new]
    return ()


def of_turn(out: Contents, row: Json, content: object) -> Iterator[Step]:
    for block in as_objects(content):
        if (call := as_text(block.get("tool_use_id"))) and (waiting := out.memory["calls"].get(call)):
            yield from _result(out.time, call, block, row, waiting.pop(0)[1:])
    if text := text_of(content):
        out.memory["turn"] += 1
        yield _message(text, row, out.time)


def _result(time: int, call: str, block: Json, row: Json, asked: tuple[str, Json, str | None]) -> Iterator[Step]:
    tool, arguments, cwd = asked
    text, details = text_of(block.get("content")), as_object(row.get("toolUseResult"))
    path = as_text(arguments.get("file_path")) or as_text(arguments.get("notebook_path"))
    if tool == "Bash" and (command := as_text(arguments.get("command"))):
        diff = as_object(details.get("bashEditDiff"))
        yield from _shell_edits(diff, call, time)
        status = _status(block, text, arguments, details)
        yield Ran(time, call, command, cwd, None if row.get("executedInput") else status, text, diffed=bool(diff))
    elif tool in _EDITING and path:
        if not block.get("is_error"):
            yield _edit(time, call, path, arguments, details, text)
    elif tool == "Read" and path and (lines := _NUMBERED.findall(text)):
        yield Read(time, path, "\n".join(line for _, line in lines), int(lines[0][0]))
    else:
        yield Read(time, as_text(arguments.get("url")) or f"the result of {tool}", text)


def _message(text: str, row: Json, time: int) -> Step:
    if row.get("isMeta") and (skill := _SKILL.match(text)):
        return Instructed(time, f"{skill[1]}/SKILL.md", text[skill.end() :].partition("\nARGUMENTS: ")[0])
    if row.get("isMeta") or row.get("isSidechain") or row.get("isCompactSummary") or text.startswith("<"):
        return Read(time, "a message", text)
    return Asked(time, text)


def of_attachment(out: Contents, attachment: Json) -> Iterator[Step]:
    kind, content, time = str(attachment.get("type")), attachment.get("content"), out.time
    if kind in ("instructions", "nested_memory"):
        for file in as_objects(attachment.get("files")) or [as_object(content)]:
            yield Instructed(time, as_text(file.get("path")) or "instructions", as_text(file.get("content")) or "")
    elif kind == "hook_additional_context":
        yield from (Instructed(time, HOOK, text) for text in as_texts(content) or as_texts([content]))
    elif kind == "hook_success" and attachment.get("hookEvent") in ("SessionStart", "UserPromptSubmit"):
        yield Instructed(time, HOOK, as_text(content) or "")
    elif kind == "mcp_instructions_delta":
        for text in as_texts(attachment.get("addedBlocks")):
            heading, _, rest = text.partition("\n") if text.startswith("## ") else ("", "", text)
            yield Instructed(time, f"the instructions of the MCP server {heading[3:]}".strip(), rest)
    elif kind == "prompt_snapshot":  # what its user appended cannot be told from the rest
        yield Read(time, "the agent's system prompt", "\n".join(as_texts(attachment.get("systemPrompt"))))
    elif kind not in _BUILT_IN:
        yield Read(time, f"the agent's {kind.replace('_', ' ')}", "\n".join(strings_in(attachment)))


def _status(block: Json, text: str, arguments: Json, details: Json) -> int | None:
    if block.get("is_error"):
        return int(code[1]) or None if (code := EXIT_CODE.match(text)) else None
    doubts = ("interrupted", "backgroundTaskId", "returnCodeInterpretation", "exitMeaning")
    return None if arguments.get("run_in_background") or any(map(details.get, doubts)) else 0


def _shell_edits(diff: Json, call: str, time: int) -> Iterator[Edited]:
    told = {as_text(file.get("filePath")): file for file in as_objects(diff.get("files"))}
    for path in dict.fromkeys([*filter(None, told), *as_texts(diff.get("changedFiles"))]):
        file = told.get(path, {})
        before = "" if file.get("created") else None
        yield Edited(time, call, path, before, hunks=patches.structured(file.get("hunks")))


def _edit(time: int, call: str, path: str, arguments: Json, details: Json, text: str) -> Edited:
    """A subagent's result has no details, so the call itself is read too."""
    created = details.get("type") == "create" or text.startswith("File created")
    before = "" if created else as_text(details.get("originalFile"))
    hunks = patches.structured(details.get("structuredPatch"))
    if details.get("userModified") or (hunks and before is None):
        return Edited(time, call, path, before, hunks=hunks)
    if (content := as_text(arguments.get("content"))) is not None:
        return Edited(time, call, path, before, content)
    swaps = tuple(
        Swap(old, as_text(each.get("new_string")) or "", bool(each.get("replace_all")))
        for each in as_objects(arguments.get("edits")) or [arguments]
        if (old := as_text(each.get("old_string")))
    )
    # A patch shows tabs as spaces, so it serves only where the call's own text does not fit.
    if hunks and not (swaps and swaps[0].old in (before or "")):
        return Edited(time, call, path, before, hunks=hunks)
    return Edited(time, call, path, before, swaps=swaps)
