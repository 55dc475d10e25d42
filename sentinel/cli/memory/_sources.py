"""Finds the instruction sources that a person names."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from sentinel.config import read_text
from sentinel.memory.records import SourceView
from sentinel.memory.skills.eligibility import SHORT_DIGEST
from sentinel.memory.skills.pins import form_of
from sentinel.model.errors import SentinelError
from sentinel.model.text import counted, shorten, text_of

_DIGEST = re.compile(r"[0-9a-f]{6,64}")


def by_digest(wanted: str, sources: Sequence[SourceView]) -> SourceView | None:
    """None if it is rather a file's name."""
    if not _DIGEST.fullmatch(wanted) or os.path.lexists(wanted):
        return None
    found = [each for each in sources if each.digest.startswith(wanted)]
    if len(found) != 1:
        how_many = counted(len(found), "source") if found else "no source"
        raise SentinelError(f"`{shorten(wanted, 70)}` is the hash of {how_many}. See: sentinel memory pin")
    return found[0]


def from_file(name: str) -> SourceView:
    text = read_text(Path(name))
    form = form_of(text)
    return SourceView(
        digest=form.digest, name=text_of(os.path.abspath(name)), pinned=False, sessions=(), lines=form.lines, text=text
    )


def label(source: SourceView) -> str:
    return f"{source.name} ({source.digest[:SHORT_DIGEST]})"
