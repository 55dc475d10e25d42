"""Masks what a session does in an excluded project, where its agent does not say which project the session is in.

Such a session is placed by the paths in its records. It enters an excluded project with a record that names any path
in one. It leaves with a call whose file or folder lies elsewhere. A result or a reply seldom names a path, so all the
records between those two are masked. The session's other records are sealed.
"""

import io
import os
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Literal, NamedTuple

import msgspec

from sentinel.agents.framing import NOT_JSON
from sentinel.agents.listed.projects import paths_in, workplaces_in
from sentinel.mirror.shared_ranges import first_difference
from sentinel.model import masks
from sentinel.model.text import path_of

_LISTS = ("messages", "history", "requests")  # of a document or a snapshot. Each item is a record
_SNAPSHOT = "v"  # in a log of operations, the member that holds one
_SHARED = ("/tmp/", "/var/", "/opt/", "/private/")
_members = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw]).decode

_Kind = Literal["whole", "item", "member"]  # a line or a document; a record in a list; any other value beside that list


class _Step(NamedTuple):
    entered: str | None  # an excluded path that a record names
    workplaces: list[str]


class RoamingSession:
    """Masks one file, or one session of a database."""

    def __init__(self, holds: Callable[[str], bool], home: str, roams: Callable[[bytes], bool], *, document: bool):
        self._is_excluded, self._home, self._roams, self._document = holds, home, roams, document
        self._steps: dict[int, _Step] = {}  # by a record's hash, so that each is read once
        self._hidden: set[int] = set()  # these stay masked, though a rewrite drops the record that led there

    @property
    def has_masks(self) -> bool:
        return bool(self._hidden)

    def mask(self, actual: bytes, sealed: bytes) -> Iterator[bytes]:
        """Yields `actual` with masks.

        A record that is sealed already stays, so that naming a path cannot take it back.
        """
        if not self._roams(sealed or actual):
            yield actual
            return
        kept = {hash(record) for _, record, _ in self._pieces(sealed)}
        position, steps, hidden, at = _Position(cache(self._is_excluded), self._home), {}, set(), 0
        for start, piece, kind in self._pieces(actual):
            key = hash(piece)
            step = steps[key] = self._steps.get(key) or position.step_of(piece)
            is_excluded = bool(step.entered) if kind == "member" else position.follow(step)
            if kind == "whole" and not _is_json(piece):
                # While it is being written, the path may be yet to come.
                if not self._document and start + len(piece) == len(actual):
                    actual = actual[:start]
                    break
                if self._document and (is_excluded or self._hidden):
                    yield actual[: first_difference(actual, sealed)]
                    return
            if key not in kept and (is_excluded or key in self._hidden) and len(piece) > len(masks.ITEM):
                yield actual[at:start] + (b"" if kind == "whole" else masks.ITEM).ljust(len(piece), masks.EXCLUDED)
                at = start + len(piece)
                hidden.add(key)
        self._steps, self._hidden = steps, hidden
        yield actual[at:]

    def _pieces(self, content: bytes) -> Iterator[tuple[int, bytes, _Kind]]:
        """The parts of the content that can each be masked alone, with their offsets."""
        offset = 0
        for whole in [content] if self._document else io.BytesIO(content):
            line, at = whole.rstrip(b"\r\n"), 0
            values = _values(line.removeprefix(BOM_UTF8)) if self._document or b'"requests"' in line else []
            for value, kind in values:
                at = line.index(value, at) + len(value)
                yield offset + at - len(value), value, kind
            if line.strip() and not values:
                yield offset, line, "whole"
            offset += len(whole)


class _Position:
    """Where a session is, going by its records so far."""

    def __init__(self, holds: Callable[[str], bool], home: str) -> None:
        self._is_excluded, self._home = holds, home
        self._inside: str | None = None  # the excluded path that it last named
        self._places: list[str] = []  # where it last worked, for a path that is relative

    def step_of(self, record: bytes) -> _Step:
        workplaces = workplaces_in(record)
        meant = (
            path
            for each in sorted(paths_in(record))
            for path in _absolute_paths(each, self._home, workplaces or self._places)
        )
        return _Step(next((path for path in meant if self._is_excluded(path_of(path))), None), workplaces)

    def follow(self, step: _Step) -> bool:
        """Whether the session is in an excluded project with this record."""
        self._places = step.workplaces or self._places
        if step.entered:
            self._inside = step.entered
        elif self._inside and any(_is_elsewhere(path, self._inside) for path in step.workplaces):
            self._inside = None
        return bool(self._inside)


def _absolute_paths(path: str, home: str, places: list[str]) -> list[str]:
    """What a path may stand for. A relative one starts at the last of `places`, which is a folder or a file in one."""
    if path.startswith(("~", "/")):
        return [home + path[1:] if path[0] == "~" else path]
    return [f"{folder}/{path}" for place in places[-1:] for folder in (place, os.path.dirname(place))]


def _is_elsewhere(path: str, excluded: str) -> bool:
    """Whether work on this path means that the session has left the excluded project.

    Work in a project also touches the folders above it, and files in places such as /tmp, so those do not count.
    """
    is_shared = path.startswith(_SHARED) and path.split("/")[:3] != excluded.split("/")[:3]
    return not is_shared and not excluded.startswith(path.rstrip("/") + "/")


def _values(text: bytes) -> list[tuple[bytes, _Kind]]:
    """The items of its lists of records, and its other members. Empty unless it has such a list."""
    with suppress(*NOT_JSON):  # then it is taken whole
        if isinstance(members := _members(text), list):
            return [(bytes(item), "item") for item in members]
        inner = {key: _values(bytes(members[key])) for key in (*_LISTS, _SNAPSHOT) if key in members}
        if any(inner.values()):
            return [each for key, value in members.items() for each in inner.get(key) or [(bytes(value), "member")]]
    return []


def _is_json(text: bytes) -> bool:
    with suppress(*NOT_JSON):
        msgspec.json.decode(text.removeprefix(BOM_UTF8), type=msgspec.Raw)
        return True
    return False
