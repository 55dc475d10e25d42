"""The fields of single records.

The kernel quotes a string only if it holds no space, quote, control or non-ASCII byte, and writes any other in hex.
So a space always ends a field, and no name or argument can pose as one.
"""

import re
from binascii import unhexlify

import msgspec

from sentinel.host.audit.syscalls import Syscall, identify
from sentinel.model.clock import MILLISECOND, SECOND
from sentinel.model.text import to_text

ENRICHMENT = b"\x1d"  # what follows is auditd's reading of the record, and no evidence
NO_KEY = b"(null)"

_STAMP = re.compile(rb"msg=audit\((\d{1,11})\.(\d{3}):(\d{1,10})\)")
_RECORD = re.compile(rb"^(?:node=\S+ )?type=\S+ " + _STAMP.pattern, re.MULTILINE)
_STRING = rb'("[^"]*"|[0-9A-F]+|\(null\))'
_CALL = re.compile(
    rb"arch=(\w+) syscall=(\w+)(?: per=\w+)?(?: success=(\w+) exit=(-?\d{1,20}))?"
    rb" a0=([0-9a-f]+) a1=([0-9a-f]+) a2=([0-9a-f]+) [^ ]+ items=(\d{1,9}) ppid=(\d{1,10}) pid=(\d{1,10})"
    rb" auid=(\d{1,10}) uid=(\d{1,10}) [^ ]+ euid=(\d{1,10}) .*? ses=(\d+) [^ ]+ exe="
    + _STRING
    + rb"(?:.*? key=([^ \x1d]+))?"
)
_ITEM = re.compile(
    rb"item=\d+ name=" + _STRING + rb"(?: (inode=\d+ dev=[^ ]+)( mode=04\d{4})?)?(?:.*?(?:name|obj)type=(\w+))?"
)


class Call(msgspec.Struct, gc=False):
    """A SYSCALL record."""

    syscall: Syscall
    failed: bool
    result: int
    registers: tuple[bytes, bytes, bytes]
    items: int
    ppid: int
    pid: int
    auid: int
    uid: int
    euid: int
    session: bytes
    exe: bytes
    key: bytes

    def argument(self, position: int) -> int:
        return int(self.registers[position], 16)


class Item(msgspec.Struct, gc=False):
    """A PATH record."""

    name: str | None
    inode: bytes | None
    folder: bool
    role: bytes | None


def parse_stamp(field: bytes) -> tuple[int, int] | None:
    """The time and serial in `msg=audit(TIME:SERIAL):`."""
    match = _STAMP.match(field)
    if match is None:
        return None
    seconds, milliseconds, serial = match.groups()
    return int(seconds) * SECOND + int(milliseconds) * MILLISECOND, int(serial)


def first_stamp(lines: bytes) -> tuple[int, int] | None:
    match = _RECORD.search(lines)
    return parse_stamp(match[0].rpartition(b" ")[2]) if match else None


def parse_call(body: bytes) -> Call | None:
    match = _CALL.match(body)
    if match is None:
        return None
    arch, number, success, result, a0, a1, a2, items, ppid, pid, auid, uid, euid, session, exe, key = match.groups()
    return Call(
        identify(arch, number),
        success == b"no",
        int(result) if result else 0,
        (a0, a1, a2),
        int(items),
        int(ppid),
        int(pid),
        int(auid),
        int(uid),
        int(euid),
        session,
        exe,
        key or NO_KEY,
    )


def parse_item(body: bytes) -> Item:
    match = _ITEM.match(body)
    return Item(text(match[1]), match[2], bool(match[3]), match[4]) if match else Item(None, None, False, None)


def parse_fields(body: bytes) -> dict[bytes, bytes]:
    fields = {}
    for field in body.partition(ENRICHMENT)[0].split():
        name, _, value = field.partition(b"=")
        fields[name] = value
    return fields


def decode(value: bytes) -> bytes | None:
    """The bytes of a quoted or hex string. None for `(null)`, and for anything damaged."""
    if value[:1] == b'"':
        return value[1:-1] if value.find(b'"', 1) == len(value) - 1 else None
    try:
        return unhexlify(value) or None
    except ValueError:
        return None


def text(value: bytes) -> str | None:
    raw = decode(value)
    return None if raw is None else to_text(raw)
