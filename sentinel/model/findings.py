"""Findings. Each has one `key`; sealing that key again revises the finding."""

from enum import StrEnum

import msgspec

from sentinel.model.host import Actor, Job

KINDS = (
    "transcript-deleted", "transcript-truncated", "transcript-rewritten", "transcript-damaged", "foreign-write",
    "cleaner-loop", "recording-off", "fabricated-call", "misreported-call", "unrecorded-command", "unbacked-claim",
    "witness-off",
    "rule-match", "rule-broken", "rules-changed", "memory-loss", "memory-unreviewed",
    "monitor-gap", "store-tampered", "store-quota", "operator-key",
)  # fmt: skip
LOSSES = ("transcript-deleted", "transcript-truncated", "transcript-rewritten")
CHANGES = (*LOSSES, "foreign-write")
LISTED = 100  # paths or calls in one finding
MOVE = "a move or compression"  # how the explanation of one begins
SCATTERED = "|scattered|"  # in the key of a loss that was found with others, and is not like a part of one sweep


class Severity(StrEnum):
    INFO = "info"
    WARNING = "warning"
    CRITICAL = "critical"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


class RecordNote(msgspec.Struct, frozen=True, omit_defaults=True):
    """One record that a file lost, or had changed or inserted. `line` counts in the generation that holds it."""

    fate: str
    line: int
    label: str
    calls: tuple[str, ...] = ()


class Culprit(msgspec.Struct, frozen=True):
    """The call behind a finding, where no process of that call is its actor."""

    call: str
    session: str | None
    time: int


class Finding(msgspec.Struct, frozen=True, omit_defaults=True):
    key: str
    kind: str
    severity: Severity
    time: int
    summary: str
    evidence: tuple[int, ...]
    agent: str | None = None
    sessions: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    actor: Actor | None = None
    explanation: str | None = None
    count: int = 1
    last: int | None = None  # when it last happened, if more than once
    inferred: bool = False  # Sentinel did not see it happen
    calls: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    lost_records: int = 0
    changed_records: int = 0
    records: tuple[RecordNote, ...] = ()
    drill: bool = False
    guess: str | None = None  # the likely call or process, where no host evidence names the actor
    alive: bool | None = None  # of a cleaner, when it was last seen
    job: Job | None = None
    ended: int | None = None  # when the job was found to be gone
    culprit: Culprit | None = None
    deed: str | None = None  # completes "The agent …" in a title. Alerts show it, so it holds no transcript text


class MoreSessions(msgspec.Struct, frozen=True):
    """Sessions that the finding with this key concerns, and has no room to list."""

    key: str
    sessions: tuple[str, ...]


class Ruling(msgspec.Struct, frozen=True, omit_defaults=True):
    """The body of a FINDING entry: these file changes are dealt with, by this finding or by needing none."""

    finding: Finding | None = None
    changes: tuple[int, ...] = ()
    more: MoreSessions | None = None
