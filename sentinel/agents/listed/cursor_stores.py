"""Cursor's two databases. Both also hold keys, and the editor's holds much else, so only what is named here is kept."""

import re
import sqlite3
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar

from sentinel.agents import parts
from sentinel.agents.contents import Contents
from sentinel.agents.fields import Json, as_object, as_objects, as_statuses, as_text, as_texts, derived_id, try_object
from sentinel.agents.listed import projects
from sentinel.agents.listed.formats import Format, decoded, file_of, line, text_in
from sentinel.agents.projects import AgentFiles
from sentinel.model.calls import Outcome, Result, Says
from sentinel.model.rows import LEFT_OUT, Row, RowSorter, in_one_group
from sentinel.model.text import to_text

CLI_FOLDER = r"Workspace Path: (/.{0,4096}?)\\n"

_OF_A_BUBBLE = "bubbleId type createdAt timestamp text thinking toolFormerData codeBlocks".split()
_PROMPT = 1  # a bubble's type
_DIGEST = b"\x0a\x20"  # in protobuf: field 1, of 32 bytes


class CursorEditor(Format):
    """`state.vscdb`: a session is the row `composerData:ID`, and each message a row `bubbleId:ID:MESSAGE`."""

    aliases: ClassVar = {"edit_file_v2": "edit"}

    def sort_rows(self, table: str, columns: Sequence[str]) -> RowSorter | None:
        if table == "composerheaders" and {"composerid", "value"} <= {*columns}:
            return lambda row: (text_in(row, "composerid"), row["value"])
        return _by_key if table == "cursordiskkv" and {"key", "value"} <= {*columns} else None

    def export(self, database: sqlite3.Connection) -> Iterator[tuple[str, Iterable[bytes]]]:
        """The excerpt holds one session."""
        session, bubbles, composer = "", {}, as_object(None)
        for key, value in _pairs(database, "cursordiskkv", "key", "value"):
            kind, session, *bubble = key.split(":", 2)
            if kind == "composerData":
                composer = as_object(decoded(value))
            elif value:
                bubbles["".join(bubble)] = as_object(content := decoded(value)) or {"text": parts.plain(content)}
        listed = (
            as_text(each.get("bubbleId")) or "" for each in as_objects(composer.get("fullConversationHeadersOnly"))
        )
        order = dict.fromkeys([*listed, *sorted(bubbles, key=lambda key: (str(bubbles[key].get("createdAt")), key))])
        messages = as_objects(composer.get("conversation"))
        messages += [bubbles[key] | {"bubbleId": key} for key in order if key in bubbles]
        if messages:
            headers = [try_object(value) for _, value in _pairs(database, "composerheaders", "composerid", "value")]
            kept = ({key: each[key] for key in _OF_A_BUBBLE if each.get(key)} for each in messages)
            yield file_of(session), map(line, [_header([composer, *headers], messages), *kept])

    def interpret(self, row: Json, out: Contents) -> None:
        if row.get("type") == "session":
            out.memory["cwd"] = as_text(row.get("cwd"))
        out.stamp(time := self.time_of(row))
        out.say(Says.THOUGHT, as_object(row.get("thinking")).get("text"))
        out.say(Says.PROMPT if row.get("type") == _PROMPT else Says.REPLY, row.get("text"))
        data = as_object(row.get("toolFormerData"))
        arguments = try_object(as_text(data.get("params"))) | try_object(as_text(data.get("rawArgs")))
        # A call is listed once its arguments are complete.
        if not (tool := as_text(data.get("name"))) or (not arguments and data.get("status") == "loading"):
            return
        if path := arguments.get("relativeWorkspacePath", arguments.get("targetFile")):
            arguments.setdefault("path", path)
        call, result = as_text(data.get("toolCallId")) or str(row.get("bubbleId")), decoded(data.get("result"))
        record = derived_id(self.session, row.get("bubbleId"))
        self.call(out, call, tool, arguments, time=time, cwd=out.memory.get("cwd"), record=record)
        if data.get("result"):
            out.output(call, result)
        if data.get("userDecision") == "rejected" or (ended := as_object(result)).get("rejected") is True:
            out.add(Result(call, Outcome.NOT_RUN))
        elif data.get("status") == "completed":
            out.add(Result(call, Outcome.RAN, statuses=as_statuses(ended.get("exitCodeV2", ended.get("exitCode")))))
        elif data.get("status") in ("error", "cancelled"):
            out.add(Result(call, Outcome.UNKNOWN))

    def describe(self, record: Mapping[str, Any]) -> tuple[str | None, str]:
        return as_text(record.get("bubbleId")), "message" if "bubbleId" in record else "session"


