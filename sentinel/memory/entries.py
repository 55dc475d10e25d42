"""Reads a memory file, and measures what one version lost of another. Nothing here touches a file.

The guard and the daemon both judge by `measure`, so that they agree.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from fnmatch import fnmatchcase
from functools import lru_cache

from sentinel.config.memory import MemorySettings
from sentinel.memory.dates import leading_date
from sentinel.memory.markdown import Document, front_matter
from sentinel.model.text import counted, file_text

MAX_BYTES = 8 << 20
_ESCAPED_BYTE = re.compile(r"\\x([89a-f][0-9a-f])")
_SPARE_LETTERS = 0x1400  # a block of letters that have no case and no other normal form
_TICKED = ("[x] ", "[X] ")
# Chinese and Japanese put no spaces between words, so each character counts as one.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_RUN = 5  # so many words in a row show that a line was only wrapped or extended
_A_LIST = 5  # with fewer items, a file is prose that has a list in it
_ALIKE = 0.8
_CANDIDATES = 5
_COMMON = 200  # a word in more new lines than this says little of which one was meant
_COMPARED_CHARACTERS = 400

Words = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Entry:
    """A line of a memory file that has words or a date."""

    line: int
    text: str  # as written
    item: bool  # it starts a top-level list item
    day: str  # the date with which it begins, in one spelling; else empty
    words: Words  # the rest, without case, punctuation or markup

    @property
    def key(self) -> Words:
        return (self.day, *self.words) if self.day else self.words


@dataclass(frozen=True, slots=True)
class Loss:
    lost: tuple[Entry, ...]
    total: int
    emptied: bool  # the new version has no entry at all

    @property
    def percent(self) -> int:
        return round(100 * len(self.lost) / self.total) if self.total else 0

    def exceeds(self, percent: int) -> bool:
        """Whether more than `percent` of the entries were lost. Rewording the only line of a file is no loss."""
        return 100 * len(self.lost) > percent * self.total and (self.total > 1 or self.emptied)

    def __str__(self) -> str:
        return f"{len(self.lost):,} of {counted(self.total, 'line')} deleted ({self.percent}%)"


def decode(raw: bytes) -> str:
    """Decodes a file, with every line end as a line feed. An invalid byte becomes its escape, such as `\\xe9`."""
    return file_text(raw, "backslashreplace").replace("\r\n", "\n").replace("\r", "\n")


def unreadable(raw: bytes) -> tuple[int, str] | None:
    """Returns the line number and the cause if the bytes are not valid text, or else None."""
    try:
        before, nul, _ = file_text(raw).partition("\0")
        cause = "holds NUL bytes, so it is damaged or has no byte order mark"
        return (before.count("\n") + 1, cause) if nul else None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        return line, f"is not valid {error.encoding.upper()} (byte 0x{error.object[error.start]:02x})"


def fold(text: str) -> str:
    """The form in which names are compared."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text.lower())


def split(text: str) -> list[Entry]:
    """Returns a file's entries. Front matter, headings and comments hold none."""
    document = Document(front_matter(text)[1])
    lines = document.without(document.comments).split("\n")
    said, items = lines.copy(), set()
    for token in document.blocks:
        if not token.map:
            continue
        first = token.map[0]
        if token.type == "list_item_open":
            said[first] = said[first].partition(token.markup)[2]
            if token.level == 1:
                items.add(first)
        elif token.type == "fence" or token.markup.startswith("#"):
            said[first] = ""  # an underlined heading stays, or a rule typed under a paragraph would lose it
    read = enumerate(_read(line) if len(line) < 1000 else _read.__wrapped__(line) for line in said)
    return [Entry(at + 1, lines[at], at in items, day, words) for at, (day, words) in read if day or words]


def is_archive(path: str, settings: MemorySettings) -> bool:
    """Whether entries may be moved to `path`, which is relative to the memory file's folder."""
    parts = fold(path).split("/")
    return parts[-1].endswith((".md", ".txt")) and any(
        fnmatchcase(name, fold(pattern)) for pattern in settings.archives for name in (*parts, fold(path))
    )


