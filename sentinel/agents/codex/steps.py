"""The steps of a Codex transcript. A command or a patch may be told of twice: by an item, then by its call's output."""

import posixpath
import re
from collections.abc import Iterator

from sentinel.agents import patches
from sentinel.agents.codex import commands
from sentinel.agents.codex.records import CALLS, OUTPUTS
from sentinel.agents.fields import Json, as_object, as_objects, as_text, as_texts, as_time, try_object
from sentinel.model.clock import MILLISECOND
from sentinel.model.session_steps import HOOK, Asked, Edited, Instructed, Opened, Ran, Read, Step

_AGENTS_MD = re.compile(
    r"(?:# AGENTS\.md instructions(?: for (.*))?\s*<INSTRUCTIONS>|<user_instructions>)((?s:.*))</\w+>\s*"
)
_SKILL = re.compile(r"<skill>\s*<name>.*</name>\s*<path>(.*)</path>((?s:.*))</skill>\s*")
_CWD = re.compile(r"<cwd>(.*)</cwd>")
_PROJECT_DOC = "\n\n--- project-doc ---\n\n"


class Steps:
    def __init__(self) -> None:
        self._cwd: str | None = None
        self._calls: dict[str, Json] = {}
        self._told: set[str] = set()

    def read(self, row: Json, time: int) -> Iterator[Step]:
        kind, payload = row.get("type"), as_object(row.get("payload", row))
        inner, call = payload.get("type"), as_text(payload.get("call_id")) or ""
        if kind in ("session_meta", "turn_context"):
            self._cwd = as_text(payload.get("cwd")) or self._cwd
            remote = as_text(as_object(payload.get("git")).get("repository_url"))
            yield Opened(time, self._cwd, remote, _parent(payload) if kind == "session_meta" else None)
        elif kind == "event_msg":
            item = as_object(payload.get("item")) if inner == "item_completed" else payload
            yield from self._event(item, time, as_time(payload.get("started_at_ms"), MILLISECOND))
        elif inner in CALLS:
            self._calls[call] = payload
            self._told.discard(call)  # of an earlier call with this id
        elif inner in OUTPUTS and (asked := self._calls.pop(call, None)) and call not in self._told:
            yield from self._output(call, asked, commands.output_of(payload), time)
        elif inner == "message" and payload.get("role") in ("user", "developer"):
            yield from self._message(payload, time)

    def _message(self, message: Json, time: int) -> Iterator[Step]:
        kinds = as_texts(as_object(message.get("internal_chat_message_metadata_passthrough")).get("content_item_kinds"))
        for number, part in enumerate(as_objects(message.get("content"))):
            text, kind = as_text(part.get("text")) or "", "".join(kinds[number : number + 1])
            if found := _AGENTS_MD.fullmatch(text):
                *personal, project = found[2].split(_PROJECT_DOC, 1)
                yield from (Instructed(time, "Codex's own AGENTS.md", each) for each in personal)
                yield Instructed(time, posixpath.join(found[1] or self._cwd or "", "AGENTS.md"), project)
            elif skill := _SKILL.fullmatch(text):
                yield Instructed(time, skill[1], skill[2])
            elif kind.startswith("hooks."):
                yield Instructed(time, HOOK, text)
            elif kind.endswith("developer_instructions"):
                yield Instructed(time, "Codex's developer instructions", text)
            elif text.startswith("<environment_context>"):
                self._cwd = cwd[1] if (cwd := _CWD.search(text)) else self._cwd
                yield Opened(time, self._cwd)
            elif message.get("role") == "user" and not text.startswith("<"):
                yield Asked(time, text)
            elif not kind.startswith(("model.", "permissions.", "tools.", "multi_agent.")):
                yield Read(time, "a message", text)

    def _event(self, item: Json, time: int, began: int | None) -> Iterator[Step]:
        kind, call = item.get("type"), as_text(item.get("call_id")) or as_text(item.get("id")) or ""
        if kind in ("CommandExecution", "exec_command_end") and (command := commands.command_of(item)):
            if item.get("source") == "unified_exec_interaction":
                return
            self._told.add(call)
            cwd = commands.folder_of(item) or self._cwd
            status = next(iter(commands.outcome_of_execution(item)[1]), None)
            yield Ran(time, call, command, cwd, status, as_text(item.get("aggregated_output")) or "", began)
        elif kind in ("FileChange", "patch_apply_end") and (changes := as_object(item.get("changes"))):
            self._told.add(call)
            if item.get("status") == "completed" or item.get("success"):
                for path, change in changes.items():
                    yield from _change(time, call, posixpath.join(self._cwd or "", path), as_object(change))

    def _output(self, call: str, asked: Json, text: str, time: int) -> Iterator[Step]:
        tool, arguments = as_text(asked.get("name")) or "local_shell", commands.arguments_of(asked)
        command = commands.command_of(arguments) if tool in commands.SHELL_TOOLS else None
        cwd = posixpath.join(self._cwd or "", as_text(arguments.get("workdir")) or "")
        status = next(iter(commands.outcome_of_output(text)[1]), None)
        output = as_text(try_object(text).get("output")) or text.partition("\nOutput:\n")[2] or text
        patch = command or as_text(asked.get("input")) or as_text(arguments.get("input")) or ""
        if tool != "exec" and "*** Begin Patch" in patch:
            if output.startswith("Success"):
                for path, content, swaps in patches.enveloped(patch):
                    before = None if content is None else ""
                    yield Edited(time, call, posixpath.join(cwd, path), before, content, swaps=swaps)
        elif command:
            yield Ran(time, call, command, cwd, status, output)
        else:
            # A script hands on what its commands printed as JSON strings, and items have told of those already.
            lines = (line for line in output.split("\n") if not line.startswith('{"chunk_id":'))
            yield Read(time, f"the result of {tool}", "\n".join(lines))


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
