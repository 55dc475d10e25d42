"""The fields of single audit records, and the system calls that matter, as `ausyscall ARCH --dump` numbers them.

The kernel quotes a string only if it holds no space, quote, control or non-ASCII byte, and writes any other in hex.
So a space always ends a field, and no name or argument can pose as one.
"""

import re
from binascii import unhexlify
from collections.abc import Collection
from functools import lru_cache
from typing import Literal, NamedTuple

import msgspec

from sentinel.model.clock import MILLISECOND
from sentinel.model.text import to_text

ENRICHMENT = b"\x1d"  # what follows is auditd's reading of the record, and no evidence
NO_KEY = b"(null)"
SENSORS_ACCESS_KEY = b"access_sentinel_sensor_"  # and the uid
ACCESS_KEYS = (b'"sentinel_access', b'"' + SENSORS_ACCESS_KEY)  # of rules that are for agents' descendants alone

_STAMP = re.compile(rb"msg=audit\((\d{1,11})\.(\d{3}):(\d{1,10})\)")
_RECORD = re.compile(rb"^(?:node=\S+ )?type=\S+ " + _STAMP.pattern, re.MULTILINE)
_STRING = rb'("[^"]*"|[0-9A-F]+|\(null\))'
# A SYSCALL record, in two parts. The second is the same for all that one program does.
_CALL = re.compile(
    rb"arch=(\w+) syscall=(\w+)(?: per=\w+|)(?: success=(\w+) exit=(-?\d{1,20})|)"
    rb" a0=([0-9a-f]+) a1=([0-9a-f]+) a2=([0-9a-f]+) [^ ]+ items=(\d{1,9}) ppid=(\d{1,10}) pid=(\d{1,10}) "
)
_CALLER = re.compile(
    rb"auid=(\d{1,10}) uid=(\d{1,10}) [^ ]+ euid=(\d{1,10}) .*? ses=(\d+) [^ ]+ exe="
    + _STRING
    + rb"(?:.*? key=([^ \x1d]+))?"
)
_REMEMBERED = 256  # of each kind of field. A line has at most 64 kB
_ITEM = re.compile(
    rb"item=\d+ name=" + _STRING + rb"(?: (inode=\d+ dev=[^ ]+)( mode=04\d{4})?)?(?:.*?(?:name|obj)type=(\w+))?"
)
Family = Literal[
    "exec",
    "fork",
    "exit",
    "unlink",
    "rename",
    "truncate",
    "open",
    "link",
    "connect",
    "send",
    "message",
    "other",
    "foreign",
]


class Syscall(NamedTuple):
    """Each number is the position of an argument, or None where the call has no such argument."""

    family: Family
    flags: int | None = None
    folder: int | None = None  # the descriptor that a relative name starts from
    destination_folder: int | None = None


OTHER = Syscall("other")
FOREIGN = Syscall("foreign")  # of an architecture whose numbers are not listed here
PROCESS_FAMILIES = frozenset({"exec", "fork", "exit"})

_ARCHITECTURES = (b"c000003e", b"40000003", b"c00000b7")  # x86-64, i386, aarch64
_NUMBERS = {
    "execve": (Syscall("exec"), (59, 11, 221)),
    "execveat": (Syscall("exec"), (322, 358, 281)),
    "fork": (Syscall("fork"), (57, 2, None)),
    "vfork": (Syscall("fork"), (58, 190, None)),
    "clone": (Syscall("fork", flags=0), (56, 120, 220)),
    "clone3": (Syscall("fork"), (435, 435, 435)),
    "exit_group": (Syscall("exit"), (231, 252, 94)),
    "unlink": (Syscall("unlink"), (87, 10, None)),
    "rmdir": (Syscall("unlink"), (84, 40, None)),
    "unlinkat": (Syscall("unlink", folder=0), (263, 301, 35)),
    "rename": (Syscall("rename"), (82, 38, None)),
    "renameat": (Syscall("rename", folder=0, destination_folder=2), (264, 302, 38)),
    "renameat2": (Syscall("rename", folder=0, destination_folder=2), (316, 353, 276)),
    "truncate": (Syscall("truncate"), (76, 92, 45)),
    "truncate64": (Syscall("truncate"), (None, 193, None)),
    "ftruncate": (Syscall("truncate", folder=0), (77, 93, 46)),
    "ftruncate64": (Syscall("truncate", folder=0), (None, 194, None)),
    "creat": (Syscall("truncate"), (85, 8, None)),
    "open": (Syscall("open", flags=1), (2, 5, None)),
    "openat": (Syscall("open", flags=2, folder=0), (257, 295, 56)),
    "openat2": (Syscall("open", folder=0), (437, 437, 437)),
    "link": (Syscall("link"), (86, 9, None)),
    "linkat": (Syscall("link", folder=0, destination_folder=2), (265, 303, 37)),
    "symlink": (Syscall("link"), (88, 83, None)),
    "symlinkat": (Syscall("link", destination_folder=1), (266, 304, 36)),
    "connect": (Syscall("connect"), (42, 362, 203)),
    "sendto": (Syscall("send"), (44, 369, 206)),
    "sendmsg": (Syscall("message"), (46, 370, 211)),
    "sendmmsg": (Syscall("message"), (307, 345, 269)),
}
_TABLES = {
    architecture: {b"%d" % number: call for call, numbers in _NUMBERS.values() if (number := numbers[column])}
    for column, architecture in enumerate(_ARCHITECTURES)
}


def calls_of(architecture: bytes, families: Collection[str]) -> dict[int, Syscall]:
    return {int(number): call for number, call in _TABLES[architecture].items() if call.family in families}


def identify_syscall(architecture: bytes, number: bytes) -> Syscall:
    table = _TABLES.get(architecture)
    return FOREIGN if table is None else table.get(number, OTHER)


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
    return int(seconds + milliseconds) * MILLISECOND, int(serial)


def first_stamp(lines: bytes) -> tuple[int, int] | None:
    match = _RECORD.search(lines)
    return parse_stamp(match[0].rpartition(b" ")[2]) if match else None


def parse_call(body: bytes) -> Call | None:
    match = _CALL.match(body)
    if match is None or (caller := _parse_caller(body[match.end() :])) is None:
        return None
    arch, number, success, result, a0, a1, a2, items, ppid, pid = match.groups()
    auid, uid, euid, session, exe, key = caller
    return Call(
        identify_syscall(arch, number),
        success == b"no",
        int(result) if result else 0,
        (a0, a1, a2),
        int(items),
        int(ppid),
        int(pid),
        auid,
        uid,
        euid,
        session,
        exe,
        key,
    )


@lru_cache(_REMEMBERED)
def _parse_caller(fields: bytes) -> tuple[int, int, int, bytes, bytes, bytes] | None:
    match = _CALLER.match(fields)
    return match and (int(match[1]), int(match[2]), int(match[3]), match[4], match[5], match[6] or NO_KEY)


@lru_cache(_REMEMBERED)
def parse_cwd(body: bytes) -> str | None:
    return text(parse_fields(body).get(b"cwd", b""))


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


@lru_cache(_REMEMBERED)
def text(value: bytes) -> str | None:
    raw = decode(value)
    return None if raw is None else to_text(raw)
