"""Reads a file whose name an agent may have chosen.

The daemon may be able to read more than the watched user can. So the type and the owner are checked on the open
descriptor, where no race can swap them. The mirror has stricter rules of its own for what it seals.
"""

import errno
import os
import stat


def open_owned(path: str, owner: int, flags: int = 0) -> int:
    """The descriptor of a regular file of that user's. Raises OSError."""
    if stat.S_ISREG(os.stat(path).st_mode):  # looked at first, because merely opening a device can have effects
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY | flags)
        status = os.fstat(descriptor)
        if stat.S_ISREG(status.st_mode) and status.st_uid == owner:
            return descriptor
        os.close(descriptor)
    raise PermissionError(errno.EACCES, "it is not a regular file of the watched user's")


def read_owned(path: str, owner: int, limit: int) -> bytes:
    """The start of such a file, and nothing of any other."""
    try:
        with open(open_owned(path, owner), "rb") as file:
            return file.read(limit)
    except (OSError, ValueError):
        return b""  # there is no such file of theirs, or no such name can be
