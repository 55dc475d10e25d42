"""What a client may submit about memory, and the answers that it gets. The docs describe the fields."""

from typing import Annotated, Literal

import msgspec

from sentinel.model.memory import Who
from sentinel.model.skills import Repository, Skill
from sentinel.witness import memory_client

State = Literal["candidate", "corroborated", "approved", "suspended", "retired"]
Channel = Literal["hook", "mcp", "cli", "export"]
_Short = Annotated[str, msgspec.Meta(max_length=200)]
MCP_INSTRUCTIONS = memory_client.INSTRUCTIONS


class Proposal(msgspec.Struct, frozen=True, omit_defaults=True, tag="proposal"):
    claim: str
    source: str
    source_date: str
    project: Repository | None = None  # a client names its folder as the root, and the repository is sealed


class Watch(msgspec.Struct, frozen=True, tag="watch"):
    vault: str  # relative to the home unless it is outside


Submission = Proposal | Watch
decode_submission = msgspec.json.Decoder(Submission).decode


class Receipt(msgspec.Struct, frozen=True):
    id: str | None
    state: Literal["pending", "approved", "rejected", "refused", "sealed"]
    reason: str | None = None  # of a refusal


class Concern(msgspec.Struct, frozen=True):
    """A finding on the session that an item came from."""

    id: int
    kind: str
    severity: str
    summary: str


class Item(msgspec.Struct, frozen=True, kw_only=True):
    """An item of the review queue, pending or decided. `text` is a claim, or a change as a diff."""

    id: str
    kind: Literal["entry", "change", "skill"]
    state: str
    time: str
    text: str
    digest: str = ""
    agent: str | None = None
    sessions: tuple[str, ...] = ()
    inferred: bool = False
    findings: tuple[Concern, ...] = ()
    claim: str | None = None
    source: str | None = None
    source_date: str | None = None
    path: str | None = None
    before: int | None = None  # the version before a change, if the file existed; then the change's first and last
    first: int | None = None
    after: int | None = None
    before_known: bool = True
    why: str | None = None
    by: str | None = None
    decided: str | None = None
    skill: Skill | None = None  # what approving it signs
    notes: tuple[str, ...] = ()
    project: Repository | None = None  # where an entry is served; None: everywhere
    proposed: str | None = None  # an entry's claim as it was proposed, if a person reworded it


class Prompt(msgspec.Struct, frozen=True):
    """The fields that all agents give a prompt hook."""

    hook_event_name: str
    session_id: str
    cwd: str
    prompt: str

    @property
    def session(self) -> str:
        return self.session_id[:200]


class Recalled(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: Literal["entry", "skill"]
    id: str
    text: str
    claim: str | None = None
    source: str | None = None
    source_date: str | None = None
    why: str | None = None


class VersionView(msgspec.Struct, frozen=True, kw_only=True):
    id: int
    path: str
    time: str
    what: Literal["found", "created", "changed", "deleted"]
    bytes: int
    added: int
    removed: int
    who: Who
    agent: str | None
    session: str | None
    call: str | None
    program: str | None
    inferred: bool
    review: str | None
    digest: str
    target: str | None  # where a link led
    diff: str | None
    rejected: tuple[str, ...] = ()  # its lines that a person has reverted or withdrawn


class VaultView(msgspec.Struct, frozen=True, kw_only=True):
    path: str
    checked: str | None = None
    score: int | None = None
    problems: int = 0
    new_problems: int = 0
    examples: tuple[str, ...] = ()
    failure: str | None = None


class Places(msgspec.Struct, frozen=True):
    home: str
    owner: int
    vaults: tuple[VaultView, ...]
    instructions: tuple[str, ...] = ()  # the paths of the sealed instruction files, if they were asked for


class Delivery(msgspec.Struct, frozen=True, tag="delivery", omit_defaults=True):
    """The body of a DELIVERY entry. It is sealed before the text is handed over."""

    approval: int  # the entry that holds the text
    channel: Channel
    folder: Annotated[str, msgspec.Meta(max_length=4096)]
    session: _Short | None = None  # only a hook is told


class Offer(msgspec.Struct, frozen=True):
    id: str
    approval: int
    guidance: str
    paths: tuple[str, ...]


class LineView(msgspec.Struct, frozen=True, kw_only=True):
    kind: Literal["add", "remove", "place", "command", "test", "avoid"]
    text: str
    path: str | None = None
    symbol: str | None = None
    source: str  # the session that wrote it first
    witnesses: tuple[str, ...]
    withheld: str | None  # why; None if it is in the guidance
    origin: str | None = None  # what it is attributed to


class RoleView(msgspec.Struct, frozen=True):
    id: str
    agent: str
    role: Literal["source", "witness", "none"]
    reason: str | None = None  # why it is no witness


class RecipientView(msgspec.Struct, frozen=True, kw_only=True):
    session: str | None
    channel: Channel | None  # None: no sealed delivery names this session
    time: str | None
    folder: str | None
    in_transcript: bool
    in_code: bool
    failed: bool


class SkillView(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    state: State
    guidance: str
    repository: str
    summary: str
    time: str
    tiers: tuple[str, ...] = ()
    waiting: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()
    lines: tuple[LineView, ...] = ()
    sessions: tuple[RoleView, ...] = ()
    recipients: tuple[RecipientView, ...] = ()
    pins: tuple[str, ...] = ()  # the pins that its approval rests on
    proposal: Skill | None = None  # what an approval would sign now
    why: str | None = None  # of the last approval or retirement
    by: str | None = None

    @property
    def is_pending(self) -> bool:
        """Whether there is something new to sign: a first text, a changed text, or a renewal."""
        return self.proposal is not None and (self.state != "approved" or self.proposal.guidance != self.guidance)


class SourceView(msgspec.Struct, frozen=True, kw_only=True):
    digest: str
    name: str
    pinned: bool
    sessions: tuple[str, ...]  # the passing sessions that loaded it
    lines: int
    text: str | None = None  # set only if the source is not pinned
