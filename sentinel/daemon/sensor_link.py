"""The daemon's side of the sensor: takes its reports on a thread, and hands them to the sealing loop."""

import os
import signal
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from sentinel.agents import configuration
from sentinel.config import SensorChoice
from sentinel.daemon.faults import Faults
from sentinel.daemon.sources import Source
from sentinel.host.sensor.messages import Condition, Report, Word
from sentinel.model import clock
from sentinel.model.clock import MILLISECOND, SECOND
from sentinel.model.entries import Draft, Kind, draft
from sentinel.model.errors import SentinelError
from sentinel.model.host import Access, HostBatch, Span
from sentinel.model.text import counted
from sentinel.model.views import Remark
from sentinel.system import wire
from sentinel.system.children import Children

_RETRY_SECONDS = 1
_START_SECONDS = 20
_STUCK_SECONDS = 20  # without an answer, which takes a sound sensor a second at most
_ASK_TIME = 250 * MILLISECOND  # between two questions, since each answer is an entry
_PATIENCE = 3 * SECOND
_REPORTS_PER_STEP = 8


class SensorSource(Source):
    def __init__(
        self,
        where: Path | tuple[int, SensorChoice],
        known: Sequence[Span],
        children: Children,
        faults: Faults,
        wake: Callable[[], None],
        home: str,
    ) -> None:
        """`where` is an installed sensor's socket, or the uid and event source for a sensor that the daemon starts."""
        self.condition: Condition | None = None  # None while there is no sensor
        self._where, self._children, self._faults, self._wake = where, children, faults, wake
        self._sealed = {_identity(span): span for span in known}
        self._reports: deque[tuple[socket.socket, Report]] = deque()
        self._connection: socket.socket | None = None
        self._greeted: socket.socket | None = None
        self._taken: tuple[socket.socket, int] | None = None
        self._home = os.fsencode(home)
        self._folders: Sequence[str] = ()
        self._ask = self._asked = self._awaited = 0
        self._wanted = False
        self._closing, self._heard = threading.Event(), threading.Event()
        self._unanswered: tuple[socket.socket, int, float] | None = None  # the oldest question, and when it was put
        self._thread: threading.Thread

    def start(self) -> None:
        """Connects to the sensor. An installed sensor may appear later, but a child sensor must work at once."""
        self._start_thread()
        self._heard.wait(_START_SECONDS)
        if not isinstance(self._where, Path) and not self.evidence:
            raise SentinelError((self.condition and self.condition.problem) or "The sensor did not start.")

    @property
    def behind(self) -> bool:
        return bool(self._reports)

    @property
    def complete(self) -> bool:
        return not (self.behind or self._awaiting)

    @property
    def evidence(self) -> Sequence[str]:
        condition = self.condition
        return [condition.source] if condition and condition.source else []

    @property
    def notes(self) -> Sequence[Remark]:
        condition = self.condition or Condition()
        notes = [Remark(condition.problem)] if condition.problem else []
        if condition.lost:
            lost = counted(condition.lost, "event")
            notes.append(Remark(f"The sensor has lost {lost}. No call is accused across a loss."))
        return notes

    @property
    def _awaiting(self) -> bool:
        """Whether the sensor has yet to answer a recent `catch_up`."""
        condition = self.condition
        return bool(condition and condition.answered < self._awaited and abs(clock.now() - self._asked) < _PATIENCE)

    @property
    def due(self) -> int | None:
        if self._wanted:
            return self._asked + _ASK_TIME
        return self._asked + _PATIENCE if self._awaiting else None

    def watch(self, folders: Sequence[str]) -> None:
        self._folders, self._greeted = folders, None

    def files_changed(self) -> None:
        """Asks the sensor for a report, since new calls can be judged only once host evidence covers their time."""
        self._wanted = True

    def catch_up(self) -> None:
        self._wanted, self._asked, self._awaited = True, 0, self._ask + 1
        self._speak()

    def take(self) -> list[Draft]:
        """Returns new reports and acknowledges the previous ones, which the caller must have sealed by now."""
        self._speak()
        drafts = []
        for _ in range(min(len(self._reports), _REPORTS_PER_STEP)):
            connection, report = self._reports.popleft()
            drafts += self._drafts(report.batch)
            self._taken = connection, report.number
        return drafts

    def poll(self) -> None:
        """Replaces a thread that died, and hangs up on a sensor that has stopped answering."""
        if not self._thread.is_alive():
            self._start_thread()
        if (question := self._oldest_question()) and time.monotonic() - question[2] >= _STUCK_SECONDS:
            self._unanswered = None
            with suppress(OSError):  # it has ended already
                question[0].shutdown(socket.SHUT_RDWR)
            self._faults.report("sensor", "The sensor stopped answering, and the daemon connected to it afresh.")

    def close(self) -> None:
        self._closing.set()
        if connection := self._connection:
            with suppress(OSError):  # it has ended already
                connection.shutdown(socket.SHUT_RDWR)
        self._thread.join(_START_SECONDS)

    def _start_thread(self) -> None:
        self.condition = self._connection = None
        self._thread = threading.Thread(target=self._listen, name="sensor", daemon=True)
        self._thread.start()

    def _oldest_question(self) -> tuple[socket.socket, int, float] | None:
        question, condition = self._unanswered, self.condition
        waits = question and condition and question[0] is self._connection and condition.answered < question[1]
        return question if waits else None

    def _drafts(self, batch: HostBatch) -> list[Draft]:
        """Returns the batch without the events that are already sealed, which the sensor resends after a crash."""
        span, before = batch.span, self._sealed.get(_identity(batch.span))
        if before and span.last <= before.last and span.end <= before.end:
            return []
        self._sealed[_identity(span)] = span
        events = tuple(event for event in batch.events if not before or event.serial > before.last)
        drafts = [draft(Kind.HOST, HostBatch(span, events))]
        # A batch of other programs' accesses is not sealed, and a verdict may be waiting for its span.
        if (
            events
            and all(isinstance(each, Access) for each in events)
            and (not before or before.end < self._asked + SECOND)
        ):
            drafts.append(draft(Kind.HOST, HostBatch(span, ())))
        return drafts

    def _speak(self) -> None:
        if not (connection := self._connection):
            self._wanted = False
            return
        word, now = Word(), clock.now()
        if self._taken and self._taken[0] is connection:
            word = Word(self._taken[1])
        if self._greeted is not connection:
            folders = tuple(map(os.fsencode, self._folders))
            word = msgspec.structs.replace(word, folders=folders, home=self._home, settings_names=configuration.LEAVES)
        if self._wanted and abs(now - self._asked) >= _ASK_TIME:
            self._ask, self._asked, self._wanted = self._ask + 1, now, False
            word = msgspec.structs.replace(word, ask=self._ask)
            self._unanswered = self._oldest_question() or (connection, self._ask, time.monotonic())
        self._taken, self._greeted = None, connection
        if word != Word():
            body = msgspec.msgpack.encode(word)
            frame = len(body).to_bytes(4, "big") + body
            with suppress(OSError):  # the thread sees the end too; a sensor that is stuck must not delay sealing
                if connection.send(frame, socket.MSG_DONTWAIT) < len(frame):
                    connection.shutdown(socket.SHUT_RDWR)

    def _listen(self) -> None:
        while not self._closing.is_set():
            with suppress(OSError, wire.Garbled), self._connected() as connection, connection.makefile("rb") as stream:
                self._connection = connection
                while not self._closing.is_set():
                    message = wire.receive(stream, Condition | Report)
                    if isinstance(message, Report):
                        self._reports.append((connection, message))
                    else:
                        self.condition = message
                        self._heard.set()
                    self._wake()
            was_there, self.condition, self._connection = self.condition, None, None
            self._heard.set()
            if was_there:
                self._wake()
            self._closing.wait(_RETRY_SECONDS)

    @contextmanager
    def _connected(self) -> Iterator[socket.socket]:
        if isinstance(self._where, Path):
            with socket.socket(socket.AF_UNIX) as connection:
                connection.connect(str(self._where))
                yield connection
            return
        ours, theirs = socket.socketpair()
        with theirs:
            uid, choice = self._where
            sensor = self._children.start(
                "sentinel.host.sensor", str(uid), choice, stdin=theirs.fileno(), start_new_session=True
            )
        try:
            with ours:  # when this end closes, the sensor undoes its kernel changes and exits
                yield ours
        finally:
            sensor.send_signal(signal.SIGCONT)
            sensor.end(_START_SECONDS)


def _identity(span: Span) -> tuple[str, int, int]:
    return span.source, span.first, span.start
