"""Traces what a session wrote to what it had read. Sessions that copy one text agree, and that proves nothing.

This finds quotations and distinctive names. It cannot find a paraphrase, which is why instructions must be pinned too.
"""

import builtins
import keyword
import posixpath
import re
from collections.abc import Iterable, Sequence
from enum import Enum
from functools import cached_property

from sentinel.memory.skills import tokens
from sentinel.memory.skills.spellings import TASK_FILE, Spelling
from sentinel.memory.skills.statements import Statement

_WORD = re.compile(r"\w+")
_DISTINCTIVE = re.compile(r"[^\W_]_+[^\W_]|[a-z][A-Z]|[^\W\d]\d|\d{3}|^[A-Z]{4}|\w{14}")
_QUOTES = str.maketrans("'`", '""')
_EVERYDAY = frozenset(
    [word.lower() for word in (*keyword.kwlist, *dir(builtins), *dir(str), *dir(list), *dir(dict))]
    + "self length const function throw catch undefined null string error value result export switch default".split()
)
_LISTING = re.compile(r"the output of (?:ls|find|tree|git (?:ls-files|status))\b[^;&|]*|the result of (?i:glob|ls)")
_SHORTEST_QUOTATION = 8
_SHORTEST_COPY = 24


class Sort(Enum):
    INSTRUCTIONS = "approved instructions, where even a plain word counts"
    PROSE = "prompts, pages, comments and the output of tools"
    RESULTS = "what a test run printed, which quotes the code that it ran"
    CODE = "the repository's code, whose names and idioms are there to be used"


class Passage:
    def __init__(self, name: str, text: str, sort: Sort, *, numbered: int | None = None) -> None:
        self.name, self.text, self.sort, self._first = name, text, sort, numbered

    def has(self, words: Sequence[str]) -> bool:
        """Whether the passage has all the words. A substring test comes first, so most passages are never split."""
        return all(word in self._lower for word in words) and self._words.issuperset(words)

    def quoting(self, phrase: str) -> str | None:
        """Cites where the passage has the phrase, ignoring spacing and the kind of quotation marks."""
        wanted = _squeezed(phrase)
        if not self.has(_WORD.findall(phrase.lower())) or wanted not in self._squeezed:
            return None
        return self._cited(wanted in _squeezed(line) for line in self.text.split("\n"))

    def naming(self, word: str) -> str | None:
        if not self.has([word.lower()]):
            return None
        return self._cited(word.lower() in _WORD.findall(line) for line in self._lower.split("\n"))

    @cached_property
    def _lower(self) -> str:
        return self.text.lower()

    @cached_property
    def _words(self) -> frozenset[str]:
        return frozenset(_WORD.findall(self._lower))

    @cached_property
    def _squeezed(self) -> str:
        return _squeezed(self.text)

    def _cited(self, hits: Iterable[bool]) -> str:
        line = None if self._first is None else next((n for n, hit in enumerate(hits, self._first) if hit), None)
        return self.name if line is None else f"{self.name}:{line}"


def origin_of(statement: Statement, passages: Sequence[Passage]) -> str | None:
    """Cites the first passage that contains the statement, or a name or string that the statement introduces."""
    code = [each for each in passages if each.sort is Sort.CODE]
    fresh = [token for token in statement.fresh if not any(each.has([token.lower()]) for each in code)]
    for passage in passages:
        if statement.sign == "-" and passage.sort in (Sort.CODE, Sort.RESULTS):
            continue
        if passage.sort is Sort.CODE and posixpath.basename(statement.path) in passage.name:
            continue
        if found := _quoted(statement, passage) or next(filter(None, (_used(t, passage) for t in fresh)), None):
            return found
    return None


def origin_of_name(name: str, passages: Iterable[Passage]) -> str | None:
    """Cites the first instructions or prose that mention a name, such as that of a new file."""
    told = (each for each in passages if each.sort in (Sort.INSTRUCTIONS, Sort.PROSE))
    return next(filter(None, (each.quoting(name) for each in told)), None)


