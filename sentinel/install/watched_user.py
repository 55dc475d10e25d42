"""What root must learn about the user who is to be watched. Anything in their home is read with their rights."""

import os
import pwd
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

from sentinel import config
from sentinel.config import installation
from sentinel.config.store import default_store
from sentinel.model.errors import SentinelError
from sentinel.model.runs import Base
from sentinel.model.text import text_of

_XDG = ("XDG_CONFIG_HOME", "XDG_DATA_HOME")
_MAX_ANSWER = 1 << 20


class UserLevel(msgspec.Struct, frozen=True):
    installed: bool = False
    store: str | None = None
    config: str | None = None
    bases: tuple[Base, ...] = ()


def account_for(name: str | None, home: Path | None) -> pwd.struct_passwd:
    try:
        if name:
            account = pwd.getpwuid(int(name)) if name.isdecimal() else pwd.getpwnam(name)
        else:
            account = pwd.getpwuid(home.stat().st_uid if home else int(os.environ.get("SUDO_UID", os.getuid())))
    except (KeyError, ValueError, OverflowError):
        raise SentinelError(f"This machine has no such user{f' as `{name}`' if name else ''}.") from None
    if account.pw_uid == 0:
        raise SentinelError("Nothing can be kept from root. Name the user who runs the agents with --user.")
    return account


def environment_of(account: pwd.struct_passwd) -> dict[str, str]:
    """Returns the user's environment. sudo passes on few variables, so the rest are read from sudo's process."""
    found: dict[str, str] = {}
    if os.environ.get("SUDO_UID") == str(account.pw_uid):
        with suppress(psutil.Error, OSError, SystemError):  # then only what sudo kept is known
            found = next((each.environ() for each in psutil.Process().parents() if each.name() == "sudo"), {})
    return {**found, **os.environ, "HOME": account.pw_dir}


def xdg_of(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: environ[name] for name in _XDG if name in environ}


def user_level(account: pwd.struct_passwd, environ: Mapping[str, str]) -> UserLevel:
    import platformdirs  # noqa: F401 (the child may no longer be able to read our files)

    default_store(), config.default_path()
    ours, theirs = os.pipe()
    sys.stdout.flush()
    if (child := os.fork()) == 0:
        try:
            if os.geteuid() == 0:
                os.setgroups([])
                os.setgid(account.pw_gid)
                os.setuid(account.pw_uid)
            os.environ.clear()
            os.environ.update(xdg_of(environ), HOME=account.pw_dir)
            os.write(theirs, msgspec.json.encode(_look()))
        finally:
            os._exit(0)
    os.close(theirs)
    with open(ours, "rb") as pipe:
        answer = pipe.read(_MAX_ANSWER)
    os.waitpid(child, 0)
    try:
        return msgspec.json.decode(answer, type=UserLevel)
    except msgspec.DecodeError:
        raise SentinelError(
            f"{account.pw_name}'s own installation cannot be read. Remove it: sentinel uninstall"
        ) from None


def _look() -> UserLevel:
    record = installation.user_record()
    old = installation.load(record) if record.is_file() else None
    store = old.store if old else default_store()
    settings = (old and old.config_path) or config.default_path()
    return UserLevel(
        installed=old is not None,
        store=text_of(str(store.path)) if store.ledger.is_file() else None,
        config=text_of(str(settings)) if settings.exists() else None,
        bases=old.bases if old else (),
    )
