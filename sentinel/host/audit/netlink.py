"""Talks to the kernel's audit system, so that no auditd or auditctl is needed: include/uapi/linux/audit.h."""

import errno
import os
import platform
import socket
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sentinel.host.audit.records import PROCESS_FAMILIES, SENSORS_ACCESS_KEY, calls_of

_NETLINK_AUDIT, _READ_LOG, _FORCED_BUFFER = 9, 1, 33
_ERROR, _DONE, _REQUEST, _ACK = 2, 3, 1, 4
_GET, _SET, _ADD_RULE, _DELETE_RULE, _LIST_RULES = 1000, 1001, 1011, 1012, 1013
_SET_ENABLED, _SET_BACKLOG = 0x1, 0x10
_TASK_LIST, _EXIT_LIST, _NEVER, _ALWAYS = 1, 4, 0, 2
_UID, _LOGIN_UID, _ARCH, _INODE, _SUCCESS, _PERMISSION, _KEY = 1, 9, 11, 102, 104, 106, 210
_EQUAL, _TO_WRITE = 0x40000000, 2
_ARCHITECTURES = {"x86_64": (b"c000003e", b"40000003"), "aarch64": (b"c00000b7",)}
_HEADER = struct.Struct("=IHHII")
_RULE = struct.Struct("=III256s64I64I64II")
_BUFFER = 64 << 20
_NAMES = {
    1300: b"SYSCALL",
    1302: b"PATH",
    1305: b"CONFIG_CHANGE",
    1306: b"SOCKADDR",
    1307: b"CWD",
    1309: b"EXECVE",
    1320: b"EOE",
    1327: b"PROCTITLE",
    1336: b"URINGOP",
    1337: b"OPENAT2",
}


class Status(NamedTuple):
    enabled: int  # 2: locked
    failure: int
    pid: int
    rate_limit: int
    backlog_limit: int
    lost: int
    backlog: int


def rules_for(uid: int) -> list[bytes]:
    """Returns the process rules. Each covers exec, fork and exit, so that none of those can be removed alone."""
    return _rules(uid, PROCESS_FAMILIES, key_of(uid), {})


def write_rules(uid: int) -> list[bytes]:
    families = ("open", "unlink", "rename", "truncate", "link")
    return _rules(uid, families, access_key_of(uid), {_PERMISSION: _TO_WRITE, _SUCCESS: 1})


def secret_and_network_rules(uid: int, inodes: Iterable[int]) -> list[bytes]:
    """Returns rules for connections and for opening these inodes, by any name. Inodes over 32 bits are skipped."""
    key = access_key_of(uid)
    reads = [_rules(uid, ("open",), key, {_INODE: inode, _SUCCESS: 1}) for inode in inodes if inode < 1 << 32]
    return [rule for rules in (_rules(uid, ("connect",), key, {}), *reads) for rule in rules]


def _rules(uid: int, families: Iterable[str], key: bytes, fields: dict[int, int]) -> list[bytes]:
    rules = []
    if platform.machine() not in _ARCHITECTURES:
        raise OSError(errno.ENOSYS, f"Sentinel has no audit rules for {platform.machine()}")
    for architecture in _ARCHITECTURES[platform.machine()]:
        mask = sum(1 << number for number in calls_of(architecture, {*families})).to_bytes(256, "little")
        for user in (_UID, _LOGIN_UID):
            every = {_ARCH: int(architecture, 16), user: uid, **fields, _KEY: len(key)}
            columns = (every.keys(), every.values(), [_EQUAL] * len(every))
            words = [word for column in columns for word in (*column, *[0] * (64 - len(every)))]
            rules.append(_RULE.pack(_EXIT_LIST, _ALWAYS, len(every), mask, *words, len(key)) + key)
    return rules


def key_of(uid: int) -> bytes:
    return b"sentinel_sensor_%d" % uid


def access_key_of(uid: int) -> bytes:
    """Returns the access rules' key. It ends in `key_of(uid)`, so removing the process rules removes these too."""
    return b"%s%d" % (SENSORS_ACCESS_KEY, uid)


def silences_all(rule: bytes) -> bool:
    """Whether the rule is `-a task,never`, which some distributions ship and which hides every process."""
    return struct.unpack_from("=III", rule) == (_TASK_LIST, _NEVER, 0)


def line_of(message: bytes) -> bytes:
    """A record as auditd would write it."""
    name = _NAMES.get(_HEADER.unpack_from(message)[1], b"UNKNOWN")
    return b"type=%s msg=%s" % (name, message[_HEADER.size :].rstrip(b"\0").replace(b"\n", b" "))


class Control:
    def __init__(self) -> None:
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_AUDIT)
        self._socket.settimeout(5)
        self._sequence = 0

    def status(self) -> Status:
        return Status(*struct.unpack_from("=4x7I", next(self._ask(_GET))))

    def enable(self, enabled: bool) -> None:
        self._tell(_SET, struct.pack("=II32x", _SET_ENABLED, enabled))

    def set_backlog(self, limit: int) -> None:
        self._tell(_SET, struct.pack("=I16xI16x", _SET_BACKLOG, limit))

    def rules(self) -> list[bytes]:
        return [rule[: _RULE.size + _RULE.unpack_from(rule)[-1]] for rule in self._ask(_LIST_RULES)]

    def add(self, rule: bytes) -> None:
        self._tell(_ADD_RULE, rule)

    def remove(self, rule: bytes) -> None:
        self._tell(_DELETE_RULE, rule)

    def close(self) -> None:
        self._socket.close()

    def _tell(self, kind: int, body: bytes) -> None:
        next(self._ask(kind, body, _ACK))

    def _ask(self, kind: int, body: bytes = b"", flags: int = 0) -> Iterator[bytes]:
        self._sequence += 1
        self._socket.send(_HEADER.pack(_HEADER.size + len(body), kind, _REQUEST | flags, self._sequence, 0) + body)
        while True:
            reply = self._socket.recv(1 << 16)
            _, answer, _, sequence, _ = _HEADER.unpack_from(reply)
            if sequence != self._sequence:
                continue
            if answer == _DONE:
                return
            if answer == _ERROR and (number := -struct.unpack_from("=i", reply, _HEADER.size)[0]):
                raise OSError(number, os.strerror(number))
            yield reply[_HEADER.size :]


class Listener:
    """Receives a copy of every audit record from the kernel, without taking any from auditd."""

    def __init__(self) -> None:
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, _NETLINK_AUDIT)
        try:
            self._socket.setsockopt(socket.SOL_SOCKET, _FORCED_BUFFER, _BUFFER)
            self._socket.bind((0, _READ_LOG))
        except OSError:
            self._socket.close()
            raise

    def fileno(self) -> int:
        return self._socket.fileno()

    def read(self, limit: int) -> tuple[list[bytes], bool]:
        """Returns up to `limit` records as log lines, and whether the socket's buffer overflowed."""
        lines, overflowed = [], False
        for _ in range(limit):
            try:
                message, (sender, _) = self._socket.recvfrom(1 << 16)
            except BlockingIOError:
                break
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
                overflowed = True
                continue
            if sender == 0:
                lines.append(line_of(message))
        return lines, overflowed

    def close(self) -> None:
        self._socket.close()
