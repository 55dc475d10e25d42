"""Whether a working tree still needs a fix."""

import os
from collections.abc import Collection

from sentinel.memory.skills import tokens
from sentinel.memory.skills.lessons import Lesson
from sentinel.memory.skills.statements import Statement
from sentinel.model.text import path_of, to_text
from sentinel.system.safe_files import read_owned

_MAX_FILE = 1 << 20
_MAX_PLACES = 50  # how many matches of a statement's first line are checked


def has_fix(top: str, owner: int, lesson: Lesson, paths: Collection[str]) -> bool:
    """Whether the files have what the session added, or nothing of what it replaced. In doubt, returns False."""
    added, removed = list[bool](), list[bool]()
    reorders = False  # reordered lines are there before the fix too
    for path in paths:
        own = [each for each in lesson.statements if each.path == path and not each.is_trivial]
        if not own or not (text := to_text(read_owned(os.path.join(path_of(top), path_of(path)), owner, _MAX_FILE))):
            return False
        code = _Code(path, text)
        moved = {each.key for each in own if each.sign == "+"}
        reorders |= any(each.sign == "-" and each.key in moved for each in own)
        added += [code.has(each) for each in own if each.sign == "+"]
        removed += [code.has(each) for each in own if each.sign == "-" and each.key not in moved]
    if not removed:
        return bool(added) and all(added) and not reorders
    return not any(removed) or (all(added) and not all(removed))


class _Code:
    def __init__(self, path: str, text: str) -> None:
        self._language = tokens.language_of(path)
        self._lines = tokens.split_prose(text.removeprefix("\ufeff"), self._language)[0].split("\n")
        self._tokens = [tokens.tokens_of(line, self._language) for line in self._lines]

    def has(self, statement: Statement) -> bool:
        """Whether the statement is in its function as whole lines, however they are wrapped."""
        wanted = [token for line in statement.text.split("\n") for token in tokens.tokens_of(line, self._language)]
        starts = [at for at, line in enumerate(self._tokens) if line and list(line) == wanted[: len(line)]]
        return any(self._goes_on(at, wanted) and self._is_within(at, statement) for at in starts[:_MAX_PLACES])

    def _goes_on(self, at: int, wanted: list[str]) -> bool:
        found: list[str] = []
        while len(found) < len(wanted) and at < len(self._tokens):
            found += self._tokens[at]
            at += 1
        return found == wanted

    def _is_within(self, at: int, statement: Statement) -> bool:
        around = tokens.enclosing(self._lines, at, tokens.indent_of(self._lines[at]))
        return not statement.symbol or statement.symbol == around or statement.symbol in self._tokens[at]
