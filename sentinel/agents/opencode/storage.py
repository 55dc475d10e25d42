"""The JSON files in which OpenCode kept its sessions before it had a database. They are sealed, and not read.

In `storage/`: `session/PROJECT/SESSION.json`, `message/SESSION/MESSAGE.json` and `part/MESSAGE/PART.json`.
Earlier, in `project/PROJECT/storage/session/`: `info/SESSION.json`, `message/SESSION/…` and `part/SESSION/MESSAGE/…`.
"""

import re

from sentinel.agents import unknown
from sentinel.agents.base import Place
from sentinel.agents.fields import Json, as_object, as_text, try_object
from sentinel.agents.projects import AgentFiles

FOLDERS = ("storage", "project")
# The other folders hold share secrets, snapshots, diffs, to-do lists and settings.
_KEPT = re.compile(r"(?:storage/(?:session|message|part)|(project/[^/]+/storage/session))/(?!share/)(.+)", re.DOTALL)
_SESSION = re.compile(r"(?:^|/)(ses_[^/.]+)")


def place(name: str) -> Place | None:
    if not (kept := _KEPT.fullmatch(name)):
        return None
    return unknown.place(name, found[1] if (found := _SESSION.search(kept[2])) else None)


def directory(name: str, files: AgentFiles) -> str | None:
    """Of the session that a file belongs to. A part in `storage/` names its session only in its content."""
    kept = _KEPT.fullmatch(name)
    found = kept and (_SESSION.search(kept[2]) or _SESSION.search(_text(files, name, "sessionID") or ""))
    if not (kept and found):
        return None
    if kept[1]:  # only replies said where they ran
        replies = (try_object(files.text(each)) for each in files.names(f"{kept[1]}/message/{found[1]}"))
        paths = (as_object(reply.get("path") or _metadata(reply).get("path")) for reply in replies)
        folders = (as_text(path.get("cwd")) for path in paths)
    else:
        folders = (_text(files, f"{each}/{found[1]}.json", "directory") for each in files.names("storage/session"))
    return next(filter(None, folders), None)


def _metadata(reply: Json) -> Json:
    return as_object(as_object(reply.get("metadata")).get("assistant"))


def _text(files: AgentFiles, name: str, field: str) -> str | None:
    return as_text(try_object(files.text(name)).get(field))
