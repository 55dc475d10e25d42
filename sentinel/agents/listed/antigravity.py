"""Antigravity. A planner's step asks for calls, and the steps after it answer them in order. Calls have no ids."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar

from sentinel.agents.contents import Contents
from sentinel.agents.fields import Json, as_object, as_objects, as_statuses, as_text, as_texts, derived_id, try_object
from sentinel.agents.listed.formats import Format
from sentinel.agents.listed.projects import paths_of
from sentinel.agents.projects import AgentFiles
from sentinel.model.calls import Outcome, Result, Says

_PLANNER = "PLANNER_RESPONSE"
_ARGUMENTS = {
    **dict.fromkeys(("TargetFile", "AbsolutePath", "Path", "SearchPath"), "path"),
    "CommandLine": "command",
    "Url": "url",
}
_ENDED = r"The command (?:completed successfully|(?:failed with exit code:|exited with code) (\d+))"
_MOST_WAITING = 100
# SQLite stores a row's values end to end: here the id, two texts, a count, a time and `workspace_uris`. The file is
# read as bytes, since opening it would write beside it. Another id means that the next row has begun.
_REST_OF_ROW = rb'(?s:(?!-[0-9a-f]{4}-[0-9a-f]{12}).){0,2048}?\d\d:\d\d[\d.Z]{0,11}(\["file://[^\]]{1,8192}\])'


class Antigravity(Format):
    stated_folder = re.compile(rb'"Cwd":\s?"(?:\\")?(/[^"\\]{0,4096})')
    aliases: ClassVar = {
        **dict.fromkeys(("write_to_file", "replace_file_content", "multi_replace_file_content"), "edit"),
        "view_file": "read",
        "read_url_content": "fetch",
        "search_web": "websearch",
    }

    def interpret(self, row: Json, out: Contents) -> None:
        time, kind, content = self.time_of(row), row.get("type"), as_text(row.get("content")) or ""
        step, waiting = (self.session, row.get("step_index"), row.get("created_at")), out.memory.get("waiting")
        asked = {
            derived_id(*step, number): call
            for number, call in enumerate(as_objects(row.get("tool_calls")))
            if as_text(call.get("name"))
        }
        out.stamp(time, self.describe(row)[0])  # the full transcript and the short one both have each step
        out.say(Says.THOUGHT, row.get("thinking"))
        if asked or kind in (_PLANNER, "USER_INPUT"):
            waiting, out.memory["waiting"] = None, list(asked)[:_MOST_WAITING]
        if waiting and (row.get("source") == "MODEL" or kind == "ERROR_MESSAGE"):
            ended, answered = re.search(_ENDED, content[:400]), waiting.pop(0)
            ran = row.get("status") in ("DONE", "RUNNING") and kind != "ERROR_MESSAGE"
            statuses = as_statuses(ended[1] or 0) if ended else ()
            out.add(Result(answered, Outcome.RAN if ran else Outcome.UNKNOWN, time, statuses))
            out.output(answered, content)
        elif kind == "USER_INPUT":
            prompt, _, added = content.removeprefix("<USER_REQUEST>").partition("</USER_REQUEST>")
            out.say(Says.PROMPT, prompt.strip())
            out.say(Says.CONTEXT, added.strip())
        else:
            out.say(Says.REPLY if kind == _PLANNER else Says.CONTEXT, content)
        for identity, call in asked.items():
            given = {key: _unquoted(each) for key, each in as_object(call.get("args")).items()}
            usual = {_ARGUMENTS.get(key, key): value for key, value in given.items()}
            cwd = as_text(given.get("Cwd"))
            self.call(out, identity, call["name"], given, usual, time=time, cwd=cwd, record=identity)

    def is_abridged(self, name: str) -> bool:
        return name.endswith("/transcript.jsonl")

    def describe(self, record: Mapping[str, Any]) -> tuple[str | None, str]:
        step = record.get("step_index")
        return None if step is None else f"step {step}", str(record.get("type", "record")).lower().replace("_", " ")


def in_history(name: str, session: str, files: AgentFiles) -> list[str]:
    """Finds a session's workspace in the CLI's prompt history."""
    rows = (try_object(each) for each in files.records("history.jsonl") if session.encode() in each)
    return paths_of(row.get("workspace") for row in rows if row.get("conversationId") == session)[:1]


def in_summaries(name: str, session: str, files: AgentFiles) -> list[str]:
    """Finds a session's workspaces in the list of conversations, or in the CLI's note of each folder's last one."""
    for file in ("conversation_summaries.db-wal", "conversation_summaries.db"):
        if rows := re.findall(re.escape(session.encode()) + _REST_OF_ROW, files.text(file)):
            return paths_of(as_texts(try_object(b'{"uris":%s}' % rows[-1]).get("uris")))
    last = try_object(files.text("cache/last_conversations.json"))
    return paths_of(folder for folder, conversation in last.items() if conversation == session)


def _unquoted(value: object) -> object:
    """The short transcript holds each argument as JSON text."""
    is_quoted = isinstance(value, str) and value.startswith('"')
    return try_object(f'{{"value":{value}}}').get("value", value) if is_quoted else value
