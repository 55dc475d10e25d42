"""Receives OTLP log exports: JSON over HTTPS on a loopback port, from a connection that an agent's process holds."""

import os
import socket
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedReader
from typing import Any

import msgspec

from sentinel.model import clock
from sentinel.model.witness import Reporting
from sentinel.system.platform import HERE
from sentinel.system.safe_files import open_owned
from sentinel.witness.address import Address
from sentinel.witness.intake import MOST_BYTES, Intake, Json, decoded
from sentinel.witness.listening import Receiver
from sentinel.witness.lookup import Lookup
from sentinel.witness.speakers import Imitation, Sender

_MOST_OF_ONE, _MOST_OPEN = 8, 256  # connections
_LONGEST_LINE = 8 << 10
_SECONDS = 30
_ANSWER = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{}"


class _Attribute(msgspec.Struct):
    key: str
    value: Json | None = None


class _Record(msgspec.Struct):
    attributes: list[_Attribute] = []


class _Scope(msgspec.Struct, rename="camel"):
    log_records: list[_Record] = []


class _Resource(msgspec.Struct, rename="camel"):
    scope_logs: list[_Scope] = []


class _Export(msgspec.Struct, rename="camel"):
    resource_logs: list[_Resource] = []


class OtlpReceiver(Receiver):
    channel = "otlp"

    def __init__(self, listener: socket.socket, intake: Intake, lookup: Lookup, address: Address, owner: int) -> None:
        super().__init__(listener, intake)
        self._lookup, self._port = lookup, listener.getsockname()[1]
        self._key, self._keys_owner = address.key, 0 if address.lookup else owner
        self._open: dict[socket.socket, Sender] = {}

    def _welcome(self, connections: list[socket.socket]) -> None:
        peers = {}
        for connection in connections:
            with suppress(OSError):  # it was reset
                if (peer := connection.getpeername())[0] == "127.0.0.1":
                    peers[connection] = peer[1]
        holders = None
        for connection in connections:
            try:
                holders = self._lookup.holders(self._port, [*peers.values()]) if holders is None else holders
                self._admit(connection, self._holder(holders.get(peers.get(connection, 0), [])))
            except (Imitation, OSError) as error:
                self._intake.turn_away("otlp", error)
                connection.close()

    def _holder(self, pids: list[int]) -> Sender:
        """Picks the agent among a connection's holders. A child that has forked but not yet run exec holds it too."""
        found: list[Sender] = []
        error: Exception = ProcessLookupError()
        for pid in pids:
            try:
                found.append(self._intake.senders.identify(pid))
            except (Imitation, OSError) as failure:
                error = failure
        for sender in found:
            if (
                all(each.process.pid not in sender.above for each in found)
                and self._intake.agents[sender.agent].exported
            ):
                return sender
        raise Imitation("its sender was not an agent's own process") if found else error

    def _admit(self, connection: socket.socket, sender: Sender) -> None:
        counts = Counter(each.key for each in dict(self._open).values())
        if counts[sender.key] < _MOST_OF_ONE and counts.total() < _MOST_OPEN // (2 if sender.outer else 1):
            self._open[connection] = sender
            with suppress(RuntimeError):  # no thread to be had
                threading.Thread(target=self._converse, args=(connection, sender), daemon=True).start()
                return
            del self._open[connection]
        self._intake.lose("otlp", "rate", sender)
        connection.close()

    def _converse(self, connection: socket.socket, sender: Sender) -> None:
        began: int | None = clock.now()
        try:
            connection.settimeout(_SECONDS)
            with connection, self._secured(connection) as secured, secured.makefile("rb") as stream:
                while True:
                    # The exporter closes a connection that it has no use for. Closing first could lose a request.
                    secured.settimeout(began := None)
                    if not stream.readline(_LONGEST_LINE):
                        return None
                    began = clock.now()
                    secured.settimeout(_SECONDS)
                    if (size := _content_length(stream)) > MOST_BYTES:
                        return self._intake.lose("otlp", "size", sender, began)
                    self._deliver(stream.read(size), sender)
                    began = None
                    secured.sendall(_ANSWER)
        except (OSError, ValueError, msgspec.ValidationError):
            if began:
                self._intake.lose("otlp", "garbled", sender, self._intake.stalled_since() or began)
        finally:
            del self._open[connection]

    def _secured(self, connection: socket.socket) -> socket.socket:
        """Wraps the connection in TLS. The key is read each time, since `sentinel connect` may have replaced it."""
        import ssl

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        descriptor = open_owned(str(self._key), self._keys_owner)
        try:
            # OpenSSL opens it twice, and on macOS the second opening of a descriptor would begin at its end.
            context.load_cert_chain(f"/proc/self/fd/{descriptor}" if HERE.has_proc else self._key, password="")
        finally:
            os.close(descriptor)
        return context.wrap_socket(connection, server_side=True)

    def _deliver(self, body: bytes, sender: Sender) -> None:
        for session, payload in events(msgspec.convert(decoded(body), _Export), self._intake.agents[sender.agent]):
            try:
                self._intake.accept(sender, "otlp", session, payload)
            except Imitation as error:
                self._intake.refuse("otlp", str(error), sender.process.pid)


def _content_length(stream: BufferedReader) -> int:
    """Reads the request's headers and returns its Content-Length. Raises ValueError if it has none."""
    from http.client import HTTPException, parse_headers

    try:
        length = parse_headers(stream).get("Content-Length", "")
    except HTTPException:
        length = ""
    if not length.isdecimal():
        raise ValueError("the request states no length")
    return int(length)


def events(export: _Export, reporting: Reporting) -> Iterator[tuple[object, Json]]:
    """Yields the session and the wanted attributes of each log record that is to be sealed."""
    for record in (each for one in export.resource_logs for scope in one.scope_logs for each in scope.log_records):
        values = {each.key: _plain(each.value or {}) for each in record.attributes}
        if (wanted := reporting.exported.get(str(values.get("event.name")))) is not None:
            kept = {key: values[key] for key in ("event.name", *wanted) if key in values}
            if session := values.get(reporting.exported_session):
                yield session, kept


def _plain(value: Json) -> Any:
    """Unwraps an attribute's value. OTLP's JSON wraps each value in its type, and writes an integer as text."""
    return int(str(value["intValue"])) if "intValue" in value else next(iter(value.values()), None)
