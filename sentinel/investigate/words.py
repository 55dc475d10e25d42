"""The words of a stretch of text, in a form in which any piece of a word can be looked for, in any script."""

import re
import unicodedata
from collections.abc import Iterable

LONGEST = 256  # a longer run of ASCII letters and digits is an image or a signature, and is not indexed

_ESCAPE = re.compile(rb"\\\\{0,15}u")  # each level of JSON within JSON doubles the backslashes
_ESCAPES = re.compile(rb"%b[0-9a-fA-F]{4}(?:%b[0-9a-fA-F]{4})*" % (_ESCAPE.pattern, _ESCAPE.pattern))


def _table(also: bytes) -> bytes:
    kept = {byte for byte in range(256) if byte >= 0x80 or bytes([byte]).isalnum() or byte in also}
    return bytes(bytes([byte]).lower()[0] if byte in kept else 0x20 for byte in range(256))


_WITH_BASE64, _PLAIN = _table(b"+/="), _table(b"")


def fold(text: str) -> str:
    """Case, composition, width and the kind of white space make no difference."""
    return " ".join(f"|{_caseless(text)}|".split())[1:-1]  # the bars keep a space at either end


def tokens(text: str) -> list[bytes]:
    """Wherever the text occurs, each of these lies within one of the words."""
    return fold(text).encode(errors="replace").translate(_PLAIN).split()


def words(chunks: Iterable[bytes]) -> bytes:
    """Of raw bytes, which may be JSON. The letter of an escape such as `\\n` just stays in front of its word."""
    runs: set[bytes] = set()
    for chunk in chunks:
        runs.update(chunk.translate(_WITH_BASE64).split())
        if b"\\u" in chunk:
            runs.update(unescaped(chunk).translate(_WITH_BASE64).split())
    if runs and max(map(len, runs)) > LONGEST:
        runs = {run for run in runs if len(run) <= LONGEST or not run.isascii()}
    if not (joined := b" ".join(runs)).isascii():
        joined = _caseless(joined.decode(errors="replace")).encode()
    return b" ".join(sorted(set(joined.translate(_PLAIN).split())))


def unescaped(raw: bytes) -> bytes:
    return _ESCAPES.sub(_characters, raw) if b"\\u" in raw else raw


def _caseless(text: str) -> str:
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold()


def _characters(match: re.Match[bytes]) -> bytes:
    units = bytes.fromhex(_ESCAPE.sub(b"", match[0]).decode())
    return units.decode("utf-16-be", "replace").encode()
