"""Loads the programs, and reads what they report."""

import os
import platform
from collections.abc import Iterable, Iterator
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
from sentinel.model.clock import MINUTE
from sentinel.model.errors import SentinelError
from sentinel.model.host import Access, AccessAction, Exec, Exit, Fork, HostEvent
from sentinel.model.text import to_text

RING_SIZE = 8 << 20
_MAX_FOLLOWED = 32_768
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
        self._missed = self._unseen = self._access_program = 0
        self._read = clock.now()
        self._marked: dict[int, set[int]] = {}
        self._period = 0
        self._programs: list[int] = []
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

    def read(self) -> Reading:
        # In this order: whatever happened before `until` is then either drained or counted.
        until, lost = self._clock.now(), kernel.value_of(self._maps["losses"])
        items = [*self._decoder.decode(self._ring.drain(), lost), *self._unseen_accesses()]
        self._read = until
        self._fill_maps()
        before, self._missed = self._missed, sum(map(kernel.misses, self._programs))
        doubt = Gap("the kernel skipped the sensor's program", self._missed - before) if self._missed > before else None
        return Reading(items, until, doubt)

    def close(self) -> None:
        self._descriptors.close()

    def _unseen_accesses(self) -> list[Access]:
        before = self._unseen
        if self.gives_accesses:
            self._unseen = kernel.value_of(self._maps["unseen"]) + kernel.misses(self._access_program)
        return [unseen(self._read, self._clock.now())] if self._unseen > before else []

    def _fill_maps(self) -> None:
        links, names = self._links, set(map(word_of, self._links.settings_names))
        marked = {marks.SECRET: set(links.secrets), marks.SPARED: set(links.spared), marks.SPARED_NAME: names}
        if marked != self._marked:
            kernel.set_bytes(self._maps["marks"], marks.table(marked))
        if (period := self._read // MINUTE) != self._period:
            kernel.set_value(self._maps["PERIOD"], period)
        self._marked, self._period = marked, period

    def _load(self, uid: int, ring_size: int) -> None:
        btf = Btf(Path(VMLINUX).read_bytes())
        shapes = {
            "ring": (kernel.RING, 0, 0, ring_size),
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
        symbols = CONSTANTS | access_program.CONSTANTS | self._maps | {"ROOM": ring_size // 4}

        def loaded(text: str, *, direct: bool = False) -> int:
            code = assemble(text, lambda name: btf.value(name) if "." in name else symbols[name], direct=direct)
            return self._keep(kernel.load(code))

        self._programs += map(loaded, PROGRAMS.values())
        for program, tracepoint in zip(self._programs, PROGRAMS, strict=True):
            self._keep(kernel.attach(program, tracepoint))
        try:
            text = access_program.program(access_program.MACHINES[platform.machine()])
            try:
                self._access_program = loaded(text, direct=True)
            except (OSError, ValueError):  # before Linux 6.2
                self._access_program = loaded(text)
            self._keep(kernel.attach(self._access_program, access_program.TRACEPOINT))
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
        path = self._links.resolved(path) if given else path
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
