"""Finds the texts that bear on a question, with SQLite's full-text search."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing

from sentinel.memory.entries import split

_MAX_WORDS = 200
_FILLER = frozenset(
    "a an and are as at be by can do does for from how i in is it of on or our should that the this to we what when"
    " where which who why with".split()
)


def ranked(texts: Sequence[str], question: str) -> list[int]:
    """The places of the texts that share a word with it, best first, and among equals the last first."""
    words = _words(question[:20_000])
    wanted = list(dict.fromkeys([word for word in words if word not in _FILLER] or words))[:_MAX_WORDS]
    if not wanted:
        return []
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE texts USING fts5(text, tokenize = 'porter unicode61 remove_diacritics 2')")
        db.executemany("INSERT INTO texts (rowid, text) VALUES (?, ?)", enumerate(" ".join(_words(t)) for t in texts))
        query = " OR ".join(f'"{word}"' + "*" * (len(word) > 3) for word in wanted)
        return [row for (row,) in db.execute("SELECT rowid FROM texts(?) ORDER BY rank, rowid DESC", (query,))]


def _words(text: str) -> tuple[str, ...]:
    """After a word of our own, so that no text is taken for a heading or a comment."""
    return split("x " + " ".join(text.split()))[0].words[1:]
