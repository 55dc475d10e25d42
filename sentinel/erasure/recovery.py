"""Once there is room again, seals the bodies that the quota did not keep, from the files that still hold them."""

from collections import Counter
from collections.abc import Iterator

from sentinel.ledger.erasures import UNKEPT
from sentinel.ledger.reader import Reader
from sentinel.ledger.writer import StandIn
from sentinel.mirror.follower import Mirror
from sentinel.model.entries import Kind
from sentinel.model.erasure import Reason

_BATCH_BYTES, _BATCH_BODIES = 16 << 20, 5000


def unkept(ledger: Reader) -> list[int]:
    """Those of the files that lack most come first, so that a flood is served last.

    What came before the erasure of a secret is left out, since nobody could search it for that.
    """
    if not ledger.stream_end(UNKEPT):
        return []
    since = ledger.erasures.last(Reason.SECRET)
    numbers = sorted((number for number in ledger.erasures.sizes(Reason.QUOTA) if number > since), reverse=True)
    entries = [entry for entry in map(ledger.head, numbers) if entry and entry.kind == Kind.DATA]
    lacking: Counter[bytes] = Counter()
    for entry in entries:
        lacking[entry.stream] += entry.size
    return [entry.number for entry in sorted(entries, key=lambda entry: -lacking[entry.stream])]


def recovered(ledger: Reader, mirror: Mirror, waiting: list[int], room: int) -> Iterator[StandIn]:
    """One commit's worth, taken off the end of `waiting`. Each matches the hash that was sealed for it."""
    present, read, count = mirror.present(), 0, 0
    while waiting and read < _BATCH_BYTES and count < _BATCH_BODIES:
        entry, count = ledger.head(number := waiting.pop()), count + 1
        if entry is None or entry.stream not in present or entry.size > room - read:
            continue
        if _is_unkept(ledger, number) and (proof := ledger.proof(number)):
            body = mirror.reread(present[entry.stream], entry.offset, entry.size)
            read += entry.size
            if body is not None and proof(body):
                yield StandIn(number, body)


def _is_unkept(ledger: Reader, number: int) -> bool:
    absence = ledger.erasures.of(number)
    return absence is not None and absence.reason == Reason.QUOTA