class CursorCli(Format):
    """`store.db`: blobs by their digests. A message is JSON, and a root is protobuf that lists messages in order."""

    stated_folder = re.compile(CLI_FOLDER.encode())

    def sort_rows(self, table: str, columns: Sequence[str]) -> RowSorter | None:
        wanted = {"blobs": {"id", "data"}, "meta": {"key", "value"}}.get(table)
        return in_one_group(table, columns) if wanted and wanted <= {*columns} else None

    def export(self, database: sqlite3.Connection) -> Iterator[tuple[str, Iterable[bytes]]]:
        """Exports a chat. Messages that a summary or rewind removed come first; those in no root yet come last."""
        messages, roots, latest = {}, {}, list[str]()
        for digest, data in _pairs(database, "blobs", "id", "data"):
            if data.startswith(b"{") and "role" in try_object(data):
                messages[digest] = data.replace(b"\n", b" ") + b"\n"
            elif data.startswith(_DIGEST):
                roots[digest] = _listed(data)
        for _, value in _pairs(database, "meta", "key", "value"):
            with suppress(ValueError):  # it is not the row that names the root
                meta = try_object(value) or try_object(bytes.fromhex(value.decode()))
                latest = roots.get(as_text(meta.get("latestRootBlobId")) or "", latest)
        if latest and messages.keys().isdisjoint(latest):
            raise ValueError("its messages are not JSON")
        current = set(latest)
        earlier = dict.fromkeys(
            each for root in sorted(roots.values(), key=lambda each: (-len(each), each)) for each in root
        )
        order = [*(each for each in earlier if each not in current), *latest, *sorted(messages.keys() - earlier.keys())]
        if messages:
            yield "messages.jsonl", (messages[digest] for digest in order if digest in messages)

    def interpret(self, row: Json, out: Contents) -> None:
        for block in parts.blocks_of(row.get("content")):
            call, tool, text = (as_text(block.get(key)) or "" for key in ("toolCallId", "toolName", "text"))
            if block.get("type") == "tool-call":
                given = as_object(block.get("args"))
                cwd = as_text(given.get("working_directory"))
                self.call(out, call, tool, given, cwd=cwd, record=derived_id(self.session, call))
            elif call and block.get("type") == "tool-result":
                out.add(_cli_result(call, tool, as_text(block.get("result")) or "", row))
                out.output(call, block.get("result"))
            elif row.get("role") == "user" and ("<user_query>" in text or text.startswith("<user_info>")):
                added, _, prompt = text.partition("<user_query>")
                out.say(Says.CONTEXT, added)
                out.say(Says.PROMPT, prompt.replace("</user_query>", "").strip())
            else:
                out.message(row.get("role"), block)

    def describe(self, record: Mapping[str, Any]) -> tuple[str | None, str]:
        return None, f"{record.get('role')} message"


def folders_of(name: str, session: str, files: AgentFiles) -> list[str] | None:
    """Returns the project folders of one of the editor's sessions."""
    header = try_object(next(files.records(name), None))
    window = as_text(header.get("window")) or ""
    of_window = projects.of_workspace(f"workspaceStorage/{window}", files) if window.isalnum() else []
    found = [*as_texts(header.get("folders")), *of_window] or projects.mentioned(name, session, files)
    return None if window == "empty-window" and not found else found


def _cli_result(call: str, tool: str, text: str, message: Json) -> Result:
    noted = as_object(as_object(message.get("providerOptions")).get("cursor"))
    if "rejected" in as_object(as_object(noted.get("highLevelToolCallResult")).get("output")):
        return Result(call, Outcome.NOT_RUN)
    if tool != "Shell":
        return Result(call, Outcome.RAN)
    status = re.match(r"(?:Exit code:|Finished with exit code) (\d+)", text)
    return Result(call, Outcome.RAN, None, as_statuses(status[1])) if status else Result(call, Outcome.UNKNOWN)


def _by_key(row: Row) -> tuple[str, Hashable]:
    kind, _, rest = text_in(row, "key").partition(":")
    session = rest.partition(":")[0]
    return (session, (rest, row["value"])) if session and kind in ("composerData", "bubbleId") else (LEFT_OUT, None)


def _pairs(database: sqlite3.Connection, table: str, key: str, value: str) -> Iterator[tuple[str, bytes]]:
    if database.execute(f"PRAGMA table_info({table})").fetchall():
        rows = database.execute(f"SELECT CAST({key} AS BLOB), CAST({value} AS BLOB) FROM {table}")
        yield from ((to_text(name or b""), data or b"") for name, data in rows)


def _header(descriptions: list[Json], messages: list[Json]) -> Json:
    window = next(filter(None, (as_object(each.get("workspaceIdentifier")) for each in descriptions)), {})
    uri, first = window.get("uri"), messages[0]
    named = [as_object(uri).get("fsPath") or as_object(uri).get("path") or uri, first.get("workspaceProjectDir")]
    folders = list(dict.fromkeys(projects.paths_of([*named, *as_texts(first.get("workspaceUris"))])))
    return {"type": "session", "cwd": next(iter(folders), None), "folders": folders, "window": window.get("id")}


def _listed(root: bytes) -> list[str]:
    digests, at = [], 0
    while root.startswith(_DIGEST, at):
        digests.append(root[at + 2 : at + 34].hex())
        at += 34
    return digests
