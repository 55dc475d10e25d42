"""Puts a command line together from its EXECVE records."""

from collections.abc import Iterable
from itertools import count

from sentinel.host.audit.records import decode, parse_fields
from sentinel.model.text import to_text


def parse_arguments(records: Iterable[bytes]) -> tuple[tuple[str, ...], bool]:
    """The arguments up to the first missing byte, and whether that is all of them."""
    fields = parse_fields(b" ".join(records))
    argc = _number(fields.get(b"argc", b""))
    if argc is None:
        return (), False
    argv: list[str] = []
    for position in range(argc):
        name = b"a%d" % position
        if name in fields:
            raw = decode(fields[name])
            whole = raw is not None
        else:
            raw, whole = _join(name, fields)
        if raw is not None:
            argv.append(to_text(raw))
        if not whole:
            return tuple(argv), False
    return tuple(argv), True


def _join(name: bytes, fields: dict[bytes, bytes]) -> tuple[bytes | None, bool]:
    """A long argument comes as aN[0], aN[1] and so on. aN_len counts characters, so hex counts twice."""
    pieces, written = [], 0
    for index in count():
        value = fields.get(b"%s[%d]" % (name, index), b"")
        piece = decode(value)
        if piece is None:
            break
        pieces.append(piece)
        written += len(piece) if value.startswith(b'"') else len(value)
    if not pieces:
        return None, False
    return b"".join(pieces), written == _number(fields.get(name + b"_len", b""))


def _number(value: bytes) -> int | None:
    return int(value) if value.isdigit() and len(value) <= 10 else None
