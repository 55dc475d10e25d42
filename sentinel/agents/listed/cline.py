"""Cline and its forks, Roo Code and Kilo Code. A call is a `tool_use` block, or XML in a reply's text."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from sentinel.agents import parts
from sentinel.agents.contents import Contents
from sentinel.agents.fields import Json, as_object, as_objects, as_statuses, as_text, as_texts, derived_id, text_of
from sentinel.agents.listed.formats import Format
from sentinel.model.calls import Outcome, Result, Says

FOLDER = r"# Current Work(?:ing|space) Directory \((/.{0,4096}?)\) Files"
_CLI_FOLDER = r"\\n\d\. Working Directory: (/.{0,4096}?)\\n</env>"  # in the system prompt

_EDITS = (
    "write_to_file replace_in_file apply_diff insert_content search_and_replace edit_file fast_edit_file new_rule"
    " editor"
).split()
_XML_TOOLS = (
    "execute_command|read_file|search_files|list_files|list_code_definition_names|codebase_search|browser_action"
    "|use_mcp_tool|access_mcp_resource|ask_followup_question|attempt_completion|new_task|plan_mode_respond|web_fetch"
    "|web_search|switch_mode|update_todo_list|fetch_instructions|delete_file|apply_patch|use_subagents|write_to_file"
    "|replace_in_file|apply_diff|insert_content|search_and_replace|search_replace|edit_file|fast_edit_file|new_rule"
    "|report_bug|condense|run_slash_command|generate_image"
)
_ANSWER = r"\[(\w+)(?:\]| .{0,4096}?\]) Result:"
# The rest match the start of a result, which is the agent's own wording. What follows may be a file or an output.
_SKIPPED = r"Skipping (?:MCP )?tool |(?:MCP t|T)ool .{0,4096}? (?:was interrupted and|was) not executed"
_REFUSED = (
    r'The user denied this operation|\{"status":"(?:denied|error","type":"access_denied)"'
    r"|Access to [^\n]{0,4096} is blocked by|Working directory '[^\n]{0,4096}' does not exist\."
)
_INTERRUPTED = r"Task was interrupted before|Tool execution was interrupted|Command failed to execute"
_EXIT = r"Command (?:executed|failed|execution)[^\n]{0,4400}?\n?[Ee]xit code:? (\d+)"
_NO_TOOL = "[ERROR] You did not use a tool"
_ADDED = ("<environment_details>", "# task_progress", "# TODO LIST", _NO_TOOL, "[SYSTEM] ")
_MOST_WAITING = 100

_Asked = tuple[str, str, Json]  # a call's id, tool and arguments


class Cline(Format):
    stated_folder = re.compile(f"{FOLDER}|{_CLI_FOLDER}".encode())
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
            for each in _answers(parts.blocks_of(content), memory.get("waiting", []), time):
                if isinstance(each, Result):
                    out.add(each)
                else:
                    out.show(list, [each])
            return
        # If any call is still waiting, the task was interrupted, and has been resumed.
        out.add(*(Result(identity, Outcome.UNKNOWN) for identity in memory.get("waiting", ())))
        waiting = []
        for number, item in enumerate(_of_reply(parts.blocks_of(content))):
            if isinstance(item, parts.Part):
                out.show(list, [item])
                continue
            waiting.append(call := item[0] or derived_id(self.session, memory["messages"], number))
            (_, tool, given), record = item, derived_id(self.session, memory["messages"], call)
            cwd = _folder_of(given, memory.get("cwd"))
            self.call(out, call, tool, given, _usual(tool, given), time=time, cwd=cwd, record=record)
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


def _folder_of(given: Json, project: str | None) -> str | None:
    """A command may name a folder of its own, absolute or below the project."""
    folder = posixpath.join(project or "", as_text(given.get("cwd")) or "")
    return posixpath.normpath(folder) if folder.startswith("/") else None


def _result(call: str, text: str, content: object, time: int | None) -> Result:
    text = text[heading.end() :].lstrip() if (heading := re.match(_ANSWER, text, re.DOTALL)) else text
    if re.match(_REFUSED, text) or re.match(_SKIPPED, text, re.DOTALL):
        return Result(call, Outcome.NOT_RUN, time)
    if re.match(_INTERRUPTED, text):
        return Result(call, Outcome.UNKNOWN, time)
    status = re.match(_EXIT, text)
    if len(commands := as_objects(content)) == 1:  # the CLI gives an object for each command
        status = status or re.fullmatch(r"Command exited with code (\d+)", as_text(commands[0].get("error")) or "")
    return Result(call, Outcome.RAN, time, as_statuses(status and status[1]))


def _of_reply(blocks: list[Json]) -> Iterator[parts.Part | _Asked]:
    native = any(block.get("type") == "tool_use" for block in blocks)  # then XML in the text is only prose
    for block in blocks:
        if block.get("type") == "tool_use":
            if tool := as_text(block.get("name")):
                yield as_text(block.get("id")) or "", tool, as_object(block.get("input"))
        elif not native and block.get("type", "text") == "text":
            yield from _of_xml(as_text(block.get("text")) or "")
        else:
            yield from parts.of_message("assistant", block)


def _of_xml(text: str) -> Iterator[parts.Part | _Asked]:
    at, opening = 0, re.compile(f"<({_XML_TOOLS})>")
    while (found := opening.search(text, at)) and (end := text.find(f"</{found[1]}>", found.end())) >= 0:
        yield from parts.said(Says.REPLY, text[at : found.start()])
        yield "", found[1], _parameters(text[found.end() : end])
        at = end + len(found[1]) + 3
    yield from parts.said(Says.REPLY, text[at:])


def _parameters(body: str) -> Json:
    found: Json = {}
    at, opening = 0, re.compile(r"<(\w{1,40})>")
    while (tag := opening.search(body, at)) and (end := body.find(f"</{tag[1]}>", tag.end())) >= 0:
        found.setdefault(tag[1], body[tag.end() : end].strip())
        at = end
    if "path" not in found and (paths := re.findall(r"<path>([^<]{1,4096})</path>", body)):
        found |= {"path": paths[0], "paths": paths}  # the forks nest one or more in `<args><file>`
    return found


def _answers(blocks: list[Json], waiting: list[str], time: int | None) -> Iterator[parts.Part | Result]:
    """A result is a `tool_result` block, or text under a heading, which older versions give a block of its own."""

    def answered(call: object, content: object) -> Iterator[parts.Part | Result]:
        yield (part := parts.result(call, _output(content)))
        if part.call:
            yield _result(part.call, part.text, content, time)

    heading = ""
    for block in blocks:
        text = heading + (as_text(block.get("text")) or "")
        answer, heading = re.match(_ANSWER, text, re.DOTALL), ""
        if block.get("type") == "tool_result":
            waiting[:] = [each for each in waiting if each != block.get("tool_use_id")]
            yield from answered(block.get("tool_use_id"), block.get("content"))
        elif answer and not text[answer.end() :].strip() and block is not blocks[-1] and text[-1] != "\n":
            heading = text + "\n"
        elif answer or (waiting and re.match(_SKIPPED, text, re.DOTALL)):
            yield from answered(waiting.pop(0) if waiting else None, text)
        elif text.lstrip().startswith(_ADDED):
            if text.startswith(_NO_TOOL):  # the agent took the reply's XML for prose
                yield from (Result(call, Outcome.NOT_RUN, time) for call in waiting)
                waiting.clear()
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
