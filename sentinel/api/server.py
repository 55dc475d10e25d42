"""The daemon's socket. Each client gets a thread, so none can delay sealing, and their number and pace are bounded."""

import socket
import threading
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

from sentinel import __version__
from sentinel.api.client import address
from sentinel.api.page_records import Pulse
from sentinel.api.requests import AnyRequest, End, Envelope, Row
from sentinel.model.errors import Tampered, describe
from sentinel.system import wire
from sentinel.system.platform import peer_of

MAX_REQUEST = 256 << 10
MAX_CLIENTS = 16
REQUESTS_A_SECOND = 20
BURST = 100
_REQUEST_SECONDS = 5
_REPLY_SECONDS = 60

# Given a request, its sender's uid and the connection. None: the handler has written the whole reply itself.
Handler = Callable[[AnyRequest, int, socket.socket], Iterable[object] | None]


class _Allowance:
    """One user's limits on connections and requests, so that the watched user cannot shut the operator out."""

    def __init__(self) -> None:
        self.places = threading.Semaphore(MAX_CLIENTS)
        self._tokens, self._at = float(BURST), time.monotonic()

    def spend(self) -> bool:
        now = time.monotonic()
        self._tokens, self._at = min(self._tokens + (now - self._at) * REQUESTS_A_SECOND, BURST), now
        allowed = self._tokens >= 1
        if allowed:
            self._tokens -= 1
        return allowed


class Server:
    def __init__(self, path: Path, users: Collection[int], handle: Handler) -> None:
        self._path, self._handle = path, handle
        self._allowances = {uid: _Allowance() for uid in users}
        self._listener = socket.socket(socket.AF_UNIX)
        path.unlink(missing_ok=True)
        with address(path) as where:
            self._listener.bind(where)
        path.chmod(0o666)  # the peer's credentials decide
        self._listener.listen(64)
        self._closed = False
        threading.Thread(target=self._accept, name="socket", daemon=True).start()

    def close(self) -> None:
        self._closed = True
        with suppress(OSError):  # its folder may have been removed
            self._path.unlink()
        with suppress(OSError):  # macOS refuses this on a listener, and wakes `accept` on the close instead
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        while not self._closed:
            try:
                self._admit(self._listener.accept()[0])
            except (OSError, RuntimeError, MemoryError):
                time.sleep(0.05)  # closed, or out of descriptors, threads or memory for the moment

    def _admit(self, connection: socket.socket) -> None:
        uid = peer_of(connection)[1]
        allowance = self._allowances.get(uid)
        if allowance and allowance.spend() and allowance.places.acquire(blocking=False):
            try:
                threading.Thread(target=self._serve, args=(connection, uid, allowance), daemon=True).start()
                return
            except RuntimeError:  # no thread to be had
                allowance.places.release()
        refusal = "Too many requests at once. Try again in a moment." if allowance else "This store is another user's."
        connection.setblocking(False)
        with connection, suppress(OSError), connection.makefile("wb") as out:  # the client may have gone
            wire.send(out, End(refusal, version=__version__))
        time.sleep(1 / REQUESTS_A_SECOND / 10)  # so that a flood takes little of the interpreter's time

    def _serve(self, connection: socket.socket, uid: int, allowance: _Allowance) -> None:
        try:
            with connection, suppress(OSError), connection.makefile("wb") as out:  # the client may have gone
                reply(out, lambda: self._handle(_read_request(connection), uid, connection))
        finally:
            allowance.places.release()


def reply(out: IO[bytes], produce: Callable[[], Iterable[object] | None]) -> None:
    try:
        if (rows := produce()) is None:
            return
        for row in rows:
            wire.send(out, Row(row))
            if isinstance(row, Pulse):  # the next may be long in coming
                out.flush()
    except wire.Garbled as error:
        wire.send(out, End(f"The request was refused: {error}.", version=__version__))
    except Exception as error:
        wire.send(out, End(describe(error), isinstance(error, Tampered), __version__))
    else:
        wire.send(out, End(version=__version__))


class _WithDeadline:
    """Reads from a connection under one overall deadline, so that a slow sender cannot hold it open."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._deadline = connection, time.monotonic() + _REQUEST_SECONDS

    def read(self, size: int) -> bytes:
        data = bytearray()
        with suppress(TimeoutError):  # the short read is then reported
            while len(data) < size and (left := self._deadline - time.monotonic()) > 0:
                self._connection.settimeout(left)
                if not (more := self._connection.recv(size - len(data))):
                    break
                data += more
        return bytes(data)


def _read_request(connection: socket.socket) -> AnyRequest:
    try:
        envelope: Envelope = wire.receive(_WithDeadline(connection), Envelope, MAX_REQUEST)  # type: ignore[arg-type]
    finally:
        connection.settimeout(_REPLY_SECONDS)
    if envelope.version != __version__:
        raise wire.Garbled("it is of another version of Sentinel")
    request: AnyRequest = wire.decode(envelope.request, AnyRequest)
    return request
