"""What a record of a transcript says, and what became of it."""

from enum import StrEnum
from typing import Literal

import msgspec

from sentinel.model.findings import Severity

How = Literal["deleted", "rewritten", "withdrawn"]  # withdrawn: hidden by a record that was appended


class Says(StrEnum):
    PROMPT = "prompt"
    REPLY = "reply"
    THOUGHT = "thought"
    CALL = "call"
    RESULT = "result"
    CONTEXT = "context"  # what the agent itself put before the model: instructions, summaries, reminders
    RECORD = "record"  # one that says nothing of the above


class Fate(StrEnum):
    """What became of a record, other than being appended and left alone."""

    REMOVED = "removed"
    ALTERED = "altered"  # as it was; its replacement follows
    REPLACEMENT = "replacement"
    INSERTED = "inserted"
    MOVED = "moved"
    RESTORED = "restored"  # it was gone, and is back
    UNSEALED = "unsealed"  # at the end of the file on disk, and not in the store

    @property
    def is_loss(self) -> bool:
        return self in (Fate.REMOVED, Fate.ALTERED)


class Cause(msgspec.Struct, frozen=True):
    """The change to a file that gave records their fate."""

    how: How
    time: str | None = None  # None: it is on disk, and not sealed yet
    finding: int | None = None
    severity: Severity | None = None
    explanation: str | None = None
    actor: str | None = None
