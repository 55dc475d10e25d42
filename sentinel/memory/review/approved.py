"""An approved entry as Markdown. The vault's copy is for people and their tools: nothing is ever read back from it."""

import re
from datetime import date, datetime

from sentinel.model.review import Item

OVERFLOW = "Approved.md"  # takes the entries for which the memory file has no room
# What could start a link, an embed, an import, a comment, a tag, code or HTML.
_ACTIVE = re.compile(r"[\\`\[\]<@#$]|%(?=%)|(?<=%)%|\^(?=[\w-]+$)")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def day_of(item: Item) -> date:
    """That of the approval, where the user is."""
    return datetime.fromisoformat(item.decided or item.time).astimezone().date()


def sentence(item: Item) -> str:
    claim = item.claim or ""
    stop = "." * claim[-1:].isalnum()
    return f"{claim}{stop} Source: {item.source}, {item.source_date}. Why it mattered: {item.why}"


def line(item: Item) -> str:
    return f"- {day_of(item)}: {_inert(sentence(item))}"


def holds(text: str, item: Item) -> bool:
    return without(text, item) != text


def without(text: str, item: Item) -> str:
    own = re.escape(_inert(sentence(item)))
    return re.sub(rf"(?m)^- \d{{4}}-\d\d-\d\d: {own}(\r\n|\n|\r?\Z)", "", text)


def _inert(text: str) -> str:
    return _ACTIVE.sub(r"\\\g<0>", _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text))
