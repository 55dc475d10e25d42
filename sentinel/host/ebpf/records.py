"""Turns the programs' records into events."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from sentinel.host.ebpf.programs import HEADER, Record
from sentinel.host.live import Gap, WallClock
from sentinel.model.host import Exec, Exit, Fork, HostEvent
from sentinel.model.text import to_text

_FULL = "the kernel's buffer was full"


@dataclass
class _Parts:
    exe: str = ""
    cwd: str | None = None
    arguments: bytearray = field(default_factory=bytearray)


class Decoder:
    def __init__(self, clock: WallClock) -> None:
        self._clock = clock
        self._lost = 0
        self._parts: dict[tuple[int, int], _Parts] = {}

    def decode(self, records: Iterable[bytes], lost: int) -> Iterator[HostEvent | Gap]:
        """`lost` is the kernel's count of losses from before the first of them was taken."""
        for record in records:
            time, lost_before, kind, pid, ppid, uid, value = HEADER.unpack_from(record)
            if lost_before > self._lost:
                yield self._gap(lost_before)
            if kind == Record.FORK:
                yield Fork(self._clock.at(time), 0, pid, ppid, value)
            elif kind == Record.EXIT:
                yield Exit.of_wait_status(self._clock.at(time), 0, pid, ppid, value)
            elif kind == Record.EXEC:
                parts = self._parts.pop((pid, time), None) or _Parts()
                argv = tuple(to_text(bytes(parts.arguments)).removesuffix("\0").split("\0")) if parts.arguments else ()
                cut = len(parts.arguments) != value
                yield Exec(self._clock.at(time), 0, pid, ppid, uid, parts.exe, argv, parts.cwd, cut)
            else:
                _add(self._parts.setdefault((pid, time), _Parts()), kind, value, record[HEADER.size :])
        if lost > self._lost:
            yield self._gap(lost)

    def _gap(self, lost: int) -> Gap:
        gap, self._lost = Gap(_FULL, lost - self._lost), lost
        self._parts.clear()  # their last record may be among the lost
        return gap


def _add(parts: _Parts, kind: int, value: int, body: bytes) -> None:
    if kind == Record.ARGUMENTS:
        if value == len(parts.arguments):
            parts.arguments += body
        return
    path = "/".join(reversed(to_text(body).split("\0")[:-1]))
    if kind == Record.EXE:
        parts.exe = "/" + path if value else path
    elif value:
        parts.cwd = "/" + path
