"""The steps of a Gemini CLI transcript. What a later record takes out of the history still happened."""

import posixpath
import re
from collections.abc import Iterator

from sentinel.agents import patches
from sentinel.agents.contents import Contents
from sentinel.agents.fields import Json, as_object, as_text
from sentinel.agents.gemini_cli import calls
from sentinel.agents.parts import blocks_of
from sentinel.model.session_steps import HOOK, Asked, Edited, Instructed, Opened, Ran, Read, Step

_WORKSPACE = re.compile(r"Workspace Directories:\*\*\n +- (.+)|working in the directory: (.+)")
_CONTEXT = re.compile(r"^--- Context from: (.+) ---\n", re.MULTILINE)
_IMPORT = re.compile(r"<!-- Imported from: (.{1,1000}?) -->\n")
_DISCOVERED = "\n\n--- Newly Discovered Project Context ---\n"
_MAX_IMPORTS = 200


def of_prompt(out: Contents, content: object) -> Iterator[Step]:
    for text in filter(None, (as_text(block.get("text")) for block in blocks_of(content))):
        if text.startswith("<session_context>"):
            if found := _WORKSPACE.search(text):
                out.memory.setdefault("folder", found[1] or found[2])
            yield Opened(out.time, out.memory.get("folder"))
            yield from _contexts(text, out.time)
        elif text.startswith("<hook_context>"):
            inner = text.removeprefix("<hook_context>").removesuffix("</hook_context>")
            yield Instructed(out.time, HOOK, inner.replace("&lt;", "<").replace("&gt;", ">"))
        else:
            yield Asked(out.time, text)


def of_call(out: Contents, call: str, entry: Json, response: Json, message: str, position: int) -> Iterator[Step]:
    """Yields the steps of a call that has ended, unless they were yielded before.

    Ids can repeat. A call that is written again keeps its message's id, or its own time.
    """
    keys = {(call, position, mark) for mark in (message, as_text(entry.get("timestamp"))) if mark is not None}
    is_new = out.memory.setdefault("taught", set()).isdisjoint(keys)
    out.memory["taught"] |= keys
    if not is_new:
        return
    tool, arguments, shown = entry["name"], as_object(entry.get("args")), as_object(entry.get("resultDisplay"))
    time, folder = out.time, out.memory.get("folder", "")
    output = as_text(response.get("output")) or as_text(response.get("error")) or ""
    text, _, discovered = output.partition(_DISCOVERED)
    yield from _contexts(discovered, time)
    succeeded = entry.get("status") == "success"
    path = as_text(shown.get("filePath")) or as_text(arguments.get("file_path") or arguments.get("absolute_path"))
    path = path and posixpath.join(folder, path)
    if tool == calls.SHELL_TOOL and (command := as_text(arguments.get("command"))):
        ended = succeeded and not arguments.get("is_background")
        status = next(iter(calls.statuses_of(response)), None) if ended else None
        cwd = posixpath.join(folder, as_text(arguments.get("dir_path")) or "")
        yield Ran(time, call, command, cwd, status, calls.printed(text))
    elif tool in ("replace", "write_file") and path:
        if succeeded:
            before = "" if shown.get("isNewFile") else as_text(shown.get("originalContent"))
            after = as_text(shown.get("newContent"))
            if before is None or after is None:
                yield Edited(time, call, path, hunks=patches.unified(as_text(shown.get("fileDiff")) or ""))
            else:
                yield Edited(time, call, path, before, after)
    elif tool == "activate_skill" and succeeded:
        body = text.partition("<instructions>")[2].rpartition("</instructions>")[0]
        yield Instructed(time, f"the skill {arguments.get('name')}", body or text)
    elif tool == "read_file" and path and succeeded:
        yield Read(time, path, text, 1)
    else:
        yield Read(time, f"the result of {tool}", text)


def _contexts(text: str, time: int) -> Iterator[Instructed]:
    """Yields each instruction file in the text. A file may contain its own end marker, so the last marker counts."""
    parts = _CONTEXT.split(text)[1:]
    for path, rest in zip(parts[::2], parts[1::2], strict=True):
        body, ended, _ = rest.rpartition(f"--- End of Context from: {path} ---")
        yield from _unfolded(path, body if ended else rest, time)


def _unfolded(path: str, text: str, time: int) -> Iterator[Instructed]:
    """Yields an instruction file as it was on disk, and each file that it imported."""
    waiting = [(path, text)]
    budget = _MAX_IMPORTS
    while waiting:
        path, text = waiting.pop()
        while budget and (found := _IMPORT.search(text)):
            budget -= 1
            inner, ended, rest = text[found.end() :].partition(f"<!-- End of import from: {found[1]} -->")
            if not ended:
                break
            waiting.append((posixpath.normpath(posixpath.join(posixpath.dirname(path), found[1])), inner))
            text = f"{text[: found.start()]}@{found[1]}{rest}"
        yield Instructed(time, path, text)
