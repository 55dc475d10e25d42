"""One stream of lines from many files, across rotation, compression and truncation.

A log is known by its first record and not by its name or inode. So when it turns up again renamed, copied or
compressed, reading goes on where it stopped.
"""

from collections import deque
from collections.abc import Sequence
from pathlib import Path

from sentinel.host.audit.lines import READ_ERRORS, LogFile, Mark, Replaced
from sentinel.host.audit.listing import Listed, Listing, Version, unreadable

_MAX_MARKS = 256


class LogFiles:
    def __init__(self, paths: Sequence[Path]) -> None:
        self._listing = Listing(paths)
        self._queue: deque[Listed] = deque()
        self._file: LogFile | None = None
        self._title: bytes | None = None
        self._marks: dict[bytes, Mark] = {}
        self._finished: set[Version] = set()
        self._failures: dict[tuple[int, int], str] = {}
        self._unopened: set[Listed] = set()
        self._absences: list[str] = []

    @property
    def folders(self) -> list[Path]:
        return self._listing.folders

    @property
    def problems(self) -> list[str]:
        return [*self._absences, *self._failures.values()]

    def read(self) -> bytes | None:
        """Returns the next whole lines, which may be empty, or None when every file is read to its end."""
        if not self._queue:
            if (lines := self._read_current()) is not None:
                return lines
            self._refill()
        # The current file is read once more after its successor has been seen, so that its last lines are not lost.
        if (lines := self._read_current()) is not None:
            return lines
        if self._queue:
            self._open(self._queue.popleft())
            return b""
        self._unopened.clear()  # a change of permissions changes no version, so these are tried again next time
        return None

    def close(self) -> None:
        if self._file is None:
            return
        if self._title:
            self._marks.pop(self._title, None)
            self._marks[self._title] = self._file.mark
            if len(self._marks) > _MAX_MARKS:
                del self._marks[next(iter(self._marks))]
        self._file.close()
        self._file = None

    def _read_current(self) -> bytes | None:
        file = self._file
        if file is None:
            return None
        version = None
        try:
            version = Version.of(file.status())
            lines = file.read()
            if lines and self._title is None:  # only now is the first line sure to be whole
                self._title = file.title()
        except Replaced:
            self._finished = {version for version in self._finished if version.inode != file.inode}
            self._queue.clear()
            self.close()
            return b""
        except READ_ERRORS as error:
            self._failures[file.inode] = unreadable(file.path, error)
            self.close()
            lines = None
        if lines is None and version:
            self._finished.add(version)
        return lines

    def _refill(self) -> None:
        files, self._absences = self._listing.files()
        self._finished &= {file.version for file in files}
        inodes = {file.version.inode for file in files}
        self._failures = {inode: failure for inode, failure in self._failures.items() if inode in inodes}
        current = self._file.inode if self._file else None
        self._queue.extend(
            file
            for file in files
            if file.version.inode != current and file.version not in self._finished and file not in self._unopened
        )

    def _open(self, listed: Listed) -> None:
        if listed.version in self._finished:
            return
        file = None
        try:
            file = LogFile(listed.path)
            if file.inode != listed.version.inode:
                raise FileNotFoundError
            title = file.title()
            self._failures.pop(file.inode, None)
            if not title and not listed.version.size:  # its writer may not have left the old file yet
                self._finished.add(listed.version)
                return
            self.close()
            file.resume(self._marks.get(title, Mark()))
            self._file, self._title, file = file, title if file.packed or file.mark.offset else None, None
        except FileNotFoundError:  # rotated since it was listed, so the rest of the queue is out of date too
            self._queue.clear()
            self._unopened.add(listed)
        except READ_ERRORS as error:
            self._failures[listed.version.inode] = unreadable(listed.path, error)
            self._unopened.add(listed)
        finally:
            if file:
                file.close()
