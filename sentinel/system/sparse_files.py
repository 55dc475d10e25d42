"""Reads and writes files without touching their holes, so that a sparse file costs its data and not its size."""

import errno
import os
from collections.abc import Iterable, Iterator
from typing import IO

from sentinel.model.entries import MAX_BODY
from sentinel.model.files import LEAST_GAP, Gap

_BLOCK = 4096
_NULS = bytes(LEAST_GAP)


def read(descriptor: int, offset: int, end: int) -> bytes:
    """The next bytes before `end`: a Gap, or up to 1 MiB of data. Empty at the end of the file."""
    chunk = os.pread(descriptor, min(MAX_BODY, end - offset), offset)
    if b"\0" not in chunk or (run := chunk.find(_NULS)) < 0:
        return chunk
    if not run and (length := _hole(descriptor, offset, end)) >= LEAST_GAP:
        return Gap(length)
    edge = run + (-(offset + run) % _BLOCK or (0 if run else _BLOCK))
    return chunk[:edge] if _hole(descriptor, offset + edge, end) >= LEAST_GAP else chunk


def chunks(descriptor: int, offset: int, end: int) -> Iterator[bytes]:
    while offset < end and (chunk := read(descriptor, offset, end)):
        yield chunk
        offset += len(chunk)


def leading_nuls(chunk: bytes) -> int:
    return len(chunk) if isinstance(chunk, Gap) else len(chunk) - len(chunk.lstrip(b"\0"))


def holds(descriptor: int, offset: int, chunk: bytes) -> bool:
    """Whether the file has these bytes there. It may have the NULs of a Gap as data."""
    if not isinstance(chunk, Gap):
        return os.pread(descriptor, len(chunk), offset) == chunk
    end = offset + len(chunk)
    for found in chunks(descriptor, offset, end):
        if leading_nuls(found) < len(found):
            return False
        offset += len(found)
    return offset == end


def write(file: IO[bytes], found: Iterable[bytes]) -> None:
    """Appends the chunks to the file, and leaves a hole for each Gap."""
    for chunk in found:
        if isinstance(chunk, Gap):
            file.truncate(file.seek(len(chunk), os.SEEK_CUR))
        else:
            file.write(chunk)


def _hole(descriptor: int, offset: int, end: int) -> int:
    """The length of the hole that begins there, as far as `end`."""
    position = os.lseek(descriptor, 0, os.SEEK_CUR)
    try:
        end = min(os.lseek(descriptor, offset, os.SEEK_DATA), end)
    except OSError as error:
        if error.errno != errno.ENXIO:
            return 0  # a file system that does not tell
    finally:
        os.lseek(descriptor, position, os.SEEK_SET)
    # ENXIO says that no data follows, which is also true of a file that has just been cut.
    return end - offset if end > offset and os.pread(descriptor, 1, end - 1) == b"\0" else 0
