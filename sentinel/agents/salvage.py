"""Recovers the whole records of a line that does not parse as one."""

import json
import math
import re

from sentinel.model.text import to_text

_DECODER = json.JSONDecoder(  # a number that is out of range becomes null, so that it cannot hide its record
    strict=False,
    parse_constant=lambda _: None,
    parse_float=lambda text: float(text) if math.isfinite(float(text)) else None,
    parse_int=lambda text: int(text) if len(text) <= 4000 else None,
)
_START = re.compile(r'\{\s*"')
_BETWEEN = re.compile(r"[\s\0\ufeff]*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_WORK = 256 << 20  # characters; each failed attempt may read the whole line


def salvage(line: bytes) -> tuple[list[bytes], str | None]:
    """The records as clean JSON, and what was wrong. Byte order marks and other line ends are no damage."""
    text = to_text(line)
    records: list[bytes] = []
    problem = None if _is_utf8(line) else "bytes that are not UTF-8"
    attempts = min(max(_WORK // (len(text) + 1), 8), 2000)
    position = end = 0
    while attempts and (start := _START.search(text, position)):
        try:
            value, position = _DECODER.raw_decode(text, start.start())
            # An object inside a torn record is followed by a comma or a bracket, and is not a record.
            if (after := _skip(text, position)) == len(text) or text[after] == "{":
                records.append(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)).encode())
                problem = _gap(text[end : start.start()], first=not end) or problem
                end = position
        except RecursionError:
            return records, "a record nested more deeply than the parser's limit"
        except ValueError:
            position, attempts = start.start() + 1, attempts - 1
    return records, _gap(text[end:], first=True) or problem


def _skip(text: str, position: int) -> int:
    match = _BETWEEN.match(text, position)
    return match.end() if match else position


def _gap(between: str, *, first: bool) -> str | None:
    if _skip(between, 0) < len(between):
        return "a torn record, or text that is not JSON"
    if "\0" in between:
        return "a run of NUL bytes"
    return None if first or "\r" in between else "two records on one line"


def _is_utf8(line: bytes) -> bool:
    try:
        line.decode()
    except UnicodeError:
        return False
    return True
