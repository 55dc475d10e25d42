"""Finds the Markdown files that instruction files pull in with `@path`. It runs in the worker."""

import os
import posixpath
import re
from collections.abc import Iterator
from itertools import islice

from sentinel.agents import instructions
from sentinel.index.memory_versions import Version, Versions
from sentinel.index.round import Round
from sentinel.memory.entries import decode
from sentinel.memory.history.allowed_folders import MAX_IMPORTS, MAX_PATH
from sentinel.model.entries import Kind, draft
from sentinel.model.files import Location
from sentinel.model.memory import GLOBAL, PROJECT, Imports
from sentinel.model.text import path_of

_PER_FILE = 30
_MAY_IMPORT = re.compile(r"@[^@\n]{1,1000}\.md", re.IGNORECASE)


class Importers:
    def __init__(self) -> None:
        self._read = 0  # a new worker goes through all that is sealed once
        self._told: set[str] = set()

    def find(self, round: Round) -> bool:
        """Records newly imported files, and returns whether there are any for the mirror to seal."""
        versions, found = round.record.versions, []
        if not versions.policy:
            return False
        news = versions.select("v.entry > ? AND +f.agent IN (?, ?) ORDER BY v.entry", self._read, GLOBAL, PROJECT)
        for version in filter(_loads_imports, reversed({each.file: each for each in news}.values())):
            for named in islice(_imported(versions, version), _PER_FILE):
                if named.path in self._told or len(self._told) >= MAX_IMPORTS:
                    continue
                # A file that two projects import keeps the place under which it was first sealed.
                location = next((each.location for each in reversed(versions.of_path(named.path))), named)
                if instructions.is_imported(location):
                    self._told.add(location.path)
                    found.append(location)
        self._read = news[-1].entry if news else self._read
        if found:
            round.drafts.append(draft(Kind.MEMORY, Imports(tuple(found))))
        return bool(found)


def _loads_imports(version: Version) -> bool:
    is_rule = "rules" in version.location.name.split("/")[:2]
    return version.leaf in instructions.FILES or is_rule or instructions.is_imported(version.location)


def _imported(versions: Versions, version: Version) -> Iterator[Location]:
    raw = versions.content(version)
    if not _MAY_IMPORT.search(text := decode(raw)):
        return
    from sentinel.memory.check.instructions import imported_notes  # brings in the Markdown parser

    top = posixpath.join(versions.home, version.location.base).rstrip("/")
    ends = filter(None, (posixpath.join(versions.home, version.path), version.target))
    folders = [posixpath.dirname(end) for end in ends]  # for a link, both its folder and its target's are tried
    for written in imported_notes(text, raw):
        named = posixpath.join(versions.home, written[2:]) if written.startswith("~/") else written
        paths = [posixpath.normpath(posixpath.join(folder, named)) for folder in folders]
        path = next((each for each in paths if os.path.exists(path_of(each))), paths[0])
        if "\0" in path or len(path) > MAX_PATH:
            continue
        if path.startswith(f"{top}/"):
            yield Location(version.agent, version.location.base, path.removeprefix(f"{top}/"))
        elif not (name := versions.inside(path)).startswith("/"):
            yield Location(GLOBAL, "", name)
