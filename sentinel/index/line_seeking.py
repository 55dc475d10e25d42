"""Reads a long transcript from a given line on, counting the earlier lines without parsing them."""

import sqlite3
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from sentinel.index.history import Held, Thread
from sentinel.model.files import StreamBytes

_BLOCK = 256 << 10


class Seeker:
    """Finds lines, counted from 0. The index knows how many there are, so the search starts from the nearer end."""

    def __init__(self, thread: Thread, source: StreamBytes, offset: int, line: int) -> None:
        """`line` and `offset` give a known position: that line begins at that byte."""
        self._thread, self._offset, self._line = thread, offset, line
        self._read = partial(thread.versions[0].file.history.read, source, 1)
        tail = [(chunk.count(b"\n"), chunk.endswith(b"\n")) for chunk in self._read(offset)]
        self.lines = line + sum(count for count, _ in tail) + (1 if tail and not tail[-1][1] else 0)

    @classmethod
    def of(cls, db: sqlite3.Connection, source: StreamBytes, thread: Thread) -> "Seeker | None":
        """Returns a seeker, or None unless the transcript is plain lines and only grew until it was perhaps deleted."""
        first, *later = thread.versions
        is_plain = thread.is_transcript and not (thread.holed or first.file.place.document)
        if not is_plain or not first.chunks or any(each.chunks for each in later):
            return None
        known = db.execute(
            "SELECT parsed, line FROM generations WHERE file = ? AND number = 1", (first.file.id,)
        ).fetchone()
        return cls(thread, source, *known) if known and all(known) and next(first.chunks(), b"")[:2] == b'{"' else None

    def line_with(self, text: bytes) -> int | None:
        lines, carried = 0, b""
        for chunk in self._read(0):
            if (at := (carried + chunk).find(text)) >= 0:
                return lines + chunk.count(b"\n", 0, max(at - len(carried), 0))
            lines, carried = lines + chunk.count(b"\n"), (carried + chunk)[-len(text) :]
        return None

    def history(self, line: int) -> Iterator[tuple[int, Held]]:
        """The records from that line on, each with its line."""
        first, *later = self._thread.versions
        rest = replace(first, chunks=partial(self._read, self._start_of(line)))
        for held in replace(self._thread, versions=(rest, *later)).history():
            yield line + held.line - 1, replace(held, line=line + held.line)

    def _start_of(self, wanted: int) -> int:
        offset, line = (0, 0) if wanted <= self._line // 2 else (self._offset, self._line)
        while offset and line >= wanted:
            start = max(offset - _BLOCK, 0)
            offset, line = start, line - sum(chunk.count(b"\n") for chunk in self._read(start, offset))
        for chunk in self._read(offset):
            if line + (count := chunk.count(b"\n")) >= wanted:
                return offset + len(chunk) - len(chunk.split(b"\n", wanted - line)[-1])
            offset, line = offset + len(chunk), line + count
        return offset
