"""Finds tokens by their shape, with Kingfisher's scanner and its Betterleaks and Veles rules.

It is only ever asked to scan, which uses no network. docs/redaction.md says why it was chosen.
"""

import os
import re
import sys
from collections.abc import Container, Iterator
from functools import cache
from typing import TYPE_CHECKING

from sentinel.redaction.random_words import LONG_WORD, has_random_word

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

_HONEST_CUT = re.compile(
    rb"[0-9a-f]{8}(?:-[0-9a-f]{0,12}){1,4}|(?:-[A-Za-z]+[0-9]{0,4}){2,}-?"
    rb"|(?:[a-z]{1,12}-)?\d{4}-\d\d-\d\dT[\d-]{0,12}(?:Z_?)?(?:[0-9a-f]{1,8}(?:-[0-9a-f]{0,12}){0,4})?"
)  # a UUID, a project's folder, a transcript that is named by its time and id
_ESCAPE = re.compile(rb"(?:\x1b|\\u001[bB])\[[0-9;]{0,20}m|\\[nrt]|%[0-9A-F]{2}|[\x80-\xff]+")
_AFFIXES = (
    re.compile(rb"(?<![\w-])([A-Za-z]{1,12})[_-](?=[\w-]{34})"),
    re.compile(rb"([A-Za-z0-9]{8})(?<=[\w-]{34})[_-](?=[A-Za-z0-9]{1,12}(?![\w-]))"),
)
_CUT = "…".encode()
# Many rules want a space or a quote after a token, and would miss one in a path or at the end of a sentence. NUL bytes
# always go, or the scanner might take the text for UTF-16 and count its offsets otherwise.
_SIGNS = b"\0,:&?!#@|\\<>()[]{}*"
_SPACED = [bytes.maketrans(signs, b" " * len(signs)) for signs in (b"\0", _SIGNS, _SIGNS + b"/.=")]


def tokens(raw: bytes, shown: Container[bytes] = ()) -> Iterator[tuple[int, int]]:
    if not has_random_word(raw, shown):
        return  # loading the rules takes longer than all the rest of `status` or `findings`
    words = list(LONG_WORD.finditer(raw))
    for word in words:
        if raw.startswith(_CUT, word.end()) and has_random_word(word[0]) and not _HONEST_CUT.fullmatch(word[0]):
            yield word.span()  # no rule knows half a token
    try:
        yield from _scanned(raw)
    except (KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException:  # A panic in Rust is no Exception. A broken scanner must neither leak nor hide a finding.
        yield from (word.span() for word in words if has_random_word(word[0]))


def _scanned(raw: bytes) -> Iterator[tuple[int, int]]:
    plain = _ESCAPE.sub(lambda match: b" " * len(match[0]), raw)
    spaced = [plain.translate(table) for table in _SPACED]
    # A token in a file's name, as in `key_TOKEN` or `TOKEN-old`.
    parted = [pattern.sub(rb"\1 ", spaced[-1]) for pattern in _AFFIXES]
    for text in {raw.translate(_SPACED[0]), *spaced, *parted}:
        found = _scanner().scan(text)
        for each in found if any(each.visible for each in found) else ():
            # The hidden matches accompany a token: they are its secret half, or only a host's name.
            if each.visible or has_random_word(each.secret.encode()):
                yield each.location["start_offset"], each.location["end_offset"]


@cache
def _scanner() -> "Scanner":
    """Loads the scanner. Compiling its rules takes seconds, so they are cached in the virtualenv if we own that."""
    from kingfisher_sdk import Rules, Scanner

    ours = sys.prefix != sys.base_prefix and os.stat(sys.prefix).st_uid == os.geteuid()
    return Scanner(Rules(cache_dir=os.path.join(sys.prefix, "kingfisher-cache") if ours else None))
