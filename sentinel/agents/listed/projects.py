"""The ways in which a listed agent says which folders a session works in."""

import json
import posixpath
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from urllib.parse import unquote

from sentinel.agents.fields import as_objects, as_text, as_texts, try_object
from sentinel.agents.projects import AgentFiles
from sentinel.model.text import plain_json

# Takes a file's name and session. An empty list means that the folders are not known yet; None means no project.
FindFolders = Callable[[str, str, AgentFiles], list[str] | None]

_STRING = rb'"(?:[^"\\]|\\.){1,4096}"'
_MENTION = rb"""(?:file://|")(/[^/"\\\s]{1,255}/[^"\\\n]{1,4096})"""
_HOME = r"/(?:root|(?:home|Users)/[^/]+)"
_NO_PROJECT = rf"{_HOME}/?$|.*/\.|/(?:usr|etc|dev|proc|bin)/|(?:{_HOME})?/Library/"
_FIRST_RECORDS = 1000


class Guessed(list[str]):
    """Paths that a session happens to name, where its agent does not say which project it is in."""


def paths_of(values: Iterable[object]) -> list[str]:
    """Returns the absolute paths among these paths and URIs. A remote URI gives the path on its server."""
    texts = filter(None, map(as_text, values))
    paths = (unquote("/" + text.split("/", 3)[-1]) if re.match(r"[\w+-]+://", text) else text for text in texts)
    return [path for path in paths if path.startswith("/")]


def stated(key: str, *places: str) -> FindFolders:
    """Finds folders in the first value of `key`, in the file or else in `places`. `{0}` is the name's first part."""

    def find(name: str, session: str, files: AgentFiles) -> list[str]:
        pattern = rb'"(?:%s)"\s*:\s*(%s|\[[^\]]{0,65536}\])' % (key.encode(), _STRING)
        parts, folder = name.split("/"), posixpath.dirname(name)
        for place in [each.format(*parts, session=session, folder=folder) for each in places] or [name]:
            if found := re.search(pattern, files.text(posixpath.normpath(place))):
                with suppress(ValueError):  # it is still being written
                    value = json.loads(found[1])
                    return paths_of(as_texts(value) or [value])
        return []

    return find


def worded(pattern: str) -> FindFolders:
    """Finds the folder in what the agent tells its model. The pattern's group is the path, in a JSON string."""

    def find(name: str, session: str, files: AgentFiles) -> list[str]:
        found = re.search(pattern.encode(), files.text(name))
        return paths_of([try_object(b'{"path":"%s"}' % found[1]).get("path")]) if found else []

    return find


def mentioned(name: str, session: str, files: AgentFiles) -> list[str]:
    """The paths in the first record that has any. A later one must not count, or it could hide the whole session."""
    for record in islice(files.records(name), _FIRST_RECORDS):
        paths = (unquote(path.decode(errors="replace")) for path in re.findall(_MENTION, record))
        if found := [path for path in paths if is_in_a_project(path)]:
            is_many_records = name.endswith(".json") or b'"requests"' in record  # a document, or a log's snapshot
            return Guessed(found[:1] if is_many_records else found)
    return []


def is_in_a_project(path: str) -> bool:
    """Whether an absolute path may be a project's. The home itself, hidden files and the system's folders are not."""
    return not re.match(_NO_PROJECT, path)


def hinted(way: FindFolders) -> FindFolders:
    """Marks a source as no more than a hint: it may come late, or name only where the session last was."""
    return lambda name, session, files: Guessed(way(name, session, files) or ())


def first_of(*ways: FindFolders) -> FindFolders:
    return lambda name, session, files: next(filter(None, (way(name, session, files) for way in ways)), [])


def of_workspace(storage: str, files: AgentFiles) -> list[str]:
    """The folders of an editor's window, given its folder in `workspaceStorage`."""
    window = try_object(files.text(f"{storage}/workspace.json"))
    for path in paths_of([window.get("workspace")]):
        with suppress(ValueError):  # then it says nothing
            roots = as_objects(try_object(plain_json(files.text(path))).get("folders"))
            relative = filter(None, (as_text(root.get("path")) for root in roots))
            beside = [posixpath.normpath(posixpath.join(posixpath.dirname(path), each)) for each in relative]
            return beside + paths_of(root.get("uri") for root in roots)
    return paths_of([window.get("folder")])
