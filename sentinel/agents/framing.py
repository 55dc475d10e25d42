"""Cuts a file's bytes into records, in bounded memory, whatever form the file was saved in."""

import codecs
import io
import json
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import chain

import msgspec
import zstandard

from sentinel.agents.base import Agent, Place
from sentinel.agents.fields import try_object
from sentinel.agents.salvage import salvage
from sentinel.model.erasure import Reason
from sentinel.model.files import Gap, Hole
from sentinel.model.runs import Limits

_WIDE = ("utf-16", "utf-32")  # with a byte order mark. NULs at the start of a transcript mean that it was cut
HEAD = 4  # bytes that tell the form
_ZSTD = b"\x28\xb5\x2f\xfd"
# These limit decompression. A transcript compresses about tenfold; a line costs as much to read as `_LINE_BYTES` bytes.
_MOST_GROWTH, _FREE_GROWTH, _LINE_BYTES = 200, 32 << 20, 64
NOT_JSON = (msgspec.DecodeError, UnicodeError, RecursionError)


class Unparsed(str):
    """Stands for a record that cannot be read. Its text is the reason."""

    digest = b""  # of its bytes, so that a change to it still shows


class Erased(Unparsed):
    """Stands for a record, or for any number of them, whose bytes were erased or never kept."""

    reason: str

    def __new__(cls, reason: str, digest: bytes) -> "Erased":
        erased = super().__new__(cls, GONE.get(reason, GONE[Reason.SESSION]))
        erased.reason, erased.digest = reason, digest
        return erased


GONE: dict[str, str] = {
    Reason.SECRET: "a record that was erased",
    Reason.SESSION: "records that were erased",
    Reason.RETENTION: "records that expired",
    Reason.QUOTA: "records that the store had no room for",
}
Record = bytes | Unparsed


def is_encoded(head: bytes) -> bool:
    """Whether a file is zstd, UTF-16 or UTF-32, and so can only be read from its start."""
    return head.startswith(_ZSTD) or json.detect_encoding(head) in _WIDE


class Lines:
    """Splits on byte 0x0A alone: U+2028 and its like occur raw inside records."""

    def __init__(self, limit: int) -> None:
        self.pending = 0  # bytes since the last line end
        self._limit = limit
        self._line = io.BytesIO()  # which gives its bytes up without a copy
        self._overflow = sha256()
        self._hole: str | None = None  # why the last hole in this line was erased
        self._kept = 0  # the number of pending bytes after that hole
        self._sparse = False

    def feed(self, chunk: bytes) -> list[Record]:
        if isinstance(chunk, Hole):
            self.pending += len(chunk)
            self._overflow.update(self._line.getvalue() + _mark(chunk))
            self._hole, self._kept, self._line = chunk.reason, 0, io.BytesIO()
            return []
        if isinstance(chunk, Gap):
            self._keep(b"\0")
            self.pending, self._sparse = self.pending + len(chunk) - 1, True
            return []
        lines: list[Record] = []
        start = 0
        while (end := chunk.find(b"\n", start)) >= 0:  # `split` looks at one byte at a time
            lines.append(chunk[start:end])
            start = end + 1
        if lines:
            assert isinstance(lines[0], bytes)
            self._keep(lines[0])
            # Whole bodies are erased with their line ends, so the next record follows the hole at once.
            if self._hole not in (None, Reason.SECRET) and try_object(after := self._line.getvalue()):
                lines[:1] = Erased(self._hole or "", self._overflow.digest()), after
            else:
                lines[0] = self.tail()
            self.pending, self._line, self._overflow, self._hole, self._kept = 0, io.BytesIO(), sha256(), None, 0
            self._sparse = False
        self._keep(chunk[start:])
        return lines

    def tail(self) -> Record:
        if self._hole:
            return Erased(self._hole, sha256(self._overflow.digest() + self._line.getvalue()).digest())
        if self._kept > self._limit:
            too_long = Unparsed(f"a record larger than the limit of {self._limit >> 20} MiB (limits.record_mib)")
            too_long.digest = self._overflow.digest()
            return too_long
        # Where a hole begins and ends among the NULs depends on the file system.
        return re.sub(b"\0+", b"\0", self._line.getvalue()) if self._sparse else self._line.getvalue()

    def _keep(self, part: bytes) -> None:
        self.pending += len(part)
        self._kept += len(part)
        self._line.write(part)
        if self._kept > self._limit:
            self._overflow.update(self._line.getvalue())
            self._line = io.BytesIO()


