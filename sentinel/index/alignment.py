"""Aligns each version of a file with all earlier ones, comparing records only by their digests and ids."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from sentinel.model.calls import Fate


@dataclass(eq=False, slots=True)
class Slot:
    """One record's place in the file's whole history."""

    digest: bytes
    identity: str | None  # the record's own id, which survives an edit
    distinct: bool  # no agent writes it twice, so an equal record elsewhere is this one
    born: int = 0  # the version that first held it
    line: int = 0
    arrival: Fate | None = None  # None: it was appended
    died: int | None = None  # the first version without it
    revived: int | None = None  # the version that had lost it, if a later one has it again
    passed: bool = False  # the record was moved here and then elsewhere, so no later version is matched with this slot
    heir: "Slot | None" = None  # what took its place
    places: "list[Slot] | None" = None  # if it was ever moved, all of its slots
    buried: "list[Slot] | None" = None  # the slots right after this one, which it stands for in later alignments


def align(slots: list[Slot], fresh: Sequence[Slot], version: int) -> list[Slot]:
    """Merges a new version's slots, `fresh`, into the history, and returns all slots so far in order."""
    living = [place for place, slot in enumerate(slots) if slot.died is None]
    shared = 0
    while shared < min(len(living), len(fresh)) and slots[living[shared]].digest == fresh[shared].digest:
        shared += 1
    start = living[shared - 1] + 1 if shared else 0
    old, new = slots[start:], fresh[shared:]
    pairs, digests = _pairs(old, new), {slot.digest for slot in new}
    merged, dying = slots[:start], []
    arriving: list[Slot] = []
    for (last_old, last_new), (next_old, next_new) in pairwise([(-1, -1), *pairs, (len(old), len(new))]):
        between, added = old[last_old + 1 : next_old], new[last_new + 1 : next_new]
        gone = [slot for slot in between if slot.died is None]
        for slot in gone:
            slot.died, slot.heir = version, None
            slot.passed = slot.arrival is Fate.MOVED and slot.digest in digests
        if inside := next_old < len(old):
            for slot in added:
                slot.arrival = Fate.INSERTED
        merged += [*between, *added]
        dying.append((gone, added if inside and len(gone) == len(added) else ()))
        arriving += added
        if inside:
            merged.append(kept := old[next_old])
            if kept.died is not None:
                kept.revived, kept.died, kept.heir = kept.died, None, None
    return _with_heirs(merged, dying, arriving)


def bury(slots: list[Slot], is_over: Callable[[Slot], bool]) -> list[Slot]:
    """Folds each run of slots that no later version can match into one, so that they cost no more work."""
    left: list[Slot] = []
    for slot in slots:
        if left and is_over(slot) and is_over(grave := left[-1]):
            grave.buried, grave.distinct = grave.buried or [], grave.distinct or slot.distinct
            grave.buried.append(slot)
        else:
            left.append(slot)
    return left


def with_buried(slots: list[Slot]) -> Iterator[Slot]:
    waiting = slots[::-1]
    while waiting:
        yield (slot := waiting.pop())
        waiting += reversed(slot.buried or ())


def _pairs(old: Sequence[Slot], new: Sequence[Slot]) -> list[tuple[int, int]]:
    """Patience matching: distinct records first, then the others between them.

    After a cut an agent repeats some rows word for word, so past the last distinct record only an unbroken run counts.
    """
    if not old or not new:
        return []
    counts = Counter(slot.digest for slot in new)
    any_distinct = any(slot.distinct for slot in old)
    places: dict[bytes, int] = {}
    for place, slot in enumerate(old):
        telling = counts[slot.digest] == 1 and not slot.passed and (slot.distinct or not any_distinct)
        if telling and (slot.died is None or slot.digest not in places):
            places[slot.digest] = place
    anchors = _rising([(places[slot.digest], place) for place, slot in enumerate(new) if slot.digest in places])
    pairs: list[tuple[int, int]] = []
    for (low, first), (high, last) in pairwise([(-1, -1), *anchors, (len(old), len(new))]):
        closed = high < len(old)
        waiting: dict[bytes, list[int]] = {}
        for place in range(low + 1, high) if first + 1 < last else ():
            if not old[place].passed:
                waiting.setdefault(old[place].digest, []).append(place)
        for place in range(first + 1, last):
            options = waiting.get(new[place].digest, [])
            found = bisect_left(options, low + 1)
            if found < len(options) and (closed or _is_next(old, low, options[found])):
                pairs.append((low := options[found], place))
            elif not closed:
                break
        if closed:
            pairs.append((high, last))
    return pairs


def _is_next(old: Sequence[Slot], last: int, place: int) -> bool:
    """Whether the slot at `place` directly follows the one at `last`, in the history or in the previous version."""
    return place == last + 1 or (
        old[place].died is None and all(old[n].died is not None for n in range(last + 1, place))
    )


def _rising(pairs: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Returns the longest subsequence of pairs whose first members increase."""
    ends: list[int] = []
    chains: list[int] = []
    before: list[int] = []
    for number, (value, _) in enumerate(pairs):
        length = bisect_left(ends, value)
        before.append(chains[length - 1] if length else -1)
        ends[length : length + 1], chains[length : length + 1] = [value], [number]
    found, number = [], chains[-1] if chains else -1
    while number >= 0:
        found.append(pairs[number])
        number = before[number]
    return found[::-1]


def _with_heirs(
    merged: list[Slot], dying: Iterable[tuple[list[Slot], Sequence[Slot]]], arriving: Sequence[Slot]
) -> list[Slot]:
    """Links each removed record to the added one that replaces it: one that is equal, or has its id or its place."""
    equal = {slot.digest: slot for slot in reversed(arriving) if slot.distinct}
    named = {slot.identity: slot for slot in reversed(arriving) if slot.identity}
    taken: set[Slot] = set()
    for gone, opposite in dying:
        for place, slot in enumerate(gone):
            heirs = (equal.get(slot.digest), named.get(slot.identity or ""), opposite[place] if opposite else None)
            if heir := next((each for each in heirs if each and each not in taken), None):
                taken.add(heir)
                slot.heir, heir.arrival = heir, Fate.MOVED if heir.digest == slot.digest else Fate.REPLACEMENT
                if heir.arrival is Fate.MOVED:
                    heir.places = slot.places = slot.places or [slot]
                    heir.places.append(heir)
    if not taken:
        return merged
    ordered = []
    for slot in merged:
        if slot not in taken or slot.arrival is Fate.MOVED:
            ordered.append(slot)
        if slot.heir and slot.heir in taken and slot.heir.arrival is Fate.REPLACEMENT:
            ordered.append(slot.heir)
    return ordered
