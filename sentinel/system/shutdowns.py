"""Asks the system's login records how a boot ended. Only root can write them, so a shell cannot feign a power cut."""

import os
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from sentinel.model.clock import SECOND

WTMP = Path("/var/log/wtmp")
DATABASES = (Path("/var/log/wtmp.db"), Path("/var/lib/wtmpdb/wtmp.db"))  # wtmpdb's, in Debian 13 and in openSUSE
# The type, user and seconds of a `struct utmp`. See utmp(5): only x86-64 keeps the 32-bit layout.
_RECORD = struct.Struct("=h42x32s268xq48x" if os.uname().machine == "aarch64" else "=h42x32s264xI40x")
_RUN_LEVEL, _BOOT = 1, 2
_LAST_BOOT = "SELECT Logout > ?1 FROM wtmp WHERE Type = 1 AND Login <= ?1 ORDER BY Login DESC LIMIT 1"


def was_shut_down(running: int) -> bool:
    """Whether the boot that was `running` at that time is on record as having ended in a shutdown."""
    for kind, user, seconds in _records():
        if kind == _BOOT and seconds * SECOND > running:
            return False
        if kind == _RUN_LEVEL and user.startswith(b"shutdown\0") and (seconds + 1) * SECOND > running:
            return True
    for path in DATABASES:
        # A system that has no such file, or hides it, says nothing.
        with suppress(sqlite3.Error), closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
            return list(database.execute(_LAST_BOOT, (running,))) == [(1,)]
    return False


def _records() -> Iterator[tuple[int, bytes, int]]:
    for path in (f"{WTMP}.1", WTMP):
        with suppress(OSError), open(path, "rb") as file:  # as above
            while len(record := file.read(_RECORD.size)) == _RECORD.size:
                yield _RECORD.unpack(record)