def records(chunks: Iterable[bytes], agent: Agent, place: Place, limits: Limits) -> Iterator[Record]:
    """Every record of a whole file, without its line end. Blank lines are kept, so that line numbers hold."""
    lines = Lines(limits.record_bytes)
    stored = sha256()
    hole = ""

    def hashed() -> Iterator[bytes]:
        nonlocal hole
        for chunk in chunks:
            stored.update(_mark(chunk) if isinstance(chunk, Hole) else chunk)
            hole = chunk.reason if isinstance(chunk, Hole) else hole
            yield chunk

    source = hashed()
    try:
        plain = _plain(source, limits)
        if place.document:
            yield from _document(plain, agent, place, limits)
            return
        for chunk in plain:
            for line in lines.feed(chunk):
                # In text that had to be decoded, a hole has become NUL characters.
                if hole and isinstance(line, bytes) and b"\0" in line:
                    line = Erased(hole, sha256(line).digest())
                yield _trim(line)
        if lines.pending:
            yield _trim(lines.tail())
    except _Stop as stop:
        deque(source, 0)
        rest = Erased(hole, b"") if hole else Unparsed(stop)
        rest.digest = stored.digest()
        yield rest


def decompressed(chunks: Iterator[bytes], limits: Limits) -> Iterator[bytes]:
    """As much of a zstd file as can be read."""
    with suppress(_Stop):
        yield from _decompressed(chunks, limits.decompressed_bytes)


class _Stop(Exception):
    """The rest of the file cannot be read."""


def _mark(hole: Hole) -> bytes:
    return b"\0%d+%d" % (hole.entry, len(hole))


def _trim(record: Record) -> Record:
    return record if isinstance(record, Unparsed) else record.removesuffix(b"\r").removeprefix(codecs.BOM_UTF8)


def _plain(chunks: Iterator[bytes], limits: Limits) -> Iterator[bytes]:
    first: list[bytes] = []
    while sum(map(len, first)) < HEAD and (chunk := next(chunks, None)) is not None:
        first.append(chunk)
    head, whole = b"".join(chunk[:HEAD] for chunk in first), chain(first, chunks)
    if head.startswith(_ZSTD):
        return _in_proportion(whole, limits.decompressed_bytes)
    if (encoding := json.detect_encoding(head)) in _WIDE:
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


def _in_proportion(chunks: Iterator[bytes], limit: int) -> Iterator[bytes]:
    """A few kilobytes can decompress to billions of lines, and all other files would wait while they are read."""
    allowance = _FREE_GROWTH

    def counted() -> Iterator[bytes]:
        nonlocal allowance
        for chunk in chunks:
            allowance += 0 if isinstance(chunk, Gap) else len(chunk) * _MOST_GROWTH
            yield chunk

    for plain in _decompressed(counted(), limit):
        if (allowance := allowance - len(plain) - plain.count(b"\n") * _LINE_BYTES) < 0:
            raise _Stop(f"more than {_MOST_GROWTH} times its size once decompressed")
        yield plain


def _document(plain: Iterator[bytes], agent: Agent, place: Place, limits: Limits) -> Iterator[Record]:
    whole = bytearray()
    for chunk in plain:
        if isinstance(chunk, Hole) and chunk.reason != Reason.SECRET:
            raise _Stop
        whole += b"*" * len(chunk) if isinstance(chunk, Hole) else chunk  # a secret is cut out of its string
        if len(whole) > limits.record_bytes:
            raise _Stop(f"a document larger than the limit of {limits.record_bytes >> 20} MiB (limits.record_mib)")
    if not whole.strip():
        return
    try:
        value = whole.decode("utf-8-sig", "replace") if place.text else msgspec.json.decode(whole)
    except NOT_JSON:
        found, problem = salvage(bytes(whole))
        if not found:
            raise _Stop(problem or "text that is not JSON") from None
        value = json.loads(found[0])
    try:
        yield from [msgspec.json.encode(part) for part in agent.split(value)]
    except Exception as error:  # One document that defeats a parser must not end the reading of others.
        raise _Stop(f"a document that the parser failed on ({type(error).__name__})") from None
