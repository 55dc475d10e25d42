"""Takes reports from the receivers' threads, holds them to the limits, and queues what is to be sealed.

A report that may be real is queued, or else a `Lost` record says that it was not. An imitation is only counted, so
it uses up nothing that a real report needs.
"""

import json
import re
import threading
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import msgspec
from msgspec.structs import replace

from sentinel.model import clock
from sentinel.model.clock import SECOND
from sentinel.model.entries import MAX_BODY
from sentinel.model.host import Process
from sentinel.model.text import to_text
from sentinel.model.witness import CUT, PIPED, Channel, Loss, Lost, Refused, Report, Reporting
from sentinel.witness.speakers import Imitation, Sender, Speakers

MOST_BYTES = 32 << 20  # of one hook's input, or one export
# Each sender may send this much at once, and then this much a second. A report counts as at least `_LEAST`.
_BURST, _RATE, _LEAST = 32 << 20, 1 << 20, 4 << 10
_MOST_QUEUED = 64 << 20  # half of it is kept for the agents that a person started
_TAKEN = 4 << 20
_MOST_SENDERS, _MOST_TALLIES, _LONGEST_ID, _DEEPEST = 1024, 64, 256, 100
_TALLY_PAUSE = 5 * SECOND  # between two records of refusals
_SURROGATE = re.compile("[\ud800-\udfff]")

Json = dict[str, Any]


class Senders(Protocol):
    """Identifies agents' processes for this package, which knows no agent itself."""

    def identify(self, pid: int) -> Sender:
        """Returns the agent with this pid. Raises Imitation if it is none, and OSError if that cannot be told."""

    def above(self, pid: int) -> Sender:
        """Like `identify`, for the nearest agent among the process's ancestors."""

    def latest(self, agent: str) -> list[Sender]:
        """Returns the few processes of that agent which reported last."""

    def runs_as_hook(self, pid: int, sender: Sender) -> bool:
        """Whether only a hook's shell is between `pid` and the agent, if that agent's tool shells look different."""

    def is_in_a_tool(self, pid: int, sender: Sender) -> bool:
        """Whether `pid` is, or descends from, a child of the agent that runs anything else than a hook's command."""

    def lives(self, process: Process) -> bool: ...


class Queued(NamedTuple):
    report: Report
    body: bytes
    sender: Sender


