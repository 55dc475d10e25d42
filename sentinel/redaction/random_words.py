"""Recognises secrets mainly by their looking random. It loads no scanner, so the sealing process can afford it."""

import re
from collections.abc import Container

MARK = "[redacted]"
LONG_WORD = re.compile(rb"[\w+-]{16,}")
_UUID = re.compile(rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_UNBROKEN = re.compile(rb"[A-Za-z0-9]{20}")
_CHANGE = re.compile(rb"[a-z](?=[A-Z0-9])|[A-Z](?=[a-z0-9])|[0-9](?=[A-Za-z])")
_FEWEST_CHANGES = 5
_NAMED = re.compile(
    r"""(?i)((?:key|secret|token|pass(?:word|wd|phrase)?|pwd|auth\w{0,12})(?:=|["']: ?)["']?|\bbearer )[^\s"'/&]+"""
)
_IN_URL = re.compile(r"(://)[^\s/]+(?=@)")


def has_random_word(raw: bytes, besides: Container[bytes] = ()) -> bool:
    words = (match[0] for match in LONG_WORD.finditer(_UUID.sub(b" ", raw)) if match[0] not in besides)
    return any(_UNBROKEN.search(word) or len(_CHANGE.findall(word)) >= _FEWEST_CHANGES for word in words)


def redact_broadly(text: str) -> str:
    """Takes out every random word, secret or not, what is called a secret, and a URL's user and password."""
    for pattern in (_IN_URL, _NAMED):
        text = pattern.sub(rf"\1{MARK}", text)
    raw = text.encode(errors="replace")
    return LONG_WORD.sub(lambda word: MARK.encode() if has_random_word(word[0]) else word[0], raw).decode()
