"""Runs tree-sitter-bash in bounded time and memory."""

from __future__ import annotations

import re
import time
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

MAX_SOURCE = 128 << 10
# The grammar's cost is quadratic in these, and its progress callback does not interrupt that. An unfinished pipeline
# of 4,000 stages takes 250 MB, so one of 60,000 would take the machine.
_COSTLY = ((re.compile(r"(?<!\|)\|(?!\|)"), 1500), (re.compile("<<"), 250))
# On the line that starts a here-document, the grammar takes a pipe right after the marker, and `&&` after a file.
_AFTER_DOCUMENT = re.compile(r"((?<!<)<<-? ?[^\s<;&|]{1,99})((?:>&|[^\n;&|]){0,300})[;&|] ")
_ALWAYS_QUICK = 4096
_PIECE = 512
_BUDGET_SECONDS = 0.5


def tree_of(source: str) -> tuple[str, Node]:
    """Returns as much of the start of `source` as can be parsed within the limits, and its syntax tree."""
    source = source[:MAX_SOURCE]
    for pattern, most in _COSTLY if len(source) > 500 else ():
        if excess := next(islice(pattern.finditer(source), most, None), None):
            source = source[: excess.start()]
    if len(source) > _ALWAYS_QUICK:
        source = _within_budget(source)
    root = _parser().parse(source.encode(errors="replace")).root_node
    if root.has_error and (mended := _AFTER_DOCUMENT.sub(_joined, source)) != source:
        root = _parser().parse(mended.encode(errors="replace")).root_node
    return source, root


def _joined(line: re.Match[str]) -> str:
    """Replaces the separator after a here-document by one that parses. The length is kept, so offsets stay right."""
    return line[1] + line[2] + ("&&" if ">" in line[2] else " |")


def _within_budget(source: str) -> str:
    """Cuts `source` short if a trial parse runs out of time. Some broken syntax takes quadratic time."""
    raw, deadline, reached = source.encode(errors="replace"), time.thread_time() + _BUDGET_SECONDS, 0

    def read(offset: int, _: object) -> bytes:
        nonlocal reached
        if time.thread_time() < deadline:
            reached = max(reached, offset + _PIECE)
            return raw[offset : offset + _PIECE]
        return b""

    _parser.__wrapped__().parse(read)  # a parser of its own, since another thread may parse while `read` runs
    finished = time.thread_time() < deadline
    return source if finished else raw[: min(reached // 2, 4 * _ALWAYS_QUICK)].decode(errors="ignore")


@cache
def _parser() -> Parser:
    """Loads the parser on first use, since most processes that import this package parse nothing."""
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))
