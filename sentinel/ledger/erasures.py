"""What the ERASURE entries say of each body that may be absent."""

from array import array
from collections.abc import Callable, Iterator

import msgspec

from sentinel.ledger.leaf import Erasure
from sentinel.model.entries import MAX_BODY, Entry
from sentinel.model.errors import SentinelError
from sentinel.model.files import Range

# Two streams, so that the last erasure that changed what earlier entries say is found in one look-up.
CHANGES = b"sentinel-erasure"
UNKEPT = b"sentinel-unkept."
_PAGE = 1024


class Absence(msgspec.Struct, frozen=True):
    size: int
    erasure: int  # the last entry that lists it
    reason: str
    stand_in: int | None = None
    holes: tuple[Range, ...] = ()  # in the stand-in of a DATA body


class Erasures:
    """Reads each ERASURE entry once. Years of retention list millions of bodies, so each takes two array slots."""

    def __init__(self, after: Callable[[int], Iterator[Entry]]) -> None:
        self._after, self._last = after, -1
        self._pages: dict[int, array[int]] = {}
        self._reasons: dict[int, str] = {}
        self._stand_ins: dict[int, tuple[int, tuple[Range, ...]]] = {}

    def of(self, number: int) -> Absence | None:
        self._catch_up()
        page, slot = self._pages.get(number // _PAGE), number % _PAGE * 2
        if page is None or not (erasure := page[slot]):
            return None
        return Absence(page[slot + 1], erasure, self._reasons[erasure], *self._stand_ins.get(number, (None, ())))

    def sizes(self, reason: str | None = None) -> dict[int, int]:
        """Returns the size of each absent body, by its entry's number."""
        self._catch_up()
        return {
            first * _PAGE + slot // 2: page[slot + 1]
            for first, page in self._pages.items()
            for slot in range(0, len(page), 2)
            if page[slot] and reason in (None, self._reasons[page[slot]])
        }

    def last(self, reason: str) -> int:
        """Returns the number of the last ERASURE entry with that reason, or 0."""
        self._catch_up()
        return next((entry for entry, its in reversed(self._reasons.items()) if its == reason), 0)

    def stand_ins(self) -> dict[int, int]:
        """Maps each replaced entry's number to the number of its stand-in."""
        self._catch_up()
        return {number: stand_in for number, (stand_in, _) in self._stand_ins.items()}

    def _catch_up(self) -> None:
        for entry in self._after(self._last):
            if entry.body is not None:
                self._add(entry.number, decode_erasure(entry))
            self._last = entry.number

    def _add(self, at: int, erasure: Erasure) -> None:
        self._reasons[at] = erasure.reason
        resealed = {each.entry: (each.stand_in, each.holes) for each in erasure.resealed if each.entry < each.stand_in}
        for number, size in erasure.entries:
            if 0 <= number < at and 0 <= size <= MAX_BODY:
                if number // _PAGE not in self._pages:
                    self._pages[number // _PAGE] = array("q", bytes(16 * _PAGE))
                slot = number % _PAGE * 2
                self._pages[number // _PAGE][slot : slot + 2] = array("q", (at, size))
                self._stand_ins.pop(number, None)
                if number in resealed:
                    self._stand_ins[number] = resealed[number]


def decode_erasure(entry: Entry) -> Erasure:
    try:
        return msgspec.json.decode(entry.body or b"", type=Erasure)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise SentinelError(f"Entry {entry.number} holds a record that this Sentinel cannot read.") from None
