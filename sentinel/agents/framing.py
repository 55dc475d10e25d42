"""Cuts a file's bytes into records, in bounded memory, whatever form the file was saved in."""

import codecs
import json
from collections import deque
from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import chain

import msgspec
import zstandard

from sentinel.agents.base import Agent, Memory, Place
from sentinel.agents.salvage import salvage
from sentinel.model.calls import Event
from sentinel.model.runs import Limits

HEAD = 4  # bytes that tell the form
_ZSTD = b"\x28\xb5\x2f\xfd"
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_JSON = (msgspec.DecodeError, UnicodeError, RecursionError)


class Unparsed(str):
    """Stands for a record that cannot be had, and says why."""

    digest = b""  # of its bytes, so that a change to it still shows


Record = bytes | Unparsed


def is_encoded(head: bytes) -> bool:
    """Such a file can only be read from its start."""
    return head.startswith((_ZSTD, *(mark for mark, _ in _MARKS)))


class Lines:
    """Splits on byte 0x0A alone: U+2028 and its like occur raw inside records."""

    def __init__(self, limit: int) -> None:
        self.pending = 0  # bytes since the last line end
        self._limit = limit
        self._parts: list[bytes] = []
        self._overflow = sha256()

    def feed(self, chunk: bytes) -> list[Record]:
        lines: list[Record] = list(chunk.split(b"\n"))
        rest = lines.pop()
        assert isinstance(rest, bytes)
        if lines:
            assert isinstance(lines[0], bytes)
            self._keep(lines[0])
            lines[0] = self.tail()
            self.pending, self._parts, self._overflow = 0, [], sha256()
        self._keep(rest)
        return lines

    def tail(self) -> Record:
        if self.pending > self._limit:
            too_long = Unparsed(f"a record larger than the limit of {self._limit >> 20} MiB (limits.record_mib)")
            too_long.digest = self._overflow.digest()
            return too_long
        return b"".join(self._parts)

    def _keep(self, part: bytes) -> None:
        self.pending += len(part)
        self._parts.append(part)
        while self.pending > self._limit and self._parts:
            self._overflow.update(self._parts.pop(0))


def records(chunks: Iterable[bytes], agent: Agent, place: Place, limits: Limits) -> Iterator[Record]:
    """Every record of a whole file, without its line end. Blank lines are kept, so that line numbers hold."""
    lines = Lines(limits.record_bytes)
    stored = sha256()

    def hashed() -> Iterator[bytes]:
        for chunk in chunks:
            stored.update(chunk)
            yield chunk

    source = hashed()
    try:
        plain = _plain(source, limits)
        if place.document:
            yield from _document(plain, agent, limits)
            return
        for chunk in plain:
            yield from map(_trim, lines.feed(chunk))
        if lines.pending:
            yield _trim(lines.tail())
    except _Stop as stop:
        rest = Unparsed(stop)
        deque(source, 0)
        rest.digest = stored.digest()
        yield rest


def read(record: Record, agent: Agent, memory: Memory) -> tuple[list[Event], str | None]:
    """The events of every intact record in the line, and what was wrong with it."""
    if isinstance(record, Unparsed):
        return [], record
    try:
        try:
            return list(agent.read(record, memory)), None
        except _NOT_JSON:
            found, problem = salvage(record)
            return [event for each in found for event in agent.read(each, memory)], problem
    except Exception as error:  # One record that defeats a parser must not hide the records after it.
        return [], f"a record that the parser failed on ({type(error).__name__})"


class _Stop(Exception):
    """The rest of the file cannot be read."""


def _trim(record: Record) -> Record:
    return record if isinstance(record, Unparsed) else record.removesuffix(b"\r").removeprefix(codecs.BOM_UTF8)


def _plain(chunks: Iterator[bytes], limits: Limits) -> Iterator[bytes]:
    head = b""
    while len(head) < HEAD and (chunk := next(chunks, None)) is not None:
        head += chunk
    whole = chain([head], chunks)
    if head.startswith(_ZSTD):
        return _decompressed(whole, limits.decompressed_bytes)
    if encoding := next((name for mark, name in _MARKS if head.startswith(mark)), None):
        return (text.encode() for text in codecs.iterdecode(whole, encoding, "replace"))
    return whole


class _Source:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks

    def read(self, _size: int) -> bytes:
        return next(self._chunks, b"")


def _decompressed(chunks: Iterator[bytes], limit: int) -> Iterator[bytes]:
    total = 0
    try:
        stream = zstandard.ZstdDecompressor().stream_reader(_Source(chunks), read_across_frames=True)  # type: ignore[arg-type]
        while chunk := stream.read(1 << 20):
            total += len(chunk)
            if total > limit:
                raise _Stop(f"more than the limit of {limit >> 20} MiB once decompressed (limits.decompressed_mib)")
            yield chunk
    except zstandard.ZstdError:
        raise _Stop("damaged zstd data") from None


def _document(plain: Iterator[bytes], agent: Agent, limits: Limits) -> Iterator[Record]:
    whole = bytearray()
    for chunk in plain:
        whole += chunk
        if len(whole) > limits.record_bytes:
            raise _Stop(f"a document larger than the limit of {limits.record_bytes >> 20} MiB (limits.record_mib)")
    if not whole.strip():
        return
    try:
        value = msgspec.json.decode(whole)
    except _NOT_JSON:
        found, problem = salvage(bytes(whole))
        if not found:
            raise _Stop(problem or "text that is not JSON") from None
        value = json.loads(found[0])
    try:
        yield from [msgspec.json.encode(part) for part in agent.split(value)]
    except Exception as error:  # As in `read`.
        raise _Stop(f"a document that the parser failed on ({type(error).__name__})") from None
