"""Clears the bytes of a SQLite file that SQLite never reads, in place, so that it needs no room on the disk.

The layout is that of https://www.sqlite.org/fileformat2.html. No byte with a meaning changes, so neither a reader nor
a crash can meet half of the work. The caller is the only writer, has moved every commit out of the WAL, and has had
SQLite check the file: a damaged one could call unused what holds evidence.
"""

import ctypes
import os
import struct
from collections.abc import Callable, Iterable, Iterator

from sentinel.model.files import merged_ranges

_INTERIOR, _TABLE_INTERIOR, _TABLE_LEAF = (2, 5), 5, 13
_PUNCH_HOLE = 0x03  # FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE
_Span = tuple[int, int]  # its start and its end, in a page


class Pages:
    def __init__(self, descriptor: int, alive: Callable[[], None]) -> None:
        header = os.pread(descriptor, 100, 0)
        size, reserved = struct.unpack_from(">H2xB", header, 16)
        self._descriptor, self._alive = descriptor, alive
        self._size = 1 << 16 if size == 1 else size
        self._usable = self._size - reserved  # some builds of SQLite keep the end of each page for themselves
        self._count, self._first_trunk, self._free = struct.unpack_from(">III", header, 28)
        self._seen: set[int] = set()

    def release_free(self) -> None:
        """Give the free pages back to the file system. They then read as zeros."""
        trunks: dict[int, int] = {}  # the pages that list the others, and where each one's list ends
        leaves: list[int] = []
        trunk = self._first_trunk
        while trunk:
            self._claim(trunk)
            following, count = struct.unpack_from(">II", page := self._page(trunk))
            leaves += struct.unpack_from(f">{count}I", page, 8)
            trunks[trunk], trunk = 8 + 4 * count, following
        for leaf in leaves:
            self._claim(leaf)
        if len(trunks) + len(leaves) != self._free:
            raise ValueError("the list of free pages has the wrong length")
        for trunk, end in trunks.items():
            self._clear(trunk, self._page(trunk), [(end, self._usable)])
        for first, count in merged_ranges((leaf, 1) for leaf in leaves):
            if not _punch(self._descriptor, (first - 1) * self._size, count * self._size):
                for number in range(first, first + count):
                    self._alive()
                    self._clear(number, self._page(number), [(0, self._usable)])

    def clear_unused(self, roots: Iterable[int]) -> None:
        """Zeroes the space between the cells of these b-trees, and after the end of each overflowing cell."""
        waiting = list(roots)
        while waiting:
            page = self._read(number := waiting.pop())
            kind, block, count, content = struct.unpack_from(">BHHH", page)
            header = 12 if kind in _INTERIOR else 8
            cells = struct.unpack_from(f">{count}H", page, header)
            self._clear(number, page, [(header + 2 * count, content or 1 << 16), *_free_blocks(page, block)])
            if kind in _INTERIOR:
                waiting += [struct.unpack_from(">I", page, at)[0] for at in (8, *cells)]
            if kind != _TABLE_INTERIOR:
                for cell in (each + header - 8 for each in cells):  # past the number of a child page
                    if page[cell] >= 0x80:  # or its length fits a byte, and it fits the page
                        self._clear_overflow(page, cell, has_rowid=kind == _TABLE_LEAF)

    def _clear_overflow(self, page: bytes, cell: int, *, has_rowid: bool) -> None:
        length, at = _varint(page, cell)
        most = self._usable - 35 if has_rowid else (self._usable - 12) * 64 // 255 - 23
        least, each = (self._usable - 12) * 32 // 255 - 23, self._usable - 4
        if length <= most:
            return
        local = least + (length - least) % each
        local = local if local <= most else least
        at, left = (_varint(page, at)[1] if has_rowid else at) + local, length - local
        while left > 0:
            (number,) = struct.unpack_from(">I", page, at)
            page, at = self._read(number), 0
            if left < each:
                self._clear(number, page, [(4 + left, self._usable)])
            left -= each

    def _read(self, number: int) -> bytes:
        self._claim(number)
        return self._page(number)

    def _claim(self, number: int) -> None:
        """Marks a page as used. Raises ValueError if it is used twice, is the header page or lies outside the file."""
        if number in self._seen or not 2 <= number <= self._count:
            raise ValueError(f"page {number} is out of place")
        self._seen.add(number)
        if len(self._seen) % 1024 == 0:
            self._alive()

    def _page(self, number: int) -> bytes:
        return os.pread(self._descriptor, self._usable, (number - 1) * self._size)

    def _clear(self, number: int, page: bytes, spans: Iterable[_Span]) -> None:
        for start, end in spans:
            if (stale := page[start:end]) != (zeros := bytes(len(stale))):
                os.pwrite(self._descriptor, zeros, (number - 1) * self._size + start)


def _free_blocks(page: bytes, block: int) -> Iterator[_Span]:
    while block:
        following, length = struct.unpack_from(">HH", page, block)
        yield block + 4, block + length
        block = following if following > block else 0


def _varint(page: bytes, at: int) -> tuple[int, int]:
    """Returns the varint's value, and the offset after it."""
    value = 0
    for place in range(at, at + 8):
        value = value << 7 | page[place] & 0x7F
        if page[place] < 0x80:
            return value, place + 1
    return value << 8 | page[at + 8], at + 9


def _punch(descriptor: int, offset: int, length: int) -> bool:
    """Punches a hole in the file. Returns False where the system or the file system cannot."""
    fallocate = getattr(ctypes.CDLL(None), "fallocate64", None)
    return bool(fallocate and fallocate(descriptor, _PUNCH_HOLE, ctypes.c_int64(offset), ctypes.c_int64(length)) == 0)
