"""Reads one log file, plain or gzipped, in bounded pieces that end on a whole line."""

import gzip
import os
import stat
import zlib
from pathlib import Path
from typing import NamedTuple

LONGEST_LINE = 1 << 16  # the kernel's longest record has 8,970 bytes
PIECE = 1 << 17
READ_ERRORS = (OSError, EOFError, zlib.error)

_GZIP_MAGIC = b"\x1f\x8b"
_TAIL = 4096
_TITLE = 256


class Mark(NamedTuple):
    """How far a log has been read, and the bytes just before that point, by which a copy is recognised."""

    offset: int = 0
    tail: bytes = b""
    torn: bytes = b""
    inode: tuple[int, int] | None = None


class Replaced(Exception):
    """The bytes that were read are no longer in the file."""


class LogFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        if not stat.S_ISREG(path.stat().st_mode):  # merely opening a device can act on it
            raise OSError("not a regular file")
        self._file = os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb")
        try:
            status = self.status()
            if not stat.S_ISREG(status.st_mode):
                raise OSError("not a regular file")
            self.packed = os.pread(self._file.fileno(), 2, 0) == _GZIP_MAGIC
        except OSError:
            self._file.close()
            raise
        self.inode = (status.st_dev, status.st_ino)
        self.mark = Mark()
        self._unpacked = gzip.GzipFile(fileobj=self._file) if self.packed else None
        self._passed = b""

    def status(self) -> os.stat_result:
        return os.fstat(self._file.fileno())

    def close(self) -> None:
        self._file.close()

    def opening(self) -> bytes:
        if self._unpacked is None:
            return os.pread(self._file.fileno(), LONGEST_LINE, 0)
        opening = b""
        try:
            while len(opening) < LONGEST_LINE and (more := self._unpacked.read1(LONGEST_LINE)):
                opening += more
        except READ_ERRORS:
            if not opening:  # otherwise reading meets the damage again, after the lines that come before it
                raise
        self._unpacked.seek(0)
        return opening

    def title(self) -> bytes:
        """The first record, which stays the same when a log is renamed, copied or compressed."""
        return self.opening()[:_TITLE].partition(b"\n")[0]

    def resume(self, mark: Mark) -> None:
        """Go on where this log, or a copy of it, was left. If it has other bytes there, start from the top."""
        if self._unpacked is None:
            there = os.pread(self._file.fileno(), len(mark.tail), mark.offset - len(mark.tail))
            if there == mark.tail:
                mark = mark._replace(inode=self.inode)
            elif len(there) == len(mark.tail) or mark.inode == self.inode:  # a shorter copy has nothing new
                return
        self.mark = mark

    def read(self) -> bytes | None:
        """Returns the next whole lines, which may be empty, or None at the end of the file."""
        offset, tail, torn, inode = self.mark
        if self._unpacked is None:
            # One read checks the old bytes and gets the new, so that no truncation can fall between the two.
            piece = os.pread(self._file.fileno(), len(tail) + PIECE, offset - len(tail))
            if len(piece) < len(tail) and inode != self.inode:
                return None
            if not piece.startswith(tail):
                raise Replaced
            piece = piece[len(tail) :]
        elif self._unpacked.tell() < offset:
            return self._skip(self._unpacked)
        else:
            piece = self._unpacked.read1(PIECE)
        if not piece:
            return None
        lines, _, torn = (torn + piece).rpartition(b"\n")
        tail = (tail + piece[-_TAIL:])[-_TAIL:]
        self.mark = Mark(offset + len(piece), tail, torn[: LONGEST_LINE + 2], self.inode)
        return lines.replace(b"\r\n", b"\n").removesuffix(b"\r") if b"\r" in lines else lines

    def _skip(self, unpacked: gzip.GzipFile) -> bytes | None:
        piece = unpacked.read1(min(4 * PIECE, self.mark.offset - unpacked.tell()))
        self._passed = (self._passed + piece[-_TAIL:])[-_TAIL:]
        if unpacked.tell() == self.mark.offset and self._passed != self.mark.tail:
            unpacked.seek(0)
            self.mark = Mark()
        return b"" if piece else None
