"""Finds the files that the given paths stand for, and puts them in order, oldest first."""

import os
import re
from collections.abc import Sequence
from contextlib import closing, suppress
from heapq import merge
from pathlib import Path
from typing import NamedTuple

from sentinel.host.audit.lines import READ_ERRORS, LogFile
from sentinel.host.audit.records import first_stamp
from sentinel.model.errors import SentinelError
from sentinel.model.text import printable, to_text

_ROTATED = re.compile(r"(.+?)(?:\.(\d{1,9})|-(\d{8,10}))?(?:\.gz)?", re.DOTALL)


class Version(NamedTuple):
    inode: tuple[int, int]
    size: int
    modified: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Version":
        return cls((status.st_dev, status.st_ino), status.st_size, status.st_mtime_ns)


class Listed(NamedTuple):
    path: Path
    version: Version


class Listing:
    def __init__(self, paths: Sequence[Path]) -> None:
        """Raises SentinelError unless each path is an audit log, or a folder that holds one."""
        self._named: dict[Path, Path] = {}
        self._folders: list[Path] = []
        self._starts: dict[Version, tuple[int, int] | None] = {}
        for path in paths:
            try:
                self._admit(path)
            except READ_ERRORS as error:
                raise SentinelError(unreadable(path, error)) from None

    @property
    def folders(self) -> list[Path]:
        return sorted({*self._folders, *(path.parent for path in self._named)})

    def files(self) -> tuple[list[Listed], list[str]]:
        """The files, and what is wrong with those that should be there."""
        families: dict[tuple[Path, str], list[Listed]] = {}
        problems = []
        for folder in self.folders:
            try:
                names = sorted(os.listdir(folder), key=_age)
            except OSError as error:
                names = [path.name for path in self._named if path.parent == folder]
                if folder in self._folders:  # a file that was named needs no right to list its folder
                    problems.append(unreadable(folder, error))
            for name in names:
                if listed := self._consider(folder, name):
                    families.setdefault((folder, _stem(name)), []).append(listed)
        key = (lambda listed: self._start(listed) or (0, 0)) if len(families) > 1 else None
        files = list(merge(*families.values(), key=key))
        self._starts = {file.version: self._starts[file.version] for file in files if file.version in self._starts}
        found = {file.path for file in files}
        problems += [
            f"The audit log {shown(given)} is gone." for path, given in self._named.items() if path not in found
        ]
        problems += [
            f"The folder {shown(folder)} holds no audit log."
            for folder in self._folders
            if not problems and not any(path.parent == folder for path in found)
        ]
        return files, problems

    def _admit(self, path: Path) -> None:
        real = Path(os.path.realpath(path))
        if not real.is_dir():
            if not _is_log(path):
                raise SentinelError(
                    f"{shown(path)} is not a Linux audit log, nor eslogger's JSON. Give auditd's own file, such as"
                    " audit.log."
                )
            self._named[real] = path
            return
        self._folders.append(real)
        logs = [listed.path for name in os.listdir(real) if (listed := self._consider(real, name))]
        if not logs:
            raise SentinelError(f"The folder {shown(path)} holds no audit log.")
        for log in logs:
            if log.name == "audit.log":
                _is_log(log)  # raises if it cannot be read

    def _consider(self, folder: Path, name: str) -> Listed | None:
        path, stem = folder / name, _stem(name)
        named = path in self._named or folder / stem in self._named or folder / f"{stem}.gz" in self._named
        if not named and folder not in self._folders:
            return None
        try:
            listed = Listed(path, Version.of(path.stat()))
        except OSError:  # rotated since the folder was read: the next listing has it
            return None
        return listed if named or stem == "audit.log" or self._start(listed) else None

    def _start(self, listed: Listed) -> tuple[int, int] | None:
        if listed.version not in self._starts:
            self._starts[listed.version] = None
            with suppress(*READ_ERRORS), closing(LogFile(listed.path)) as file:  # reported if it is ever read
                self._starts[listed.version] = first_stamp(file.opening())
        return self._starts[listed.version]


def shown(path: Path) -> str:
    return printable(to_text(os.fsencode(path)))


def unreadable(path: Path, error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"Cannot read the audit log {shown(path)}: {error.strerror.lower()}."
    if type(error) is OSError:
        return f"Cannot read the audit log {shown(path)}: {error}."
    return f"Cannot read all of the audit log {shown(path)}: its gzip data is damaged or cut short."


def _is_log(path: Path) -> bool:
    with closing(LogFile(path)) as file:
        opening = file.opening()
    just_begun = b"\n" not in opening and any(word.startswith(opening[:5]) for word in (b"type=", b"node="))
    return just_begun or first_stamp(opening) is not None


def _stem(name: str) -> str:
    match = _ROTATED.fullmatch(name)
    return match[1] if match else name


def _age(name: str) -> tuple[int, int, bool]:
    """Sorts rotated logs oldest first: by rising date or falling number, and a file before its compressed copy."""
    match = _ROTATED.fullmatch(name)
    number, date = match.group(2, 3) if match else (None, None)
    if date or number:
        return (0, int(date), name.endswith(".gz")) if date else (1, -int(number or 0), name.endswith(".gz"))
    return 2, 0, not name.endswith(".gz")
