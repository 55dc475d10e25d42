"""Compares a sealed transcript with the file that is in the home now. It reads only what the watched user owns."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from sentinel.agents.base import Role
from sentinel.index.history import Thread
from sentinel.mirror.opening import fingerprint_of
from sentinel.model.files import Fingerprint, Hole
from sentinel.model.runs import Started
from sentinel.model.text import path_of
from sentinel.system import sparse_files
from sentinel.system.safe_files import open_owned


@dataclass(frozen=True)
class OnDisk:
    thread: Thread  # with the file on disk as its last version, if that differs
    found: Fingerprint | None = None
    remark: str | None = None  # why the file on disk cannot be compared
    as_sealed: bool = False  # it has a remark only because some bytes cannot be compared


@contextmanager
def read_from_disk(started: Started | None, thread: Thread, *, content: bool = True) -> Iterator[OnDisk]:
    """Compares a thread with its file on disk. Without `content`, it only checks whether the file exists."""
    file, last = thread.file, thread.versions[-1]
    path = os.path.join(path_of(started.home if started else ""), path_of(file.path))
    if remark := _out_of_reach(started, thread):
        yield OnDisk(thread, remark=remark)
        return
    assert started
    try:
        descriptor = _open(path, started.owner)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR):
            yield OnDisk(thread.with_disk(None) if last.chunks else thread)
        else:
            yield OnDisk(thread, remark=f"the file cannot be read: {error.strerror}")
        return
    try:
        found = fingerprint_of(os.fstat(descriptor))
        on_disk = thread.with_disk(partial(sparse_files.chunks, descriptor, 0, found.size))
        if not content or (last.chunks and _is_same(last.chunks(), descriptor, found.size)):
            yield OnDisk(thread, found)
        elif thread.has_holes():
            rest = bool(last.chunks and _is_same(last.chunks(), descriptor, found.size, but_holes=True))
            yield OnDisk(thread, found, "some of its sealed bytes were erased", as_sealed=rest)
        else:
            yield OnDisk(on_disk, found)
    finally:
        os.close(descriptor)


def _out_of_reach(started: Started | None, thread: Thread) -> str | None:
    file = thread.file
    if not started or not os.path.isdir(path_of(started.home)):
        return "the watched home is not on this machine"
    holder = file.agent.place(file.history.location.name.partition("/")[0])
    return f"{file.agent.title} keeps it in a database" if holder and holder.role is Role.DATABASE else None


def _open(path: str, owner: int) -> int:
    real = os.path.realpath(path)
    if os.path.splitext(real)[1] != os.path.splitext(path)[1]:
        raise PermissionError(errno.EACCES, "it is a link to another type of file")
    return open_owned(real, owner, os.O_NOFOLLOW)


def _is_same(sealed: Iterator[bytes], descriptor: int, size: int, *, but_holes: bool = False) -> bool:
    position = 0
    for chunk in sealed:
        if not (but_holes and isinstance(chunk, Hole)) and not sparse_files.holds(descriptor, position, chunk):
            return False
        position += len(chunk)
    return position == size
