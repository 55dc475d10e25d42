"""Masks the excluded projects' lines in the files that all projects share, such as prompt histories."""

import io
from collections.abc import Iterator
from functools import cache

from sentinel.agents.fields import try_object
from sentinel.agents.projects import SharedLine
from sentinel.agents.reading import objects_in
from sentinel.agents.registry import agent_named
from sentinel.model import clock, masks
from sentinel.model.clock import MINUTE, SECOND
from sentinel.model.runs import Base
from sentinel.model.text import path_of
from sentinel.scope.excluded_projects import Belongs, Exclusions

_TRANSCRIPT_TIME = MINUTE  # from a prompt's own time, for its session's transcript to appear
_LEAST_WAIT = 10 * SECOND  # from when a running daemon first saw it


class SharedFile:
    def __init__(self, exclusions: Exclusions, base: Base) -> None:
        self.live = False
        self.due: int | None = None  # when a line's wait for its transcript ends
        self.unplaced = 0  # lines whose project is not known
        self._exclusions, self._base, self._agent = exclusions, base, agent_named(base.agent)
        self._excluded: set[int] = set()  # the lines' hashes, which saves reading them again at each append
        self._first_seen: dict[str, int] = {}  # of the sessions whose transcript was looked for

    def mask(self, actual: bytes, sealed: bytes) -> Iterator[bytes]:
        """Yields the file with excluded lines masked. Sealed lines stay, or a new exclusion would look like a loss."""
        kept = {line.rstrip(b"\r\n") for line in io.BytesIO(sealed)}
        holds, look = cache(self._exclusions.excludes_start), cache(self._exclusions.look_for_sessions)
        due, unplaced, offset, moved = None, 0, 0, False
        waiting: list[bytes] = []  # at the file's end they are left off, so that they can be appended later
        for whole in io.BytesIO(actual):
            line = whole.rstrip(b"\r\n")
            end, old = whole[len(line) :], sealed[offset : offset + len(line)]
            is_new, offset = offset >= len(sealed), offset + len(whole)
            moved = moved or (line in kept and line != old)
            if hash(line) in self._excluded:
                line = masks.EXCLUDED * len(line)
            elif line not in kept:
                if not end and not try_object(line):
                    break  # it is still being written
                owners = self._owners(line)
                for owner in owners:
                    if owner.session and owner.session not in self._first_seen:
                        self._first_seen[owner.session] = clock.now()
                        if self._of_session(owner) is Belongs.UNKNOWN:
                            look(self._base)
                blank = masks.EXCLUDED * len(line)
                unknown = next((o for o in owners if not o.folder and self._of_session(o) is Belongs.UNKNOWN), None)
                if any(self._of_session(o) is Belongs.EXCLUDED or holds(path_of(o.folder or "")) for o in owners):
                    bare = _bare(owners[0], line)
                    if bare not in kept:
                        self._excluded.add(hash(line))
                    line = bare if bare in kept else blank
                elif unknown and (old == blank or (moved and blank in kept)):
                    line = blank  # its transcript is gone, and was an excluded project's
                elif unknown:
                    unplaced += 1
                    line, deadline = _bare(unknown, line), self._deadline(unknown)
                    if deadline and not (unknown.bare and line in kept):
                        due, line = min(due or deadline, deadline), masks.UNKNOWN * len(line)
                        if is_new:
                            waiting.append(line + end)
                            continue
            yield from waiting
            waiting.clear()
            yield line + end
        self.due, self.unplaced = due, unplaced

    def _owners(self, line: bytes) -> list[SharedLine]:
        """Returns the session or folder of each record on the line. A crash can leave several on one line."""
        return [owner for owner in map(self._agent.shared_line, objects_in(line)) if owner.session or owner.folder]

    def _of_session(self, owner: SharedLine) -> Belongs:
        return self._exclusions.of_session(self._agent.name, owner.session or "")

    def _deadline(self, owner: SharedLine) -> int | None:
        """Returns when to stop waiting for the line's transcript, or None if that time has come."""
        now, seen = clock.now(), self._first_seen[owner.session or ""]
        deadline = max(min(owner.time or 0, seen) + _TRANSCRIPT_TIME, seen + _LEAST_WAIT if self.live else 0)
        return deadline if now < deadline and (owner.time or 0) < now + _TRANSCRIPT_TIME else None


def _bare(owner: SharedLine, line: bytes) -> bytes:
    """Returns the line without its text, padded to its length, so that it still shows a transcript to be missing."""
    return (owner.bare if len(owner.bare) < len(line) else b"").ljust(len(line), masks.UNKNOWN)
