"""The records that share one stamp, and whether they are all there.

Logs may overlap, so adding a record twice changes nothing.
"""

from sentinel.host.audit.arguments import parse_arguments
from sentinel.host.audit.records import ENRICHMENT, Call, parse_call, parse_fields, text
from sentinel.model.entries import MAX_BODY

_MAX_COMMAND = 2 * MAX_BODY + (1 << 16)  # in hex, more than a body can hold
_AFTER_CALL = frozenset({b"type=EXECVE", b"type=CWD", b"type=PATH", b"type=PROCTITLE", b"type=SOCKADDR"})


class Event:
    __slots__ = (
        "_argv",
        "_command",
        "_cwd",
        "_needs_call",
        "_uring",
        "arrived",
        "call",
        "changes",
        "ended",
        "fenced",
        "items",
        "open_how",
        "serial",
        "time",
        "weight",
    )

    def __init__(self, time: int, serial: int, arrived: float, fenced: bool) -> None:
        self.time = time
        self.serial = serial
        self.arrived = arrived
        self.fenced = fenced  # something without a serial broke the record just before this event
        self.ended = False  # no more records will follow
        self.call: Call | None = None
        self.items: dict[bytes, bytes] = {}
        self.changes: tuple[bytes, ...] = ()  # CONFIG_CHANGE records
        self.open_how = b""
        self.weight = 0  # bytes of EXECVE records
        self._command: list[bytes] = []
        self._argv: tuple[tuple[str, ...], bool] | None = None
        self._cwd = b""
        self._needs_call = False
        self._uring = False

    def add(self, kind: bytes, body: bytes) -> None:
        if kind == b"type=SYSCALL":
            self.call = parse_call(body)
            self._needs_call = True
        elif kind in _AFTER_CALL:
            self._needs_call = True
            if kind == b"type=PROCTITLE":  # always the last record: auditd.conf(5), NOTES
                self.ended = True
            elif kind == b"type=PATH":
                self.items[body[: body.find(b" ")]] = body
            elif kind == b"type=CWD":
                self._cwd = body
            elif kind == b"type=EXECVE" and self.weight <= _MAX_COMMAND:
                self._command.append(body.partition(ENRICHMENT)[0])
                self._argv = None
                self.weight += len(body)
        elif kind == b"type=CONFIG_CHANGE":
            self.changes = (*self.changes[-63:], body)
        elif kind == b"type=OPENAT2":
            self.open_how = body
        elif kind == b"type=URINGOP":  # stands where a SYSCALL record would
            self._uring = True
        elif kind == b"type=EOE" or (self.call is None and b" msg='" in body):  # a program's message is one record
            self.ended = True

    @property
    def whole(self) -> bool:
        """Whether every record that the others announce is there."""
        call = self.call
        if call is None:
            return self._uring or not self._needs_call
        family = call.syscall.family
        if len(self.items) < call.items:
            return family == "other" and self.ended  # mq_open and its kin count names that they do not log
        if family == "exec" and not call.failed:
            return self.arguments()[1] or self.weight > _MAX_COMMAND
        return family != "foreign"

    def arguments(self) -> tuple[tuple[str, ...], bool]:
        if self._argv is None:
            self._argv = parse_arguments(self._command)
        return self._argv

    def cwd(self) -> str | None:
        return text(parse_fields(self._cwd).get(b"cwd", b""))
