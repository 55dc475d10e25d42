"""Finds the strings of a JSON text, so that some of their bytes can be cut and the text still parses."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import msgspec

from sentinel.model.entries import MAX_BODY
from sentinel.model.erasure import MARK
from sentinel.model.files import Range

Path = tuple[str | int, ...]
_TOKEN = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"(\s*:)?|[\[\]{},]', re.DOTALL)
_UNIT = re.compile(rb"(?:\\u[0-9a-fA-F]{4}){1,2}|\\.|[^\\]+", re.DOTALL)


@dataclass(frozen=True, slots=True)
class String:
    path: Path  # the keys and indexes that lead to it, or for a key, to its value
    offset: int
    raw: bytes  # between its quotes
    is_key: bool

    @property
    def whole(self) -> Range:
        return self.offset, len(self.raw)

    @property
    def text(self) -> bytes:
        return _unescaped(self.raw)

    def placed(self, ranges: Iterable[Range]) -> Iterator[Range]:
        """Where these ranges of `text` lie in the JSON. No escape is split."""
        units, starts, length = list(_UNIT.finditer(self.raw)), [], 0
        for unit in units:
            starts.append(length)
            length += len(_unescaped(unit[0]))
        for offset, size in ranges:
            first, last = bisect_right(starts, offset) - 1, bisect_right(starts, offset + size - 1) - 1
            start = units[first].start() + (0 if units[first][0][:1] == b"\\" else offset - starts[first])
            escaped = units[last][0][:1] == b"\\"
            end = units[last].end() if escaped else units[last].start() + offset + size - starts[last]
            yield self.offset + start, end - start


def is_json(body: bytes) -> bool:
    try:
        msgspec.json.decode(body)
    except (ValueError, RecursionError):
        return False
    return True


def strings(body: bytes) -> Iterator[String]:
    """Yields each string of a body, with its path and its offset. The body must be valid JSON."""
    path: list[str | int] = []
    for token in _TOKEN.finditer(body):
        match token[0][:1]:
            case b"[":
                path.append(0)
            case b"{":
                path.append("")
            case b"]" | b"}":
                path.pop()
            case b",":
                path[-1] = path[-1] + 1 if isinstance(path[-1], int) else ""
            case _:
                raw = token[0][1 : token[0].rindex(b'"')]
                if token[1]:
                    path[-1] = _unescaped(raw).decode(errors="replace")
                yield String(tuple(path), token.start() + 1, raw, bool(token[1]))


def cut(body: bytes, ranges: Sequence[Range]) -> bytes:
    """Removes the ranges, and puts a mark in the place of each while the body stays within an entry's limit."""
    parts, position, room = [], 0, MAX_BODY - len(body)
    for offset, length in ranges:
        mark = MARK.encode() if room + length >= len(MARK) else b""
        parts += [body[position:offset], mark]
        position, room = offset + length, room + length - len(mark)
    return b"".join([*parts, body[position:]])


def _unescaped(raw: bytes) -> bytes:
    return json.loads(b'"%s"' % raw, strict=False).encode(errors="replace") if b"\\" in raw else raw
