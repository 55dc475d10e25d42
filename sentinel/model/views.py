"""What the commands list and print. The field names are the JSON that scripts rely on; docs/commands.md lists them."""

from typing import Literal

import msgspec

from sentinel.model.calls import Verdict
from sentinel.model.clock import LAST_MOMENT
from sentinel.model.erasure import ErasureView
from sentinel.model.findings import RecordNote, Severity
from sentinel.model.replica import ReplicaView

State = Literal["ok", "warning", "critical", "unknown"]
Trust = Literal["tampered", "contradicted", "unverified", "witnessed", "corroborated"]  # the worst first
Protection = Literal["user", "isolated"]


class ProcessView(msgspec.Struct, frozen=True):
    pid: int
    argv: tuple[str, ...]


class ActorView(ProcessView, frozen=True):
    ancestors: tuple[ProcessView, ...]
    exe: str
    call: str | None
    session: str | None


class AckView(msgspec.Struct, frozen=True):
    time: str
    by: str
    note: str
    false_alarm: bool


class FindingView(msgspec.Struct, frozen=True, kw_only=True):
    id: int
    kind: str
    severity: Severity
    time: str
    summary: str
    agent: str | None
    session: str | None
    path: str | None
    actor: ActorView | None
    evidence: tuple[int, ...]
    raised: str
    last: str | None
    count: int
    explanation: str | None
    inferred: bool
    sessions: tuple[str, ...]
    paths: tuple[str, ...]
    calls: tuple[str, ...]
    commands: tuple[str, ...]
    lost_records: int
    changed_records: int
    records: tuple[RecordNote, ...]
    drill: bool
    guess: str | None = None
    alive: bool | None = None
    acknowledged: AckView | None


class CauseView(msgspec.Struct, frozen=True):
    session: str
    call: str | None  # None if no transcript has it
    prompt: str | None  # what the person had last asked
    guessed: bool = False


class IncidentView(msgspec.Struct, frozen=True, kw_only=True):
    id: int
    severity: Severity
    title: str
    first: str
    last: str
    sessions: tuple[str, ...]
    findings: tuple[int, ...]
    cause: CauseView | None
    open: bool
    agent: str | None
    project: str | None
    command: str | None  # the command that caused the incident


class AlertView(msgspec.Struct, frozen=True):
    """An incident that people are to be told of, with its findings that are news. The gravest is first."""

    incident: IncidentView
    findings: tuple[FindingView, ...]


class SessionView(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    agent: str
    path: str
    present: bool
    generations: int
    bytes: int
    verdicts: dict[str, int]
    trust: Trust
    files: int
    last_active: str
    project: str | None = None
    title: str | None = None
    incidents: tuple[int, ...] = ()  # the open ones


class CallView(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    number: int  # the index's own. Gateways give many calls one id
    agent: str
    session: str | None
    time: str | None
    tool: str
    command: str | None
    target: str | None = None  # the first path or URL that another tool names
    verdict: Verdict
    reason: str
    evidence: tuple[int, ...]


class Remark(msgspec.Struct, frozen=True):
    text: str
    fix: str | None = None  # a command


class FixedRemark(Remark, frozen=True):
    """One that quotes nothing but the home's path, and so needs no redaction. It is a plain Remark once it is sent."""


class AgentView(msgspec.Struct, frozen=True):
    agent: str
    sessions: int
    files: int


class LastVerify(msgspec.Struct, frozen=True):
    """The daemon's last scheduled `verify`."""

    time: str
    state: Literal["intact", "tampered", "unknown"]
    problem: str | None = None


class StatusView(msgspec.Struct, frozen=True, kw_only=True):
    state: State
    running: bool
    protection: Protection
    host_evidence: tuple[str, ...] = ()
    witnesses: tuple[str, ...] = ()  # the agents that are connected
    lag_bytes: int = 0
    findings: dict[str, int]
    incidents: dict[str, int] = {}  # the open ones, by severity
    live_host_evidence: tuple[str, ...] = ()
    disk_free_bytes: int = 0
    pid: int | None = None
    home: str | None = None
    store: str
    entries: int = 0  # 0 if the store could not be read, and then none of the figures says anything
    unjudged_entries: int = 0
    last_sealed: str | None = None
    agents: tuple[AgentView, ...] = ()
    shell_calls: dict[str, int] = {}  # by verdict
    confirmed_share: float | None = None  # of the shell calls that are recorded as run
    covered_calls: int = 0  # shell calls at a time for which there is host evidence
    last_verify: LastVerify | None = None
    replica: ReplicaView | None = None
    problems: tuple[Remark, ...]
    notes: tuple[Remark, ...] = ()
    next: str | None


class Piece(msgspec.Struct, frozen=True):
    """Some bytes of one generation. The pieces of a generation come together, and the first has offset 0."""

    path: str
    generation: int
    latest: bool
    offset: int
    data: bytes
    hole: bool = False  # NULs, for bytes that were erased or never kept
    zeros: int = 0  # in the place of `data`: the length of a hole in a sparse file


class Identity(msgspec.Struct, frozen=True):
    key: str
    checkpoint: str
    operator: str | None


class VerifiedView(msgspec.Struct, frozen=True, kw_only=True):
    state: Literal["intact", "tampered"]
    problem: str | None = None
    entries: int = 0
    bytes: int = 0
    erased: int = 0
    erasures: tuple[ErasureView, ...] = ()
    logs: int = 0
    last_sealed: str | None = None
    key: str | None = None
    key_checked: bool = False
    anchored_entries: int = 0
    replica: str | None = None  # the host's part of the bucket, if that had checkpoints to hold the store against
    index: Literal["rederived", "findings compared", "absent"] | None = None
    warnings: tuple[str, ...] = ()


class Selection(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    since: int = 0
    until: int = LAST_MOMENT
    agents: tuple[str, ...] = ()
    projects: tuple[str, ...] = ()  # each a folder's path, or its last names
    sessions: tuple[str, ...] = ()  # each an id, the beginning of one, or `last`
    kinds: tuple[str, ...] = ()
    severities: tuple[Severity, ...] = ()
    verdicts: tuple[Verdict, ...] = ()
    incident: int | None = None
    # Whoever answers the request puts these in the place of `incident`.
    findings: tuple[int, ...] = ()
    concerned: tuple[str, ...] = ()  # sessions, by their whole ids

    def __post_init__(self) -> None:
        if not all(0 <= time <= LAST_MOMENT for time in (self.since, self.until)):
            raise ValueError("a time is out of range")

    @property
    def is_timed(self) -> bool:
        return (self.since, self.until) != (0, LAST_MOMENT)

    def covers(self, start: int | None, end: int | None = None) -> bool:
        """Whether that moment or period overlaps the selected time. An unknown time matches only if none is set."""
        if start is None:
            return not self.is_timed
        return start <= self.until and max(start, end or start) >= self.since


class SecretView(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What `secrets` lists."""

    id: str
    kind: str
    masked: str
    sessions: tuple[str, ...]
    paths: tuple[str, ...]
    first: str
    last: str
    shown_to_model: bool
    erase: str  # the command
    value: str | None = None  # only for `erase`, which asks for one by its id
