"""The JSON files in which OpenCode kept its sessions before it had a database. They are sealed, and not read.

`session/PROJECT/SESSION.json`, `message/SESSION/MESSAGE.json` and `part/MESSAGE/PART.json`.
"""

import re

from sentinel.agents import unknown
from sentinel.agents.base import Place
from sentinel.agents.fields import as_text, try_object
from sentinel.agents.projects import AgentFiles

FOLDER = "storage"
_KEPT = ("session", "message", "part")  # the other folders hold share secrets, diffs, to-do lists and settings
_SESSION = re.compile(r"(?:^|/)(ses_[^/.]+)")


def place(name: str) -> Place | None:
    kind, _, below = name.partition("/")
    if kind not in _KEPT or not below or below.startswith("share/"):
        return None
    return unknown.place(name, found[1] if (found := _SESSION.search(below)) else None)


def directory(name: str, files: AgentFiles) -> str | None:
    """Of the session that a file belongs to. A part names its session only in its content."""
    own = try_object(files.text(name))
    found = _SESSION.search(name) or _SESSION.search(as_text(own.get("sessionID")) or "")
    projects = files.names(f"{FOLDER}/session") if found else ()
    sessions = (try_object(files.text(f"{project}/{found[1]}.json")) for project in projects if found)
    return next(filter(None, (as_text(session.get("directory")) for session in sessions)), None)
