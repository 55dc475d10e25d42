"""Changes one value in the text of a JSON document, and keeps every other character, comments included."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sentinel.memory.home_files import line_end
from sentinel.model.text import STRING_OR_COMMENT

Key = str | int

_SPACE = " \t\r\n"
_BETWEEN = re.compile(r"[\s,:]*")
_INDENT = re.compile(r"\n([ \t]+)\S")
_STRING_OR_COMMENT = re.compile(STRING_OR_COMMENT.pattern.decode(), re.DOTALL)
_DECODER = json.JSONDecoder()


@dataclass(frozen=True)
class _Item:
    key: Key
    start: int  # of its key, if it has one
    value: int
    end: int


def parse(text: str) -> Any:
    """Raises json.JSONDecodeError, with the line as it is in the text. A text with no value is an empty object."""
    plain = _blanked(text)
    return json.loads(plain) if plain.strip() else {}


def add(text: str, path: Sequence[str], value: object, *, to_list: bool) -> str:
    """Puts the value at a path that has none, or at the end of the list there. Missing objects are made."""
    if not _blanked(text).strip():
        text += "{}\n" if not text or text.endswith("\n") else "\n{}\n"
    plain, rest = _blanked(text), list(path)
    opening = len(plain) - len(plain.lstrip())
    while rest and (found := _find(plain, opening, rest[0])):
        opening, rest = found.value, rest[1:]
    if rest and to_list:
        value = [value]
    for key in reversed(rest[1:]):
        value = {key: value}
    items, closing = _items(plain, opening)
    step = match[1] if (match := _INDENT.search(plain)) else "  "
    one_line = bool(items) and "\n" not in text[opening:closing]
    written = json.dumps(value, indent=None if one_line else step)
    written = f"{json.dumps(rest[0])}: {written}" if rest else written
    outer = _indent_at(plain, opening)
    newline = line_end(text) + (_indent_at(plain, items[-1].start) if items else outer + step)
    written = " " + written if one_line else ("\n" + written).replace("\n", newline)
    if not items and "\n" not in text[opening:closing]:
        written += line_end(text) + outer
    last = len(text[:closing].rstrip(_SPACE))  # after any comment on the last item
    comma = items[-1].end if items else last
    return text[:comma] + ("," if items else "") + text[comma:last] + written + text[last:]


def remove(text: str, path: Sequence[Key]) -> str:
    """Takes out the value, and each list or object around it that holds nothing else."""
    plain = _blanked(text)
    opening = len(plain) - len(plain.lstrip())
    for key in path[:-1]:
        found = _find(plain, opening, key)
        assert found
        opening = found.value
    items, closing = _items(plain, opening)
    item = next(each for each in reversed(items) if each.key == path[-1])
    start = len(text[: item.start].rstrip(_SPACE))
    if len(items) == 1:
        if (text[opening + 1 : start] + text[item.end : closing]).strip():  # a comment
            return _joined(text[:start], text[item.end :], text[start : item.start])
        return remove(text, path[:-1]) if path[:-1] else text[: opening + 1] + text[closing:]
    if item is items[-1]:
        comma = plain.rindex(",", 0, item.start)
        return _joined(text[:comma] + text[comma + 1 : start], text[item.end :], text[start : item.start])
    comma = plain.index(",", item.end)
    return _joined(text[:start], text[item.end : comma] + text[comma + 1 :], text[start : item.start])


def _joined(before: str, after: str, gap: str) -> str:
    """Joins the text around a removed item, so that a line comment before it does not swallow what follows."""
    in_comment = _blanked(before + "x").endswith(" ")
    return before + (gap if in_comment and not after.startswith(("\n", "\r\n")) else "") + after


def _blanked(text: str) -> str:
    """Replaces comments with spaces, so that every position stays the same."""
    return _STRING_OR_COMMENT.sub(lambda match: match[1] or re.sub(r"[^\r\n]", " ", match[0]), text)


def _find(plain: str, opening: int, key: Key) -> _Item | None:
    """Finds an item by its key. Of two members with one name, the last counts."""
    return next((item for item in reversed(_items(plain, opening)[0]) if item.key == key), None)


def _items(plain: str, opening: int) -> tuple[list[_Item], int]:
    """Returns the items of the valid list or object at `opening`, and the position at which it closes."""
    items: list[_Item] = []
    start = _skip(plain, opening + 1)
    while plain[start] not in "]}":
        key, value = _DECODER.raw_decode(plain, start) if plain[opening] == "{" else (len(items), start)
        value = _skip(plain, value)
        items.append(_Item(key, start, value, _DECODER.raw_decode(plain, value)[1]))
        start = _skip(plain, items[-1].end)
    return items, start


def _skip(plain: str, position: int) -> int:
    match = _BETWEEN.match(plain, position)
    assert match
    return match.end()


def _indent_at(plain: str, position: int) -> str:
    line = plain[plain.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip())]