class Intake:
    def __init__(self, senders: Senders, agents: Mapping[str, Reporting], wake: Callable[[], None]) -> None:
        self.senders, self.agents, self.speakers = senders, agents, Speakers(senders.lives)
        self.exporting: set[str] = set()  # the agents whose piped hooks would only weaken what they export
        self.stalled_since: Callable[[], int | None] = lambda: None
        self._wake, self._lock = wake, threading.RLock()
        self._queue: deque[Queued] = deque()
        self._queued = 0
        self._allowances: dict[object, tuple[float, int]] = {}
        self._lost: dict[object, Lost] = {}
        self._refused: dict[object, Refused] = {}
        self._tallied = 0

    def accept(self, sender: Sender, channel: Channel, session: object, payload: Json, *, piped: bool = False) -> None:
        """Queues a report, or records its loss if it passes a limit. Raises Imitation if it cannot be honest."""
        if not isinstance(session, str) or not 0 < len(session) <= _LONGEST_ID:
            raise Imitation("it named no session")
        if piped and sender.agent in self.exporting:
            return
        field, last = self.agents[sender.agent].last_event
        with self._lock:
            if not (doubt := PIPED if piped else self.speakers.doubt(sender, session)):
                self.speakers.note(sender, session, leaves=payload.get(field) == last)
        report, body = fitted(
            Report(clock.now(), sender.agent, channel, session, sender.process, payload, bool(sender.outer), doubt)
        )
        room = _MOST_QUEUED // 2 if doubt or sender.outer else _MOST_QUEUED
        with self._lock:
            if len(body) > MAX_BODY:
                self.lose(channel, "size", sender, piped=piped)
            elif self._queued + len(body) > room or not self._spend((sender.key, piped), len(body), report.time):
                self.lose(channel, "rate", sender, piped=piped)
            else:
                self._queue.append(Queued(report, body, sender))
                self._queued += len(body)
                self._wake()

    def lose(
        self, channel: Channel, why: Loss, sender: Sender | None = None, since: int = 0, *, piped: bool = False
    ) -> None:
        if piped:  # it would have witnessed nothing, and may be anybody's
            self.refuse(channel, "it came through a pipe, and was past a limit or not whole")
            return
        now = clock.now()
        with self._lock:
            sender = sender if len(self._lost) < _MOST_TALLIES else None
            if old := self._lost.get(key := (channel, why, sender and sender.key)):
                self._lost[key] = replace(old, time=min(old.time, since or now), until=now, count=old.count + 1)
            else:
                who = (sender.agent, sender.process) if sender else (None, None)
                self._lost[key] = Lost(since or now, now, channel, why, 1, *who)
                self._wake()

    def refuse(self, channel: Channel, why: str, pid: int = 0) -> None:
        now = clock.now()
        with self._lock:
            if old := self._refused.get((channel, why)):
                self._refused[channel, why] = replace(old, until=now, count=old.count + 1)
            else:
                self._refused[channel, why] = Refused(now, now, channel, why, 1, Process(pid, ()) if pid else None)
                self._wake()

    def turn_away(self, channel: Channel, error: Imitation | OSError, pid: int = 0) -> None:
        """Records a failed check as a refusal or a loss. A vanished sender is a loss only if the daemon stalled."""
        if isinstance(error, Imitation):
            self.refuse(channel, str(error), pid)
        elif not isinstance(error, ProcessLookupError):
            self.lose(channel, "unchecked")
        elif since := self.stalled_since():
            self.lose(channel, "late", since=since)
        else:
            self.refuse(channel, "no running process of the watched user had sent it", pid)

    @property
    def waiting(self) -> bool:
        return bool(self._queue or self._lost)

    @property
    def due(self) -> int | None:
        return self._tallied + _TALLY_PAUSE if self._refused else None

    def tally_soon(self) -> None:
        self._tallied = 0

    def take(self) -> tuple[list[Queued], list[Lost | Refused]]:
        reports, size, now = [], 0, clock.now()
        with self._lock:
            while self._queue and size < _TAKEN:
                reports.append(self._queue.popleft())
                size += len(reports[-1].body)
            self._queued -= size
            tallies: list[Lost | Refused] = [*self._lost.values()]
            self._lost = {}
            if self._refused and abs(now - self._tallied) >= _TALLY_PAUSE:
                tallies += self._refused.values()
                self._refused, self._tallied = {}, now
        return reports, tallies

    def _spend(self, key: object, size: int, now: int) -> bool:
        left, then = self._allowances.pop(key, (_BURST, now))
        left, cost = min(left + max(now - then, 0) * _RATE / SECOND, _BURST), max(size, _LEAST)
        self._allowances[key] = left - cost if left >= cost else left, now
        if len(self._allowances) > _MOST_SENDERS:
            del self._allowances[next(iter(self._allowances))]
        return left >= cost


def decoded(data: bytes | bytearray) -> Json | None:
    """Decodes one JSON object, or returns None. It replaces the lone surrogates that JavaScript can write."""
    try:
        try:
            return msgspec.json.decode(data, type=Json)
        except (msgspec.DecodeError, UnicodeError):
            text = json.dumps(json.loads(to_text(bytes(data))), ensure_ascii=False)
            return msgspec.json.decode(_SURROGATE.sub("\ufffd", text), type=Json)
    except (ValueError, RecursionError):
        return None


def fitted(report: Report) -> tuple[Report, bytes]:
    """Shortens a report's longest texts until it fits an entry. One that is mostly structure may stay too large."""
    longest, whole = MAX_BODY, report.payload
    while True:
        if (payload := _shortened(whole, longest, _DEEPEST)) != whole:
            report = replace(report, payload=payload, cut=True)
        body = msgspec.json.encode(report)
        if len(body) <= MAX_BODY or longest < _LEAST:
            return report, body
        longest = longest // 2 - len(CUT)


def _shortened(value: Any, longest: int, depth: int) -> Any:
    if isinstance(value, str) and len(value) > longest:
        # Between lines if it can be, since half a secret would not be found when that is erased.
        head, tail = value[: longest // 2], value[-(longest // 2) :]
        return (head[: head.rfind("\n", -_LEAST) + 1] or head) + CUT + tail[max(tail.find("\n", 0, _LEAST), 0) :]
    if not isinstance(value, dict | list):
        return value
    if not depth:
        return CUT
    if isinstance(value, list):
        return [_shortened(each, longest, depth - 1) for each in value]
    return {key: _shortened(each, longest, depth - 1) for key, each in value.items()}
