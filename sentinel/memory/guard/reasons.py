"""The record of deliberate removals. It is a tracked file, so it outlives a rebase or a squash and shows in review."""

from collections.abc import Iterable
from contextlib import suppress

import msgspec

from sentinel.memory.guard.repository import Change, Repository

RECORD = ".memory-removals.jsonl"


class Removal(msgspec.Struct, frozen=True):
    file: str
    reason: str
    loss: str = ""
    time: str = ""
    by: str = ""


def excused(repository: Repository, changes: Iterable[Change]) -> set[str]:
    """Returns the files for which these changes add a reason to the removal record."""
    files = set()
    for change in (each for each in changes if each.path == RECORD):
        for line in set(repository.text(change.new).split("\n")) - set(repository.text(change.old).split("\n")):
            with suppress(msgspec.DecodeError, RecursionError):  # a line that is no record excuses nothing
                removal = msgspec.json.decode(line, type=Removal)
                if removal.reason.strip():
                    files.add(removal.file)
    return files
