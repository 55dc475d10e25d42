"""Decides whether a bundle can be trusted. An entry leaves `Bundle.entries` only once its proof has held."""

import struct
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import groupby
from typing import IO, TypeVar
from zipfile import ZipFile

import msgspec

from sentinel.ledger import merkle
from sentinel.ledger.leaf import SALT_SIZE, commit_to, hash_leaf
from sentinel.ledger.reader import Log
from sentinel.model.entries import MAX_BODY, STREAM_ID_SIZE, Entry, Kind
from sentinel.model.errors import SentinelError, Tampered
from sentinel.model.text import to_bytes, to_text
from sentinel.verify.bundle import layout
from sentinel.verify.bundle.layout import Line, Manifest
from sentinel.verify.logs import SignedLog, check_first_entry

_Record = TypeVar("_Record")


class Bundle:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        raw = self._small(layout.MANIFEST)
        version = decoded(raw, dict, "manifest").get("format")
        if (introduction := self._small(layout.README)) not in layout.INTRODUCTIONS.values():
            if isinstance(version, int) and version > layout.FORMAT:
                raise SentinelError(f"This bundle has format {version}, which needs a later Sentinel.")
            raise Tampered(f"The bundle's {layout.README} was altered.")
        self._manifest = decoded(raw, Manifest, "manifest")
        fitting = layout.INTRODUCTIONS.get(self._manifest.format) == introduction
        if not fitting or layout.encode(self._manifest) != raw or not self._manifest.logs:
            raise Tampered("The bundle's manifest was altered.")
        self.logs: list[SignedLog] = []
        first = 0
        for signed in self._manifest.logs:
            log = Log(first, signed.key, signed.checkpoint)
            self.logs.append((log, *log.open()))
            first += self.logs[-1][2].size

    def entries(self) -> Iterator[Entry]:
        """Yields the proved entries, stream by stream. The bundle is known to be whole only after the last."""
        count, read, opened = 0, set(), set()
        for stream, lines in groupby(self._lines(), key=lambda line: line.stream):
            with ExitStack() as cleanup:
                name, data, offset, whole = layout.DATA + stream, None, 0, True
                for place, line in enumerate(lines):
                    # Only a file's stream is given from its start. The others hold every session's records.
                    whole = whole and line.position == place
                    if line.kind in (Kind.FILE, Kind.DATA) and not whole:
                        raise Tampered(f"Entries of a file's stream are missing before entry {line.number}.")
                    if line.kind == Kind.DATA and line.salt is not None and data is None:
                        data = cleanup.enter_context(self._open(name))
                        read.add(name)
                    body = self._body(line, data)
                    opened |= self._check(line, body)
                    yield Entry(
                        line.number, line.kind, line.time, bytes.fromhex(stream), line.position, offset, line.size, body
                    )
                    count += 1
                    offset += line.size if line.kind == Kind.DATA else 0
                if data and data.read(1):
                    raise Tampered(f"The bundle's {name} holds bytes that no entry covers.")
        if count != self._manifest.entries:
            raise Tampered(f"The manifest lists {self._manifest.entries:,} entries, and the bundle holds {count:,}.")
        if len(opened) != len(self.logs):
            raise Tampered("The bundle lacks the first entry of a log, which ties its key to the one before.")
        for name in self._archive.namelist():
            if name.startswith(layout.DATA) and name != layout.DATA and name not in read:
                raise Tampered(f"The bundle's {name} belongs to no entry.")

    def _lines(self) -> Iterator[Line]:
        last = ("", -1)
        with self._open(layout.ENTRIES) as member:
            for number, raw in enumerate(iter(lambda: member.readline(layout.MAX_LINE), b""), 1):
                line = decoded(raw, Line, f"line {number:,} of {layout.ENTRIES}")
                spelled = len(line.stream) == 2 * STREAM_ID_SIZE and not line.stream.strip("0123456789abcdef")
                if not spelled or layout.encode(line) != raw or (line.stream, line.position) <= last:
                    raise Tampered(f"Line {number:,} of the bundle's {layout.ENTRIES} was altered, or is out of place.")
                last = (line.stream, line.position)
                yield line

    def _body(self, line: Line, data: IO[bytes] | None) -> bytes | None:
        in_line = line.salt is not None and line.kind != Kind.DATA
        if 0 <= line.size <= MAX_BODY and in_line == (line.body is not None):
            if line.salt is None:
                return None
            body = data.read(line.size) if data and line.body is None else to_bytes(line.body or "")
            exact = len(body) == line.size and line.body in (None, to_text(body) if in_line else None)
            if exact and len(line.salt) == SALT_SIZE and commit_to(line.salt, body) == line.commitment:
                return body
        raise Tampered(f"The body of entry {line.number} is not the one that was sealed.")

    def _check(self, line: Line, body: bytes | None) -> set[int]:
        """Checks an entry's inclusion proof. If the entry begins a log, the returned set holds that log's index."""
        place = max(bisect_right(self.logs, line.number, key=lambda each: each[0].first) - 1, 0)
        log, _, checkpoint = self.logs[place]
        try:
            leaf = hash_leaf(line.time, line.kind, bytes.fromhex(line.stream), line.position, line.commitment)
        except struct.error:
            leaf = b""
        sized = all(len(each) == merkle.HASH_SIZE for each in (line.commitment, *line.proof))
        if not (
            sized
            and merkle.check_inclusion(leaf, line.number - log.first, checkpoint.size, line.proof, checkpoint.root)
        ):
            raise Tampered(f"Entry {line.number} is not in the signed log.")
        if line.number != log.first:
            return set()
        check_first_entry(log, self.logs[:place], line.kind, body)
        return {place}

    def _small(self, name: str) -> bytes:
        with self._open(name) as member:
            return member.read(layout.MAX_MANIFEST)

    def _open(self, name: str) -> IO[bytes]:
        try:
            return self._archive.open(name)
        except KeyError:
            raise Tampered(f"The bundle lacks its {name}.") from None


def decoded(raw: bytes, shape: type[_Record], what: str) -> _Record:
    try:
        return msgspec.json.decode(raw, type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise Tampered(f"The bundle's {what} cannot be read.") from None
