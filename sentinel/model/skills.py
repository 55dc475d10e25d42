"""What is sealed about skills, and what `sentinel memory skills` prints. docs/skills.md describes the fields."""

from typing import Annotated, Literal

import msgspec

State = Literal["candidate", "corroborated", "approved", "suspended", "retired"]
Channel = Literal["hook", "mcp", "cli", "export"]
_Short = Annotated[str, msgspec.Meta(max_length=200)]


class Form(msgspec.Struct, frozen=True):
    """A text, without its blank lines and the spaces at its line ends."""

    digest: str
    lines: int


class Pinned(msgspec.Struct, frozen=True):
    name: str
    forms: tuple[Form, ...]  # the whole text, which names the pin, then what agents make of it as they load it


class Pin(msgspec.Struct, frozen=True, tag="pin"):
    sources: tuple[Pinned, ...]
    by: str


class Unpin(msgspec.Struct, frozen=True, tag="unpin"):
    digests: tuple[str, ...]
    by: str


class Support(msgspec.Struct, frozen=True):
    """A session that taught or witnessed a skill, and the call in which its tests passed."""

    agent: str
    session: str
    call: str


class Repository(msgspec.Struct, frozen=True):
    root: str  # of the main working tree
    remote: str | None = None

    def is_same(self, other: "Repository") -> bool:
        return self.root == other.root or (self.remote is not None and self.remote == other.remote)


class Skill(msgspec.Struct, frozen=True):
    """All that serving needs, so that nothing is served but what a person signed."""

    id: str
    repository: Repository
    guidance: str
    support: tuple[Support, ...]
    pins: tuple[str, ...]  # the digests of the pinned sources that its witnesses loaded
    paths: tuple[str, ...]
    added: tuple[tuple[str, str], ...]  # each statement that it adds: its path and its tokens
    names: tuple[str, ...]  # for ranking: the words of its places and tests,
    terms: tuple[str, ...]  # and those that its sessions' prompts share


class ApproveSkill(msgspec.Struct, frozen=True, tag="approve-skill"):
    skill: Skill
    why: str
    by: str


class RetireSkill(msgspec.Struct, frozen=True, tag="retire-skill"):
    id: str
    sessions: tuple[str, ...]
    why: str
    by: str


SkillAction = Pin | Unpin | ApproveSkill | RetireSkill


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
    pins: tuple[str, ...] = ()  # those that its approval rests on
    proposal: Skill | None = None  # what an approval would sign now
    why: str | None = None  # of the last approval or retirement
    by: str | None = None

    @property
    def is_pending(self) -> bool:
        """There is something new to sign: its first text, another text, or a renewal."""
        return self.proposal is not None and (self.state != "approved" or self.proposal.guidance != self.guidance)


class SourceView(msgspec.Struct, frozen=True, kw_only=True):
    digest: str
    name: str
    pinned: bool
    sessions: tuple[str, ...]  # the passing sessions that loaded it
    lines: int
    text: str | None = None  # of one that is not pinned
