"""Which project a file of Codex's belongs to."""

import re

import msgspec

from sentinel.agents.fields import Json, as_object, as_text, as_time, text_of, try_object
from sentinel.agents.projects import AgentFiles, Project, SharedLine, by_header
from sentinel.model.clock import SECOND, parse_time

_ANY_CWD = re.compile(rb'"cwd"\s*:\s*"[^"\\]*(?:\\.[^"\\]*)*"')
_CONTEXT = re.compile(r"<environment_context>\s*(?:<cwd>|Current working directory: )([^<\n]+)")


def of_file(name: str, files: AgentFiles) -> Project:
    """A file of an unknown kind may be a rollout in another form."""
    project = by_header(files, name, _cwd)
    if not project.folder and not name.endswith((".jsonl", ".zst")) and (found := _ANY_CWD.search(files.text(name))):
        return Project(as_text(try_object(b"{%s}" % found[0]).get("cwd")))
    return project


def of_line(row: Json) -> SharedLine:
    """A prompt in `history.jsonl`, or a thread's title in `session_index.jsonl`. Neither names a folder."""
    if session := as_text(row.get("session_id")):
        time = as_time(row.get("ts"), SECOND)
        bare = msgspec.json.encode({"session_id": session, "ts": time and time // SECOND, "text": ""})
        return SharedLine(session, time=time, bare=bare)
    return SharedLine(as_text(row.get("id")), time=parse_time(row.get("updated_at")))


def _cwd(row: Json) -> object:
    """The oldest rollouts have it only in their first message to the model."""
    payload = as_object(row.get("payload", row))
    context = _CONTEXT.match(text_of(payload.get("content")))
    return payload.get("cwd") or (context and context[1])
