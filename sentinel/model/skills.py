"""What a person signs about skills and instruction sources. docs/store-format.md describes the fields."""

import msgspec


class Form(msgspec.Struct, frozen=True):
    """The hash and line count of a text, without its blank lines and trailing spaces."""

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
    """Everything needed to serve a skill, so that only what a person signed is served."""

    id: str
    repository: Repository
    guidance: str
    support: tuple[Support, ...]
    pins: tuple[str, ...]  # the digests of the pinned sources that its witnesses loaded
    paths: tuple[str, ...]  # of a fix. A command has none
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
