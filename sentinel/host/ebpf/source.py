"""Loads the programs, and reads what they report."""

import mmap
import os
import platform
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from sentinel.host.addresses import ip_and_port
from sentinel.host.ebpf import access_program, folding_program, kernel, marks
from sentinel.host.ebpf.assembler import assemble, word_of
from sentinel.host.ebpf.btf import VMLINUX, Btf
from sentinel.host.ebpf.programs import CONSTANTS, HEADER, PROGRAMS, SCRATCH_SIZE, Record
from sentinel.host.links import Links
from sentinel.host.live import Gap, Reading, WallClock, unseen
from sentinel.model.clock import MINUTE, SECOND
from sentinel.model.errors import SentinelError
from sentinel.model.host import Access, AccessAction, Exec, Exit, Fork, HostEvent
from sentinel.model.text import to_text

RING_SIZE = 8 << 20
_MAX_FOLLOWED = 32_768
_ALERT_TIME = 5 * SECOND  # for which an alarm counts, since a flood goes on and a new link gets used
_FULL = "the kernel's buffer was full"
_ACTIONS: dict[int, tuple[AccessAction, ...]] = {
    Record.READ: ("read",),
    Record.WRITE: ("write",),
    Record.READ_AND_WRITE: ("read", "write"),
    Record.DELETE: ("delete",),
}


