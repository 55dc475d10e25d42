"""What is sealed about memory files besides their bytes: the bodies of MEMORY entries, and a person's decisions."""

from typing import Any, Literal

import msgspec

from sentinel.model.files import Location
from sentinel.model.findings import Severity
from sentinel.model.skills import Repository

# What `Location.agent` holds for files that are no one agent's.
GLOBAL, PROJECT, VAULT = "instructions", "project", "vault"

# `passing`: the version stood for a moment in the middle of a save, or changed nothing.
Who = Literal["agent", "git", "editor", "other", "unknown", "passing"]


class _Record(msgspec.Struct, frozen=True, omit_defaults=True):
    pass


class Policy(_Record, frozen=True, tag="policy"):
    """The settings by which memory is judged from here on."""

    memory: dict[str, Any]
    unreviewed: Severity
    anywhere: bool  # the home is its owner's own on this machine, so the folders that its transcripts name are too
    vault: str | None = None


class Projects(_Record, frozen=True, tag="projects"):
    """Folders that may hold instruction files, each with the time at which an agent last worked there."""

    folders: dict[str, int]


class Imports(_Record, frozen=True, tag="imports"):
    """Files that instruction files import. They are followed until Sentinel stops."""

    files: tuple[Location, ...]


class Author(msgspec.Struct, frozen=True, omit_defaults=True):
    version: int
    who: Who
    agent: str | None = None
    session: str | None = None
    call: str | None = None
    program: str | None = None
    inferred: bool = False  # nothing names both the writer and the file
    queued: bool = False


class Authors(_Record, frozen=True, tag="authors"):
    authors: tuple[Author, ...]


class Checked(_Record, frozen=True, tag="checked"):
    """A vault's check. `known` are the hashes of the problems that it had when the watch began, and still has."""

    vault: str
    score: int = 0
    problems: int = 0
    known: tuple[str, ...] = ()
    new: int = 0
    examples: tuple[str, ...] = ()
    failure: str | None = None
    first: bool = False  # no check has succeeded yet


MemoryRecord = Policy | Projects | Imports | Authors | Checked
decode_memory_record = msgspec.json.Decoder(MemoryRecord).decode


class Approve(msgspec.Struct, frozen=True, omit_defaults=True, tag="approve"):
    """Approves a proposal, and repeats it so that the signature covers each word. A later approval replaces it."""

    id: int
    claim: str
    source: str
    source_date: str
    why: str
    by: str
    project: Repository | None = None  # None: it is served in all
    wording: str | None = None  # the person's own, in the place of the claim

    @property
    def served(self) -> str:
        return self.wording or self.claim

    @property
    def sentence(self) -> str:
        return sentence_of(self.served, self.source, self.source_date, self.why)

    @property
    def guidance(self) -> str:
        """The text that a prompt hook delivers for this memory."""
        return f"Sentinel memory {self.id}, which a person approved: {self.sentence}"


def sentence_of(claim: str, source: str, source_date: str, why: str) -> str:
    stop = "." if claim[-1:].isalnum() else ""
    return f"{claim}{stop} Source: {source}, {source_date}. Why it mattered: {why}"


class Reject(msgspec.Struct, frozen=True, tag="reject"):
    """Rejects a proposed memory for good, even if it was approved before."""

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
