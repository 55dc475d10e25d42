"""Finds the hashes that sealed records keep of erased text. A guess could be tested against one, so they go with it.

A salt would not do: it has to lie beside its hash for as long as the hash is of use.
"""

import re
from collections.abc import Iterable

from sentinel.model.files import Range

_HASH = re.compile(rb'"([0-9a-f]{12,64})"|"digest":"([^"]*)"')
_DERIVED_ID = re.compile("[0-9a-f]{24}")  # of a call whose record has none, from what the call says
_KNOWN = re.compile(rb'"known":\[(?:"[^"]*",?)*\]')
_CLEANER_KEY = re.compile(rb'"key":"[^"]*:([0-9a-f]{12})","kind":"cleaner-loop"')  # from the cleaner's command


def places(body: bytes, digests: set[bytes]) -> list[Range]:
    """A verdict's digest is known by its end."""
    found = ((each.start(each.lastindex or 0), each[1] or each[2]) for each in _HASH.finditer(body))
    return [(at, len(text)) for at, text in found if text in digests or text[-12:] in digests] if digests else []


def in_key(finding: bytes) -> list[Range]:
    """For a finding that loses some of its text."""
    return [(each.start(1), len(each[1])) for each in _CLEANER_KEY.finditer(finding)]


def derived_ids(calls: Iterable[str]) -> set[bytes]:
    return {call.encode() for call in calls if _DERIVED_ID.fullmatch(call)}


def of_vault_problems(record: bytes) -> list[Range]:
    """Those in a vault's check. Which of them covers some text is not recorded, so they all go."""
    known = _KNOWN.search(record)
    return [(each.start(1), len(each[1])) for each in _HASH.finditer(record, *known.span())] if known else []
