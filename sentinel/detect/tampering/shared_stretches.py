"""Blanks the long stretches that two versions of a huge file share, so that comparing them takes little memory."""

from collections.abc import Callable, Iterator
from functools import partial
from hashlib import sha256

from sentinel.agents.framing import Record, Unparsed

Lines = Callable[[], Iterator[Record]]
_BLOCK = 1024  # records, on average. Their content says where a block ends, so an edit shifts no later block.
_MARGIN = 2000  # records that stay at either end of a stretch, so that a changed result still has its call


def without_shared(before: Lines, after: Lines) -> tuple[Lines, Lines, int]:
    """Both versions with their line numbers as they were, and how many records were blanked in each."""
    places = {digest: (start, end) for digest, start, end in _blocks(after)}
    stretches: list[list[int]] = []  # where each begins and ends in the old version, and in the new
    for digest, start, end in _blocks(before):
        if place := places.pop(digest, None):
            if stretches and (stretches[-1][1], stretches[-1][3]) == (start, place[0]):
                stretches[-1][1], stretches[-1][3] = end, place[1]
            else:
                stretches.append([start, end, *place])
    old, new = ([range(each[n] + _MARGIN, each[n + 1] - _MARGIN) for each in stretches] for n in (0, 2))
    return partial(_blanked, before, old), partial(_blanked, after, new), sum(map(len, old))


def _blocks(lines: Lines) -> Iterator[tuple[bytes, int, int]]:
    block, start = sha256(), 0
    for end, record in enumerate(lines(), 1):
        digest = sha256(record.encode() + record.digest if isinstance(record, Unparsed) else record).digest()
        block.update(digest)
        if int.from_bytes(digest[:4]) % _BLOCK == 0:
            yield block.digest(), start, end
            block, start = sha256(), end


def _blanked(lines: Lines, stretches: list[range]) -> Iterator[Record]:
    left = sorted(filter(None, stretches), key=lambda each: -each.start)
    for place, record in enumerate(lines()):
        if left and place >= left[-1].stop:
            left.pop()
        yield b"" if left and place in left[-1] else record
