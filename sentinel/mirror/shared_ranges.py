"""Finds which bytes of a new generation an earlier one holds, so that a rewritten file costs only what is new."""

import re
from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import pairwise

from sentinel.model.entries import MAX_BODY

_MIN_COPY = 256  # a shorter range costs more to name than to store
_MAX_PIECES = 100_000  # bounds memory; bytes past them are simply stored again
_LONG_LINE = 4 << 10
_AROUND_AN_OBJECT = re.compile(rb'\},\{"|\[\{"|\}\]')  # in an array


def pieces(chunk: bytes) -> Iterator[bytes]:
    """Splits a chunk at places that its content decides, so that an insertion does not shift every later cut."""
    for line in chunk.splitlines(keepends=True):
        if len(line) < _LONG_LINE:
            yield line
        else:
            cuts = [0, *(match.start() for match in _AROUND_AN_OBJECT.finditer(line, 1)), len(line)]
            yield from (line[start:end] for start, end in pairwise(cuts))


class Donor:
    """The pieces of one generation, by their hashes."""

    def __init__(self, generation: int, start: int) -> None:
        self.generation = generation
        self._end = start
        self._held = b""
        self._first: dict[bytes, int] = {}
        self._at: dict[int, bytes] = {}

    @property
    def full(self) -> bool:
        return len(self._at) >= _MAX_PIECES

    def learn(self, chunk: bytes) -> None:
        """Take the generation's next bytes. An empty chunk is its end."""
        found = list(pieces(self._held + chunk))
        self._held = found.pop() if chunk and len(found[-1]) < MAX_BODY else b""
        for piece in found[: _MAX_PIECES - len(self._at)]:
            digest = _digest(piece)
            self._at[self._end] = digest
            self._first.setdefault(digest, self._end)
            self._end += len(piece)

    def pass_over(self, length: int) -> None:
        """Skips a sparse hole of that length in the generation."""
        self.learn(b"")
        self._end += length

    def plan(self, chunk: bytes) -> list[bytes | tuple[int, int]]:
        """The chunk as new bytes, and as (offset, length) ranges of the donor."""
        steps: list[bytes | tuple[int, int]] = []
        unsaid = 0
        for position, offset, length in self._runs(pieces(chunk)):
            if length >= _MIN_COPY:
                steps += [chunk[unsaid:position], (offset, length)]
                unsaid = position + length
        return [step for step in (*steps, chunk[unsaid:]) if step]

    def _runs(self, found: Iterable[bytes]) -> Iterator[tuple[int, int, int]]:
        position = start = offset = length = 0
        for piece in found:
            digest = _digest(piece)
            if length and self._at.get(offset + length) == digest:
                length += len(piece)
            else:
                yield start, offset, length
                known = self._first.get(digest)
                start, offset, length = position, known or 0, 0 if known is None else len(piece)
            position += len(piece)
        yield start, offset, length


def _digest(piece: bytes) -> bytes:
    return sha256(piece).digest()[:20]


def first_difference(one: bytes, other: bytes) -> int:
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return low
