"""The drafts that are not in the ledger yet, which can be read back together with those that are."""

from collections.abc import Iterator

from sentinel.mirror.erased_text import Mask
from sentinel.model.entries import Draft, Kind
from sentinel.model.files import StreamBytes

# What reading a line, and a small entry, costs the index: in bytes of a long line.
_LINE_WEIGHT, _ENTRY_WEIGHT = 256, 4096
_STRIDE = 61  # counting every line end would slow sealing by a quarter


class Outbox:
    def __init__(self, sealed: StreamBytes) -> None:
        self._sealed = sealed
        self._drafts: list[Draft] = []
        self._data: dict[bytes, list[tuple[int, bytes]]] = {}
        self.size = 0
        self.masks: list[Mask] = []  # of the text that may not go out
        self.weight = 0  # of all that was ever added

    def add(self, item: Draft) -> None:
        self._drafts.append(item)
        self.size += len(item.body)
        self.weight += _ENTRY_WEIGHT + len(item.body) + item.body[::_STRIDE].count(b"\n") * _STRIDE * _LINE_WEIGHT

    def add_data(self, stream: bytes, offset: int, body: bytes) -> None:
        self.add(Draft(Kind.DATA, body, stream))
        self._data.setdefault(stream, []).append((offset, body))

    def take(self) -> list[Draft]:
        drafts, self._drafts, self.size = self._drafts, [], 0
        return drafts

    def forget(self) -> None:
        """All that was taken is in the ledger now."""
        if not self._drafts:
            self._data = {}

    def stream_bytes(self, stream: bytes, offset: int, length: int) -> Iterator[bytes]:
        end = offset + length
        waiting = list(self._data.get(stream, ()))
        sealed_end = min(end, waiting[0][0]) if waiting else end
        if offset < sealed_end:
            yield from self._sealed.stream_bytes(stream, offset, sealed_end - offset)
        for start, body in waiting:
            if start < end and offset < start + len(body):
                yield body[max(offset - start, 0) : end - start]
