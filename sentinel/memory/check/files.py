"""The only part of the check that touches the disk.

The daemon may be able to read more than the watched user can. Given an owner, only that user's folders are listed and
only that user's regular files are read, both checked on the open descriptor.
"""

import os
import stat
from collections import deque
from collections.abc import Callable
from functools import cached_property

from sentinel.memory.check.notes import Note
from sentinel.memory.check.problems import Problem
from sentinel.memory.entries import MAX_BYTES, decode, unreadable
from sentinel.model.errors import SentinelError
from sentinel.model.text import byte_size, text_of

MAX_FILES = 500_000
_FLAGS = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY
_NEVER_NOTES = frozenset({"node_modules", "__pycache__", "site-packages"})


class Refused(OSError):
    def __init__(self, reason: str) -> None:
        super().__init__(0, reason)


def name_of(path: str) -> str:
    """Names are read as UTF-8 whatever the locale, since the links to them are."""
    return path if path.isascii() else os.fsencode(path).decode("utf-8", "surrogateescape")


def raw_name(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")


def is_markdown(name: str) -> bool:
    return name[-3:].lower() == ".md"


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in _NEVER_NOTES


class Files:
    """A folder. Names are relative to it. What could not be read collects in `faults`."""

    def __init__(self, root: str, owner: int | None = None) -> None:
        self.root, self.owner = root, owner
        self.faults: list[Problem] = []
        self.notes_read: set[str] = set()

    def path(self, name: str) -> str:
        return os.path.join(self.root, name if name.isascii() else os.fsdecode(raw_name(name)))

    @cached_property
    def names(self) -> list[str]:
        return self.walk("")

    def children(self, folder: str = "") -> dict[str, bool]:
        """Maps each name in the folder to whether it is a folder. Empty if the folder cannot be listed."""
        try:
            return {name: is_folder for name, is_folder, _ in self._list(folder)[1]}
        except OSError:
            return {}

    def walk(self, top: str, wanted: Callable[[str], bool] = is_visible) -> list[str]:
        """Lists the files below `top`. Links to folders come last, so that a folder is known by its real name."""
        found: list[str] = []
        seen, waiting = set(), deque([top])
        while waiting:
            folder = waiting.popleft()
            try:
                identity, children = self._list(folder)
            except OSError as error:
                if not folder:
                    raise SentinelError(f"Cannot read {text_of(self.root)}: {error.strerror}.") from None
                if folder != top or not isinstance(error, FileNotFoundError | NotADirectoryError):
                    self._unread(folder, error)
                continue
            if identity in seen:
                continue
            seen.add(identity)
            for name, is_folder, is_link in children:
                if wanted(name):
                    add = found.append if not is_folder else waiting.append if is_link else waiting.appendleft
                    add(f"{folder}/{name}" if folder else name)
            if len(found) + len(seen) > MAX_FILES:
                raise SentinelError(f"{text_of(self.root)} holds over {MAX_FILES:,} files. Name a folder inside it.")
        return sorted(found)

    def exists(self, name: str) -> bool:
        """Whether a path exists. With an `owner`, paths outside the folder are not probed, and count as existing."""
        if "\0" in name:
            return False
        if self.owner is not None:
            inside = os.path.join(os.path.realpath(self.root), "")
            if not os.path.join(os.path.realpath(self.path(name)), "").startswith(inside):
                return True
        return os.path.exists(self.path(name))

    def read(self, name: str) -> bytes:
        path = self.path(name)
        self._admit(os.stat(path))  # merely opening a device can have effects
        if self.owner is not None and os.path.splitext(os.path.realpath(path))[1] != os.path.splitext(name)[1]:
            raise Refused("it is a link to another type of file")
        descriptor = os.open(path, _FLAGS)
        try:
            size = self._admit(os.fstat(descriptor))
            return os.read(descriptor, size + 1)
        finally:
            os.close(descriptor)

    def note(self, name: str) -> Note | None:
        try:
            raw = self.read(name)
        except OSError as error:
            self._unread(name, error)
            return None
        self.notes_read.add(name)
        if fault := unreadable(raw):  # its links would look dead, and its dates missing, for that one reason
            line, cause = fault
            self._fault(name, line, f"{cause}, and was not checked. Save it as UTF-8")
            return None
        return Note(name, decode(raw), raw)

    def _list(self, folder: str) -> tuple[tuple[int, int], list[tuple[str, bool, bool]]]:
        descriptor = os.open(self.path(folder), os.O_RDONLY | os.O_DIRECTORY)
        try:
            status = os.fstat(descriptor)
            self._check_owner(status)
            with os.scandir(descriptor) as entries:
                children = [(name_of(each.name), _is_folder(each), each.is_symlink()) for each in entries]
            return (status.st_dev, status.st_ino), sorted(children)
        finally:
            os.close(descriptor)

    def _admit(self, status: os.stat_result) -> int:
        self._check_owner(status)
        if not stat.S_ISREG(status.st_mode):
            raise Refused("it is not a regular file")
        if status.st_size > MAX_BYTES:
            raise Refused(f"it is larger than the limit of {byte_size(MAX_BYTES)}")
        return status.st_size

    def _check_owner(self, status: os.stat_result) -> None:
        if self.owner is not None and status.st_uid != self.owner:
            raise Refused("it belongs to another user")

    def _unread(self, name: str, error: OSError) -> None:
        dangling = isinstance(error, FileNotFoundError) and os.path.islink(self.path(name))
        self._fault(name, None, f"cannot be read: {'it is a link to nothing' if dangling else error.strerror}")

    def _fault(self, name: str, line: int | None, message: str) -> None:
        self.faults.append(Problem("protocol", name, line, message, "unreadable"))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a loop of links, which is reported if it is named like a note
        return False
