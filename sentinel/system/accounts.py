"""Lets root act with another account's rights for a while."""

import os
import pwd
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def as_user(uid: int) -> Iterator[None]:
    """Acts with that account's rights, so that it owns new files and its links grant nothing. A no-op unless root."""
    if os.geteuid() != 0 or uid == 0:
        yield
        return
    try:
        account = pwd.getpwuid(uid)
        gid, groups = account.pw_gid, os.getgrouplist(account.pw_name, account.pw_gid)
    except KeyError:
        gid, groups = uid, []
    own_gid, own_groups = os.getegid(), os.getgroups()
    os.setgroups(groups)
    os.setegid(gid)
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(own_gid)
        os.setgroups(own_groups)
