"""Recognises erased text that is still in the user's files, so that a rewrite or a copy does not seal it anew.

A mask holds keyed hashes and no text. Whatever can know a text again can also test a guess at it, so a mask is kept
beside the ledger, goes into no bundle or replica, and is deleted once the files have lost the text.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from hashlib import blake2b
from typing import Any

import msgspec

from sentinel.model.files import FileHistory, Range

STAR, BLANK = b"*", b" "  # stand for a secret or a string, and for a whole line
SHORTEST_STRING = 4
_DIGEST = 8
_SHAPE = 10  # bytes at a needle's end, of each of which two bits are kept to find the places worth hashing
_TELLING = 64  # a shorter line, such as a closing brace, is known only in a file of the same name
_UNIQUE_ID = 20  # a shorter one, such as `call_0`, turns up in many sessions
_STRING = re.compile(rb'"([^"\\\n]*(?:\\.[^"\\\n]*)*)(?:"([ \t]*:)?)?')
_IDENTITY = re.compile(rb'"(?:id|uuid|call_id)"[ \t]*:[ \t]*"([^"\\\n]*)"')
# A record stays readable, and in its place, without all but these.
_STRUCTURE = re.compile(
    rb"(?i)(id|type|role|kind|mode|time|timestamp|updated|status|version|cwd|directory|tool|name|model|message|hash)$"
)


class Proof(msgspec.Struct, frozen=True, array_like=True):
    """A keyed hash of the bytes that a file held where its sealed copy now has a hole."""

    stream: bytes
    offset: int  # in the file
    place: Range  # in the stream
    digest: bytes


class Mask(msgspec.Struct, dict=True):
    entry: int  # one that the erasure takes. Until that has gone, the mask is not in force.
    names: set[str] | None  # it is for `streams` and for paths that hold one of these. None: for every file.
    key: bytes = msgspec.field(default_factory=lambda: os.urandom(32))
    streams: set[bytes] = set()  # the files in which the text was seen
    needles: set[tuple[bytes, int, bytes]] = set()  # the shape, length and digest of what is known anywhere in a line
    lines: set[bytes] = set()
    strings: set[bytes] = set()  # of JSON, each with its record's id, so that a new record may say the same
    proofs: list[Proof] = []
    unseen_since: int | None = None
    folders: set[str] = set()  # below which a fork of the session may appear
    ids: set[bytes] = set()  # the digests of its records' long ids, which a fork keeps
    spared: set[str] = set()  # the ids of its sealed forks, which would seem changed if they were written with filler

    def digest(self, *parts: bytes) -> bytes:
        return blake2b(b"\n".join(parts), key=self.key, digest_size=_DIGEST).digest()

    def applies(self, history: FileHistory) -> bool:
        path = history.location.path
        return history.stream in self.streams or self._names(path) or self._may_be_a_fork(path)

    def _may_be_a_fork(self, path: str) -> bool:
        return path.startswith(tuple(self.folders)) and not any(name in path for name in self.spared)

    def _names(self, path: str) -> bool:
        return self.names is None or any(name in path for name in self.names)

    def add_needle(self, needle: bytes) -> None:
        self.needles.add((needle[-_SHAPE:].translate(self._symbols), len(needle), self.digest(needle)))

    def add_records(self, text: bytes, path: str) -> None:
        """Adds the hashes of the records in `text`, which must be whole lines or a whole document."""
        self.ids.update(self._long_ids(text))
        self.strings.update(digest for _, digest in self._strings(text, path))
        self.lines.update(digest for _, digest in self._lines(text, path))

    def find(self, text: bytes, path: str) -> Iterator[tuple[Range, bytes]]:
        """Yields each range of erased text with its filler byte. Where two ranges overlap, the later wins."""
        yield from ((place, STAR) for place in self._needles(text))
        # In another session's file, only a record with the same long id is a copy. Anything else may be said anew.
        foreign = self._may_be_a_fork(path) and not self._names(path)
        if self.strings and not (foreign and self.ids.isdisjoint(self._long_ids(text))):
            strings = self._strings(text, path, _UNIQUE_ID if foreign else 0)
            yield from ((place, STAR) for place, digest in strings if digest in self.strings)
        if self.lines and not foreign:
            yield from ((place, BLANK) for place, digest in self._lines(text, path) if digest in self.lines)

    @cached_property
    def longest(self) -> int:
        return max((length for _, length, _ in self.needles), default=0)

    def _needles(self, text: bytes) -> Iterator[Range]:
        if not self.needles:
            return
        (pattern, by_shape, widths), symbols, position = self._finder, text.translate(self._symbols), 0
        while match := pattern.search(symbols, position):
            position = match.start() + 1
            for end in (match.start() + width for width in widths):
                for length, digest in by_shape.get(symbols[match.start() : end], ()):
                    start = end - length
                    if start >= 0 and self.digest(text[start:end]) == digest and not _is_in_a_number(text, start, end):
                        yield start, length

    def _long_ids(self, text: bytes) -> Iterator[bytes]:
        return (self.digest(each) for each in _IDENTITY.findall(text) if len(each) >= _UNIQUE_ID)

    def _lines(self, text: bytes, path: str) -> Iterator[tuple[Range, bytes]]:
        stem = stem_of(path).encode()
        for start, line in () if is_document(path) else _split(text):
            if line.strip():
                yield (start, len(line)), self.digest(b"" if len(line) >= _TELLING else stem, line)

    def _strings(self, text: bytes, path: str, shortest_id: int = 0) -> Iterator[tuple[Range, bytes]]:
        """Yields JSON strings, each hashed with the last id before it, or else with its record's first id."""
        document = is_document(path)
        for start, record in [(0, text)] if document else _split(text):
            first, key = _IDENTITY.search(record), b""
            identity = first[1] if first and not document else stem_of(path).encode()
            for match in _STRING.finditer(record) if first or document else ():
                value = match[1]
                if match[2]:
                    key = value
                elif key in (b"id", b"uuid"):
                    identity = value
                elif len(identity) < shortest_id:
                    continue
                elif len(value) >= SHORTEST_STRING and (b" " in value or not _STRUCTURE.search(key[-16:])):
                    yield (start + match.start(1), len(value)), self.digest(identity, value)

    @cached_property
    def _symbols(self) -> bytes:
        """Maps each byte to one of four keyed symbols, and NUL, which fills UTF-16 and binary files, to a fifth."""
        return b"0" + bytes(b"abcd"[self.digest(bytes([byte]))[0] % 4] for byte in range(1, 256))

    @cached_property
    def _finder(self) -> tuple[Any, dict[bytes, list[tuple[int, bytes]]], set[int]]:
        import re2  # few stores have a mask

        by_shape = defaultdict(list)
        for shape, length, digest in self.needles:
            by_shape[shape].append((length, digest))
        options = re2.Options()
        options.max_mem = 64 << 20
        return re2.compile(b"|".join(by_shape), options), by_shape, set(map(len, by_shape))


def stem_of(path: str) -> str:
    """Returns the file's name up to its first dot, which a move or a compression leaves unchanged."""
    return os.path.basename(path).partition(".")[0]


def is_document(path: str) -> bool:
    return path.endswith(".json")


def _split(text: bytes) -> Iterator[tuple[int, bytes]]:
    start = 0
    for line in text.split(b"\n"):
        yield start, line
        start += len(line) + 1


def _is_in_a_number(text: bytes, start: int, end: int) -> bool:
    """Whether the match is digits inside a longer number, such as a time stamp, which stars would damage."""
    return text[start:end].isdigit() and (text[max(start - 1, 0) : start].isdigit() or text[end : end + 1].isdigit())
