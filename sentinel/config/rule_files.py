"""Finds and reads the rule files. Nothing here parses one, so none can stall sealing."""

import os
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import msgspec

import sentinel
from sentinel.config import read_text
from sentinel.model.entries import MAX_BODY
from sentinel.model.errors import SentinelError
from sentinel.model.rules import RuleFile, RuleSet
from sentinel.model.text import text_of

_SUFFIXES = (".yml", ".yaml")
_MAX_NAMES = 2000  # looked at in the folder, of any kind
_ROOM = MAX_BODY - (32 << 10)
_UNREADABLE_COST = 16 << 10  # each is tried again at every look, so there must not be many


def shipped_path(name: str) -> Path:
    """`rules/`, `systemd/` and `launchd/` lie in the package once it is built, and beside it in a checkout."""
    package = Path(sentinel.__file__).parent
    return next(path for path in (package / "units" / name, package.parent / name) if path.exists())


def gather(folder: Path | None, store: Path) -> RuleSet:
    """The shipped rules and the user's, as far as they fit one entry."""
    files = list(shipped())
    size = len(msgspec.json.encode(files))
    for file in read_files([folder] if folder and os.path.lexists(folder) else []):
        size += len(msgspec.json.encode(file)) + (_UNREADABLE_COST if file.problem else 1)
        if size > _ROOM:
            files.append(RuleFile(file.path, "", problem="it and the files after it pass the limit of 1 MiB for all"))
            break
        files.append(file)
    own = tuple(text_of(os.path.abspath(path)) for path in (store, folder) if path)
    return RuleSet(sentinel.__version__, tuple(files), own)


def read_files(paths: Iterable[Path]) -> Iterator[RuleFile]:
    """Reads these rule files, and the rule files in and below these folders."""
    for found in (each for path in paths for each in _listed(path)):
        if isinstance(found, RuleFile):
            yield found
            continue
        name = text_of(os.path.abspath(found))
        try:
            yield RuleFile(name, read_text(found))
        except SentinelError as error:
            yield RuleFile(name, "", problem=text_of(str(error).replace(str(found), "the file")))


@cache
def shipped() -> tuple[RuleFile, ...]:
    """Returns the shipped rule files. They are read once, since an upgrade may remove them under a running daemon."""
    paths = sorted(shipped_path("rules").glob("*.yml"))
    return tuple(RuleFile(f"shipped/{path.name}", read_text(path), shipped=True) for path in paths)


def _listed(top: Path) -> Iterator[Path | RuleFile]:
    if not os.path.isdir(top):
        yield top
        return
    errors: list[OSError] = []
    looked = 0
    for folder, folders, names in os.walk(top, onerror=errors.append):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if (looked := looked + 1 + len(names)) > _MAX_NAMES:
            yield RuleFile(text_of(folder), "", problem=f"the rules folder holds more than {_MAX_NAMES:,} names")
            return
        # Editors and macOS leave hidden files with the same ending beside the real ones.
        yield from (Path(folder, name) for name in sorted(names) if name.lower().endswith(_SUFFIXES) and name[0] != ".")
    yield from (RuleFile(text_of(str(error.filename)), "", problem=error.strerror) for error in errors)
