"""Finds where the records of a file that is gone from its place have turned up."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from sentinel.agents import framing
from sentinel.agents.base import Role
from sentinel.detect.tampering.record_diff import Difference, Lines, compare
from sentinel.index.files import File
from sentinel.index.notices import Notice
from sentinel.index.round import Round


class Moves:
    """For one round."""

    def __init__(self, round: Round) -> None:
        self._record = round.record
        self._by_leaf = cache(self._without_session)

    def heir(self, file: File, before: Lines) -> File | None:
        """Another file that holds all that this one held."""
        for other in self._kin(file):
            lines = self.lines(other)
            if _first(lines) == _first(before) and compare(before, lines, file.agent, parsed=False).harmless:
                return other
        return None

    def altered_heir(self, file: File, notice: Notice, before: Lines) -> tuple[File, Difference] | None:
        """A file of the same name that came after this one last grew, and has some of its records, if only altered."""
        for other in self._kin(file):
            if _leaf(other) == _leaf(file) and other.id > file.id and other.found >= notice.detail.grown:
                difference = compare(before, self.lines(other), file.agent, parsed=file.place.role is Role.TRANSCRIPT)
                if difference.lost < difference.total:
                    return other, difference
        return None

    def grown(self, file: File, notice: Notice) -> int:
        """When its records last grew. Copying a file and back-dating the copy does not make it old."""
        others = self._record.files_of(file.history.location.agent, file.session) if file.session else []
        sources = (
            each
            for each in others
            if each.id < file.id
            and (_leaf(each) == _leaf(file) or (not each.history.present and each.place.role is file.place.role))
        )
        return max([notice.detail.grown, *(each.grown for each in sources)])

    def lines(self, file: File) -> Lines:
        return lambda: self._record.lines(file, file.last)

    def _kin(self, file: File) -> Iterator[File]:
        """The present files of its role in its session or, if it has none, of its name."""
        agent, role = file.history.location.agent, file.place.role
        others = self._record.files_of(agent, file.session) if file.session else self._by_leaf(agent, role)[_leaf(file)]
        return (each for each in others if each.id != file.id and each.history.present and each.place.role is role)

    def _without_session(self, agent: str, role: Role) -> defaultdict[str, list[File]]:
        by_leaf = defaultdict(list)
        for file in self._record.files_without_session(agent, role):
            by_leaf[_leaf(file)].append(file)
        return by_leaf


def _leaf(file: File) -> str:
    return posixpath.basename(file.path)


def _first(lines: Lines) -> bytes | None:
    return next((line for line in lines() if not isinstance(line, framing.Unparsed) and line.strip()), None)
