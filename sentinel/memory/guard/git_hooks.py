"""Puts the guard into git's hooks, and takes it out, leaving what else they do as it was."""

import os
import re
import shlex
import stat
import sys
from collections.abc import Sequence
from pathlib import Path

from sentinel.memory.guard import BASELINE, baseline
from sentinel.memory.guard.repository import Repository
from sentinel.model.errors import SentinelError
from sentinel.system.safe_files import write_durably

HOOKS = ("pre-commit", "pre-merge-commit")
_KEPT = ".before-sentinel"
_BLOCK = re.compile(rb"^# sentinel memory guard: begin\n.*?^# sentinel memory guard: end\n", re.MULTILINE | re.DOTALL)
_SHELL = re.compile(rb"#![^\n]*[/ ](?:ba|da|k|z)?sh(?: [^\r\n]*)?\n")
_EMPTY = b"#!/bin/sh\n"
_CHAIN = f'if [ -x "$0{_KEPT}" ]; then exec "$0{_KEPT}" "$@"; fi\n'.encode()


def install(repository: Repository, arguments: Sequence[str]) -> Path:
    """Adds the guard. A shell hook is edited in place, as hook managers need; any other is renamed and called."""
    folder = _folder(repository)
    folder.mkdir(parents=True, exist_ok=True)
    for path in (folder / name for name in HOOKS):
        script = _BLOCK.sub(b"", _script(path))
        if not _SHELL.match(script):
            script = _EMPTY
            if os.path.lexists(path):
                if os.path.lexists(kept := f"{path}{_KEPT}"):
                    raise SentinelError(f"Cannot keep the hook {path}, because {kept} exists. Remove one of them.")
                path.rename(kept)
                script += _CHAIN
        first, _, rest = script.partition(b"\n")
        _write(path, first + b"\n" + _block(arguments) + rest)
    baseline(repository)
    return folder


def uninstall(repository: Repository) -> bool:
    """Removes the guard from the hooks, and returns whether it was there."""
    found = False
    for path in (_folder(repository) / name for name in HOOKS):
        script, count = _BLOCK.subn(b"", _script(path))
        if not count:
            continue
        found = True
        if script == _EMPTY + _CHAIN and os.path.lexists(f"{path}{_KEPT}"):
            os.replace(f"{path}{_KEPT}", path)
        elif script in (_EMPTY, _EMPTY + _CHAIN):
            path.unlink()
        else:
            _write(path, script)
    repository.git("config", "--local", "--unset", BASELINE, may_fail=True)
    return found


def _folder(repository: Repository) -> Path:
    folder = repository.path("--git-path", "hooks")
    own = (repository.top, repository.path("--git-common-dir"))
    if not any(Path(os.path.normpath(folder)).is_relative_to(os.path.normpath(each)) for each in own):
        raise SentinelError(
            f"core.hooksPath is {folder}, which other repositories may share. "
            "To guard them all, add `sentinel memory guard || exit` to the pre-commit hook there."
        )
    return folder


def _script(path: Path) -> bytes:
    """Returns a hook's content, or nothing if it is missing, a link or not executable."""
    return path.read_bytes() if path.is_file() and not path.is_symlink() and os.access(path, os.X_OK) else b""


def _block(arguments: Sequence[str]) -> bytes:
    """Builds the hook's lines. An editor's PATH may lack `sentinel`; -P stops imports from the repository."""
    python, command = shlex.quote(sys.executable), shlex.join(["memory", "guard", *arguments])
    return os.fsencode(
        "# sentinel memory guard: begin\n"
        f"if [ -x {python} ]; then\n"
        f"    {python} -P -m sentinel {command} || exit\n"
        "else\n"
        f"    sentinel {command} || exit\n"
        "fi\n"
        "# sentinel memory guard: end\n"
    )


def _write(path: Path, script: bytes) -> None:
    write_durably(path, script, stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o755)
