"""Replaces a file whole or not at all, notices a change of one, and reads one whose name an agent may have chosen."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

Stamp = tuple[int, int, int]  # the inode, the size and the ctime


def write_durably(path: Path, content: bytes, mode: int, group: int = -1) -> None:
    with replacing(path) as file:
        if group >= 0:
            os.fchown(file.fileno(), -1, group)
        os.fchmod(file.fileno(), mode)
        file.write(content)


@contextmanager
def replacing(path: Path, staging: Path | None = None) -> Iterator[IO[bytes]]:
    """A private file that takes the path's place unless the block fails. `staging` must be on the same file system."""
    import tempfile  # slow to import, and `status` does without it

    # The mirror may be watching this folder, and passes over names that end so.
    descriptor, temporary = tempfile.mkstemp(".tmp", ".sentinel-", staging or path.parent)
    try:
        with open(descriptor, "w+b") as file:
            yield file
            sync(file)
        os.replace(temporary, path)
    except BaseException:
        Path(temporary).unlink(missing_ok=True)
        raise
    try:
        sync_folder(path.parent)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EINVAL):  # a drop box, or a share that syncs no folder
            raise


def sync(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def open_owned(path: str, owner: int, flags: int = 0) -> int:
    """Opens a file whose name an agent may have chosen.

    The daemon may be able to read more than the watched user can. So the type and the owner are checked on the open
    descriptor, where no race can swap them. The mirror has stricter rules of its own for what it seals.

    Returns the descriptor if it is a regular file of that user's, and raises OSError otherwise.
    """
    if stat.S_ISREG(os.stat(path).st_mode):  # looked at first, because merely opening a device can have effects
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY | flags)
        status = os.fstat(descriptor)
        if stat.S_ISREG(status.st_mode) and status.st_uid == owner:
            return descriptor
        os.close(descriptor)
    raise PermissionError(errno.EACCES, "it is not a regular file of the watched user's")


def read_owned(path: str, owner: int, limit: int) -> bytes:
    """Returns the first `limit` bytes of a regular file that `owner` owns, and no bytes for any other path."""
    try:
        with open(open_owned(path, owner), "rb") as file:
            return file.read(limit)
    except (OSError, ValueError):
        return b""  # there is no such file of theirs, or no such name can be


def stamp_of(path: str | Path) -> Stamp | None:
    """Returns a value that changes whenever the file or folder does, or None if there is none."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
