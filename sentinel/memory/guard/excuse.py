"""`memory guard --reason`: writes down why a removal is deliberate, and stages that."""

import os
import stat
from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec

from sentinel.config.memory import MemorySettings
from sentinel.memory import home_files
from sentinel.memory.guard import judge
from sentinel.memory.guard.commit import Refusal
from sentinel.memory.guard.reasons import RECORD, Removal
from sentinel.memory.guard.repository import Repository
from sentinel.model.errors import SentinelError
from sentinel.model.text import text_of
from sentinel.system.atomic_files import write_durably


def excuse(repository: Repository, settings: MemorySettings, reason: str) -> list[Refusal]:
    """Returns the losses that now have this reason."""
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
