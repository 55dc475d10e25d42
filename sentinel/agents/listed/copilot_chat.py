"""Chat in VS Code. A `.json` file is a snapshot. A `.jsonl` file is one, and then operations that set or push values.

The operations are those of VS Code's `objectMutationLog.ts`. They are not replayed: whatever any of them held is
listed, so one that takes a call out of the chat hides nothing. A part that changes is pushed again.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

import msgspec

from sentinel.agents import parts
from sentinel.agents.base import Memory
from sentinel.agents.fields import Json, as_object, as_objects, as_statuses, as_text, as_texts, derived_id
from sentinel.agents.listed import projects
from sentinel.agents.listed.formats import Format
from sentinel.agents.projects import AgentFiles
from sentinel.model.calls import Event, Outcome, Result, Says

_INVOCATION = "toolInvocationSerialized"
_REFUSED = (False, {"type": 0}, {"type": 5})  # as `isConfirmed`: denied or skipped
_EDITS = "createFile replaceString multiReplaceString insertEdit applyPatch editNotebook".split()


class CopilotChat(Format):
    stated_folder = re.compile(
        rb'"workingDirectory":\s?"file://(/[^"\\%]{0,4096})"|"cwd":\s?\{[^{}]{0,8192}?"path":\s?"(/[^"\\]{0,4096})"'
    )
    aliases: ClassVar = {
        **{f"copilot_{tool}": "edit" for tool in _EDITS},
        "copilot_readFile": "read",
        **dict.fromkeys(("copilot_fetchWebPage", "vscode_fetchWebPage_internal"), "fetch"),
        "copilot_runInTerminal": "run_in_terminal",
    }

    def split(self, document: Any) -> Iterable[Any]:
        return as_objects(as_object(document).get("requests"))

    def events(self, row: Json, memory: Memory) -> Iterator[Event]:
        for request in _requests(row):
            time = memory["time"] = super().time_of(request) or memory.get("time")
            for part in as_objects(request.get("response")):
                if part.get("kind") != _INVOCATION or not (tool := as_text(part.get("toolId"))):
                    continue
                identity, data = _id_of(part), as_object(part.get("toolSpecificData"))
                cwd = as_object(data.get("cwd")).get("path")
                yield self.call(identity, tool, _arguments(part), time, cwd, derived_id(self.session, identity))
                if part.get("isConfirmed", True) in _REFUSED:
                    yield Result(identity, Outcome.NOT_RUN)
                elif part.get("isComplete") and part.get("isConfirmed"):
                    status = as_object(data.get("terminalCommandState")).get("exitCode")
                    yield Result(identity, Outcome.RAN, statuses=as_statuses(status))

    def converse(self, record: Json, memory: Memory) -> Iterable[parts.Part]:
        said = []
        for request in _requests(record):
            if "message" in request:
                memory["told"] = set()
            told, time = memory.setdefault("told", set()), super().time_of(request)
            prompt = parts.said(Says.PROMPT, as_object(request.get("message")).get("text"))
            found = [*prompt, *(each for part in as_objects(request.get("response")) for each in _spoken(part))]
            marks = [hash((each.says, each.call, each.text if each.says is not Says.CALL else "")) for each in found]
            new = (each for each, mark in zip(found, marks, strict=True) if mark not in told)
            said += [msgspec.structs.replace(each, time=time) for each in new]
            told.update(marks)
        return said

    def time_of(self, record: Json) -> int | None:
        return max(filter(None, (Format.time_of(self, request) for request in _requests(record))), default=None)

    def describe(self, record: Mapping[str, Any]) -> tuple[str | None, str]:
        kind = "request" if "kind" not in record else "operation" if record["kind"] else "snapshot"
        return as_text(record.get("requestId")), kind


def folders_of(name: str, session: str, files: AgentFiles) -> list[str] | None:
    if name.startswith("workspaceStorage/"):
        return projects.of_workspace(name.rsplit("/", 2)[0], files) or projects.mentioned(name, session, files)
    return projects.mentioned(name, session, files) or None  # a window with no folder


def _requests(row: Json) -> list[Json]:
    """Those that a record holds. One of which it has only some parts of the response has no other field."""
    value = row.get("v")
    match row.get("k"):
        case None:
            return as_objects(as_object(value).get("requests")) if "kind" in row else [row]
        case ["requests"]:
            return as_objects(value)
        case ["requests", _]:
            return as_objects([value])
        case ["requests", _, "response"]:
            return [{"response": value}]
        case ["requests", _, "response", _]:
            return [{"response": [value]}]
    return []


def _id_of(part: Json) -> str:
    return as_text(part.get("toolCallId")) or derived_id(part.get("toolId"), part.get("invocationMessage"))


def _arguments(part: Json) -> Json:
    """VS Code keeps what it shows of a call, and not the model's own arguments."""
    data, message = as_object(part.get("toolSpecificData")), part.get("invocationMessage")
    typed = as_object(data.get("commandLine"))
    if command := typed.get("userEdited") or typed.get("original") or data.get("command"):
        return {"command": command}
    uris = as_object(as_object(message).get("uris"))
    if urls := [each for each in uris if each.startswith(("http://", "https://"))]:
        return {"urls": urls}
    paths = projects.paths_of(uris)
    shown = {"path": paths[0]} if paths else {"message": as_object(message).get("value", message)}
    return as_object(data.get("rawInput")) or shown


def _spoken(part: Json) -> Iterator[parts.Part]:
    kind, value = part.get("kind"), part.get("value", as_object(part.get("content")).get("value"))
    if kind == _INVOCATION:
        yield parts.call(_id_of(part), part.get("toolId"), _arguments(part))
        printed = as_object(as_object(part.get("toolSpecificData")).get("terminalCommandOutput")).get("text")
        if output := printed or part.get("resultDetails"):
            yield parts.result(_id_of(part), parts.plain(output))
    elif kind == "thinking":
        yield from parts.said(Says.THOUGHT, as_text(value) or "".join(as_texts(value)))
    elif kind in (None, "markdownContent"):
        yield from parts.said(Says.REPLY, value)
    elif kind == "textEditGroup":
        edit = {"edited": as_object(part.get("uri")).get("path"), "edits": part.get("edits")}
        yield parts.Part(Says.CONTEXT, parts.plain(edit))
