"""The records that share one stamp, and whether they are all there.

Logs may overlap, so adding a record twice changes nothing.
"""

from collections.abc import Iterable
from itertools import count

import msgspec

from sentinel.host.audit.records import ENRICHMENT, Call, decode, parse_call, parse_cwd, parse_fields, text
from sentinel.model.entries import MAX_BODY
from sentinel.model.text import to_text

_MAX_COMMAND = 2 * MAX_BODY + (1 << 16)  # in hex, more than a body can hold


class Event(msgspec.Struct, eq=False, gc=False):
    time: int
    serial: int
    arrived: float
    fenced: bool  # something without a serial broke the record just before this event
    ended: bool = False  # no more records will follow
    call: Call | None = None
    items: dict[bytes, bytes] = {}
    changes: tuple[bytes, ...] = ()  # CONFIG_CHANGE records
    open_how: bytes = b""
    address: bytes = b""
    weight: int = 0  # bytes of EXECVE records
    _command: list[bytes] = []
    _argv: tuple[tuple[str, ...], bool] | None = None
    _cwd: bytes = b""
    _needs_call: bool = False
    _uring: bool = False

    def add(self, kind: bytes, body: bytes) -> None:
        if kind == b"type=SYSCALL":
            self.call, self._needs_call = parse_call(body), True
        elif kind == b"type=PROCTITLE":  # always the last record: auditd.conf(5), NOTES
            self.ended = self._needs_call = True
        elif kind == b"type=PATH":
            self.items[body[: body.find(b" ")]], self._needs_call = body, True
        elif kind == b"type=CWD":
            self._cwd, self._needs_call = body, True
        elif kind == b"type=EXECVE":
            self._needs_call = True
            if self.weight <= _MAX_COMMAND:
                self._command.append(body.partition(ENRICHMENT)[0])
                self._argv = None
                self.weight += len(body)
        elif kind == b"type=SOCKADDR":
            self.address, self._needs_call = body, True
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
            return family in ("other", "link") and self.ended  # mq_open and its kin count names that they do not log
        if family == "exec" and not call.failed:
            return self.arguments()[1] or self.weight > _MAX_COMMAND
        return family != "foreign"

    def arguments(self) -> tuple[tuple[str, ...], bool]:
        if self._argv is None:
            self._argv = _parse_arguments(self._command)
        return self._argv

    def cwd(self) -> str | None:
        return parse_cwd(self._cwd)


def _parse_arguments(records: Iterable[bytes]) -> tuple[tuple[str, ...], bool]:
    """The arguments up to the first missing byte, and whether that is all of them."""
    fields = parse_fields(b" ".join(records))
    argc = _number(fields.get(b"argc", b""))
    if argc is None:
        return (), False
    argv: list[str] = []
    for position in range(argc):
        name = b"a%d" % position
        if name in fields:
            whole = (word := text(fields[name])) is not None
        else:
            raw, whole = _join(name, fields)
            word = None if raw is None else to_text(raw)
        if word is not None:
            argv.append(word)
        if not whole:
            return tuple(argv), False
    return tuple(argv), True


def _join(name: bytes, fields: dict[bytes, bytes]) -> tuple[bytes | None, bool]:
    """A long argument comes as aN[0], aN[1] and so on. aN_len counts characters, so hex counts twice."""
    pieces, written = [], 0
    for index in count():
        value = fields.get(b"%s[%d]" % (name, index), b"")
        piece = decode(value)
        if piece is None:
            break
        pieces.append(piece)
        written += len(piece) if value.startswith(b'"') else len(value)
    if not pieces:
        return None, False
    return b"".join(pieces), written == _number(fields.get(name + b"_len", b""))


def _number(value: bytes) -> int | None:
    return int(value) if value.isdigit() and len(value) <= 10 else None
