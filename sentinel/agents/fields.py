"""Reads fields of records that may have any shape at all."""

import re
from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Any

import msgspec

from sentinel.model.clock import LAST_MOMENT

Json = dict[str, Any]
PREFIXED_SESSION_ID = r"ses_\w{1,60}"  # OpenCode's form. The other agents' ids are hexadecimal

_CALL_WORDS = re.compile(r"tool[_.-]?(use|call|request|invocation)|function[_.-]?call|_call$", re.IGNORECASE)
_RUNTIMES = ("node", "nodejs", "bun")


def parse_object(record: bytes) -> Json:
    """The record as an object; an empty one for any other JSON value. Raises as `Agent.read` does."""
    return as_object(msgspec.json.decode(record))


def try_object(record: bytes | str | None) -> Json:
    """Like `parse_object`, for bytes or text that need not be JSON."""
    try:
        return as_object(msgspec.json.decode(record)) if record else {}
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return {}


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: object) -> str | None:
    return value if isinstance(value, str) else None


def as_texts(value: object) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def as_time(value: object, unit: int) -> int | None:
    """Converts a count of `unit`s since the epoch to microseconds. Returns None for any other value."""
    return value * unit if type(value) is int and 0 < value * unit < LAST_MOMENT else None


def as_statuses(value: object) -> tuple[int, ...]:
    """An exit status, as `Result.statuses` wants it. Agents number signals and time-outs in ways of their own."""
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,3}", value):
        value = int(value)
    return (value,) if type(value) is int and 0 <= value < 128 and value != 124 else ()


def text_of(content: object) -> str:
    """Returns the text of content that is a string or a list of blocks."""
    if isinstance(content, str):
        return content
    return "".join(as_text(block.get("text")) or "" for block in as_objects(content))


def strings_in(value: object) -> Iterator[str]:
    """Yields every string value in order, however deeply it is nested."""
    waiting = [value]
    while waiting:
        if isinstance(item := waiting.pop(), str):
            yield item
        elif isinstance(item, dict | list):
            waiting += reversed(item.values()) if isinstance(item, dict) else reversed(item)


def names_a_call(kind: object) -> bool:
    """Whether the name of a type or a field suggests a tool call."""
    return isinstance(kind, str) and bool(_CALL_WORDS.search(kind))


def derived_id(*parts: object) -> str:
    """An id for something that its agent gives none, the same wherever it is copied to."""
    return sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:24]


def basename(path: str) -> str:
    return path.rpartition("/")[2]


def arguments_of(argv: Sequence[str]) -> Sequence[str]:
    """A program's own arguments, whether it is a binary or a script under Node or Bun."""
    if argv and basename(argv[0]) in _RUNTIMES:
        script = next((n for n, word in enumerate(argv) if n and not word.startswith("-")), len(argv))
        return argv[script + 1 :]
    return argv[1:]


def option_values(argv: Sequence[str], flags: Sequence[str]) -> Iterator[str]:
    """As `--flag VALUE` or `--flag=VALUE`."""
    for number, word in enumerate(argv):
        flag, joined, value = word.partition("=")
        if flag in flags:
            yield from [value] if joined else argv[number + 1 : number + 2]


def script_of(argv: Sequence[str]) -> str:
    """The script that Node or Bun is running, or else the program's name as it was typed."""
    return argv[len(argv) - len(arguments_of(argv)) - 1] if argv else ""


def is_runtime(exe: str) -> bool:
    return basename(exe.removesuffix(" (deleted)")) in _RUNTIMES


def is_program(exe: str, argv: Sequence[str], name: str, scripts: tuple[str, ...] = ()) -> bool:
    """Whether this is the binary `name`, or Node or Bun running a script of that name or with one of these endings."""
    if is_runtime(exe):
        script = script_of(argv)
        return basename(script) == name or script.endswith(scripts)
    return bool(argv) and basename(exe.removesuffix(" (deleted)")) == name
