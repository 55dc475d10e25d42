"""What goes into an evidence bundle. docs/bundles.md specifies the file."""

import msgspec


class Signed(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One log of the store's chain."""

    key: str
    checkpoint: str


class Contents(msgspec.Struct, frozen=True, tag="contents"):
    """The header of an export, which is sent before the bundle's entries."""

    logs: tuple[Signed, ...]
    sessions: tuple[str, ...]
    left_out: tuple[int, ...]  # findings that also concern other sessions


class Proved(msgspec.Struct, frozen=True, kw_only=True, tag="entry"):
    number: int
    time: int
    kind: int
    stream: bytes
    position: int
    size: int
    commitment: bytes
    salt: bytes | None  # None, like the body, once erased
    body: bytes | None
    proof: tuple[bytes, ...]


class BundledFile(msgspec.Struct, frozen=True):
    path: str
    present: bool
    generations: int
    last_sealed: str


class BundledFinding(msgspec.Struct, frozen=True):
    kind: str
    severity: str
    time: str
    summary: str


class VerifiedBundle(msgspec.Struct, frozen=True, kw_only=True):
    """What `verify BUNDLE` prints. Every field is derived from proved entries."""

    state: str
    problem: str | None = None
    entries: int = 0
    bytes: int = 0
    erased: int = 0
    logs: int = 0
    last_sealed: str | None = None
    key: str | None = None
    key_checked: bool = False
    anchored_entries: int = 0
    files: tuple[BundledFile, ...] = ()
    verdicts: dict[str, int] = {}
    findings: tuple[BundledFinding, ...] = ()
    host_events: int = 0
    warnings: tuple[str, ...] = ()
