"""Lists what lies below a root, at the cost of one `stat` a file.

The watched user can read the names that are sealed. So a privileged daemon lists only what that user could, and
decides so on the open folder, where no race can swap a link.
"""

import errno
import os
import pwd
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from sentinel.mirror.roots import Root

MAX_DEPTH = 32
_MAX_LINKED_ENTRIES = 10_000

# A name, with its status, or with the reason why that folder cannot be listed.
Listed = tuple[str, os.stat_result | str]


def walk(root: Root, name: str, owner: int) -> Iterator[Listed]:
    for found in _walk(root, name, owner) if root.may_hold(name) else ():
        if found[0] != name or may_be_named(root, name, owner):
            yield found


def may_be_named(root: Root, name: str, owner: int) -> bool:
    """Whether the owner could learn of the name. A watcher also reports from folders that are closed to them."""
    if name in root.watched:
        return True
    folder, leaf = os.path.split(root.path_of(name))
    try:
        with _listable(folder, owner) as descriptor:
            os.lstat(leaf, dir_fd=descriptor)
    except OSError:
        return False
    return True


def _walk(root: Root, name: str, owner: int) -> Iterator[Listed]:
    try:
        status = os.stat(root.path_of(name))
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        yield name, f"it cannot be read: {error.strerror}"
        return
    if not stat.S_ISDIR(status.st_mode):
        yield name, status
    elif name not in root.watched and os.path.islink(root.path_of(name)):
        yield from _linked_folder(root, name, status, owner)
    else:
        yield from _folder(root, name, owner, through_link=False)


def _folder(root: Root, folder: str, owner: int, *, through_link: bool) -> Iterator[Listed]:
    if folder.count("/") >= MAX_DEPTH:
        yield folder, f"it is more than {MAX_DEPTH} folders deep"
        return
    prefix = folder and folder + "/"
    try:
        with _listable(root.path_of(folder), owner) as descriptor, os.scandir(descriptor) as listing:
            entries = [(name, _status(entry)) for entry in listing if root.may_hold(name := prefix + entry.name)]
    except (FileNotFoundError, NotADirectoryError):
        return  # it went while we looked; its files are then missing like any others
    except OSError as error:
        yield folder, f"it cannot be listed: {error.strerror}"
        return
    for name, found in entries:
        if found is None:
            yield from _folder(root, name, owner, through_link=through_link)
        elif isinstance(found, OSError):
            if found.errno != errno.ENOENT:  # gone, or a link to nothing
                yield name, f"it cannot be read: {found.strerror}"
        elif not stat.S_ISDIR(found.st_mode):
            yield name, found
        elif not through_link:
            yield from _linked_folder(root, name, found, owner)


def _status(entry: os.DirEntry[str]) -> os.stat_result | OSError | None:
    """Returns the entry's status or the error from `stat`, or None for a folder that is not a link."""
    try:
        return None if entry.is_dir(follow_symlinks=False) else entry.stat()
    except OSError as error:
        return error


@contextmanager
def _listable(path: str, owner: int) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NONBLOCK)
    try:
        if owner not in (0, os.geteuid()) and not _could_list(descriptor, owner):
            raise PermissionError(errno.EACCES, "it is closed to the home's owner")
        yield descriptor
    finally:
        os.close(descriptor)


def _could_list(descriptor: int, owner: int) -> bool:
    """Whether the mode bits let the owner list a folder. Their own always count, or chmod would blind the daemon."""
    status, needed = os.fstat(descriptor), stat.S_IROTH | stat.S_IXOTH
    for depth in count(1):
        if status.st_uid == owner:
            break
        granted = status.st_mode >> 3 if status.st_gid in _groups(owner) else status.st_mode
        if granted & needed != needed:
            return False
        below, status, needed = status, os.stat("../" * depth, dir_fd=descriptor), stat.S_IXOTH
        if os.path.samestat(below, status):
            break
    return True


def _groups(uid: int) -> list[int]:
    try:
        account = pwd.getpwuid(uid)
    except KeyError:
        return []
    return os.getgrouplist(account.pw_name, account.pw_gid)


def _linked_folder(root: Root, name: str, status: os.stat_result, owner: int) -> Iterator[Listed]:
    real = os.path.realpath(root.path_of(name))
    if status.st_uid != owner:
        yield name, f"it is a link to a folder of another user (uid {status.st_uid})"
    elif (os.path.realpath(root.path_of(os.path.dirname(name))) + "/").startswith(real.rstrip("/") + "/"):
        yield name, "it is a link to a folder above itself"
    else:
        for number, (below, found) in enumerate(_folder(root, name, owner, through_link=True)):
            if number == _MAX_LINKED_ENTRIES:
                yield name, f"it is a link to a folder of more than {_MAX_LINKED_ENTRIES:,} files"
                return
            if isinstance(found, str) or ((handling := root.handling(below)) and handling.linkable):
                yield below, found
