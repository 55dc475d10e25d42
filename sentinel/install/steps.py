"""The parts that both levels' plans are made of."""

import os
import pwd
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from sentinel.api import client
from sentinel.config.installation import Installation
from sentinel.config.rule_files import shipped_path
from sentinel.config.store import Store
from sentinel.mirror.walking import walk
from sentinel.model.errors import SentinelError
from sentinel.model.runs import Base
from sentinel.model.text import byte_size, counted
from sentinel.scope.folders import Folders
from sentinel.system.safe_files import write_durably

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin:/run/current-system/sw/bin"
_START_SECONDS = 60


@dataclass(frozen=True)
class Step:
    text: str
    action: Callable[[], object] | None = None  # None: it only informs
    failed: bool = False  # it tells of something that cannot be done, and the other steps go on


def shipped(name: str) -> bytes:
    return shipped_path(name).read_bytes()


def call(*argv: object, check: bool = True, **options: Any) -> subprocess.CompletedProcess[str]:
    words = list(map(str, argv))
    if not (program := shutil.which(words[0], path=SYSTEM_PATH)):
        raise SentinelError(f"This machine has no `{words[0]}`. Have your own supervisor run: sentinel run")
    done = subprocess.run(
        [program, *words[1:]], stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", **options
    )
    if check and done.returncode:
        raise SentinelError(f"`{shlex.join(words)}` failed: {' '.join((done.stderr or done.stdout).split())}")
    return done


def run(*argv: object, check: bool = True) -> Step:
    return Step(f"Run {shlex.join(map(str, argv))}", partial(call, *argv, check=check))


def write(path: Path, content: bytes, mode: int = 0o644) -> Step:
    def act() -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_durably(path, content, mode)

    return Step(f"Write {path}", act)


def write_record(path: Path, installation: Installation) -> Step:
    return write(path, msgspec.json.format(msgspec.json.encode(installation)) + b"\n")


def remove(*paths: Path) -> list[Step]:
    def act(path: Path) -> None:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    return [Step(f"Remove {path}", partial(act, path)) for path in paths if os.path.lexists(path)]


def await_daemon(store: Store, log_command: str) -> Step:
    def act() -> None:
        deadline = time.monotonic() + _START_SECONDS
        while client.probe(store) is None:
            if time.monotonic() > deadline:
                raise SentinelError(f"The service did not start. See why with: {log_command}")
            time.sleep(0.1)

    return Step("Wait for the daemon to answer", act)


def describe_import(folders: Folders, bases: Iterable[Base], owner: int, *, first: bool) -> list[Step]:
    usual, files, size, notes = set(folders.configured()), 0, 0, []
    for base in bases:
        root = folders.root(base)
        if base not in usual:
            notes.append(Step(f"Also watch {root.folder}, where the environment puts the sessions of {base.agent}"))
        if not first:
            continue
        for top in root.watched:
            for name, status in walk(root, top, owner):
                if not isinstance(status, str) and status.st_uid == owner and root.handling(name):
                    files, size = files + 1, size + status.st_size
    if first:
        text = f"The first import is {counted(files, 'file')}, {byte_size(size)}. The store keeps them compressed"
        notes.append(Step(text))
    return notes


def as_account(account: pwd.struct_passwd) -> dict[str, Any]:
    """Options for `subprocess` that run a program as that account, with nothing of root's."""
    env = {"HOME": account.pw_dir, "PATH": SYSTEM_PATH, "XDG_RUNTIME_DIR": f"/run/user/{account.pw_uid}"}
    return {
        "user": account.pw_uid,
        "group": account.pw_gid,
        "extra_groups": [],
        "env": env,
        "cwd": "/",
        "start_new_session": True,
    }


def carry_out(steps: Sequence[Step], say: Callable[[str], None], *, dry_run: bool) -> None:
    for step in steps:
        say(step.text)
        if step.action and not dry_run:
            step.action()
