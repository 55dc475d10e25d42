"""What `restore --in-place` is to do. The store's side works it out, and the watched user's side writes."""

from typing import Literal

import msgspec

from sentinel.model.files import Fingerprint


class Rebuilt(msgspec.Struct, frozen=True, kw_only=True, tag="file"):
    """Its content follows, unless it is to be left alone."""

    session: str | None
    home: str
    owner: int
    base: str
    name: str
    action: Literal["created", "replaced", "unchanged", "skipped"]
    records: int = 0
    regained: int = 0
    dropped: int = 0
    found: Fingerprint | None = None  # of the file that it replaces
    remark: str | None = None


class Content(msgspec.Struct, frozen=True, tag="content"):
    data: bytes  # empty at the end of the file
    zeros: int = 0  # in the place of `data`: the length of a hole in a sparse file


class Outcome(msgspec.Struct, frozen=True, kw_only=True):
    session: str | None
    path: str
    action: Literal["created", "replaced", "unchanged", "skipped", "failed"]
    records: int
    regained: int
    dropped: int
    kept: str | None = None  # where the replaced file now is
    remark: str | None = None
