"""The client's side of the daemon's socket."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from sentinel import __version__
from sentinel.api.requests import End, Envelope, Live, Probe, Request, Row
from sentinel.config.installation import upgrade_command
from sentinel.config.store import Store
from sentinel.model.errors import SentinelError, Tampered, Undecided
from sentinel.system import wire

_MAX_ADDRESS = 100
_PROBE_SECONDS = 5


class Taken(msgspec.Struct, frozen=True, tag="taken"):
    """Sent before a request changes anything. A daemon that cannot send it drops the request."""


class NoDaemon(SentinelError):
    """Nothing is listening."""


class OtherVersion(SentinelError):
    """The daemon was started before an upgrade."""

    def __init__(self, store: Store) -> None:
        self.problem = f"The daemon runs another version of Sentinel than this command, which is {__version__}."
        self.fix = "sentinel install" if store.isolated_for is None else upgrade_command()
        super().__init__(f"{self.problem} Restart it. For the service: {self.fix}")


@contextmanager
def address(path: Path) -> Iterator[str]:
    """A socket's address is limited to about 100 bytes. On Linux a longer path is reached through its folder."""
    if len(os.fsencode(path)) <= _MAX_ADDRESS or not os.path.isdir("/proc/self/fd"):
        yield str(path)
        return
    folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)


def ask(store: Store, request: Request, timeout: float | None = None) -> Iterator[Any]:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(timeout)
        try:
            with address(store.socket) as where:
                connection.connect(where)
        except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError, PermissionError):
            raise NoDaemon(f"No daemon is running on {store.path}.") from None
        except OSError as error:
            raise _silent(error) from None
        try:
            yield from _exchange(store, connection, request)
        except (OSError, wire.Garbled) as error:
            raise _silent(error) from None


def probe(store: Store) -> Live | None:
    try:
        live: Live = list(ask(store, Probe(), _PROBE_SECONDS))[0]  # noqa: RUF015 (the end must be read too)
    except NoDaemon:
        return None
    return live


def enveloped(request: Request) -> Envelope:
    return Envelope(__version__, msgspec.Raw(msgspec.msgpack.encode(request)))


def _exchange(store: Store, connection: socket.socket, request: Request) -> Iterator[Any]:
    try:
        with connection.makefile("wb") as out:
            wire.send(out, enveloped(request))
    except BrokenPipeError:
        pass  # a refusal is sent without reading the request
    _await_reply(connection)
    with connection.makefile("rb") as replies:
        frame = wire.receive(replies, Taken | Row | End)
        taken = isinstance(frame, Taken)
        try:
            while not isinstance(frame, End):
                if isinstance(frame, Row):
                    yield msgspec.convert(frame.value, request.reply)
                frame = wire.receive(replies, Row | End)
        except (OSError, wire.Garbled) as error:
            raise (Undecided(str(_silent(error))) if taken else _silent(error)) from None
    if frame.version != __version__:
        raise OtherVersion(store)
    if frame.error:
        raise (Tampered if frame.tampered else SentinelError)(frame.error)


def _await_reply(connection: socket.socket) -> None:
    """Waits for the reply. A timeout withdraws the request, unless the daemon has already sent `Taken`."""
    try:
        connection.recv(1, socket.MSG_PEEK)
    except TimeoutError:
        connection.shutdown(socket.SHUT_RD)
        if not connection.recv(1, socket.MSG_PEEK):
            raise


def _silent(error: Exception) -> SentinelError:
    return SentinelError(f"The daemon does not answer ({getattr(error, 'strerror', None) or error}).")
