"""Packs one source's events into batches, each with the span that holds it."""

from dataclasses import dataclass

import msgspec

from sentinel.host.live import Gap
from sentinel.model.entries import MAX_BODY
from sentinel.model.host import Exec, HostBatch, HostEvent, Span

MAX_EVENT = MAX_BODY - 1024  # the rest is for the span
FULL = MAX_BODY // 4
_encode = msgspec.json.Encoder().encode


@dataclass
class _Open:
    first: int
    last: int
    start: int
    end: int
    earliest: int


class Packer:
    def __init__(self, source: str, cause: str = "", *, accesses: bool = False) -> None:
        self._source, self._cause, self._accesses = source, cause, accesses
        self._span: _Open | None = None
        self._told: Span | None = None
        self._events: list[HostEvent] = []
        self._size = 0
        self._batches: list[HostBatch] = []

    @property
    def holds_events(self) -> bool:
        return bool(self._events or self._batches)

    def advance(self, serial: int, time: int) -> None:
        """Extends the span to this serial and time, up to which no event was lost."""
        span = self._span = self._span or _Open(serial, serial, time, time, time)
        span.last, span.end = max(span.last, serial), max(span.end, time)

    def add(self, event: HostEvent, *, proven: bool = True) -> None:
        """Adds an event. An event that is not `proven` is kept, but does not extend the time that its span covers."""
        event, size = fitted(event)
        if self._size + size > FULL:
            self._pack()
        self.advance(event.serial, event.time if proven or not self._span else self._span.end)
        assert self._span
        self._span.earliest = min(self._span.earliest, event.time)
        self._events.append(event)
        self._size += size + 1

    def interrupt(self, gap: Gap) -> None:
        self._pack()
        self._span = self._told = None
        self._cause = f"{gap.reason}, and {gap.lost:,} events were lost" if gap.lost > 1 else gap.reason

    def take(self) -> list[HostBatch]:
        self._pack()
        batches, self._batches = self._batches, []
        return batches

    def _pack(self) -> None:
        """Packs the pending events into a batch. A span with none of the user's events is useless, and is skipped."""
        if (own := self._span) and (self._events or self._told):
            span = Span(
                self._source, own.first, own.last, own.start, own.end, own.earliest, self._cause, self._accesses
            )
            if self._events or span != self._told:
                self._batches.append(HostBatch(span, tuple(self._events)))
            self._told, self._events, self._size = span, [], 0


def fitted(event: HostEvent) -> tuple[HostEvent, int]:
    """The event with as much of its command line as fits in an entry, and its size."""
    size = len(_encode(event))
    return (_cut(event), MAX_EVENT) if size > MAX_EVENT and isinstance(event, Exec) else (event, size)


def _cut(event: Exec) -> Exec:
    room = MAX_EVENT - len(_encode(msgspec.structs.replace(event, argv=(), cut=True)))
    argv = []
    for argument in event.argv:
        size = len(_encode(argument)) + 1
        if size > room:
            while argument and size > room:
                argument = argument[: len(argument) * room // size]
                size = len(_encode(argument)) + 1
            argv += [argument] if argument else []
            break
        argv.append(argument)
        room -= size
    return msgspec.structs.replace(event, argv=tuple(argv), cut=True)
