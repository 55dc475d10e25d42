"""The sensor's loop. It keeps each report until the daemon has sealed it, so a restart of the daemon leaves no gap."""

import os
import select
import socket
import time
from collections import deque
from contextlib import suppress
from typing import Any

import msgspec

from sentinel.host.live import Source
from sentinel.host.sensor.messages import Condition, Report, Word
from sentinel.host.sensor.sensing import Sensor
from sentinel.model import clock
from sentinel.system.sd_notify import Notifier

_MAX_KEPT = 40 << 20
_MAX_WITH_ACCESSES = 8 << 20  # the rest is for processes
_MAX_WORD = 1 << 20
_GATHER_SECONDS = 0.05  # between two reads of a busy source, which spares the watched programs a wake-up for each event
_FILE_PAUSE_SECONDS = 0.002
# Each report costs a commit. Once events have flowed for `_BURST_SECONDS`, as in a build, reports are further apart.
_REPORT_SECONDS, _BURST_REPORT_SECONDS, _BURST_SECONDS = 0.25, 1.0, 2.0
_ANSWER_SECONDS = 1.0
_IDLE_SECONDS = 10.0
_PARTING_SECONDS = 2.0


class SensorServer:
    def __init__(self, sensing: Sensor, listener: socket.socket | None, systemd: Notifier) -> None:
        self._sensing, self._listener, self._systemd = sensing, listener, systemd
        self._daemon: socket.socket | None = None
        self._kept: deque[tuple[int, bytes]] = deque()
        self._kept_size = self._number = 0
        self._incoming, self._outgoing = bytearray(), bytearray()
        self._told: Condition | None = None
        self._stopping = False
        self._woken, self._waker = socket.socketpair()
        self._ask = self._answered = self._wanted = 0
        self._asked = self._reported = self._heard = self._flowed = self._burst_began = 0.0

    def attach(self, daemon: socket.socket) -> None:
        self._detach()
        daemon.setblocking(False)
        self._daemon = daemon
        self._outgoing += b"".join(frame for _, frame in self._kept)

    def run(self) -> None:
        """Serves until `stop` or, if there is no listener, until the daemon hangs up."""
        while (self._daemon or self._listener) and not self._stopping:
            self._read()
            self._report()
            self._systemd.alive()
            self._wait()
        if self._daemon:
            self._hand_over_the_rest(self._daemon)

    def stop(self) -> None:
        """For a signal's handler. It only asks, since a reading that was cut short would leave an unmarked hole."""
        if not self._stopping:
            self._stopping = True
            self._waker.send(b"!")

    def _hand_over_the_rest(self, daemon: socket.socket) -> None:
        """The last events are those that show who stopped the sensor, and what they did just before."""
        self._read()
        self._take()
        with suppress(OSError):  # the daemon is gone or stuck
            daemon.settimeout(_PARTING_SECONDS)
            daemon.sendall(self._outgoing)

    def _read(self) -> None:
        self._sensing.read(room=self._kept_size < _MAX_KEPT, accesses=self._kept_size < _MAX_WITH_ACCESSES)

    def _take(self) -> None:
        for batch in self._sensing.take():
            self._number += 1
            self._kept.append((self._number, frame := _frame(Report(self._number, batch))))
            self._kept_size += len(frame)
            self._outgoing += frame if self._daemon else b""

    @property
    def _next_report(self) -> float:
        is_burst = self._flowed - self._burst_began > _BURST_SECONDS
        return self._reported + (_BURST_REPORT_SECONDS if is_burst else _REPORT_SECONDS)

    def _report(self) -> None:
        sensing, moment = self._sensing, time.monotonic()
        reached = self._wanted and (sensing.until >= self._wanted or not sensing.source)
        overdue = self._ask != self._answered and moment - self._asked > _ANSWER_SECONDS
        if reached or overdue or (sensing.has_news and moment >= self._next_report):
            self._reported, self._flowed = moment, moment if sensing.has_news else self._flowed
            self._take()
        if reached or overdue:
            self._answered, self._wanted = self._ask, self._wanted if not reached else 0
        source = sensing.source.name if sensing.source else None
        condition = Condition(source, sensing.problem, sensing.lost, self._answered)
        if self._daemon and condition != self._told:
            self._told = condition
            self._outgoing += _frame(condition)

    def _wait(self) -> None:
        sensing = self._sensing
        source, timeout = self._next_reading()
        awaited: list[Any] = [self._daemon, self._listener, sensing.files, source, self._woken]
        writers = [self._daemon] if self._daemon and self._outgoing else []
        readable, writable, _ = select.select(list(filter(None, awaited)), writers, [], timeout)
        if source in readable:
            self._hear_source(time.monotonic())
        if sensing.files in readable:
            time.sleep(_FILE_PAUSE_SECONDS)  # bounds what a flood of writes can cost
        try:
            if writable:
                del self._outgoing[: writable[0].send(self._outgoing)]
            if self._daemon in readable:
                self._hear()
        except (OSError, msgspec.DecodeError):
            self._detach()
        if self._listener and self._listener in readable:
            self.attach(self._listener.accept()[0])

    def _next_reading(self) -> tuple[Source | int | None, float]:
        """Returns what may call for the source's next reading, and the seconds after which it is due anyway."""
        sensing, moment, is_asked = self._sensing, time.monotonic(), self._ask != self._answered
        if sensing.has_news and not is_asked and (alarm := sensing.alarm):
            return alarm, max(self._next_report - moment, 0)  # the kernel's buffer holds them as well as this does
        if moment - self._heard < _GATHER_SECONDS:
            return None, _GATHER_SECONDS
        return sensing.source, _GATHER_SECONDS if sensing.has_news or is_asked else _IDLE_SECONDS

    def _hear_source(self, moment: float) -> None:
        if moment - self._flowed > _BURST_REPORT_SECONDS:
            self._burst_began = moment
        self._heard = self._flowed = moment

    def _hear(self) -> None:
        assert self._daemon
        self._incoming += (piece := self._daemon.recv(1 << 16))
        if not piece or len(self._incoming) > _MAX_WORD:
            raise ConnectionError
        while len(self._incoming) >= (end := 4 + int.from_bytes(self._incoming[:4], "big")):
            word = msgspec.msgpack.decode(self._incoming[4:end], type=Word)
            del self._incoming[:end]
            while self._kept and self._kept[0][0] <= word.sealed:
                self._kept_size -= len(self._kept.popleft()[1])
            if word.folders is not None:
                self._sensing.watch([*map(os.fsdecode, word.folders)], os.fsdecode(word.home), word.settings_names)
            if word.ask:
                self._ask, self._asked, self._wanted = word.ask, time.monotonic(), clock.now()

    def _detach(self) -> None:
        if self._daemon:
            self._daemon.close()
        self._daemon = self._told = None
        self._ask = self._answered = 0
        self._incoming, self._outgoing = bytearray(), bytearray()


def _frame(message: Condition | Report) -> bytes:
    """Encodes a message with its length, as `wire.receive` reads it."""
    body = msgspec.msgpack.encode(message)
    return len(body).to_bytes(4, "big") + body
