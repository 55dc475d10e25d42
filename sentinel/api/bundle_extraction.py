"""`verify BUNDLE --extract`. Whoever signed the bundle chose its records, so what they add up to is bounded."""

import os
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryFile

from sentinel.investigate import restore
from sentinel.model.entries import MAX_BODY, Entry, Kind
from sentinel.model.errors import SentinelError, Tampered
from sentinel.model.files import Copied, FileHistory, Found, Resumed, decode_file_record
from sentinel.model.text import byte_size
from sentinel.model.views import Piece
from sentinel.verify.bundle import layout
from sentinel.verify.bundle.proofs import Bundle

_MAX_RANGES = 2_000_000
_MAX_GENERATIONS = 100_000


def extract(folder: Path, bundle: Bundle, stand_ins: dict[int, int]) -> None:
    restore.write(_pieces(bundle, stand_ins), folder)


def file_histories(bundle: Bundle, stand_ins: dict[int, int]) -> list[FileHistory]:
    with TemporaryFile() as spool:
        return _spooled(bundle, stand_ins, spool.fileno()).histories


def _spooled(bundle: Bundle, stand_ins: dict[int, int], descriptor: int) -> "_Streams":
    streams = _Streams(descriptor, stand_ins)
    for _, entries in groupby(bundle.entries(), key=lambda entry: entry.stream):
        streams.add(entries)
    generations = [each for history in streams.histories for each in history.generations]
    if len(generations) > _MAX_GENERATIONS or sum(each.stored for each in generations) > layout.MAX_BYTES:
        raise _too_much()
    if any(each.size >= 2**63 for each in generations):
        raise _too_much()
    return streams


def _pieces(bundle: Bundle, stand_ins: dict[int, int]) -> Iterator[Piece]:
    """Yields the files' contents, but only after the whole bundle is known to be within the limits."""
    with TemporaryFile() as spool:
        streams = _spooled(bundle, stand_ins, spool.fileno())
        for history in sorted(streams.histories, key=lambda history: not history.present):
            for generation in range(len(history.generations), 0, -1):
                yield from restore.pieces_of(history, generation, streams)


class _Streams:
    """The bytes of every stream, one after the other in a file in which an erased body is a hole."""

    def __init__(self, descriptor: int, stand_ins: dict[int, int]) -> None:
        self.histories: list[FileHistory] = []
        self._descriptor, self._stand_ins = descriptor, stand_ins
        self._starts: dict[bytes, int] = {}
        self._end = self._ranges = 0

    def add(self, entries: Iterable[Entry]) -> None:
        history, start, holes = None, self._end, {}
        for entry in entries:
            if entry.kind == Kind.DATA:
                holes[entry.number] = (self._end, entry.size)
                os.pwrite(self._descriptor, entry.body or b"", self._end)
                self._end += entry.size
            elif place := holes.get(self._stand_ins.get(entry.number, -1)):
                os.pwrite(self._descriptor, (entry.body or b"")[: place[1]], place[0])
            elif entry.kind == Kind.FILE and entry.body:
                history = self._apply(history, entry)
            if self._end > layout.MAX_BYTES:
                raise _too_much()
        if history:
            history.advance(self._end - start)
            self._starts[history.stream] = start
            self.histories.append(history)

    def stream_bytes(self, stream: bytes, offset: int, length: int) -> Iterator[bytes]:
        for done in range(0, length, MAX_BODY):
            size = min(MAX_BODY, length - done)
            yield os.pread(self._descriptor, size, self._starts[stream] + offset + done).ljust(size, b"\0")

    def _apply(self, history: FileHistory | None, entry: Entry) -> FileHistory:
        record = decode_file_record(entry.body or b"")
        if isinstance(record, Found):
            return FileHistory(entry.stream, record.location)
        if not history or (
            isinstance(record, Copied | Resumed) and not 0 < record.generation <= len(history.generations)
        ):
            raise Tampered(f"Entry {entry.number} names a generation that its file does not have.")
        before = len(history.generations[history.growing - 1].ranges)
        history.apply(record)
        self._ranges += 1 + max(len(history.generations[history.growing - 1].ranges) - before, 0)
        if self._ranges > _MAX_RANGES:
            raise _too_much()
        return history


def _too_much() -> SentinelError:
    return SentinelError(
        f"The bundle is intact, but its files come to more than the limit of {byte_size(layout.MAX_BYTES)},"
        f" {_MAX_GENERATIONS:,} generations or {_MAX_RANGES:,} pieces. Nothing was extracted."
    )
