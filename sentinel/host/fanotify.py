"""Which process changed which file, from fanotify(7). Only the watched user's own files and folders are marked.

A folder's mark reports on the names in it. A transcript or a memory file is marked too, since a write through a hard
link elsewhere passes through no marked folder.
"""

import ctypes
import errno
import os
import select
import stat
import struct
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import Literal, NamedTuple

from sentinel.host import libc
from sentinel.model.errors import SentinelError

_CLOEXEC, _NONBLOCK, _UNLIMITED_MARKS, _REPORT_FID, _REPORT_DFID_NAME = 0x1, 0x2, 0x20, 0x200, 0xC00
_MODIFY, _MOVED_FROM, _MOVED_TO, _CREATE, _DELETE, _OVERFLOW = 0x2, 0x40, 0x80, 0x100, 0x200, 0x4000
_ON_CHILD, _ON_FOLDER = 0x8000000, 0x40000000
_ARRIVALS = _MOVED_TO | _CREATE | _ON_FOLDER
_FOLDER_EVENTS = _ARRIVALS | _MODIFY | _MOVED_FROM | _DELETE | _ON_CHILD
_MARK_ADD, _AT_FDCWD, _AT_HANDLE_FID, _AT_EMPTY_PATH = 1, -100, 0x200, 0x1000
_FILE_INFO, _NAME_INFO = 1, 2
_EVENT = struct.Struct("=IxxHQii")  # length, header's length, mask, descriptor, pid
_INFO = struct.Struct("=BxH8xI")  # type, length, the handle's length; its type and bytes follow
_LINKED = (".jsonl", ".json", ".md")
_MAX_HANDLE = 128
_MAX_MARKS = 200_000
_MAX_DEPTH = 32
_MAX_GROUPS = 32
_READS = 16  # at a time, so that a flood of writes cannot starve the process events


class Change(NamedTuple):
    pid: int
    action: Literal["unlink", "rename", "replace", "write"]
    path: str


Subject = tuple[int, bytes, str]  # its kind, the handle of a file or a folder, and a name in that folder


def events(raw: bytes) -> Iterator[tuple[int, int, list[Subject]]]:
    """Yields the mask, pid and subjects of each event in a buffer that was read from fanotify."""
    at = 0
    while at + _EVENT.size <= len(raw):
        length, header, mask, _, pid = _EVENT.unpack_from(raw, at)
        yield mask, pid, list(_subjects(raw[at + header : at + length]))
        at += max(length, _EVENT.size)


def _subjects(infos: bytes) -> Iterator[Subject]:
    at = 0
    while at + _INFO.size <= len(infos):
        kind, length, size = _INFO.unpack_from(infos, at)
        end = at + _INFO.size + 4 + size
        yield kind, infos[at + _INFO.size : end], os.fsdecode(infos[end : at + length].partition(b"\0")[0])
        at += max(length, _INFO.size)


