"""Entries that say the same thing twice."""

import re
import unicodedata
from collections.abc import Iterator

from sentinel.memory.check.notes import Note
from sentinel.memory.check.problems import Problem, quoted
from sentinel.memory.dates import leading_date
from sentinel.model.text import shorten

_SAYS_ENOUGH = 40  # characters; a shorter line, such as "Run the tests", takes its meaning from its heading


def duplicates(note: Note) -> Iterator[Problem]:
    first: dict[tuple[str, int], int] = {}
    for item in note.items():
        dated = leading_date(item.text)
        if not (fact := _fact(dated.rest if dated else item.text)):
            continue
        section = 0 if dated or (len(fact) >= _SAYS_ENOUGH and not item.step) else item.section
        if (line := first.setdefault((fact, section), item.line)) != item.line:
            message = f"duplicate of line {line}: {quoted(item.text)}"
            yield Problem("bloat", note.name, item.line, message, f"duplicate {shorten(fact, 200)}")


def _fact(text: str) -> str:
    """Normalises an entry for comparison. Symbols stay, since C++ is not C#, and x < 1 is not x > 1."""
    plain = re.sub(r"[*`]", "", unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'"))
    return re.sub(r"^(?:[\s:\])_,|\u2013\u2014]|- )+", "", " ".join(plain.split())).rstrip(".!。 ")
