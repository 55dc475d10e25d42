"""Keeps an erased secret out of the records that come later: agents' reports, host events and looks at processes."""

from collections.abc import Sequence
from typing import Any

import msgspec

from sentinel.mirror.erased_text import Mask
from sentinel.model.entries import Draft, Kind


def sift(drafts: list[Draft], masks: Sequence[Mask]) -> list[Draft]:
    """Puts stars for a secret as a transcript's copy has them, so that a call and its process still match."""
    return [_of_the_host(each, masks) for each in drafts] if masks else drafts


def found_in(body: bytes, masks: Sequence[Mask]) -> list[Mask]:
    """Returns the masks whose secrets a JSON body holds. They are kept for another day, since those are in use."""
    found = [mask for mask in masks if mask.names is None and any(mask.find(body, ""))]
    for mask in found:
        mask.unseen_since = None
    return found


def covered(value: Any, masks: Sequence[Mask]) -> Any:
    """Returns a JSON value with filler for these secrets in all its strings."""
    if isinstance(value, dict):
        return {covered(key, masks): covered(each, masks) for key, each in value.items()}
    if not isinstance(value, str):
        return [covered(each, masks) for each in value] if isinstance(value, list) else value
    text = bytearray(raw := value.encode())
    for (start, length), filler in (found for mask in masks for found in mask.find(raw, "")):
        text[start : start + length] = filler * length
    return text.decode(errors="ignore")


def _of_the_host(sealed: Draft, masks: Sequence[Mask]) -> Draft:
    if sealed.kind not in (Kind.HOST, Kind.PROCESSES) or not (found := found_in(sealed.body, masks)):
        return sealed
    return Draft(sealed.kind, msgspec.json.encode(covered(msgspec.json.decode(sealed.body), found)), sealed.stream)
