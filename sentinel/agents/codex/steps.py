"""The steps of a Codex transcript. A command or patch may be recorded twice: as an item, then in its call's output."""

import posixpath
import re
from collections.abc import Iterator

from sentinel.agents import patches
from sentinel.agents.codex import commands
from sentinel.agents.contents import Contents
from sentinel.agents.fields import Json, as_object, as_objects, as_text, as_texts, try_object
from sentinel.model.session_steps import HOOK, Asked, Edited, Instructed, Opened, Ran, Read, Step

_AGENTS_MD = re.compile(
    r"(?:# AGENTS\.md instructions(?: for (.*))?\s*<INSTRUCTIONS>|<user_instructions>)((?s:.*))</\w+>\s*"
)
_SKILL = re.compile(r"<skill>\s*<name>.*</name>\s*<path>(.*)</path>((?s:.*))</skill>\s*")
_CWD = re.compile(r"<cwd>(.*)</cwd>")
_PROJECT_DOC = "\n\n--- project-doc ---\n\n"


def of_header(out: Contents, header: Json, is_first: bool) -> Iterator[Step]:
    folder = out.memory["folder"] = as_text(header.get("cwd")) or out.memory.get("folder")
    remote = as_text(as_object(header.get("git")).get("repository_url"))
    yield Opened(out.time, folder, remote, _parent(header) if is_first else None)


def of_message(out: Contents, message: Json) -> Iterator[Step]:
    kinds = as_texts(as_object(message.get("internal_chat_message_metadata_passthrough")).get("content_item_kinds"))
    for number, part in enumerate(as_objects(message.get("content"))):
        text, kind = as_text(part.get("text")) or "", "".join(kinds[number : number + 1])
        if found := _AGENTS_MD.fullmatch(text):
            *personal, project = found[2].split(_PROJECT_DOC, 1)
            yield from (Instructed(out.time, "Codex's own AGENTS.md", each) for each in personal)
            yield Instructed(out.time, posixpath.join(found[1] or out.memory.get("folder") or "", "AGENTS.md"), project)
        elif skill := _SKILL.fullmatch(text):
            yield Instructed(out.time, skill[1], skill[2])
        elif kind.startswith("hooks."):
            yield Instructed(out.time, HOOK, text)
        elif kind.endswith("developer_instructions"):
            yield Instructed(out.time, "Codex's developer instructions", text)
        elif text.startswith("<environment_context>"):
            out.memory["folder"] = cwd[1] if (cwd := _CWD.search(text)) else out.memory.get("folder")
            yield Opened(out.time, out.memory.get("folder"))
        elif message.get("role") == "user" and not text.startswith("<"):
            yield Asked(out.time, text)
        elif not kind.startswith(("model.", "permissions.", "tools.", "multi_agent.")):
            yield Read(out.time, "a message", text)


def of_call(out: Contents, item: Json) -> tuple[()]:
    """Remembers a call until its output or its completed item arrives, and gives no step yet."""
    out.memory.setdefault("asked", {})[as_text(item.get("call_id")) or ""] = item
    return ()


def of_execution(out: Contents, item: Json, began: int | None) -> Iterator[Step]:
    if (command := commands.command_of(item)) and item.get("source") != "unified_exec_interaction":
        cwd, output = commands.folder_of(item) or out.memory.get("folder"), as_text(item.get("aggregated_output"))
        status = next(iter(commands.outcome_of_execution(item)[1]), None)
        yield Ran(out.time, _told(out, item), command, cwd, status, output or "", began)


def of_patch(out: Contents, item: Json) -> Iterator[Step]:
    call = _told(out, item) if (changes := as_object(item.get("changes"))) else ""
    for path, change in changes.items() if item.get("status") == "completed" or item.get("success") else ():
        yield from _change(out.time, call, posixpath.join(out.memory.get("folder") or "", path), as_object(change))


def of_output(out: Contents, call: str, text: str) -> Iterator[Step]:
    if not (asked := out.memory.get("asked", {}).pop(call, None)):
        return
    tool, arguments = as_text(asked.get("name")) or "local_shell", commands.arguments_of(asked)
    command = commands.command_of(arguments) if tool in commands.SHELL_TOOLS else None
    cwd = posixpath.join(out.memory.get("folder") or "", as_text(arguments.get("workdir")) or "")
    status = next(iter(commands.outcome_of_output(text)[1]), None)
    output = as_text(try_object(text).get("output")) or text.partition("\nOutput:\n")[2] or text
    patch = command or as_text(asked.get("input")) or as_text(arguments.get("input")) or ""
    if tool != "exec" and "*** Begin Patch" in patch:
        if output.startswith("Success"):
            for path, content, swaps in patches.enveloped(patch):
                before = None if content is None else ""
                yield Edited(out.time, call, posixpath.join(cwd, path), before, content, swaps=swaps)
    elif command:
        yield Ran(out.time, call, command, cwd, status, output)
    else:
        # A script hands on what its commands printed as JSON strings, and items have told of those already.
        lines = (line for line in output.split("\n") if not line.startswith('{"chunk_id":'))
        yield Read(out.time, f"the result of {tool}", "\n".join(lines))


def _told(out: Contents, item: Json) -> str:
    call = as_text(item.get("call_id")) or as_text(item.get("id")) or ""
    out.memory.get("asked", {}).pop(call, None)
    return call


def _parent(meta: Json) -> str | None:
    named = as_text(meta.get("forked_from_id")) or as_text(meta.get("parent_thread_id"))
    spawned = "subagent" in as_object(meta.get("source")) or meta.get("thread_source") == "subagent"
    return named or ("" if spawned else None)


def _change(time: int, call: str, path: str, change: Json) -> Iterator[Edited]:
    kind, content = change.get("type"), as_text(change.get("content"))
    if kind == "add":
        yield Edited(time, call, path, "", content)
    elif kind == "delete":
        yield Edited(time, call, path, content, "")
    elif moved := as_text(change.get("move_path")):
        yield from (Edited(time, call, each) for each in (path, moved))
    else:
        yield Edited(time, call, path, hunks=patches.unified(as_text(change.get("unified_diff")) or ""))
