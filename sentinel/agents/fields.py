"""Reads fields of records that may have any shape at all."""

from collections.abc import Sequence
from typing import Any

import msgspec

Json = dict[str, Any]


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


def basename(path: str) -> str:
    return path.rpartition("/")[2]


def arguments_of(argv: Sequence[str]) -> Sequence[str]:
    """A program's own arguments, whether it is a binary or a script under Node or Bun."""
    if argv and basename(argv[0]) in ("node", "nodejs", "bun"):
        script = next((n for n, word in enumerate(argv) if n and not word.startswith("-")), len(argv))
        return argv[script + 1 :]
    return argv[1:]


def script_of(argv: Sequence[str]) -> str:
    """The script that Node or Bun is running, or else the program's name as it was typed."""
    return argv[len(argv) - len(arguments_of(argv)) - 1] if argv else ""
