"""Removing content on the record: what an operator signs, and what the commands print of it."""

from enum import StrEnum
from typing import Literal

import msgspec

from sentinel.model.files import Range

MARK = "[erased]"  # stands for erased text in a JSON body


class Reason(StrEnum):
    SECRET = "secret"
    SESSION = "session"
    RETENTION = "retention"
    QUOTA = "quota"  # the body was never kept
    RECOVERED = "recovered"  # such a body was read from its file again, once there was room


class Cut(msgspec.Struct, frozen=True, array_like=True):
    """Ranges to erase from a body, whose rest is sealed again. The offsets are those before the cut."""

    entry: int
    ranges: tuple[Range, ...]


class Erase(msgspec.Struct, frozen=True, tag="erase", omit_defaults=True):
    """An operator's order. It names places and no text, so that sealing it gives no secret away."""

    what: Literal["secret", "session"]
    after: int  # the last erasure that the operator saw, which also keeps the order from being used twice
    by: str
    note: str = ""
    session: str | None = None
    drops: tuple[int, ...] = ()
    cuts: tuple[Cut, ...] = ()
    signed_again: tuple[int, ...] = ()  # operators' actions, which a cut would leave without a valid signature
    more: bool = False  # a large erasure takes several orders


class Hold(msgspec.Struct, frozen=True, tag="hold", omit_defaults=True):
    sessions: tuple[str, ...]
    by: str
    note: str = ""
    release: bool = False


class HoldView(msgspec.Struct, frozen=True):
    session: str
    time: str
    by: str
    note: str


class ErasureView(msgspec.Struct, frozen=True, kw_only=True):
    """One operator's erasure, or all those that Sentinel made by itself for one reason."""

    entry: int
    time: str
    reason: str
    entries: int
    bytes: int
    by: str | None = None
    note: str | None = None
    session: str | None = None


class RetentionView(msgspec.Struct, frozen=True, kw_only=True):
    bytes: int
    quota_bytes: int
    unkept_bytes: int
    expiring: tuple[str, ...]
    expiring_bytes: int
    spared: tuple[str, ...]
