"""Finds which processes hold a TCP connection, and which file a process runs.

Linux tells that only to the processes' own user, or with CAP_SYS_PTRACE. The isolated daemon is neither, so it asks
this module, run as a service of its own: `python -m sentinel.witness.lookup UID`.
"""

import os
import socket
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

from sentinel.system import wire
from sentinel.system.platform import HERE

_INHERITED = 3
_SECONDS = 5
_MOST_ASKED = 1 << 16


class Holders(msgspec.Struct, tag=True):
    port: int
    peers: list[int]


class Program(msgspec.Struct, tag=True):
    pid: int


class Lookup:
    """Answers only for one user's processes. With `service`, it raises OSError if that does not answer."""

    def __init__(self, uid: int, service: Path | None = None) -> None:
        self._uid, self._service = uid, service

    def holders(self, port: int, peers: Collection[int]) -> dict[int, list[int]]:
        """For those loopback ports that are connected to `port`: the pids that hold each."""
        found: dict[int, list[int]] = {}
        if self._service:
            return msgspec.convert(self._ask(Holders(port, list(peers))), dict[int, list[int]])
        for peer, pid in self._by_proc(port, peers) if HERE.has_proc else self._by_psutil(port, peers):
            found.setdefault(peer, []).append(pid)
        return found

    def program(self, pid: int) -> tuple[str, str]:
        """Returns the process's executable and working folder, or empty strings."""
        if self._service:
            paths = msgspec.convert(self._ask(Program(pid)), tuple[bytes, bytes])
            return os.fsdecode(paths[0]), os.fsdecode(paths[1])
        with suppress(psutil.Error, OSError, SystemError):  # it has ended, or hides itself
            if (process := psutil.Process(pid)).uids().real == self._uid:
                # Where psutil may not read the link, it guesses from the arguments, which any process can choose.
                exe = os.readlink(f"/proc/{pid}/exe") if HERE.has_proc else process.exe()
                return exe.removesuffix(" (deleted)"), process.cwd()
        return "", ""

    def _by_proc(self, port: int, peers: Collection[int]) -> Iterator[tuple[int, int]]:
        """Finds the connections' holders in /proc, since psutil would read the TCP table again for each process."""
        loopback = int.from_bytes(socket.inet_aton("127.0.0.1"), sys.byteorder)
        ends = {(f"{loopback:08X}:{peer:04X}", f"{loopback:08X}:{port:04X}"): peer for peer in peers}
        with open("/proc/net/tcp") as table:
            rows = (row for row in map(str.split, table) if (row[1], row[2]) in ends and row[7] == str(self._uid))
            wanted = {f"socket:[{row[9]}]": ends[row[1], row[2]] for row in rows}
        hidden, unseen = [], set(wanted.values())
        for pid in psutil.pids() if wanted else ():
            try:
                for name in os.listdir(f"/proc/{pid}/fd") if os.stat(f"/proc/{pid}").st_uid == self._uid else ():
                    with suppress(FileNotFoundError):  # closed since
                        if peer := wanted.get(os.readlink(f"/proc/{pid}/fd/{name}")):
                            unseen.discard(peer)
                            yield peer, pid
            except PermissionError:
                hidden.append(pid)
            except OSError:
                continue  # it has ended
        # What no other process holds may be theirs. Such a sender witnesses nothing, but is not taken for a forger.
        yield from ((peer, pid) for peer in unseen for pid in hidden)

    def _by_psutil(self, port: int, peers: Collection[int]) -> Iterator[tuple[int, int]]:
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError, SystemError):  # it has ended, or hides itself
                for each in process.net_connections("tcp4") if process.uids().real == self._uid else ():
                    if each.laddr and each.raddr == ("127.0.0.1", port) and each.laddr.port in peers:
                        yield each.laddr.port, process.pid

    def _ask(self, question: Holders | Program) -> object:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_SECONDS)
            connection.connect(str(self._service))
            with connection.makefile("rwb") as stream:
                wire.send(stream, question)  # type: ignore[arg-type]
                stream.flush()
                try:
                    return wire.receive(stream, object)  # type: ignore[arg-type]
                except wire.Garbled as error:
                    raise ConnectionError(str(error)) from None


def serve(listener: socket.socket, uid: int) -> None:
    lookup = Lookup(uid)
    while True:
        connection, _ = listener.accept()
        connection.settimeout(_SECONDS)
        # An asker that goes away gets no answer, and the next one does.
        with suppress(OSError, wire.Garbled), connection, connection.makefile("rwb") as stream:
            asked = wire.receive(stream, Holders | Program, _MOST_ASKED)  # type: ignore[arg-type]
            answer: object
            if isinstance(asked, Holders):
                answer = lookup.holders(asked.port, asked.peers)
            else:
                answer = [os.fsencode(path) for path in lookup.program(asked.pid)]
            wire.send(stream, answer)  # type: ignore[arg-type]


if __name__ == "__main__":
    serve(socket.socket(fileno=_INHERITED), int(sys.argv[1]))
