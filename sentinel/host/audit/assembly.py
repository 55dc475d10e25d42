"""Groups lines into events, and releases those in the order of their serials.

Processors log at once, so records interleave and serials arrive out of order. An event is released as soon as it has
ended and is next. Anything else is waited for: until a window of later events has filled, or, live, for a while.
"""

from collections import deque
from heapq import heappop, heappush

from sentinel.host.audit.event import Event
from sentinel.host.audit.lines import LONGEST_LINE
from sentinel.host.audit.records import parse_stamp
from sentinel.model.clock import SECOND

WINDOW = 4096  # events; more than a kernel backlog of 8,192 records holds
LINGER = 0.15  # seconds for which an event that looks whole may still get records
PATIENCE = 2.0  # seconds for which a missing event or record is awaited, as auditd's end_of_event_timeout
_MAX_WEIGHT = 32 << 20

_INTERRUPTIONS = frozenset(
    {b"type=DAEMON_START", b"type=DAEMON_END", b"type=DAEMON_ABORT", b"type=DAEMON_RESUME", b"type=DAEMON_ERR"}
)


class Assembler:
    def __init__(self) -> None:
        self.strange_lines = 0
        self.other_nodes = 0
        self._open: dict[bytes, Event] = {}
        self._order: list[tuple[int, bytes]] = []
        self._ready: deque[Event] = deque()
        self._weight = 0
        self._next: int | None = None
        self._highest = -1
        self._latest = 0
        self._fence = False
        self._node: bytes | None = None

    @property
    def interrupted(self) -> bool:
        """Whether the last event released is known to be the last of its span."""
        return self._fence and not self._open and not self._ready

    def feed(self, lines: bytes, now: float) -> None:
        find = self._open.get
        for line in lines.split(b"\n"):
            if line[:5] != b"type=" or len(line) > LONGEST_LINE:
                line = self._without_node(line)
                if not line:
                    continue
            try:
                kind, stamp, body = line.split(b" ", 2)
            except ValueError:  # EOE has no fields
                kind, _, stamp = line.partition(b" ")
                body = b""
            event = find(stamp) or self._begin(kind, stamp, now)
            if event is not None and not event.ended:
                event.add(kind, body)
                if kind == b"type=EXECVE":
                    self._weight += len(body)

    def release(self, limit: int, now: float | None = None) -> list[Event]:
        """Returns up to `limit` events in order. Pass `now`, which allows timeouts, only once the whole log is read."""
        released = [self._ready.popleft() for _ in range(min(limit, len(self._ready)))]
        order = self._order
        while order and len(released) < limit:
            event = self._open[order[0][1]]
            in_turn = event.ended and self._next is not None and event.serial <= self._next
            if not (in_turn or len(order) > WINDOW or self._crowded() or self._overdue(now)):
                break
            released.append(self._pop())
        return released

    def deadline(self) -> float | None:
        """When the first event in line is released if nothing more arrives."""
        if not self._order:
            return None
        event = self._open[self._order[0][1]]
        if not event.ended and not event.whole:
            return event.arrived + PATIENCE if len(self._order) > 1 else None  # alone, it holds nothing up
        return event.arrived + (PATIENCE if self._after_gap(event) else LINGER)

    def drain(self, settled: int) -> list[Event]:
        """What can be released for good, at the end of reading.

        What is missing after the time `settled` may yet be written. Events behind it are left for the next reader,
        since sealing them now would cut a span in two.
        """
        released = list(self._ready)
        self._ready.clear()
        while self._order:
            event = self._open[self._order[0][1]]
            unfinished = not event.ended and (event.call is None or not event.whole)
            if (unfinished or self._after_gap(event)) and event.time > settled:
                break
            if unfinished and len(self._order) == 1:
                break
            released.append(self._pop())
        return released

    def _without_node(self, line: bytes) -> bytes:
        """Returns the record after a `node=` prefix, or no bytes if the line is another machine's or unreadable."""
        node, _, record = line.partition(b" ")
        if node.startswith(b"node=") and record.startswith(b"type=") and len(line) <= LONGEST_LINE:
            if self._node is None or record.startswith(b"type=DAEMON_START "):  # a machine may be renamed
                self._node = node
            if node == self._node:
                return record
            self.other_nodes += 1
        elif line.strip():
            self._strange()
        return b""

    def _strange(self) -> None:
        """Counts an unreadable line and breaks the span, since it may have been any record, even a change of rules."""
        self.strange_lines += 1
        self._fence = True

    def _begin(self, kind: bytes, stamp: bytes, now: float) -> Event | None:
        parsed = parse_stamp(stamp)
        if parsed is None:
            self._strange()
            return None
        if kind.startswith(b"type=DAEMON_"):  # auditd numbers its own records apart
            if kind == b"type=DAEMON_START":
                self._start_over(keep_unfinished=True)
            self._fence |= kind in _INTERRUPTIONS
            return None
        time, serial = parsed
        if serial > self._highest:
            self._highest = serial
        elif time > self._latest + SECOND and not self._missing(serial):  # a serial is used again: a new boot
            self._start_over(keep_unfinished=True)
            self._highest, self._fence = serial, True
        elif serial < self._highest - 2 * WINDOW:  # an overlapping log, which may hold the rest of those events
            self._start_over(keep_unfinished=False)
            self._highest = serial
        if time > self._latest:
            self._latest = time
        event = self._open[stamp] = Event(time, serial, now, self._fence)
        self._fence = False
        heappush(self._order, (serial, stamp))
        return event

    def _start_over(self, *, keep_unfinished: bool) -> None:
        while self._order:
            event = self._pop()
            if keep_unfinished or event.ended or event.whole:
                self._ready.append(event)
        self._next, self._highest, self._latest = None, -1, 0

    def _pop(self) -> Event:
        serial, stamp = heappop(self._order)
        if self._next is None or serial >= self._next:
            self._next = serial + 1
        return self._open.pop(stamp)

    def _missing(self, serial: int) -> bool:
        lowest = self._order[0][0] if self._next is None else self._next
        return serial >= lowest and all(serial != other for other, _ in self._order)

    def _after_gap(self, event: Event) -> bool:
        return self._next is not None and event.serial > self._next

    def _crowded(self) -> bool:
        """Whether long command lines fill the window's memory. The running total only says when to count."""
        if self._weight > _MAX_WEIGHT:
            self._weight = sum(event.weight for event in self._open.values())
        return self._weight > _MAX_WEIGHT

    def _overdue(self, now: float | None) -> bool:
        return now is not None and (deadline := self.deadline()) is not None and deadline <= now
