"""What passes between a store and its replica. docs/replica-reference.md describes the bucket."""

import re
from typing import Annotated

import msgspec

from sentinel.model.entries import MAX_BODY, STREAM_ID_SIZE
from sentinel.model.findings import Severity

REBUILT = "it was rebuilt from its replica"
REPORTS = "checkpoints/"
_NAME = re.compile(rf"{REPORTS}([0-9]{{12}})-([0-9a-f]{{24}})-([1-9][0-9]{{0,17}})-([0-9a-f]{{32}})\.note")


class Point(msgspec.Struct, frozen=True, array_like=True):
    """A log at one size, in few enough characters to name an object."""

    log: str  # the start of the hash of its key
    size: int
    root: str  # the start of its root hash


class Name(msgspec.Struct, frozen=True, array_like=True):
    """A report's object name, which says what it signs, so that a listing spares fetching most reports."""

    number: int
    point: Point

    @classmethod
    def parse(cls, text: str) -> "Name | None":
        match = _NAME.fullmatch(text)
        return cls(int(match[1]), Point(match[2], int(match[3]), match[4])) if match else None

    @property
    def order(self) -> tuple[int, int, str, str]:
        return self.number, self.point.size, self.point.log, self.point.root

    def __str__(self) -> str:
        return f"{REPORTS}{self.number:012}-{self.point.log}-{self.point.size}-{self.point.root}.note"


class Lock(msgspec.Struct, frozen=True):
    mode: str  # `compliance`, `governance` or `none`
    until: int | None = None
    possible: bool = True  # the bucket has Object Lock


class Kept(msgspec.Struct, frozen=True):
    """A checkpoint that was kept outside the store, with the key that signed it."""

    key: str
    checkpoint: str


class Order(msgspec.Struct, frozen=True, kw_only=True):
    """Asks a store for what its replica lacks."""

    host: str
    number: int  # of the report
    earlier: tuple[Point, ...] = ()  # the report proves that it extends each of these
    findings: Point | None = None  # how far the replica has them
    finding_text: bool = False
    content: Point | None = None
    recipient: str | None = None  # None: no content


class Parcel(msgspec.Struct, frozen=True):
    name: str  # below the host's prefix
    data: bytes


class Item(msgspec.Struct, frozen=True, array_like=True):
    """A ledger entry in the form in which it is sent to a replica."""

    time: Annotated[int, msgspec.Meta(ge=-(1 << 63), le=(1 << 63) - 1)]
    kind: Annotated[int, msgspec.Meta(ge=0, le=255)]
    stream: Annotated[bytes, msgspec.Meta(min_length=STREAM_ID_SIZE, max_length=STREAM_ID_SIZE)]
    commitment: Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]
    size: Annotated[int, msgspec.Meta(ge=0, le=MAX_BODY)]
    salt: bytes | None
    body: bytes | None


class Batch(msgspec.Struct, frozen=True):
    """A run of one log's entries."""

    start: int
    items: tuple[Item, ...]
    checkpoint: str  # at its end. A log that has lost its key has only its last one, to which `proof` leads
    proof: tuple[bytes, ...]


class Shipment(msgspec.Struct, frozen=True, kw_only=True):
    """One upload to the replica. The report refers to the parcels, so it is uploaded after them."""

    name: Name
    report: bytes
    findings: Parcel | None
    content: Parcel | None
    entries: int
    findings_entries: int  # how many entries the replica then has the findings of
    findings_sent: Point | None
    content_entries: int
    content_sent: Point | None
    more: bool  # it did not all fit
    problem: str | None = None  # what had to be left out


class ReplicaView(msgspec.Struct, frozen=True, kw_only=True):
    url: str
    host: str | None
    last_sent: str | None
    lag_entries: int  # that no uploaded checkpoint covers
    lag_seconds: int  # since the first entry was sealed that has still to go, heartbeats aside
    content: bool
    content_lag_entries: int
    lock: str | None  # `compliance`, `governance` or `none`; None if that is not known
    locked_until: str | None  # of the last upload
    first_locked_until: str | None


class OpenFinding(msgspec.Struct, frozen=True):
    id: int
    kind: str
    severity: Severity
    time: str
    count: int


class Flag(msgspec.Struct, frozen=True):
    kind: str
    severity: Severity
    time: str | None
    text: str


class HostView(msgspec.Struct, frozen=True, kw_only=True):
    host: str
    state: str
    last_seen: str | None = None  # by the bucket's clock
    protection: str | None = None
    version: str | None = None
    entries: int = 0
    key: str | None = None
    checkpoint: str | None = None
    content: bool = False
    findings: dict[str, int] | None = None  # open, by severity; None if the host could not tell
    open: tuple[OpenFinding, ...] = ()
    flags: tuple[Flag, ...] = ()


class RebuiltView(msgspec.Struct, frozen=True, kw_only=True):
    store: str
    host: str
    entries: int
    last_sealed: str
    erased: int  # bodies that were erased on the host, and are left out again
    missing: int  # bodies that the replica does not have
    key: str  # of the new log
    warnings: tuple[str, ...] = ()
    contradicted: bool = False  # the replica also has another history under one of these keys
