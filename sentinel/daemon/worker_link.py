"""The sealing process's side of the worker: when to ask for a round, and what to do with its answer.

The two take turns. A round is asked for only when all that the last one concluded is sealed, so no round can
conclude the same thing again. A long round hands over its verdicts in parts, and waits while those pile up.
"""

import queue
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from sentinel.index import database
from sentinel.model.clock import MINUTE, SECOND
from sentinel.model.entries import Draft
from sentinel.model.runs import Horizon
from sentinel.system import wire
from sentinel.system.children import Child, Children

REBUILT = "The index was damaged or removed, and was rebuilt from the ledger."
_BATCH = 2 << 20
_WAITING_PARTS = 4
_IDLE_TIME = MINUTE
_LONGEST_BACKOFF = 5 * MINUTE
_STUCK_SECONDS = 60  # in which a worker that owes an answer has used no processor time


class Ask(msgspec.Struct, frozen=True):
    horizon: Horizon
    since: int | None  # None: only bring the index up to date
    inspect: bool = False  # first look through the whole index for damage


class Answer(msgspec.Struct, frozen=True):
    drafts: list[Draft] = []
    resume: int | None = None
    due: int | None = None
    failure: str | None = None
    fatal: bool = False  # no round took place, and the worker has ended
    tampered: bool = False
    rebuilt: bool = False  # the index was damaged
    weighing: bool = False  # a loss is still being weighed
    judged: bool = False  # the detectors ran
    unparsed: bool = False  # the index has a backlog
    orders: list[Draft] = []  # orders to parse part of that backlog
    continued: bool = False  # this answer has only drafts, and the round goes on


