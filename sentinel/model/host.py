"""What the host saw. `serial` orders the events of one source, and with `time` identifies one."""

from hashlib import sha256
from typing import Literal

import msgspec

from sentinel.model.clock import SECOND


class _Event(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    time: int
    serial: int
    pid: int
    ppid: int


class Exec(_Event, frozen=True, tag="exec"):
    uid: int
    exe: str
    argv: tuple[str, ...]
    cwd: str | None = None
    cut: bool = False  # some of the arguments are missing


class Fork(_Event, frozen=True, tag="fork"):
    child: int  # from audit, as the parent sees it: in a pid namespace that is not the host's pid


class Exit(_Event, frozen=True, tag="exit"):
    status: int  # as a shell gives it: 128 plus the signal, if there was one
    signal: int = 0  # that killed it

    @classmethod
    def of_wait_status(cls, time: int, serial: int, pid: int, ppid: int, status: int) -> "Exit":
        signal = status & 0x7F
        return cls(time, serial, pid, ppid, 128 + signal if signal else status >> 8 & 0xFF, signal)


class Touch(_Event, frozen=True, tag="touch"):
    """A process changed a file, or opened it in order to."""

    action: Literal["unlink", "rename", "truncate", "write"]
    exe: str
    path: str
    destination: str | None = None
    modified: bool = False  # of a write: bytes were written or cut, and the file was not merely opened


AccessAction = Literal["read", "write", "delete", "connect", "incomplete"]


class Access(_Event, frozen=True, tag="access"):
    """What an agent's descendant did outside itself. Repeats are left out, and only reads of credentials are kept.

    `incomplete` says that some of these were not recorded, from `since` on. With pid 0 they may be any process's.
    """

    action: AccessAction
    exe: str
    target: str  # a path; an IP address; or why the record is incomplete
    port: int = 0
    files: int = 0  # if not 0, the target is a folder, and stands for about so many files beneath it
    alias: str | None = None  # a sensitive path that is a link to the same file
    since: int | None = None
    library: bool | None = None  # of a login's read: whether the process has code that uses it, if that is known

    @property
    def address(self) -> str:
        return f"[{self.target}]:{self.port}" if ":" in self.target else f"{self.target}:{self.port}"


HostEvent = Exec | Fork | Exit | Touch | Access


class Span(msgspec.Struct, frozen=True, omit_defaults=True):
    """An unbroken run of one source's events: nothing was lost, and nothing changed what is recorded."""

    source: str
    first: int
    last: int
    start: int
    end: int
    earliest: int  # a slow system call is stamped before events that have a lower serial
    cause: str = ""  # of the gap before it, where that is known
    accesses: bool = False  # the source was recording them; a log does not say

    def holds(self, serial: int, time: int) -> bool:
        return self.first <= serial <= self.last and self.earliest - SECOND <= time <= self.end + SECOND


class HostBatch(msgspec.Struct, frozen=True):
    """Events, with the span that holds them as far as it has been read."""

    span: Span
    events: tuple[HostEvent, ...]


class Process(msgspec.Struct, frozen=True, omit_defaults=True):
    pid: int
    argv: tuple[str, ...]
    exe: str = ""
    started: int | None = None
    cwd: str | None = None
    script: str | None = None  # the start of the file that it runs, if that names a watched folder


class Actor(msgspec.Struct, frozen=True, omit_defaults=True):
    """A process, with its ancestors from the parent upward."""

    process: Process
    ancestors: tuple[Process, ...] = ()
    call: str | None = None  # the tool call that began them
    session: str | None = None  # which has that call


class Job(msgspec.Struct, frozen=True, omit_defaults=True):
    """A command that a scheduler or an agent's hook will run."""

    origin: str
    command: str
    stop: str  # the command that stops it
    script: str | None = None  # the start of the file that it runs, sealed only if that destroys transcripts


class Bystanders(msgspec.Struct, frozen=True, omit_defaults=True):
    """The agents, and the processes that name a watched folder, at about the moment when a file lost bytes.

    With `jobs` it is a scan for cleaners instead, and holds every process and job that may be a cleaner.
    """

    time: int
    actors: tuple[Actor, ...]
    jobs: tuple[Job, ...] | None = None
    held: tuple[str, ...] = ()  # the `name_digest` of each deleted file that an agent still has open


def name_digest(path: str) -> str:
    """Returns a hash of the file's name, which is sealed instead because the name may be an excluded project's."""
    return sha256(path.rpartition("/")[2].encode(errors="replace")).hexdigest()[:16]