def measure(before: str, after: str, archives: Iterable[str] = ()) -> Loss:
    """What `before` said that neither `after` nor an archive says. Pass an empty `after` for a deleted file."""
    return Survivors(split(after), [entry for text in archives for entry in split(text)]).loss_of(split(before))


class Survivors:
    """The entries of a new version, with which any number of old versions can be compared."""

    def __init__(self, kept: Sequence[Entry], archived: Sequence[Entry] = ()) -> None:
        self._emptied = not kept
        self._entries = {entry.key: entry for entry in (*kept, *archived)}
        self._stream = [word for entry in (*kept, *archived) for word in entry.key]
        self._runs: dict[int, set[Words]] = {}

    def loss_of(self, old: Sequence[Entry]) -> Loss:
        distinct = {entry.key: entry for entry in reversed(old)}
        missing = [entry for key, entry in distinct.items() if key not in self._entries and not self._holds(key)]
        fresh = [entry for key, entry in self._entries.items() if key not in distinct]
        lost = sorted(_without_successor(missing, fresh), key=lambda entry: entry.line)
        # Long details under the entries that stay must not hide the loss of most entries.
        items, lost_items = sum(entry.item for entry in distinct.values()), [entry for entry in lost if entry.item]
        if items >= _A_LIST and len(lost_items) * len(distinct) > len(lost) * items:
            return Loss(tuple(lost_items), items, self._emptied)
        return Loss(tuple(lost), len(distinct), self._emptied)

    def _holds(self, words: Words) -> bool:
        length = min(len(words), _RUN)
        if length not in self._runs:
            self._runs[length] = set(_runs(self._stream, length))
        return self._runs[length].issuperset(_runs(words, length))


@lru_cache(maxsize=4096)  # versions of a file share most of their lines
def _read(line: str) -> tuple[str, Words]:
    text, day = line.lstrip(), ""
    text = text[len(_TICKED[0]) :] if text.startswith(_TICKED) else text
    if (dated := leading_date(text)) and dated.readings:
        text, day = dated.rest, dated.readings[0].isoformat()
    # A byte that is not text counts as a letter of its own. If it split words, all such lines would look alike.
    text = _ESCAPED_BYTE.sub(lambda match: chr(_SPARE_LETTERS + int(match[1], 16)), text).replace("\0", "")
    words = tuple(_WORD.findall(unicodedata.normalize("NFKC", text).casefold()))
    return day, words


def _runs(words: Sequence[str], length: int) -> Iterator[Words]:
    return zip(*(words[start:] for start in range(length)), strict=False)


def _without_successor(missing: Sequence[Entry], fresh: Sequence[Entry]) -> Iterator[Entry]:
    """Yields the missing entries that no new line resembles. Each new line can account for only one old line."""
    holding: defaultdict[str, set[int]] = defaultdict(set)
    for number, entry in enumerate(fresh if missing else ()):
        for clue in _clues(entry):
            holding[clue].add(number)
    for entry in missing:
        groups = sorted((holding[clue] for clue in _clues(entry) if holding.get(clue)), key=len)
        votes = Counter(number for group in groups if len(group) <= _COMMON for number in group)
        likely = sorted(votes, key=lambda number: (-votes[number], number))[:_CANDIDATES]
        successor = next((number for number in likely if _alike(entry.words, fresh[number].words)), None)
        if successor is None:
            yield entry
        else:
            for clue in _clues(fresh[successor]):
                holding[clue].discard(successor)


def _clues(entry: Entry) -> set[str]:
    """Returns keys for finding similar lines. The line's first and last letters help if every word was corrected."""
    text = " ".join(entry.words)
    return {*entry.key, f"={text}", f"^{text[:3]}", f"${text[-3:]}"}


def _alike(old: Words, new: Words) -> bool:
    first, second = " ".join(old), " ".join(new)
    if len(second) < len(first) / 2:
        return False
    shared = (Counter(old) & Counter(new)).total()
    if len(old) >= _RUN and not len(old) / 3 < shared < _ALIKE * len(old):
        return shared >= _ALIKE * len(old)
    matcher = SequenceMatcher(None, first[:_COMPARED_CHARACTERS], second[:_COMPARED_CHARACTERS], autojunk=False)
    return matcher.quick_ratio() >= _ALIKE and matcher.ratio() >= _ALIKE
