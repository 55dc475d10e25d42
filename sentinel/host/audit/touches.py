"""Turns the system calls that change files into Touch events, and those and others into Access events."""

import posixpath
import re
from typing import Literal

from sentinel.host.addresses import ip_and_port
from sentinel.host.audit.event import Event
from sentinel.host.audit.records import Call, Item, decode, parse_fields, parse_item, text
from sentinel.host.links import Links
from sentinel.model.clock import SECOND
from sentinel.model.host import Access, AccessAction, Touch

# The same on every architecture that is read.
_AT_FDCWD = 0xFFFFFF9C
_O_WRONLY, _O_ACCMODE = 0o1, 0o3
_O_PATH = 0o10000000
_O_TRUNC = 0o1000
_O_TMPFILE = 0o20000000

_OPEN_HOW = re.compile(rb"oflag=([0-7]+)")
_MAX_FOLDERS = 4096

_Action = Literal["unlink", "rename", "truncate", "write"]


class Touches:
    def __init__(self) -> None:
        self._folders: dict[bytes, str] = {}
        self._second = 0
        self._written: set[tuple[int, str, str]] = set()

    def of(self, event: Event, call: Call) -> Touch | None:
        action = _action(event, call)
        if action is None:
            return None
        items = [parse_item(body) for body in event.items.values()]
        parents = {item.inode for item in items if item.role == b"PARENT"}
        parent = parents.pop() if len(parents) == 1 else None
        files = [item for item in items if item.role != b"PARENT" and item.name]
        if not files:  # ftruncate names none
            return None
        source = next((item for item in files if item.role == b"DELETE"), files[0])
        path = self._resolve(source, event, call, call.syscall.folder, parent)
        destination = None
        if action == "rename" and (others := [item for item in files if item is not source]):
            target = next((item for item in reversed(others) if item.name != source.name), others[-1])
            destination = self._resolve(target, event, call, call.syscall.destination_folder, parent)
        self._learn(action, source, path, parent)
        exe = text(call.exe) or ""
        if action == "write" and self._repeats(event.time, (call.pid, exe, path)):
            return None
        return Touch(event.time, event.serial, call.pid, call.ppid, action, exe, path, destination)

    def accesses(self, event: Event, call: Call, links: Links | None) -> list[Access]:
        """Returns a call's Access events. `links` reflects this machine now, so it is None when reading a log."""
        where, exe, family = (event.time, event.serial, call.pid, call.ppid), text(call.exe) or "", call.syscall.family
        if family in ("connect", "send", "message"):
            address = ip_and_port(decode(parse_fields(event.address).get(b"saddr", b"")) or b"")
            return [Access(*where, "connect", exe, *address)] if address else []
        items = [item for item in map(parse_item, event.items.values()) if item.role != b"PARENT" and item.name]
        if call.failed or not items:
            return []
        found: list[tuple[AccessAction, str]] = []
        flags = _flags(event, call) if family == "open" else None
        if flags is not None and flags & _O_ACCMODE != _O_WRONLY and not (flags & _O_PATH or items[0].folder):
            found.append(("read", self._resolve(items[0], event, call, call.syscall.folder, None)))
        if family == "link":
            found.append(("write", self._resolve(items[-1], event, call, call.syscall.destination_folder, None)))
        elif touch := self.of(event, call):
            found.append(("delete" if touch.action in ("unlink", "rename") else "write", touch.path))
            found += [("write", touch.destination)] if touch.destination else []
        if not links:
            return [Access(*where, action, exe, path) for action, path in found]
        inode = int((items[0].inode or b"inode=0").split()[0][6:]) if family == "open" else 0
        paths = [(action, links.resolved(path, follow=family == "open")) for action, path in found]
        return [links.with_alias(Access(*where, action, exe, path), inode) for action, path in paths]

    def _resolve(self, item: Item, event: Event, call: Call, folder: int | None, parent: bytes | None) -> str:
        """The absolute path, or the name as given where its folder cannot be known."""
        name = item.name or ""
        if name.startswith("/"):
            return _tidy(name)
        if folder is None or call.argument(folder) & 0xFFFFFFFF == _AT_FDCWD:
            return _tidy(posixpath.join(event.cwd() or "", name))
        # Under a descriptor the kernel gives the working directory as the PARENT's name. Only its inode is right.
        if parent in self._folders:
            return _tidy(posixpath.join(self._folders[parent], posixpath.basename(name.rstrip("/"))))
        return name

    def _learn(self, action: _Action, source: Item, path: str, parent: bytes | None) -> None:
        if source.inode:
            self._folders.pop(source.inode, None)
        if (action == "rename" and source.folder) or len(self._folders) >= _MAX_FOLDERS:
            self._folders.clear()
        # An open follows links, so the PARENT of a file that already existed may not be the folder in its name.
        if parent and path.startswith("/") and source.role in (b"CREATE", b"DELETE"):
            self._folders[parent] = posixpath.dirname(path)

    def _repeats(self, time: int, write: tuple[int, str, str]) -> bool:
        if time // SECOND != self._second:
            self._second, self._written = time // SECOND, set()
        repeated = write in self._written
        self._written.add(write)
        return repeated


def _action(event: Event, call: Call) -> _Action | None:
    family = call.syscall.family
    if family == "unlink" or family == "rename" or family == "truncate":
        return family
    flags = _flags(event, call)
    if flags is None or flags & _O_TMPFILE:
        return None
    return "truncate" if flags & _O_TRUNC else "write" if flags & _O_ACCMODE else None


def _flags(event: Event, call: Call) -> int | None:
    """Returns the call's open flags, or None. Before Linux 5.16, those of openat2 are not logged."""
    if call.syscall.flags is not None:
        return call.argument(call.syscall.flags)
    return int(match[1], 8) if (match := _OPEN_HOW.match(event.open_how)) else None


def _tidy(path: str) -> str:
    tidy = posixpath.normpath(path)
    return tidy[1:] if tidy.startswith("//") else tidy
