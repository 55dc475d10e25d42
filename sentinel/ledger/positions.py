"""Positions in a store's history, encoded so that a forked or rebuilt history cannot have the same ones."""

from collections.abc import Iterable
from hashlib import sha256

import msgspec

from sentinel.ledger import merkle
from sentinel.ledger.leaf import LogOpened
from sentinel.ledger.reader import Reader
from sentinel.model.errors import Tampered
from sentinel.model.replica import Point


def tag_of(key: str) -> str:
    """Names a log by a hash of its key, since the short key id can be forged and the key's name can be copied."""
    return sha256(key.encode()).hexdigest()[:24]


def point_of(key: str, size: int, root: bytes) -> Point:
    return Point(tag_of(key), size, root.hex()[:32])


def reason_for(ledger: Reader, first: int) -> str:
    """Returns the reason for which the log that begins at entry `first` was started."""
    try:
        return msgspec.json.decode(ledger.body(first) or b"", type=LogOpened).reason
    except msgspec.DecodeError:
        raise Tampered(f"No log begins at entry {first}.") from None


class Positions:
    """Computes and checks positions in the history of one snapshot of a ledger."""

    def __init__(self, ledger: Reader) -> None:
        self._ledger = ledger
        self.logs = [(log, log.open()[1]) for log in ledger.logs()]
        self._by_tag = {tag_of(log.key): (log, signed) for log, signed in self.logs}

    @property
    def entries(self) -> int:
        log, signed = self.logs[-1]
        return log.first + signed.size

    def after(self, entries: int) -> Point | None:
        log = next((log for log, _ in reversed(self.logs) if log.first < entries), None)
        if log is None:
            return None
        return point_of(log.key, entries - log.first, merkle.root(entries - log.first, self._ledger.subtrees(log)))

    def holds(self, point: Point) -> bool:
        if point.log not in self._by_tag:
            return False
        log, signed = self._by_tag[point.log]
        return 0 < point.size <= signed.size and self.after(log.first + point.size) == point

    def unheld(self, points: Iterable[Point]) -> set[Point]:
        return {point for point in set(points) if not self.holds(point)}

    def shared_with(self, point: Point | None) -> int:
        """How many entries this history is sure to share with the one that has that point."""
        if point is None or point.log not in self._by_tag:
            return 0
        return self._by_tag[point.log][0].first + (point.size if self.holds(point) else 0)
