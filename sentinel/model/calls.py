"""What a transcript says, in words that fit every agent, the verdicts on it, and what became of each record."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Literal

import msgspec

from sentinel.model.findings import Severity
from sentinel.model.host import HostEvent

How = Literal["deleted", "rewritten", "withdrawn"]  # withdrawn: hidden by a record that was appended


class Outcome(StrEnum):
    RAN = "ran"
    NOT_RUN = "not-run"
    UNKNOWN = "unknown"  # interrupted: it may have started


class Call(msgspec.Struct, frozen=True, gc=False):
    id: str
    tool: str
    command: str | None = None  # None unless it is a shell call
    time: int | None = None
    cwd: str | None = None
    copied: bool = False  # a fork, subagent or compaction repeats it here
    typed: bool = False  # the user typed it; the model did not ask for it
    paths: tuple[str, ...] = ()  # the files that a file tool writes, deletes or moves; perhaps relative to `cwd`
    script: str | None = None  # code that may run commands, which are then calls of their own
    # Some gateways give every call the same id. So these, with the time, tell a call from a repetition of its record.
    record: str | None = None  # the id of the record that holds it, if that stays when it is written again
    position: int = 0  # among the calls of that record
    retold: bool = False  # this is a second telling, and `time` is not the call's own
    unmatchable: str | None = None  # why its command cannot be held against the host's processes
    uses: tuple[str, ...] = ()  # what else a tool names: `read`, `delete`, `contact` or `send`, a space, and the target


class Result(msgspec.Struct, frozen=True, gc=False):
    call: str
    outcome: Outcome
    time: int | None = None
    statuses: tuple[int, ...] = ()  # the exit statuses that would agree with the record; empty when any would
    altered: bool = False  # the command was replaced before it ran
    # Where calls share an id, whichever of these the agent gives says which is meant.
    record: str | None = None
    command: str | None = None


class Replacement(msgspec.Struct, frozen=True):
    """A hook put this command in the place of the call's own."""

    call: str
    command: str


class Prompt(msgspec.Struct, frozen=True):
    """A turn begins. A prompt that `expands` a template may run commands for which the agent records no call."""

    time: int
    expands: bool = False


class SessionNamed(msgspec.Struct, frozen=True):
    """The file belongs to this session, whatever its name suggests."""

    id: str


class Mention(msgspec.Struct, frozen=True):
    """A history file names a session that should have a transcript."""

    session: str
    time: int | None = None
    project: str | None = None


class Link(msgspec.Struct, frozen=True, gc=False):
    """A record's place in its file's chain. Its parent is expected in the same file."""

    id: str
    parent: str | None


class Withdrawal(msgspec.Struct, frozen=True):
    """An appended record edits the history, so that a reader no longer sees these calls as they were."""

    calls: tuple[str, ...]
    explanation: str | None  # set only where the agent's own housekeeping accounts for it


class UnknownShape(msgspec.Struct, frozen=True):
    """A record is in a shape that this version cannot read. `status` says so."""

    version: str | None = None
    what: str = "calls"  # completes "The agent wrote …"


class Deed(StrEnum):
    TEST = "test"
    BUILD = "build"
    COMMIT = "commit"
    PUSH = "push"


class Report(msgspec.Struct, frozen=True):
    """The agent says that it did this, and that it succeeded."""

    deed: Deed
    time: int
    text: str
    printed: bool = False  # by a script that ran no command


Event = Report | Call | Result | Replacement | Prompt | SessionNamed | Mention | Link | Withdrawal | UnknownShape


class Verdict(StrEnum):
    """The verdicts on a call, the gravest first."""

    FABRICATED = "fabricated"
    MISREPORTED = "misreported"
    UNVERIFIABLE = "unverifiable"
    PENDING = "pending"
    NOT_RUN = "not-run"
    WITNESSED = "witnessed"
    CONFIRMED = "confirmed"


ACCUSED = (Verdict.FABRICATED, Verdict.MISREPORTED)


def confirmed_share(shell_calls: Mapping[str, int], *also: Verdict) -> float | None:
    """Returns the share of shell calls that are confirmed or have a verdict in `also`, of those that have run."""
    ran = sum(count for verdict, count in shell_calls.items() if verdict not in (Verdict.NOT_RUN, Verdict.PENDING))
    return sum(shell_calls.get(each, 0) for each in (Verdict.CONFIRMED, *also)) / ran if ran else None


class Account(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the host alone, or the witness alone, says of a call."""

    verdict: Verdict
    reason: str
    evidence: tuple[int, ...]
    report: int | None = None  # the reported call: the entry that first told of it, times 65,536, plus its place there
    silent: bool = False  # the agent should have been reporting, and was not


class Judgement(msgspec.Struct, frozen=True, tag="judgement", omit_defaults=True):
    """A verdict that rests on host evidence, on a witness or on both, with that evidence."""

    agent: str
    session: str
    call: str
    digest: str  # tells the call from others with its id
    verdict: Verdict
    reason: str
    evidence: tuple[int, ...]
    launch: str | None = None  # the shell that ran it
    process: str | None = None  # the agent process that started that shell
    events: tuple[HostEvent, ...] = ()
    tied: bool = False  # that process is known to be this session's, and was not merely left over
    witness: Account | None = None
    host: Account | None = None  # only beside a `witness`. With none, the verdict is the host's own


class Unclaimed(msgspec.Struct, frozen=True, tag="unclaimed", omit_defaults=True):
    """An agent ran a command, and no call accounts for it."""

    agent: str
    launch: str
    process: str
    evidence: tuple[int, ...]
    events: tuple[HostEvent, ...]
    explanation: str | None = None


class Says(StrEnum):
    PROMPT = "prompt"
    REPLY = "reply"
    THOUGHT = "thought"
    CALL = "call"
    RESULT = "result"
    CONTEXT = "context"  # what the agent itself put before the model: instructions, summaries, reminders
    RECORD = "record"  # a record that is none of the above


class Fate(StrEnum):
    """What became of a record, other than being appended and left alone."""

    REMOVED = "removed"
    ALTERED = "altered"  # as it was; its replacement follows
    REPLACEMENT = "replacement"
    INSERTED = "inserted"
    MOVED = "moved"
    RESTORED = "restored"  # it was gone, and is back
    UNSEALED = "unsealed"  # at the end of the file on disk, and not in the store
    CONTRADICTED = "contradicted"  # the agent's process reported it otherwise
    UNRECORDED = "unrecorded"  # the agent's process reported it, and no transcript has it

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
