"""The one way in which a file is replaced: whole or not at all."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


def write_durably(path: Path, content: bytes, mode: int, group: int = -1) -> None:
    with replacing(path) as file:
        if group >= 0:
            os.fchown(file.fileno(), -1, group)
        os.fchmod(file.fileno(), mode)
        file.write(content)


@contextmanager
def replacing(path: Path, staging: Path | None = None) -> Iterator[IO[bytes]]:
    """A private file that takes the path's place unless the block fails. `staging` must be on the same file system."""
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