class Ebpf:
    name = "ebpf"

    def __init__(self, uid: int, clock: WallClock, ring_size: int = RING_SIZE, links: Links | None = None) -> None:
        self.problem: str | None = None
        self.gives_accesses = False
        self._clock, self._links = clock, links or Links(uid)
        self._decoder = Decoder(clock, self._links)
        self._missed = self._unseen = self._alarmed = 0
        self._read = clock.now()
        self._marked: tuple[object, ...] = ()
        self._period = 0
        self._miss_counters: list[Callable[[], int]] = []
        self._unseen_counters: list[Callable[[], int]] = []
        self._descriptors = ExitStack()
        try:
            self._load(uid, ring_size)
        except (OSError, ValueError) as error:
            self.close()
            no_btf = isinstance(error, FileNotFoundError) and error.filename == VMLINUX
            reason = "it was built without BTF" if no_btf else getattr(error, "strerror", error)
            raise SentinelError(f"This kernel does not take the eBPF sensor: {reason}.") from None

    def fileno(self) -> int:
        return self._maps["ring"]

    @property
    def alarm(self) -> int | None:
        return None if abs(self._read - self._alarmed) < _ALERT_TIME else self._maps["alarm"]

    def read(self) -> Reading:
        # In this order: whatever happened before `until` is then either drained or counted.
        until, lost = self._clock.now(), self._losses()
        if list(self._alarms.drain()):
            self._alarmed = until
        items = [*self._decoder.decode(self._ring.drain(), lost), *self._unseen_accesses()]
        self._read = until
        self._fill_maps()
        before, self._missed = self._missed, sum(count() for count in self._miss_counters)
        doubt = Gap("the kernel skipped the sensor's program", self._missed - before) if self._missed > before else None
        return Reading(items, until, doubt)

    def close(self) -> None:
        self._descriptors.close()

    def _unseen_accesses(self) -> list[Access]:
        before, self._unseen = self._unseen, sum(count() for count in self._unseen_counters)
        return [unseen(self._read, self._clock.now())] if self._unseen > before else []

    def _fill_maps(self) -> None:
        links = self._links
        if (marked := (links.secrets, links.spared, links.settings_names)) != self._marked:
            names = map(word_of, links.settings_names)
            table = marks.table({marks.SECRET: links.secrets, marks.SPARED: links.spared, marks.SPARED_NAME: names})
            kernel.set_bytes(self._maps["marks"], table)
        if (period := self._read // MINUTE) != self._period:
            kernel.set_value(self._maps["PERIOD"], period)
        self._marked, self._period = marked, period

    def _load(self, uid: int, ring_size: int) -> None:
        btf = Btf(Path(VMLINUX).read_bytes())
        shapes = {
            "ring": (kernel.RING, 0, 0, ring_size),
            "alarm": (kernel.RING, 0, 0, mmap.PAGESIZE),
            "followed": (kernel.HASH, 4, 4, _MAX_FOLLOWED),
            "scratch": (kernel.PER_CPU_ARRAY, 4, SCRATCH_SIZE, len(PROGRAMS) + 1),
            "marks": (kernel.ARRAY, 4, marks.SIZE, 1),
            "written": (kernel.LRU_HASH, 16, 8, folding_program.MAX_WRITTEN),
            **dict.fromkeys(("losses", "unseen", "UID", "NAMESPACE", "PERIOD"), (kernel.ARRAY, 4, 8, 1)),
        }
        self._maps = {name: self._keep(kernel.create_map(*shape)) for name, shape in shapes.items()}
        kernel.set_value(self._maps["UID"], uid)
        kernel.set_value(self._maps["NAMESPACE"], os.stat("/proc/self/ns/pid").st_ino)
        self._ring = kernel.Ring(self._maps["ring"], ring_size)
        self._alarms = kernel.Ring(self._maps["alarm"], mmap.PAGESIZE)
        self._losses = kernel.counter(self._maps["losses"])
        levels = {"ROOM": ring_size // 4, "ALARM_LEVEL": ring_size // 32}
        symbols = CONSTANTS | access_program.CONSTANTS | self._maps | levels

        def loaded(text: str, *, direct: bool = False) -> int:
            code = assemble(text, lambda name: btf.value(name) if "." in name else symbols[name], direct=direct)
            return self._keep(kernel.load(code))

        for tracepoint, program in {tracepoint: loaded(text) for tracepoint, text in PROGRAMS.items()}.items():
            self._keep(kernel.attach(program, tracepoint))
            self._miss_counters.append(kernel.miss_counter(program))
        try:
            text = access_program.program(access_program.MACHINES[platform.machine()])
            try:
                program = loaded(text, direct=True)
            except (OSError, ValueError):  # before Linux 6.2
                program = loaded(text)
            self._keep(kernel.attach(program, access_program.TRACEPOINT))
            self._unseen_counters += kernel.counter(self._maps["unseen"]), kernel.miss_counter(program)
            self._fill_maps()
            self.gives_accesses = True
        except (OSError, ValueError) as error:  # processes are worth having without them
            self.problem = f"This kernel gives the sensor no files or connections: {getattr(error, 'strerror', error)}."

    def _keep(self, descriptor: int) -> int:
        self._descriptors.callback(os.close, descriptor)
        return descriptor


@dataclass
class _Parts:
    exe: str = ""
    cwd: str | None = None
    arguments: bytearray = field(default_factory=bytearray)


class Decoder:
    """Turns the programs' records into events."""

    def __init__(self, clock: WallClock, links: Links | None = None) -> None:
        self._clock, self._links = clock, links or Links(-1)
        self._lost = 0
        self._parts: dict[tuple[int, int], _Parts] = {}

    def decode(self, records: Iterable[bytes], lost: int) -> Iterator[HostEvent | Gap]:
        """Yields the records' events and gaps. `lost` is the kernel's count of losses from before they were read."""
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
            elif kind >= Record.READ:
                yield from self._accesses((self._clock.at(time), 0, pid, ppid), kind, value, record[HEADER.size :])
            else:
                _add(self._parts.setdefault((pid, time), _Parts()), kind, value, record[HEADER.size :])
        if lost > self._lost:
            yield self._gap(lost)

    def _accesses(self, where: tuple[int, int, int, int], kind: int, whole: int, body: bytes) -> Iterator[Access]:
        """Yields a record's Access events with no program. The daemon fills that in from the process's exec."""
        if kind == Record.CONNECT:
            if address := ip_and_port(body):
                yield Access(*where, "connect", "", *address)
            return
        number, (given, *names) = int.from_bytes(body[:8], "little"), to_text(body[8:]).removesuffix("\0").split("\0")
        path = given if given.startswith("/") else ("/" if whole else "") + "/".join([*names[::-1], given]).rstrip("/")
        # The kernel's own names hold no link, though one may have taken a deleted folder's place by now.
        path = self._links.resolved(path) if "/" in given else path
        if kind == Record.WRITES:
            levels, files = divmod(number, 1 << 32)
            yield Access(*where, "write", "", path.rsplit("/", levels)[0] or "/", files=files)
        for action in _ACTIONS.get(kind, ()):
            yield self._links.with_alias(Access(*where, action, "", path), number)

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