class WorkerLink:
    def __init__(self, store: Path, since: int, children: Children, wake: Callable[[], None]) -> None:
        self.since = since  # the first entry that a round has yet to deal with
        self.last = Horizon(since, 0, complete=False)  # of the last round
        self.due: int | None = None
        self.failure: str | None = None
        self.tampered = False
        self.weighing = False  # a loss, or the backlog, is still being worked through
        self.unparsed = False
        self.upkeep = 0  # when scheduled upkeep last ran
        self.unfinished_since: float | None = None
        self.rebuilt = False  # the index was damaged; for the caller to reset
        self._store, self._children, self.wake = store, children, wake
        self._process: Child | None = None
        self._thread: threading.Thread | None = None
        self._asked: Ask | None = None
        self._answer: Answer | None = None
        self._drafts: deque[Draft] = deque()
        self._parts: queue.Queue[list[Draft]] = queue.Queue(_WAITING_PARTS)  # of a round that is under way
        self._orders: list[Draft] = []
        self._backoff = self._not_before = 0
        self._next_since = since
        self._indexed = 0
        self._inspect = False
        self._asked_at = 0.0
        self._alerts: set[int] = set()

    @property
    def busy(self) -> bool:
        return self._asked is not None or self.has_drafts

    @property
    def has_drafts(self) -> bool:
        return bool(self._drafts or self._orders or self._parts.qsize())

    @property
    def behind_seconds(self) -> float:
        """For how long a round, or work that spans several, has been under way."""
        since = self.unfinished_since or (self._asked and self._asked_at)
        return time.monotonic() - since if since else 0

    def adopt(self, worker: Child | None) -> None:
        """Uses a worker that was started ahead of time. Call it before the first round."""
        self._process = worker

    def wants(self, horizon: Horizon) -> bool:
        """Whether a round could now conclude something that the last could not."""
        last = self.last
        news = horizon.size > last.size or (horizon.complete, horizon.final) > (last.complete, last.final)
        if self._not_before - _LONGEST_BACKOFF <= horizon.time < self._not_before:
            return False
        return news or self.unparsed or (self.due is not None and self.due <= horizon.time)

    def wants_indexing(self, horizon: Horizon) -> bool:
        news = horizon.size > self._indexed or (self.unparsed and not self.has_drafts)
        return news and not (self.failure or self._asked)

    def ask(self, horizon: Horizon, *, judge: bool = True) -> None:
        horizon = msgspec.structs.replace(horizon, upkeep=self.upkeep)
        self._asked, self._indexed = Ask(horizon, self.since if judge else None, self._inspect), horizon.size
        self._inspect, self._asked_at = False, time.monotonic()
        if judge:  # until it has ended, so that a kill between its parts has all of it repeated
            self._next_since = self.since
        self._thread = threading.Thread(target=self._exchange, args=(self._asked,), name="judging", daemon=True)
        try:
            self._thread.start()
        except RuntimeError as error:
            self._answer = Answer(failure=f"The record cannot be judged: {error}.", fatal=True)

    def hurry(self, now: int, *, inspect: bool = False) -> None:
        """Makes a round due now, and cancels any back-off after a failure."""
        self._not_before = self._backoff = 0
        self.due, self._inspect = now, self._inspect or inspect

    def end_if_stuck(self) -> bool:
        """Kills a worker that is stopped or deadlocked, so that it is replaced. Returns whether it did."""
        process = self._process
        if process and self._asked and not self._answer and process.idle_seconds(self._asked) > _STUCK_SECONDS:
            process.kill()
            return True
        return False

    def alert_at(self, size: int) -> None:
        """Asks for an alert once the index has caught up with a ledger of `size` entries."""
        self._alerts.add(size)

    @property
    def has_alert(self) -> bool:
        """Whether a finding that needs an alert has yet to reach the index."""
        return bool(self._alerts)

    def take_alert(self) -> bool:
        """Whether a finding that needs an alert has reached the index since the last call. Alerts read the index."""
        indexed = {size for size in self._alerts if size <= self.last.size}
        self._alerts -= indexed
        return bool(indexed)

    def abandon(self, since: int | None = None) -> None:
        """End the worker, and forget what it concluded and is not sealed yet. The next round concludes that afresh."""
        while self._thread and self._thread.is_alive():
            if process := self._process:
                process.kill()
            self._take_parts()
            self._thread.join(0.05)
        self._take_parts()
        self.close()
        self._asked = self._answer = None
        self._drafts.clear()
        self._orders.clear()
        self.since = self._next_since = self.since if since is None else min(self.since, since)
        self.last, self._indexed = Horizon(self.since, 0, complete=False), 0

    def discard_index(self) -> None:
        """Deletes the index, which the next round rebuilds."""
        self.abandon()
        with database.locked(self._store, wait=True):
            database.discard(self._store)

    def pass_over(self, before: int, after: int) -> None:
        """Marks the entries from `before` to `after` as judged, so that they do not wake the worker."""
        if not self.busy and self.last.size == before:
            self.last = msgspec.structs.replace(self.last, size=after)
            self.since = after if self.since == before else self.since

    def take(self, now: int) -> list[Draft]:
        """Returns the next batch of the worker's conclusions, for the caller to seal."""
        answer = self._answer  # read first, since it comes after the last of its parts
        if answer or not self._drafts:
            self._take_parts()
        if self._asked and answer:
            self._receive(self._asked, answer, now)
            self._asked = self._answer = None
        batch, size = [], 0
        while self._drafts and size < _BATCH:
            batch.append(self._drafts.popleft())
            size += len(batch[-1].body)
        if batch and not self._drafts:
            self.since = self._next_since
        if not self._drafts:  # last, since a ruling would be taken to cover the notices that an order adds
            batch, self._orders = batch + self._orders, []
        return batch

    def rest(self, now: int) -> None:
        """Ends a worker that has been idle for a minute, to free its memory."""
        if not self.busy and abs(now - self.last.time) > _IDLE_TIME:
            self.close()

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.end(0 if self._asked and not self._answer else None)

    def _take_parts(self) -> None:
        for _ in range(self._parts.qsize()):
            self._drafts += self._parts.get()

    def _receive(self, asked: Ask, answer: Answer, now: int) -> None:
        self.failure, self.tampered = answer.failure, answer.tampered
        self.rebuilt |= answer.rebuilt
        self._backoff = min(2 * self._backoff or SECOND, _LONGEST_BACKOFF) if answer.failure else 0
        if answer.fatal:
            self._answer = None  # so that a worker which outlived the exchange is killed
            self.close()
            self._not_before = self.due = now + self._backoff
            return
        self._orders += answer.orders
        self.unparsed = answer.unparsed
        if answer.judged:
            # With a backlog the worker did not take the record for complete, so a round that does is still to come.
            self.last = msgspec.structs.replace(asked.horizon, complete=asked.horizon.complete and not answer.unparsed)
            self.due, self.weighing = answer.due, answer.weighing or answer.unparsed
            self.unfinished_since = (self.unfinished_since or self._asked_at) if self.weighing else None
            self._drafts += answer.drafts
            self._next_since = asked.horizon.size if answer.resume is None else min(answer.resume, asked.horizon.size)
            if not self._drafts:
                self.since = self._next_since

    def _exchange(self, ask: Ask) -> None:
        try:
            if self._process is None:
                pipe = subprocess.PIPE
                self._process = self._children.start(
                    "sentinel.daemon.worker", str(self._store), stdin=pipe, stdout=pipe
                )
            process = self._process
            assert process.stdin and process.stdout
            with suppress(BrokenPipeError):  # it may have said why before it ended
                wire.send(process.stdin, ask)
                process.stdin.flush()
            while (answer := wire.receive(process.stdout, Answer)).continued:
                self._parts.put(answer.drafts)
                self.wake()
            self._answer = answer
        except Exception as error:  # With no answer, no round would ever be asked for again.
            why = str(error) or type(error).__name__
            self._answer = Answer(failure=f"The process that judges the record ended: {why}.", fatal=True)
        self.wake()
