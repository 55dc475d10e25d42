"""The review gate: what anyone may submit, what only a person may sign, and how both are shown."""

from typing import Literal

import msgspec

from sentinel.model.memory import Who
from sentinel.model.skills import Skill

MCP_INSTRUCTIONS = (
    "Long-term memory that a person has reviewed. Call `recall` before work that earlier sessions may bear on, and"
    " `propose` for a fact worth keeping."
)


class Proposal(msgspec.Struct, frozen=True, tag="proposal"):
    claim: str
    source: str
    source_date: str


class Watch(msgspec.Struct, frozen=True, tag="watch"):
    vault: str  # relative to the home unless it is outside


Submission = Proposal | Watch
decode_submission = msgspec.json.Decoder(Submission).decode


class Receipt(msgspec.Struct, frozen=True):
    id: str | None
    state: Literal["pending", "approved", "rejected", "refused", "sealed"]
    reason: str | None = None  # of a refusal


class Approve(msgspec.Struct, frozen=True, tag="approve"):
    """It repeats the proposal, so that the signature covers every word that is served."""

    id: int
    claim: str
    source: str
    source_date: str
    why: str
    by: str


class Reject(msgspec.Struct, frozen=True, tag="reject"):
    """Final, also for an entry that was approved."""

    id: int
    why: str
    by: str


class Settle(msgspec.Struct, frozen=True, tag="settle"):
    """Keeps or reverts the versions of one file from `first` to `last`."""

    first: int
    last: int
    keep: bool
    why: str
    by: str


class Unwatch(msgspec.Struct, frozen=True, tag="unwatch"):
    vault: str
    by: str


ReviewAction = Approve | Reject | Settle | Unwatch


class Concern(msgspec.Struct, frozen=True):
    """A finding on the session that an item came from."""

    id: int
    kind: str
    severity: str
    summary: str


class Item(msgspec.Struct, frozen=True, kw_only=True):
    """Something that waits for a person, or that one has decided. `text` is a claim, or a change as a diff."""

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
