"""Refuses a commit that loses memory, unless a reason is staged with it."""

import os
import stat
from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec

from sentinel.config.memory import MemorySettings
from sentinel.memory import home_files
from sentinel.memory.guard import reasons
from sentinel.memory.guard.commit import Commit, Refusal
from sentinel.memory.guard.files import lost_entries
from sentinel.memory.guard.notes import lost_notes
from sentinel.memory.guard.reasons import RECORD, Removal
from sentinel.memory.guard.repository import Repository
from sentinel.model.errors import SentinelError
from sentinel.model.text import text_of
from sentinel.system.safe_files import write_durably

BASELINE = "sentinel.guardBaseline"


def baseline(repository: Repository) -> str | None:
    """Returns the commit at which the guard was installed or first ran. Earlier losses are not counted."""
    if name := repository.git("config", "--local", "--get", BASELINE, may_fail=True):
        return None if name == "root" else repository.commit(name)
    # In a repository that cannot be written, each commit is judged by itself.
    repository.git("config", "--local", BASELINE, repository.head or "root", may_fail=True)
    return repository.head


def judge(
    repository: Repository, settings: MemorySettings, index: str | None = None
) -> tuple[list[Refusal], list[Refusal]]:
    """Returns the staged losses as two lists: those with no reason, and those with a reason."""
    since = baseline(repository)
    if not repository.head:
        return [], []
    commit = Commit(repository, repository.staged(index), since, settings)
    found = [*lost_entries(commit)]
    if any(change.old and change.path.lower().endswith(".md") for change in commit.changes):
        found += lost_notes(commit)
    excused = reasons.excused(repository, commit.changes)
    refused = [each for each in found if text_of(each.file) not in excused]
    return refused, [each for each in found if each not in refused]


def excuse(repository: Repository, settings: MemorySettings, reason: str) -> list[Refusal]:
    """Writes down why a removal is deliberate, and stages that. Returns the losses that now have this reason."""
    refused, excused = judge(repository, settings)
    if not refused and repository.head:
        with repository.everything_staged() as index:  # a refused `git commit --all` leaves nothing staged
            refused, excused = judge(repository, settings, index)
    if not refused:
        raise SentinelError("The removal already has its reason." if excused else "No change here needs a reason.")
    time, by = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"), repository.git("config", "user.name", may_fail=True)
    removals = [
        Removal(text_of(each.file), text_of(reason.strip()), text_of(each.message), time, text_of(by))
        for each in refused
    ]
    _record(repository, removals)
    return refused


def _record(repository: Repository, removals: Sequence[Removal]) -> None:
    path = repository.top / RECORD
    if os.path.islink(path) or (path.exists() and not path.is_file()):
        raise SentinelError(f"{path} is not a regular file.")
    earlier = home_files.editable(path.read_bytes(), path).rstrip("\r\n") if path.exists() else ""
    lines = [*filter(None, [earlier.encode()]), *map(msgspec.json.encode, removals)]
    write_durably(path, b"\n".join(lines) + b"\n", stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o644)
    repository.git("add", "--force", "--", RECORD)
