"""The pages of a database as of its last commit: those of the file, overlaid by its WAL or its rollback journal.

No lock is taken, so any read may be torn. `Pages.is_steady` says afterwards whether one could have been.
"""

import os
import struct
from collections.abc import Callable, Generator, Iterator

from sentinel.mirror.opening import fingerprint_of

WAL, JOURNAL = "-wal", "-journal"
_MAGIC = b"SQLite format 3\0"
_WAL_ORDERS = {b"\x37\x7f\x06\x82": "<", b"\x37\x7f\x06\x83": ">"}
_JOURNAL_MAGIC = bytes.fromhex("d9d505f920a163d7")
_PAGE_SIZES = [1 << power for power in range(9, 17)]
_ENCODINGS = {2: "utf-16-le", 3: "utf-16-be"}
_HEADER, _WAL_HEADER, _FRAME_HEADER = 100, 32, 24
_MAX_PAGES = 1 << 24  # 64 GiB of the usual size. Each costs the map 15 bytes, even in a sparse file


class Damaged(Exception):
    """These bytes are not what SQLite writes."""


class Pages:
    def __init__(self, open_file: Callable[[str], int | None]) -> None:
        """`open_file` gives a checked descriptor for the database's name with a suffix, or None if there is none."""
        self.size = self.usable = self.count = 0
        self.encoding = "utf-8"
        self.layout: object = None  # it changes with VACUUM, and when another file takes the name
        self.written: set[int] = set()  # the pages that a side file has named, until the caller takes them
        self._open_file = open_file
        self._files: dict[str, int] = {}
        self._before: object = None
        self._wal_header = b""
        self._wal_end, self._sums = 0, (0, 0)  # after the last commit
        self._frames: dict[int, int] = {}  # where each page's bytes are in the WAL
        self._originals: dict[int, int] = {}  # and in the journal

    def advance(self) -> Generator[int, None, bool]:
        """Move on to the last commit. Says whether the WAL has told of every commit since the last time."""
        self.close()
        for suffix in ("", WAL, JOURNAL):
            if (descriptor := self._open_file(suffix)) is not None:
                self._files[suffix] = descriptor
        self._before = self._state()
        header = self._read("", _HEADER, 0)
        size = int.from_bytes(header[16:18])
        self.size = 1 << 16 if size == 1 else size
        if not header:
            self.count = 0  # it has just been created
            return False
        if len(header) < _HEADER or not header.startswith(_MAGIC) or self.size not in _PAGE_SIZES:
            raise Damaged("file is not a database")
        unbroken = yield from self._follow_wal()
        self.written.update(self._originals)
        self._originals = {}
        for page, offset in self._journal():
            self._originals.setdefault(page, offset)
            yield 0
        self.written.update(self._originals)
        first, status = self.read(1), os.fstat(self._files[""])
        count = status.st_size // self.size
        if first[24:28] == first[92:96] and any(first[28:32]):  # SQLite then goes by the size in the header
            count = min(count, int.from_bytes(first[28:32]))
        if count > _MAX_PAGES:
            raise Damaged(f"it has more than {_MAX_PAGES:,} pages")
        self.count = count + len(self._frames) + len(self._originals) + 1
        self.layout = status.st_ino, first[40:44]
        self.usable, self.encoding = self.size - first[20], _ENCODINGS.get(first[59], "utf-8")
        return unbroken

    @property
    def is_steady(self) -> bool:
        """Whether all reads since `advance` were of one commit. Frames that were added since then do no harm."""
        return self._before == self._state()

    @property
    def has_journal(self) -> bool:
        return bool(self._originals)

    @property
    def in_wal(self) -> list[int]:
        return list(self._frames)

    def read(self, page: int) -> bytes:
        if page in self._frames:
            return self._read(WAL, self.size, self._frames[page]).ljust(self.size, b"\0")
        if page in self._originals:
            return self._read(JOURNAL, self.size, self._originals[page]).ljust(self.size, b"\0")
        return self.read_checkpointed(page)

    def read_checkpointed(self, page: int) -> bytes:
        return self._read("", self.size, (page - 1) * self.size).ljust(self.size, b"\0")

    def close(self) -> None:
        while self._files:
            os.close(self._files.popitem()[1])

    def _read(self, suffix: str, length: int, offset: int) -> bytes:
        return os.pread(self._files[suffix], length, offset) if suffix in self._files else b""

    def _state(self) -> object:
        prints = [fingerprint_of(os.fstat(self._files[each])) for each in ("", JOURNAL) if each in self._files]
        return prints, self._read("", _HEADER, 0), self._read(WAL, _WAL_HEADER, 0)

    def _follow_wal(self) -> Generator[int, None, bool]:
        header, known = self._read(WAL, _WAL_HEADER, 0), self._wal_header
        unbroken = bool(known and self._read(WAL, 1, self._wal_end - 1))
        if header != known or not unbroken:
            if known:
                # A WAL that starts again leaves its last frames in place for a while, and counts its first salt up.
                yield from self._take_commits()
                overtaken = self._read(WAL, 8, self._wal_end + 8) == header[16:24]
                unbroken &= not overtaken and int.from_bytes(header[16:20]) == int.from_bytes(known[16:20]) + 1
            self.written.update(self._frames)
            self._frames, self._wal_header, self._wal_end = {}, b"", _WAL_HEADER
            order = _WAL_ORDERS.get(header[:4])
            if not order or len(header) < _WAL_HEADER or int.from_bytes(header[8:12]) != self.size:
                return False
            self._sums = _checksum(order, header[:24], (0, 0))
            if self._sums != struct.unpack(">II", header[24:]):
                return False
            self._wal_header = header
        yield from self._take_commits()
        return unbroken

    def _take_commits(self) -> Iterator[int]:
        """Reads new WAL frames as SQLite's recovery does: each needs a valid salt and checksum, and a later commit."""
        order, salt, stride = _WAL_ORDERS[self._wal_header[:4]], self._wal_header[16:24], _FRAME_HEADER + self.size
        offset = end = self._wal_end
        while (header := self._read(WAL, _FRAME_HEADER, offset))[8:16] == salt and any(header[:4]):
            offset += stride
            end = offset if any(header[4:8]) else end
            yield 0
        sums, pending = self._sums, {}
        for offset in range(self._wal_end, end, stride):
            frame = self._read(WAL, stride, offset)
            if len(frame) < stride:
                return
            sums = _checksum(order, frame[:8] + frame[_FRAME_HEADER:], sums)
            if sums != struct.unpack_from(">II", frame, 16):
                return
            pending[int.from_bytes(frame[:4])] = offset + _FRAME_HEADER
            if any(frame[4:8]):
                self._frames.update(pending)
                self.written.update(pending)
                self._wal_end, self._sums, pending = offset + stride, sums, {}
            yield 0

    def _journal(self) -> Iterator[tuple[int, int]]:
        """The pages that a transaction, unfinished or crashed, has begun to overwrite."""
        offset = sector = 0
        while (header := self._read(JOURNAL, 28, offset)).startswith(_JOURNAL_MAGIC) and len(header) == 28:
            records, nonce = struct.unpack_from(">II", header, 8)
            sector = sector or max(int.from_bytes(header[20:24]), 32)
            offset += sector
            for _ in range(records):
                record = self._read(JOURNAL, self.size + 8, offset)
                page, checksum = int.from_bytes(record[:4]), (nonce + sum(record[-204:4:-200])) & 0xFFFFFFFF
                if len(record) < self.size + 8 or not page or checksum != int.from_bytes(record[-4:]):
                    return
                yield page, offset + 4
                offset += len(record)
            offset += -offset % sector


def _checksum(order: str, data: bytes, sums: tuple[int, int]) -> tuple[int, int]:
    first, second = sums
    for one, other in struct.iter_unpack(order + "II", data):
        first = (first + one + second) & 0xFFFFFFFF
        second = (second + other + first) & 0xFFFFFFFF
    return first, second
