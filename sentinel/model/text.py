"""Carries arbitrary bytes through JSON and SQLite, and makes text safe to show.

File names and arguments are bytes. A byte that is not UTF-8 becomes the private-use character U+10FF00 plus the
byte. A real character of that range is stored as its four bytes, so the mapping loses nothing.
"""

import json
import os
import re

import msgspec

UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_BASE = 0x10FF00
_NEEDS_ESCAPE = re.compile("[\udc80-\udcff\U0010ff80-\U0010ffff]")
_ESCAPED = re.compile("[\U0010ff80-\U0010ffff]")
STRING_OR_COMMENT = re.compile(rb'("[^"\\]*(?:\\.[^"\\]*)*"?)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_NAMED = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}
# Python calls these printable, and a terminal shows nothing: variation selectors, fillers and blanks.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


def to_text(raw: bytes) -> str:
    text = raw.decode("utf-8", "surrogateescape")
    return text if text.isascii() else _NEEDS_ESCAPE.sub(_escape, text)


def to_bytes(text: str) -> bytes:
    plain = _ESCAPED.sub(lambda match: chr(ord(match[0]) - _BASE + 0xDC00), text)
    return plain.encode("utf-8", "surrogateescape")


def text_of(path: str) -> str:
    """Converts a path from Python's file functions into the text that is sealed."""
    return path if path.isascii() else to_text(os.fsencode(path))


def path_of(text: str) -> str:
    return text if text.isascii() else os.fsdecode(to_bytes(text))


def file_text(raw: bytes, errors: str = "strict") -> str:
    """The text of a file in UTF-8, UTF-16 or UTF-32, without its byte order mark. `errors` is as in `bytes.decode`."""
    return raw.decode(json.detect_encoding(raw), errors)


def plain_json(raw: bytes) -> bytes:
    """Strips the byte order mark and the comments that a JSON settings file may have."""
    return STRING_OR_COMMENT.sub(lambda match: match[1] or b" ", raw.removeprefix(b"\xef\xbb\xbf"))


def printable(text: str) -> str:
    """One line with no control, bidirectional or invisible character left for a terminal to act on."""
    return text if text.isprintable() else "".join(map(_show, text))


def revealed(text: str) -> str:
    return _BLANK.sub(lambda match: match[0].encode("unicode_escape").decode(), printable(text))


def printable_lines(text: str) -> str:
    """Applies `printable` to each line, and keeps the tabs."""
    if text.isprintable():
        return text
    lines = text.replace("\r\n", "\n").split("\n")
    return "\n".join("\t".join(map(printable, line.split("\t"))) for line in lines)


def json_line(row: object) -> bytes:
    """Encodes one line of JSON, and escapes every unprintable character, since a terminal may act on any of them."""
    text = msgspec.json.encode(row).decode()
    if not text.isprintable():
        text = "".join(each if each.isprintable() else _json_escape(each) for each in text)
    return text.encode() + b"\n"


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def letters_of(text: str) -> str:
    """Returns only the letters and digits of the text."""
    return "".join(filter(str.isalnum, text))


def session_name(session: str) -> str:
    return f"Session {short_id(session)}"


def short_id(session: str) -> str:
    """Shortens a session's id. A UUIDv7 keeps 18 characters, because its first eight hold only the time."""
    is_uuid = len(session) == 36 and session[8] == session[13] == "-"
    return session[: 18 if session[14] == "7" else 8] if is_uuid else shorten(session, 60)


def byte_size(number: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if number < 1024:
            return f"{number:.0f} {unit}" if unit == "B" else f"{number:.1f} {unit}"
        number /= 1024
    return f"{number:.1f} TiB"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("s") else "s")


def _json_escape(character: str) -> str:
    units = character.encode("utf-16-be").hex()
    return "".join(f"\\u{units[start : start + 4]}" for start in range(0, len(units), 4))


def _escape(match: re.Match[str]) -> str:
    return "".join(chr(_BASE + byte) for byte in match[0].encode("utf-8", "surrogateescape"))


def _show(character: str) -> str:
    code = ord(character)
    if character.isprintable():
        return character
    if character in _NAMED:
        return _NAMED[character]
    if code < 0x80 or code >= _BASE + 0x80 or 0xDC80 <= code <= 0xDCFF:
        return f"\\x{code & 0xFF:02x}"
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"
