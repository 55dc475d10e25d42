"""Chat in VS Code. A `.json` file is a snapshot. A `.jsonl` file is a snapshot, then operations on its values.

The operations are those of VS Code's `objectMutationLog.ts`. They are not replayed: whatever any of them held is
listed, so one that takes a call out of the chat hides nothing. A part that changes is pushed again.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

from sentinel.agents import parts
from sentinel.agents.contents import Contents
from sentinel.agents.fields import Json, as_object, as_objects, as_statuses, as_text, as_texts, derived_id
from sentinel.agents.listed import projects
from sentinel.agents.listed.formats import Format
from sentinel.agents.projects import AgentFiles
from sentinel.model.calls import Outcome, Result, Says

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

    def interpret(self, row: Json, out: Contents) -> None:
        for request in _requests(row):
            out.stamp(time := super().time_of(request))
            out.memory["time"], start = time or out.memory.get("time"), len(out.parts)
            out.say(Says.PROMPT, as_object(request.get("message")).get("text"))
            for part in as_objects(request.get("response")):
                if part.get("kind") == _INVOCATION and as_text(part.get("toolId")):
                    self._invocation(part, out)
                else:
                    out.show(_spoken, part)
            if out.wants_words:
                told = out.memory["told"] = set() if "message" in request else out.memory.get("told", set())
                marked = [(hash((p.says, p.call, p.says is Says.CALL or p.text)), p) for p in out.parts[start:]]
                out.parts[start:] = [part for mark, part in marked if mark not in told]
                told.update(mark for mark, _ in marked)

    def _invocation(self, part: Json, out: Contents) -> None:
        call = as_text(part.get("toolCallId")) or derived_id(part.get("toolId"), part.get("invocationMessage"))
        data, tool = as_object(part.get("toolSpecificData")), part["toolId"]
        cwd, record = as_text(as_object(data.get("cwd")).get("path")), derived_id(self.session, call)
        self.call(out, call, tool, _arguments(part), time=out.memory["time"], cwd=cwd, record=record)
        if output := as_object(data.get("terminalCommandOutput")).get("text") or part.get("resultDetails"):
            out.show(lambda: parts.result(call, parts.plain(output)))
        if part.get("isConfirmed", True) in _REFUSED:
            out.add(Result(call, Outcome.NOT_RUN))
        elif part.get("isComplete") and part.get("isConfirmed"):
            status = as_object(data.get("terminalCommandState")).get("exitCode")
            out.add(Result(call, Outcome.RAN, statuses=as_statuses(status)))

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
    """Returns the chat requests in a record. A record with only parts of a response gives a request with just those."""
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
    if kind == "thinking":
        yield from parts.said(Says.THOUGHT, as_text(value) or "".join(as_texts(value)))
    elif kind in (None, "markdownContent"):
        yield from parts.said(Says.REPLY, value)
    elif kind == "textEditGroup":
        edit = {"edited": as_object(part.get("uri")).get("path"), "edits": part.get("edits")}
        yield parts.Part(Says.CONTEXT, parts.plain(edit))
