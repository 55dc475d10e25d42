"""Opens a watched file without trusting its name.

The daemon may be able to read more than the watched user can. So the type and the owner are checked on the open
descriptor, where no race can swap them.
"""

import errno
import os
import re
import stat
from dataclasses import dataclass

from sentinel.mirror.roots import Item, is_within
from sentinel.model.files import Fingerprint

_SECRET = re.compile(
    r"(^|/)(\.?credentials(\.json)?|auth\.json|oauth_creds\.json|\.env(\.[^/]*)?|\.netrc|id_(rsa|ecdsa|ed25519))$"
    r"|\.(key|pem|p12|pfx)$|/\.(ssh|gnupg|aws)/"
)
_FLAGS = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY | os.O_NOFOLLOW
_NO_ATIME: int = getattr(os, "O_NOATIME", 0)
_TYPES = {stat.S_IFIFO: "a FIFO", stat.S_IFSOCK: "a socket", stat.S_IFCHR: "a device", stat.S_IFBLK: "a device"}


class Missing(Exception):
    """There is no file of that name."""


class Refused(Exception):
    """Something of that name exists, and is not a file that may be sealed."""


class Unreadable(Exception):
    """Whether the file is still there, or what it holds, cannot be known."""


@dataclass(frozen=True, slots=True)
class Opened:
    descriptor: int
    target: str | None  # where a link led
    astray: bool  # it led out of the watched folder, where no watcher sees it change


def fingerprint_of(status: os.stat_result) -> Fingerprint:
    return Fingerprint(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def open_item(item: Item, owner: int) -> Opened:
    path = item.path
    try:
        real = os.path.realpath(path)
        # Looked at first because merely opening a device can have effects.
        _check(os.lstat(real), owner)
        astray = real != path and _check_link(item, real)
        if _SECRET.search(item.name) or (real != path and _SECRET.search(real)):
            raise Refused("it is named like a key or a credentials file")
        descriptor = _open(real)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR):
            raise Missing from None
        if error.errno == errno.ELOOP:
            raise Refused("it is a loop of links") from None
        raise Unreadable(f"it cannot be read: {error.strerror}") from None
    try:
        _check(os.fstat(descriptor), owner)
    except BaseException:
        os.close(descriptor)
        raise
    return Opened(descriptor, real if real != path else None, astray)


def _open(path: str) -> int:
    try:
        return os.open(path, _FLAGS | _NO_ATIME)
    except PermissionError:  # O_NOATIME is for a file's owner only
        return os.open(path, _FLAGS)


def _check(status: os.stat_result, owner: int) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise Missing
    if stat.S_ISLNK(status.st_mode):
        raise Refused("it is a loop of links")
    if not stat.S_ISREG(status.st_mode):
        raise Refused(f"it is {_TYPES.get(stat.S_IFMT(status.st_mode), 'not a regular file')}")
    if status.st_uid != owner:
        raise Refused(f"it belongs to another user (uid {status.st_uid})")


def _check_link(item: Item, real: str) -> bool:
    """Refuses a link that may not be followed, and says whether it leads astray. A root itself may be any link."""
    top = next((top for top in item.root.watched if top != item.name and is_within(item.name, top)), "")
    if real == os.path.join(os.path.realpath(item.root.path_of(top)), item.name[len(top) :].lstrip("/")):
        return False
    same_type = os.path.splitext(real)[1] == os.path.splitext(item.name)[1]
    if not item.handling.linkable or not same_type:
        raise Refused("it is a link to something other than a transcript or a memory file")
    return True