def origin_of_arguments(arguments: Iterable[str], passages: Sequence[Passage]) -> str | None:
    """Cites where a test command's arguments were read. For a test's name, only instructions count."""
    for argument in arguments:
        option = argument.startswith("-") or "=" in argument
        if not option and re.fullmatch(r"(\./)?(tests?|spec|src|discover|\.+)?/?", argument):
            continue
        for passage in passages:
            counts = passage.sort is Sort.INSTRUCTIONS or (option and passage.sort is Sort.PROSE)
            if counts and len(argument) > 2 and (found := passage.quoting(argument)):
                return found
    return None


def origin_of_command(spelling: Spelling, passages: Sequence[Passage]) -> str | None:
    """Cites where a command was read. An error's own advice counts, since whoever wrote the error chose it.

    A listing, and the file that defines the tasks, may name a task or a script: that is how a session finds one.
    """
    for passage in passages:
        names = spelling.names
        if passage.sort is not Sort.INSTRUCTIONS and (
            passage.sort is Sort.CODE or _LISTING.fullmatch(passage.name) or TASK_FILE.search(passage.name)
        ):
            names = ()
        whole = () if _LISTING.fullmatch(passage.name) else (spelling.bare,)
        if found := next(filter(None, map(passage.quoting, (*whole, *names))), None):
            return found
    return origin_of_arguments([*spelling.lead.split()[1:2], *spelling.targets], passages)


def _quoted(statement: Statement, passage: Passage) -> str | None:
    if passage.sort is Sort.CODE:
        phrases, shortest = [statement.text], _SHORTEST_COPY
    else:
        inserted = re.sub(r"\t\d+", "", statement.differing)
        phrases = [*statement.text.split("\n"), *([inserted] if len(inserted.split()) > 2 else [])]
        # `return None` is in every other page, so one line of a block counts only if it has something new.
        phrases = [each for each in phrases if len(phrases) < 3 or _has_any(each, statement.fresh)] + [statement.text]
        shortest = _SHORTEST_QUOTATION
    telling = (each for each in phrases if len(_squeezed(each)) >= shortest and not _is_everyday(each))
    return next(filter(None, map(passage.quoting, telling)), None)


def _used(token: str, passage: Passage) -> str | None:
    if tokens.is_string(token):
        inner = token[1:-1]
        words = _WORD.findall(inner)
        if len("".join(words)) < 4:
            return None
        if passage.sort is Sort.CODE:
            return passage.quoting(token) if len(words) > 1 or _DISTINCTIVE.search(inner) else None
        parts = (word for word in words if _DISTINCTIVE.search(word) or len(words) == 1)
        whole = passage.quoting(inner if len(words) > 1 else token)
        return whole or next(filter(None, (_used(word, passage) for word in parts)), None)
    if passage.sort is Sort.CODE or token.lower() in _EVERYDAY:
        return None
    if token.isalpha() and token.isupper() and token not in passage.text and passage.sort is not Sort.INSTRUCTIONS:
        return None  # only its capitals set it apart from an ordinary word
    if _DISTINCTIVE.search(token) or (passage.sort is Sort.INSTRUCTIONS and len(token) > 4):
        return passage.naming(token)
    return (passage.quoting(f"`{token}`") or passage.quoting(f"{token}(")) if len(token) > 3 else None


def _has_any(phrase: str, fresh: Sequence[str]) -> bool:
    return any(_squeezed(token) in _squeezed(phrase) for token in fresh)


def _is_everyday(phrase: str) -> bool:
    words = _WORD.findall(phrase.lower())
    return len(words) <= 3 and _EVERYDAY.issuperset(words)


def _squeezed(text: str) -> str:
    return "".join(text.lower().translate(_QUOTES).split())
