"""The drafts of one step, which can be read back together with what is already sealed."""

from collections.abc import Iterator

from sentinel.model.entries import Draft, Kind
from sentinel.model.files import StreamBytes


class Outbox:
    def __init__(self, sealed: StreamBytes) -> None:
        self._sealed = sealed
        self._drafts: list[Draft] = []
        self._data: dict[bytes, list[tuple[int, bytes]]] = {}
        self.size = 0

    def add(self, item: Draft) -> None:
        self._drafts.append(item)
        self.size += len(item.body)

    def add_data(self, stream: bytes, offset: int, body: bytes) -> None:
        self.add(Draft(Kind.DATA, body, stream))
        self._data.setdefault(stream, []).append((offset, body))

    def take(self) -> list[Draft]:
        """The caller must seal these before anything is read again."""
        drafts, self._drafts, self._data, self.size = self._drafts, [], {}, 0
        return drafts

    def stream_bytes(self, stream: bytes, offset: int, length: int) -> Iterator[bytes]:
        end = offset + length
        waiting = list(self._data.get(stream, ()))
        sealed_end = min(end, waiting[0][0]) if waiting else end
        if offset < sealed_end:
            yield from self._sealed.stream_bytes(stream, offset, sealed_end - offset)
        for start, body in waiting:
            if start < end and offset < start + len(body):
                yield body[max(offset - start, 0) : end - start]
