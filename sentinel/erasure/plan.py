"""What an erasure will take out, and the orders that say so."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from sentinel.mirror.erased_text import Mask
from sentinel.model.erasure import Cut
from sentinel.model.files import Range

# An order has to fit a request to the daemon, and its stand-ins one commit.
_NUMBERS_PER_ORDER = 8000
_RANGES_PER_CUT = 3000
_CUTS_PER_ORDER = 64
# The most disk that a drop (a few pages) or a cut (a stand-in and a repacked chain) takes while it is in the WAL.
_ROOM_OF_A_DROP, _ROOM_OF_A_CUT = 32 << 10, 4 << 20
_HASH = re.compile(rb'"([0-9a-f]{12,64})"|"digest":"([^"]*)"')
_DERIVED_ID = re.compile("[0-9a-f]{24}")  # of a call whose record has none, from what the call says
_KNOWN = re.compile(rb'"known":\[(?:"[^"]*",?)*\]')
_CLEANER_KEY = re.compile(rb'"key":"[^"]*:([0-9a-f]{12})","kind":"cleaner-loop"')  # from the cleaner's command


def batches(drops: Iterable[int], room: int) -> Iterator[list[int]]:
    """Splits the entries to drop into batches, the newest first, so that no body is repacked and then dropped."""
    newest, size = sorted(drops, reverse=True), min(max(room // _ROOM_OF_A_DROP, 1), _NUMBERS_PER_ORDER)
    return (newest[start : start + size] for start in range(0, len(newest), size))


@dataclass
class Plan:
    what: Literal["secret", "session"]
    size: int  # of the ledger that it was made from
    after: int  # that ledger's last erasure
    session: str | None = None
    drops: list[int] = field(default_factory=list)
    cuts: dict[int, list[Range]] = field(default_factory=dict)
    actions: dict[int, str] = field(default_factory=dict)  # operators' actions, as they are to be signed again
    kinds: Counter[int] = field(default_factory=Counter)  # how many entries of each kind
    bytes: int = 0  # of files
    paths: list[str] = field(default_factory=list)
    sessions: set[str] = field(default_factory=set)
    on_disk: list[str] = field(default_factory=list)  # the files that held it when they were last seen
    mask: Mask | None = None  # by which the mirror knows the text again in those
    notes: list[str] = field(default_factory=list)

    @property
    def entries(self) -> list[int]:
        return sorted({*self.drops, *self.cuts, *self.actions})

    def parts(self, room: int = 1 << 40) -> Iterator["Part"]:
        """Splits the plan into parts, each of which needs at most `room` bytes of the disk."""
        yield from map(Part, batches(self.drops, room))
        most_cuts = min(room // _ROOM_OF_A_CUT, _CUTS_PER_ORDER)
        part, numbers = Part(), 0
        for entry, ranges in sorted(self.cuts.items()):
            # From the body's end, so that a cut does not move the ranges that are left.
            for end in range(len(ranges), 0, -_RANGES_PER_CUT):
                some = tuple(ranges[max(end - _RANGES_PER_CUT, 0) : end])
                full = numbers + 2 * len(some) > _NUMBERS_PER_ORDER or len(part.cuts) >= most_cuts
                if part.cuts and (full or part.cuts[-1].entry == entry):
                    yield part
                    part, numbers = Part(), 0
                part.cuts.append(Cut(entry, some))
                numbers += 2 * len(some)
        if part.cuts:
            yield part
        yield from (Part(actions={entry: text}) for entry, text in self.actions.items())


@dataclass
class Part:
    drops: list[int] = field(default_factory=list)
    cuts: list[Cut] = field(default_factory=list)
    actions: dict[int, str] = field(default_factory=dict)


def digest_places(body: bytes, digests: set[bytes]) -> list[Range]:
    """Finds the hashes that sealed records keep of erased text.

    A guess could be tested against one, so they go with the text. A salt would not do: it has to lie beside its hash
    for as long as the hash is of use.

    A verdict's digest is known by its end.
    """
    found = ((each.start(each.lastindex or 0), each[1] or each[2]) for each in _HASH.finditer(body))
    return [(at, len(text)) for at, text in found if text in digests or text[-12:] in digests] if digests else []


def digest_in_key(finding: bytes) -> list[Range]:
    """The hash in the key of a finding that loses some of its text."""
    return [(each.start(1), len(each[1])) for each in _CLEANER_KEY.finditer(finding)]


def derived_ids(calls: Iterable[str]) -> set[bytes]:
    return {call.encode() for call in calls if _DERIVED_ID.fullmatch(call)}


def vault_problem_digests(record: bytes) -> list[Range]:
    """Finds all the hashes in a vault's check, since nothing records which of them covers the erased text."""
    known = _KNOWN.search(record)
    return [(each.start(1), len(each[1])) for each in _HASH.finditer(record, *known.span())] if known else []
