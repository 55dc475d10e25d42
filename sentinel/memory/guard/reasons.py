"""The record of deliberate removals. It is a tracked file, so it outlives a rebase or a squash and shows in review."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress

import msgspec

from sentinel.memory.entries import decode
from sentinel.memory.guard.repository import Change, Repository
from sentinel.model.errors import SentinelError

RECORD = ".memory-removals.jsonl"


class Removal(msgspec.Struct, frozen=True):
    file: str
    reason: str
    loss: str = ""
    time: str = ""
    by: str = ""


def excused(repository: Repository, changes: Iterable[Change]) -> set[str]:
    """What the lines that these changes add to the record give a reason for."""
    files = set()
    for change in (each for each in changes if each.path == RECORD):
        for line in set(repository.text(change.new).split("\n")) - set(repository.text(change.old).split("\n")):
            with suppress(msgspec.DecodeError, RecursionError):  # a line that is no record excuses nothing
                removal = msgspec.json.decode(line, type=Removal)
                if removal.reason.strip():
                    files.add(removal.file)
    return files


def record(repository: Repository, removals: Sequence[Removal]) -> None:
    """Appends them, and stages the record."""
    path = repository.top / RECORD
    if os.path.islink(path) or (path.exists() and not path.is_file()):
        raise SentinelError(f"{path} is not a regular file.")
    earlier = decode(path.read_bytes()).rstrip("\n") if path.exists() else ""
    lines = [*filter(None, [earlier.encode()]), *map(msgspec.json.encode, removals)]
    draft = path.with_name(f"{RECORD}.{os.getpid()}")
    with draft.open("xb") as file:
        file.write(b"\n".join(lines) + b"\n")
    draft.replace(path)
    repository.git("add", "--force", "--", RECORD)
