"""What an investigation reads: a session's turns, its changed records, matches, and moments in time.

The field names are the JSON that scripts rely on; docs/commands.md lists them.
"""

from enum import StrEnum
from typing import Literal

import msgspec

from sentinel.model.calls import Verdict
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


class Turn(msgspec.Struct, frozen=True, kw_only=True):
    session: str | None
    agent: str
    path: str
    generation: int  # the first that held the record
    line: int  # in that generation
    time: str | None
    kind: Says
    text: str
    tool: str | None = None
    call: str | None = None
    verdict: Verdict | None = None
    reason: str | None = None
    fate: Fate | None = None
    cause: Cause | None = None


class FieldChange(msgspec.Struct, frozen=True):
    field: str
    before: str | None
    after: str | None


class RecordChange(msgspec.Struct, frozen=True, kw_only=True, tag="record"):
    session: str | None
    path: str
    generation: int | None  # None: the record is only on disk
    line: int
    time: str | None
    fate: Fate
    label: str
    text: str  # what it says, in words
    record: str  # as it was written
    calls: tuple[str, ...]
    fields: tuple[FieldChange, ...] = ()  # of an altered record
    cause: Cause | None = None


class Compared(msgspec.Struct, frozen=True, tag="file"):
    """Comes before the changes of each file."""

    path: str
    against: Literal["disk", "nothing", "store"]  # nothing: the file is not on disk
    remark: str | None = None  # why the disk could not be read


class Match(msgspec.Struct, frozen=True, kw_only=True):
    session: str | None
    agent: str
    path: str
    generation: int
    line: int
    time: str | None
    kind: Says
    fate: Fate | None
    before: str
    match: str
    after: str


class Happening(StrEnum):
    PROMPT = "prompt"
    CALL = "call"
    PROCESS = "process"
    FILE = "file"
    FINDING = "finding"
    GAP = "gap"


class Moment(msgspec.Struct, frozen=True, kw_only=True):
    time: str
    kind: Happening
    text: str
    end: str | None = None
    agent: str | None = None
    session: str | None = None
    call: str | None = None  # itself, or the call that began the process
    tool: str | None = None
    verdict: Verdict | None = None
    reason: str | None = None
    finding: int | None = None
    finding_kind: str | None = None
    severity: Severity | None = None
    pid: int | None = None
    ppid: int | None = None
    process: str | None = None  # names one exec
    parent: str | None = None  # the exec that it descends from
    depth: int | None = None  # 0 for an agent, 1 for what that started, and so on
    own: bool = False  # the agent ran it for ends of its own, and for no call
    status: int | None = None
    path: str | None = None
    evidence: tuple[int, ...] = ()
