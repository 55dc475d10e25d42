"""Shows how a memory file changed, and undoes one change beneath later ones."""

import json
import re
from collections import Counter
from difflib import SequenceMatcher, unified_diff

from sentinel.memory import home_files
from sentinel.memory.entries import decode, unreadable
from sentinel.model.errors import SentinelError

_COMPARED_LINES = 5000  # matching takes quadratic time
_PLAIN_TEXT = re.compile(rb"[ -~]{12,}")


def counts(before: bytes, after: bytes) -> tuple[int, int]:
    """How many lines were added, and how many removed."""
    old, new = Counter(_lines(before)), Counter(_lines(after))
    return (new - old).total(), (old - new).total()


def diff(before: bytes, after: bytes) -> str:
    """Returns a diff of two versions. A NUL does not hide a file's text, since an agent would still read it."""
    old, new = ([*_lines(raw), *_disguised(raw)] for raw in (before, after))
    if _is_too_long(old, new):
        olds, news = set(old), set(new)
        return "\n".join([*(f"-{x}" for x in old if x not in news), *(f"+{x}" for x in new if x not in olds)])
    lines = list(unified_diff(old, new, lineterm="", n=2))[2:]
    return "\n".join(lines) or ("" if before == after else "(only line ends or the encoding changed)")


def undone(before: bytes, after: bytes, now: bytes, name: str = "The file") -> bytes | None:
    """`now` without the change from `before` to `after`. None if a later edit changed the lines that it wrote."""
    if now == after:
        return before
    if fault := unreadable(before):
        raise SentinelError(f"The version before this change {fault[1]}. Bring it back with: sentinel memory restore")
    line_end = home_files.line_end(home_files.editable(now, name))
    old, new, lines = _lines(before), _lines(after), _lines(now)
    if _is_too_long(new, old) or _is_too_long(new, lines):
        return None
    since = SequenceMatcher(None, new, lines, False)
    places = {a + n: b + n for a, b, size in since.get_matching_blocks() for n in range(size)}
    edited = {n for tag, low, high, _, _ in since.get_opcodes() if tag == "replace" for n in range(low, high)}
    dropped: set[int] = set()
    restored: dict[int, list[str]] = {}
    for tag, low, high, start, end in SequenceMatcher(None, new, old, False).get_opcodes():
        if tag == "equal":
            continue
        if edited.intersection(range(low, high)):
            return None
        dropped.update(places[number] for number in range(low, high) if number in places)
        at = max((places[number] + 1 for number in range(low) if number in places), default=0)
        restored.setdefault(at, []).extend(line for line in old[start:end] if line in new or line not in lines)
    merged: list[str] = []
    for at, line in enumerate(lines):
        merged += restored.get(at, ())
        if at not in dropped:
            merged.append(line)
    merged += restored.get(len(lines), ())
    return home_files.encoded_like(now, "".join(line + line_end for line in merged))


def _lines(raw: bytes) -> list[str]:
    return decode(raw).removesuffix("\n").split("\n") if raw else []


def _disguised(raw: bytes) -> list[str]:
    """Finds ASCII text hidden in a UTF-16 file, where it looks like Chinese but an agent reading UTF-8 sees it."""
    runs = [] if json.detect_encoding(raw).startswith("utf-8") else _PLAIN_TEXT.findall(raw)
    return [f"(read as UTF-8) {run.decode()}" for run in runs if run.count(b" ") > 1]


def _is_too_long(old: list[str], new: list[str]) -> bool:
    return max(len(old), len(new)) > _COMPARED_LINES
