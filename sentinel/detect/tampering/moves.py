"""Finds where the records of a file that is gone from its place have turned up."""

import posixpath
from collections import defaultdict
from dataclasses import replace
from functools import cache

from sentinel.agents import framing
from sentinel.agents.base import Role
from sentinel.detect.tampering.record_diff import Difference, Lines, compare
from sentinel.index.files import File
from sentinel.index.notices import Notice
from sentinel.index.round import Round

_MOST_TRIED = 16  # files tried in each group: the same name, the same first record and size, the same first record


class Moves:
    """Finds moved files for one round. A session can have thousands of files, so no loss goes through all of them."""

    def __init__(self, round: Round) -> None:
        self._record = round.record
        self._kin, self._by_beginning = cache(self._read_kin), cache(self._read_beginnings)
        self._files, self._latest_gone = cache(self._read_files), cache(self._read_latest_gone)

    def heir(self, file: File, before: Lines) -> File | None:
        """Finds another file that holds every record that this file held."""
        if (found := self._heir_in_session(file, before)) or file.session == file.place.session:
            return found
        # A copy that has not been parsed yet is still filed under the session that its name gives.
        return self._heir_in_session(replace(file, session=file.place.session), before)

    def _heir_in_session(self, file: File, before: Lines) -> File | None:
        if all(each.id == file.id for each in self._files(*_family(file))[:2]):
            return None
        first, others = _first(before), self._namesakes(file)[:_MOST_TRIED]
        if file.session:
            alike = self._by_beginning(*_family(file))
            others += [*alike[hash(first), file.history.size][:_MOST_TRIED], *alike[hash(first), None][-_MOST_TRIED:]]
        for other in {each.id: each for each in others if each.id != file.id and each.history.present}.values():
            lines = self.lines(other)
            if _first(lines) == first and compare(before, lines, file.agent, parsed=False).harmless:
                return other
        return None

    def altered_heir(self, file: File, notice: Notice, before: Lines) -> tuple[File, Difference] | None:
        """Finds a newer file of the same name that has some of this file's records, even if they are altered."""
        for other in self._namesakes(file):
            if other.id > file.id and other.found >= notice.detail.grown:
                difference = compare(before, self.lines(other), file.agent, parsed=file.place.role is Role.TRANSCRIPT)
                if difference.lost < difference.total:
                    return other, difference
        return None

    def grown(self, file: File, notice: Notice) -> int:
        """Returns when the file's records last grew. Copying a file and back-dating the copy does not make it old."""
        if not file.session:
            return notice.detail.grown
        copied = (each.grown for each in self._kin(*_family(file))[_leaf(file)] if each.id < file.id)
        return max(notice.detail.grown, self._latest_gone(*_family(file)).get(file.id, 0), *copied)

    def lines(self, file: File) -> Lines:
        return lambda: self._record.lines(file, file.last)

    def _namesakes(self, file: File) -> list[File]:
        """Returns the other present files with this file's name, role and session."""
        return [each for each in self._kin(*_family(file))[_leaf(file)] if each.id != file.id and each.history.present]

    def _read_files(self, agent: str, session: str | None, role: Role) -> list[File]:
        if not session:
            return self._record.files_without_session(agent, role)
        return [each for each in self._record.files_of(agent, session) if each.place.role is role]

    def _read_kin(self, agent: str, session: str | None, role: Role) -> defaultdict[str, list[File]]:
        by_leaf = defaultdict(list)
        for file in self._files(agent, session, role):
            by_leaf[_leaf(file)].append(file)
        return by_leaf

    def _read_beginnings(
        self, agent: str, session: str | None, role: Role
    ) -> defaultdict[tuple[int, int | None], list[File]]:
        """The present files by the hash of their first record, with their size and without."""
        found = defaultdict[tuple[int, int | None], list[File]](list)
        for file in self._files(agent, session, role):
            if file.history.present:
                first = hash(_first(self.lines(file)))
                found[first, file.history.size].append(file)
                found[first, None].append(file)
        return found

    def _read_latest_gone(self, agent: str, session: str | None, role: Role) -> dict[int, int]:
        """For each file, when any earlier file that is now gone last grew."""
        found, latest = {}, 0
        for file in self._files(agent, session, role):
            found[file.id], latest = latest, latest if file.history.present else max(latest, file.grown)
        return found


def _family(file: File) -> tuple[str, str | None, Role]:
    return file.history.location.agent, file.session, file.place.role


def _leaf(file: File) -> str:
    return posixpath.basename(file.path)


def _first(lines: Lines) -> bytes | None:
    return next((line for line in lines() if not isinstance(line, framing.Unparsed) and line.strip()), None)
