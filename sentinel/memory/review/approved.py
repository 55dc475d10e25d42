"""Approved entries: as Markdown for the vault, which is never read back, and ranked for a question."""

import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from datetime import date, datetime

from sentinel.memory.entries import split
from sentinel.memory.records import Item
from sentinel.model.memory import sentence_of

OVERFLOW = "Approved.md"  # takes the entries for which the memory file has no room
# What could start a link, an embed, an import, a comment, a tag, code or HTML.
_ACTIVE = re.compile(r"[\\`\[\]<@#$]|%(?=%)|(?<=%)%|\^(?=[\w-]+$)")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_MAX_WORDS = 200
_FILLER = frozenset(
    "a an and are as at be by can do does for from how i in is it of on or our should that the this to we what when"
    " where which who why with".split()
)


def day_of(item: Item) -> date:
    """The day of the approval, in the user's time zone."""
    return datetime.fromisoformat(item.decided or item.time).astimezone().date()


def sentence(item: Item) -> str:
    return sentence_of(item.claim or "", item.source or "", item.source_date or "", item.why or "")


def line(item: Item) -> str:
    return f"- {day_of(item)}: {_inert(sentence(item))}"


def holds(text: str, item: Item) -> bool:
    return without(text, item) != text


def without(text: str, item: Item) -> str:
    own = re.escape(_inert(sentence(item)))
    return re.sub(rf"(?m)^- \d{{4}}-\d\d-\d\d: {own}(\r\n|\n|\r?\Z)", "", text)


def _inert(text: str) -> str:
    return _ACTIVE.sub(r"\\\g<0>", _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text))


def ranked(texts: Sequence[str], question: str) -> list[int]:
    """Returns the indexes of the texts that share a word with the question, best first, then latest first."""
    words = _words(question[:20_000])
    wanted = list(dict.fromkeys([word for word in words if word not in _FILLER] or words))[:_MAX_WORDS]
    if not wanted:
        return []
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE texts USING fts5(text, tokenize = 'porter unicode61 remove_diacritics 2')")
        db.executemany("INSERT INTO texts (rowid, text) VALUES (?, ?)", enumerate(" ".join(_words(t)) for t in texts))
        query = " OR ".join(f'"{word}"*' if len(word) > 3 else f'"{word}"' for word in wanted)
        return [row for (row,) in db.execute("SELECT rowid FROM texts(?) ORDER BY rank, rowid DESC", (query,))]


def _words(text: str) -> tuple[str, ...]:
    """Splits text into words. A dummy word goes first, so that the text is not read as a heading or a comment."""
    return split("x " + " ".join(text.split()))[0].words[1:]
