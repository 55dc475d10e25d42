"""Cline and its forks, Roo Code and Kilo Code. A call is a `tool_use` block, or XML in a reply's text."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from sentinel.agents import parts
from sentinel.agents.contents import Contents
from sentinel.agents.fields import Json, as_object, as_objects, as_statuses, as_text, as_texts, derived_id, text_of
from sentinel.agents.listed.formats import Format
from sentinel.model.calls import Outcome, Result, Says

FOLDER = r"# Current Work(?:ing|space) Directory \((/.{0,4096}?)\) Files"

_EDITS = "write_to_file replace_in_file apply_diff insert_content search_and_replace edit_file editor".split()
_XML_TOOLS = (
    "execute_command|read_file|search_files|list_files|list_code_definition_names|codebase_search|browser_action"
    "|use_mcp_tool|access_mcp_resource|ask_followup_question|attempt_completion|new_task|plan_mode_respond|web_fetch"
    "|web_search|switch_mode|update_todo_list|fetch_instructions|delete_file|apply_patch|use_subagents|write_to_file"
    "|replace_in_file|apply_diff|insert_content|search_and_replace|edit_file"
)
_ANSWER = r"\[(\w+)(?:\]| .{0,4096}?\]) Result:"
_EXIT = r"(?i)Command (?:executed|failed|execution)[^\n]{0,4200}?\s?exit code:? (\d+)"
_ADDED = ("<environment_details>", "# task_progress", "# TODO LIST", "[ERROR] You did not use a tool")
_MOST_WAITING = 100

_Asked = tuple[str, str, Json]  # a call's id, tool and arguments


class Cline(Format):
    stated_folder = re.compile(FOLDER.encode())
    aliases: ClassVar = {
        **dict.fromkeys(_EDITS, "edit"),
        "run_commands": "execute_command",
        "read_files": "read",
        "browser_action": "fetch",
    }

    def interpret(self, row: Json, out: Contents) -> None:
        time, content, memory = self.time_of(row), row.get("content"), out.memory
        if "cwd" not in memory and (folder := re.search(FOLDER, text_of(content))):
            memory["cwd"] = folder[1]
        memory["messages"] = memory.get("messages", 0) + 1
        out.stamp(time)
        if row.get("role") != "assistant":
            for part in _answers(parts.blocks_of(content), memory.get("waiting", [])):
                out.show(list, [part])
                if part.says is Says.RESULT and part.call:
                    out.add(_result(part.call, part.text[:8800].partition("Output:")[0], time))
            return
        # If any call is still waiting, the task was interrupted, and has been resumed.
        out.add(*(Result(identity, Outcome.UNKNOWN) for identity in memory.get("waiting", ())))
        waiting = []
        for number, each in enumerate(item for block in parts.blocks_of(content) for item in _of_reply(block)):
            if isinstance(each, parts.Part):
                out.show(list, [each])
                continue
            waiting.append(call := each[0] or derived_id(self.session, memory["messages"], number))
            (_, tool, given), record = each, derived_id(self.session, memory["messages"], call)
            self.call(out, call, tool, given, _usual(tool, given), time=time, cwd=memory.get("cwd"), record=record)
        memory["waiting"] = waiting[:_MOST_WAITING]

    def describe(self, record: Mapping[str, Any]) -> tuple[str | None, str]:
        return as_text(record.get("id")), f"{record.get('role', 'other')} message"


def _usual(tool: str, given: Json) -> Json | None:
    if tool == "run_commands":
        commands = given.get("commands", given.get("command"))
        listed = commands if isinstance(commands, list) else [commands]
        return {"command": "\n".join(as_text(each) or parts.plain(each) for each in listed) or None}
    if tool in ("read_file", "read_files") and "path" not in given:
        files = given.get("files", given.get("file_paths"))
        return {"paths": [*as_texts(files), *(each.get("path") for each in as_objects(files))]}
    return None


def _result(call: str, heading: str, time: int | None) -> Result:
    denied, status = "The user denied this operation" in heading[:4400], re.search(_EXIT, heading)
    return Result(call, Outcome.NOT_RUN if denied else Outcome.RAN, time, as_statuses(status and status[1]))


def _of_reply(block: Json) -> Iterator[parts.Part | _Asked]:
    if block.get("type") == "tool_use" and (tool := as_text(block.get("name"))):
        yield as_text(block.get("id")) or "", tool, as_object(block.get("input"))
    elif block.get("type", "text") == "text" and (text := as_text(block.get("text"))):
        at, opening = 0, re.compile(f"<({_XML_TOOLS})>")
        while (found := opening.search(text, at)) and (end := text.find(f"</{found[1]}>", found.end())) >= 0:
            yield from parts.said(Says.REPLY, text[at : found.start()])
            yield "", found[1], _parameters(text[found.end() : end])
            at = end + len(found[1]) + 3
        yield from parts.said(Says.REPLY, text[at:])
    elif block.get("type") != "tool_use":
        yield from parts.of_message("assistant", block)


def _parameters(body: str) -> Json:
    found: Json = {}
    at, opening = 0, re.compile(r"<(\w{1,40})>")
    while (tag := opening.search(body, at)) and (end := body.find(f"</{tag[1]}>", tag.end())) >= 0:
        found.setdefault(tag[1], body[tag.end() : end].strip())
        at = end
    if "path" not in found and (path := re.search(r"<path>([^<]{1,4096})</path>", body)):
        found["path"] = path[1]  # Roo Code nests it in `<args><file>`
    return found


def _answers(blocks: list[Json], waiting: list[str]) -> Iterator[parts.Part]:
    """A result is a `tool_result` block, or text under a heading, which older versions give a block of its own."""
    heading = ""
    for block in blocks:
        text = heading + (as_text(block.get("text")) or "")
        answer, heading = re.match(_ANSWER, text, re.DOTALL), ""
        if block.get("type") == "tool_result":
            waiting[:] = [each for each in waiting if each != block.get("tool_use_id")]
            yield parts.result(block.get("tool_use_id"), _output(block.get("content")))
        elif answer and not text[answer.end() :].strip() and block is not blocks[-1] and text[-1] != "\n":
            heading = text + "\n"
        elif answer:
            yield parts.result(waiting.pop(0) if waiting else None, text)
        elif text.lstrip().startswith(_ADDED):
            yield from parts.said(Says.CONTEXT, text)
        elif text:
            yield from parts.said(
                Says.PROMPT, re.sub(r"</?(task|user_message|user_input)\b[^>]{0,80}>", "", text).strip()
            )
        else:
            yield from parts.of_message("user", block)


def _output(content: object) -> object:
    """The CLI's tools give a list of objects that are no blocks."""
    return content if all("type" in each for each in as_objects(content)) else parts.plain(content)