class Fanotify:
    def __init__(self, uid: int) -> None:
        self.problem: str | None = None
        self.overflows = 0
        self._uid = uid
        self._tops: tuple[str, ...] = ()
        self._prefixes: tuple[str, ...] = ()
        self._parents: set[str] = set()
        self._above: set[str] = set()  # the folders on the way to them
        self._paths: dict[bytes, str] = {}
        self._handles: dict[str, bytes] = {}
        self._groups: list[int] = []
        self._own_groups: dict[int, int] = {}  # by device, for those that cannot share the first group
        self._unmarkable: set[str] = set()
        try:
            self._ready = select.epoll()
            self._new_group()
        except OSError as error:
            raise SentinelError(f"This kernel gives the sensor no file events: {error.strerror}.") from None

    def fileno(self) -> int:
        return self._ready.fileno()

    def close(self) -> None:
        self._ready.close()
        for group in self._groups:
            os.close(group)

    @property
    def has_unmarkable(self) -> bool:
        return bool(self._unmarkable)

    def misses(self, path: str) -> bool:
        """Whether the path is watched, but lies in a btrfs subvolume that this kernel cannot mark."""
        if path in self._handles or not f"{path}/".startswith(self._prefixes):
            return False
        return any(str(each) in self._unmarkable for each in (path, *PurePath(path).parents))

    def watch(self, tops: Sequence[str]) -> None:
        """Watches these paths, whether or not they exist yet. Passing the same ones again marks them all afresh."""
        known = set() if tuple(tops) == self._tops or self.problem else set(self._tops)
        self._tops, self.problem = tuple(tops), None
        self._prefixes = tuple(f"{top}/" for top in tops)
        self._parents = set(map(os.path.dirname, tops))
        self._above = {str(folder) for top in tops for folder in PurePath(top).parents}
        self._mark_from("", known)

    def read(self) -> list[Change]:
        changes: list[Change] = []
        for group in list(self._groups):
            with suppress(BlockingIOError):  # there is no more
                for _ in range(_READS):
                    for mask, pid, subjects in events(os.read(group, 1 << 16)):
                        changes += self._changes(mask, pid, subjects)
        return changes

    def _new_group(self) -> int:
        flags = _CLOEXEC | _NONBLOCK | _UNLIMITED_MARKS | _REPORT_FID | _REPORT_DFID_NAME
        self._groups.append(group := libc.call("fanotify_init", flags, os.O_RDONLY))
        self._ready.register(group, select.EPOLLIN)
        return group

    def _add_mark(self, opened: str, device: int, events: int) -> None:
        """Marks a file or folder. A btrfs subvolume needs a group of its own, and Linux 6.8 or later."""
        group = self._own_groups.get(device, self._groups[0])
        try:
            libc.call("fanotify_mark", group, _MARK_ADD, ctypes.c_uint64(events), _AT_FDCWD, opened.encode())
        except OSError as error:
            if error.errno != errno.EXDEV or device in self._own_groups or len(self._groups) >= _MAX_GROUPS:
                raise
            self._own_groups[device] = self._new_group()
            self._add_mark(opened, device, events)

    def _changes(self, mask: int, pid: int, subjects: Sequence[Subject]) -> Iterator[Change]:
        """Yields one event's changes. There may be several, since the kernel merges a process's changes to a name."""
        if mask & _OVERFLOW:
            self.watch(self._tops)
            self.overflows += 1
        elif (path := self._path(subjects)) in self._above and path not in self._tops:
            if mask & (_CREATE | _MOVED_TO):
                self._mark_from(path)
        elif path:
            if mask & _MOVED_TO:
                yield Change(pid, "replace", path)
            if mask & _MODIFY:
                yield Change(pid, "write", path)
            if mask & (_DELETE | _MOVED_FROM):
                yield Change(pid, "unlink" if mask & _DELETE else "rename", path)
                self._forget(path, below=bool(mask & _ON_FOLDER and mask & _MOVED_FROM))
            if mask & (_CREATE | _MOVED_TO):
                self._mark(path, 0 if path in self._tops else 1)

    def _path(self, subjects: Sequence[Subject]) -> str | None:
        paths = {
            kind: f"{known}/{name}" if kind == _NAME_INFO and name != "." else known
            for kind, handle, name in subjects
            if (known := self._paths.get(handle))
        }
        # A file's own name comes first: a link to it may lie in a marked folder too.
        return next((path for kind in (_FILE_INFO, _NAME_INFO) if self._is_watched(path := paths.get(kind, ""))), None)

    def _is_watched(self, path: str) -> bool:
        return path in self._above or f"{path}/".startswith(self._prefixes)

    def _mark_from(self, start: str, known: Collection[str] = ()) -> None:
        for paths, depth in ((sorted(self._above), _MAX_DEPTH), (self._tops, 0)):
            for path in paths:
                if f"{path}/".startswith(f"{start}/") and path not in known:
                    self._mark(path, depth)

    def _mark(self, path: str, depth: int) -> None:
        """Marks a path and all below it. Links are followed only at a watched path and above, as for dotfiles."""
        try:
            descriptor = os.open(path, os.O_PATH | (os.O_NOFOLLOW if 0 < depth < _MAX_DEPTH else 0))
        except (OSError, ValueError):
            return  # gone again, or not there yet
        try:
            status, opened = os.fstat(descriptor), f"/proc/self/fd/{descriptor}"
            is_folder = stat.S_ISDIR(status.st_mode)
            wanted = is_folder or (stat.S_ISREG(status.st_mode) and path.endswith(_LINKED))
            if not wanted or status.st_uid != self._uid:
                return
            if len(self._paths) >= _MAX_MARKS:
                raise OSError(errno.ENOSPC, f"it is past the limit of {_MAX_MARKS:,} files")
            on_the_way = depth == _MAX_DEPTH and path not in self._parents
            events = _ARRIVALS if on_the_way else _FOLDER_EVENTS if is_folder else _MODIFY
            handle = _handle(descriptor)
            self._add_mark(opened, status.st_dev, events)
            self._unmarkable.discard(path)
            self._forget(path)
            if is_folder or handle not in self._paths:  # else it is a second link to a file that has a name
                self._paths[handle], self._handles[path] = path, handle
            for name in os.listdir(opened) if is_folder and depth < _MAX_DEPTH - 1 else ():
                self._mark(f"{path}/{name}", depth + 1)
        except FileNotFoundError:
            pass  # it has gone again
        except OSError as error:
            if error.errno == errno.EXDEV:
                self._unmarkable.add(path)
            else:
                self.problem = f"The sensor cannot see who changes {path}: {error.strerror}."
        finally:
            os.close(descriptor)

    def _forget(self, path: str, *, below: bool = False) -> None:
        for each in [path, *(name for name in self._handles if name.startswith(path + "/"))] if below else [path]:
            if self._paths.get(handle := self._handles.pop(each, b"")) == each:
                del self._paths[handle]


def _handle(descriptor: int) -> bytes:
    """Returns the type and bytes of the file's handle, in the form that events carry."""
    buffer, mount = ctypes.create_string_buffer(struct.pack("=I", _MAX_HANDLE), 8 + _MAX_HANDLE), ctypes.c_int()
    try:
        libc.call("name_to_handle_at", descriptor, b"", buffer, ctypes.byref(mount), _AT_EMPTY_PATH | _AT_HANDLE_FID)
    except OSError:  # before Linux 6.5
        libc.call("name_to_handle_at", descriptor, b"", buffer, ctypes.byref(mount), _AT_EMPTY_PATH)
    return buffer.raw[4 : 8 + int.from_bytes(buffer.raw[:4], "little")]
