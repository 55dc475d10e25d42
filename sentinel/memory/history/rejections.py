"""The lines that a person has turned down, so that bringing back an old version does not undo that."""

import re
from collections import defaultdict
from functools import cached_property

from sentinel.index.memory_changes import Change, Changes
from sentinel.index.memory_versions import Version, Versions
from sentinel.memory.entries import decode
from sentinel.model.memory import VAULT
from sentinel.model.text import letters_of

_MARKUP = re.compile(r"^(?:[-+*]|\d{1,9}[.)])\s+(?:\[[ xX]\])?|[*`\s]|\.$")

_Key = tuple[str, str]  # how a line is compared, "exact" or "plain", and its text in that form


class Rejections:
    def __init__(self, versions: Versions, changes: Changes) -> None:
        self._versions, self._changes = versions, changes
        self._reverted: dict[int, set[_Key]] = {}  # by file

    def lines_in(self, version: Version) -> tuple[str, ...]:
        """Returns the version's lines that a reverted change had added, or that belong to withdrawn entries."""
        reverted, withdrawn = self._reverted_in(version.file), self._withdrawn if version.agent == VAULT else set()
        lines = self._lines(version) if reverted or withdrawn else []
        return tuple(
            line
            for line in lines
            if ("exact", line) in reverted or _plain(line) in reverted or (withdrawn and _entry_in(line) in withdrawn)
        )

    def _reverted_in(self, file: int) -> set[_Key]:
        if file not in self._reverted:
            lines = self._reverted[file] = set()
            changes = self._decided.get(file, [])
            for change in changes if any(each.state == "reverted" for each in changes) else ():
                if change.state == "reverted":
                    lines.update(self._added_by(change))
                else:
                    lines.difference_update(self._added_by(change))
        return self._reverted[file]

    def _added_by(self, change: Change) -> set[_Key]:
        """A new line matches however it is formatted later. A line that was only reformatted must match exactly."""
        before = set(self._lines(self._versions.before(change.versions[0])))
        known = set(map(_plain, before))
        added = set(self._lines(change.versions[-1])) - before
        return {("exact", line) if _plain(line) in known else _plain(line) for line in added}

    @cached_property
    def _decided(self) -> dict[int, list[Change]]:
        """The reviewed changes of each file, in the order of their decisions."""
        found = defaultdict(list)
        for change in sorted((each for each in self._changes.all() if each.decision), key=lambda each: each.decided):
            found[change.versions[0].file].append(change)
        return found

    @cached_property
    def _withdrawn(self) -> set[str]:
        return {letters_of(each.sentence) for each in self._changes.withdrawn()}

    def _lines(self, version: Version | None) -> list[str]:
        return [line.strip() for line in decode(self._versions.content(version)).split("\n") if letters_of(line)]


def _plain(line: str) -> _Key:
    return "plain", _MARKUP.sub("", line).casefold()


def _entry_in(line: str) -> str:
    """Returns the letters of a vault line after its date, which ignores the escaping of an approved entry."""
    return letters_of(line.partition(": ")[2])
