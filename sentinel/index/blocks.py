"""Cuts a long file of lines into blocks, so that it can be compared and searched with few of its records parsed.

A line's own bytes decide whether a block begins with it. So two versions have the same blocks, except near a change.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from hashlib import sha256
from itertools import groupby, pairwise
from operator import attrgetter
from typing import NamedTuple
from zlib import crc32

from sentinel.model.files import Gap, Hole, Range

_LINES = 64  # in a block, on average
_LONGEST_LINE = 16 << 20
_START = b'{"'  # which no reader takes for the mark of another encoding


class Block(NamedTuple):
    digest: bytes
    start: int
    end: int
    line: int  # how many lines come before the block
    lines: int
    records: int  # lines that are not blank


class Placed(NamedTuple):
    """A block, and the stretch of the stream that makes it one."""

    start: int
    end: int
    block: Block


class Cursor:
    """Reads blocks of a file. Reading the next block in order needs no new look-up or decompression."""

    def __init__(self, chunks_from: Callable[[int], Iterator[bytes]]) -> None:
        self._chunks_from = chunks_from
        self._chunks: Iterator[bytes] = iter(())
        self._start, self._held = -1, b""

    def read(self, block: Block) -> bytes:
        if not self._start <= block.start <= self._start + len(self._held):
            self._chunks, self._start, self._held = self._chunks_from(block.start), block.start, b""
        if (missing := block.end - self._start - len(self._held)) > 0:
            pieces = [self._held[block.start - self._start :]]
            while missing > 0:
                pieces.append(next(self._chunks))
                missing -= len(pieces[-1])
            self._start, self._held = block.start, b"".join(pieces)
        return self._held[block.start - self._start : block.end - self._start]


def cut(chunks: Iterable[bytes]) -> list[Block] | None:
    """The blocks of a file. None unless the file is plain lines of JSON, with no hole."""
    blocks: list[Block] = []
    digest, start, end, first, line, records = sha256(), 0, 0, 0, 0, 0
    tail = b""
    for chunk in chunks:
        data = tail + chunk
        if isinstance(chunk, Hole | Gap) or len(tail) > _LONGEST_LINE or not (end or data.startswith(_START)):
            return None
        *lines, tail = data.split(b"\n")
        edges = [at for at, each in enumerate(lines) if not crc32(each) % _LINES and each.startswith(_START)]
        left = memoryview(data)
        for number, (low, high) in enumerate(pairwise([0, *edges, len(lines)])):
            if number and records:
                blocks.append(Block(digest.digest(), start, end, first, line - first, records))
                digest, start, first, records = sha256(), end, line, 0
            own = lines[low:high]
            size = sum(map(len, own)) + len(own)
            digest.update(left[:size])
            left, end, line = left[size:], end + size, line + len(own)
            records += sum(map(bool, map(bytes.strip, own)))
    digest.update(tail)
    if records := records + bool(tail.strip()):
        blocks.append(Block(digest.digest(), start, end + len(tail), first, line - first + bool(tail), records))
    return blocks


def cut_like(
    read: Callable[[int, int | None], Iterable[bytes]], ranges: Sequence[Range], earlier: Sequence[Placed]
) -> list[Block] | None:
    """Does what `cut` does for the file made of those `ranges` of a stream, but reads no block that is in `earlier`."""
    blocks: list[Block] = []
    position = line = 0
    for start, known in [*_found_again(ranges, earlier), (None, None)]:
        if start is None or start > position:
            if (fresh := cut(read(position, start))) is None:
                return None
            blocks += (_moved(each, position + each.start, line + each.line) for each in fresh)
            position, line = (blocks[-1].end, blocks[-1].line + blocks[-1].lines) if fresh else (position, line)
        if known and start == position:
            blocks.append(_moved(known, position, line))
            position, line = blocks[-1].end, line + known.lines
    return blocks


def placed(ranges: Sequence[Range], blocks: Sequence[Block]) -> list[Placed]:
    """The blocks that any other version has too, if it holds the same stretch of the stream.

    That stretch runs from the line end before the block through the next block, since those decide where it is cut.
    """
    found, position = [], 0
    for offset, length in ranges:
        low = bisect_right(blocks, position, key=attrgetter("start"))
        high = bisect_right(blocks, position + length, key=attrgetter("end"))
        shift, position = offset - position, position + length
        if offset >= 0:
            found += [
                Placed(each.start + shift - 1, after.end + shift, each) for each, after in pairwise(blocks[low:high])
            ]
    return sorted(found)


def _found_again(ranges: Sequence[Range], earlier: Sequence[Placed]) -> Iterator[tuple[int, Block]]:
    position = 0
    for offset, length in ranges:
        low, high = (bisect_left(earlier, edge, key=attrgetter("start")) for edge in (offset, offset + length))
        inside = (each for each in earlier[low:high] if offset >= 0 and each.end <= offset + length)
        yield from ((position + each.start + 1 - offset, each.block) for each in inside)
        position += length


def _moved(block: Block, start: int, line: int) -> Block:
    return Block(block.digest, start, start + block.end - block.start, line, block.lines, block.records)


def whole_candidates(versions: Sequence[Sequence[Block]]) -> tuple[set[bytes], list[Block]]:
    """The blocks of the longest version that need not be compared record by record.

    Returns the digests of those that every version has, and then the blocks that only some versions have. The blocks at
    the edges of a change are left out. So is a run that other records could replace one by one.
    """
    longest, counts = max(versions, key=len), [Counter(block.digest for block in each) for each in versions]
    shared: set[bytes] = set()
    others: list[Block] = []
    rivals = sum(block.records for block in {block.digest: block for _, block in not_in_longest(versions)}.values())
    for held, group in groupby(longest, key=lambda block: {*enumerate(each[block.digest] for each in counts)}):
        inner, times = list(group)[1:-1], {count for _, count in held}
        if times == {1}:
            shared.update(block.digest for block in inner)
        elif times == {0, 1} and sum(block.records for block in inner) > rivals:
            others += inner
    return shared, others


def not_in_longest(versions: Sequence[Sequence[Block]]) -> Iterator[tuple[int, Block]]:
    """The blocks that the longest version lacks, each with the place of its version."""
    known = {block.digest for block in max(versions, key=len)}
    return ((place, block) for place, each in enumerate(versions) for block in each if block.digest not in known)


def finder(texts: Collection[bytes]) -> Callable[[bytes], object]:
    """A function that tells whether some bytes hold any of these texts."""
    import re2  # few commands need it

    options = re2.Options()
    options.encoding, options.max_mem = re2.Options.Encoding.LATIN1, 64 << 20
    return re2.compile(b"|".join(map(re2.escape, texts)), options).search if texts else lambda _: None
