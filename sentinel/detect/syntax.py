"""Shell syntax, by tree-sitter-bash."""

import re
import time
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import islice

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

MAX_SOURCE = 128 << 10
# The grammar's cost is quadratic in these, and its progress callback does not interrupt that. An unfinished pipeline
# of 4,000 stages takes 250 MB, so one of 60,000 would take the machine.
_COSTLY = ((re.compile(r"(?<!\|)\|(?!\|)"), 1500), (re.compile("<<"), 250))
_ALWAYS_QUICK = 4096
_PIECE = 512
_BUDGET_SECONDS = 0.5


@lru_cache(8)  # asked twice, it gives the same answer
def readable(source: str) -> str:
    """As much of its beginning as can be parsed in bounded time and memory."""
    source = source[:MAX_SOURCE]
    for pattern, most in _COSTLY:
        if excess := next(islice(pattern.finditer(source), most, None), None):
            source = source[: excess.start()]
    return source if len(source) <= _ALWAYS_QUICK else _within_budget(source)


def _within_budget(source: str) -> str:
    """Some broken syntax takes quadratic time. A trial parse is told that the text ends when its time is up."""
    raw, deadline, reached = source.encode(errors="replace"), time.thread_time() + _BUDGET_SECONDS, 0

    def read(offset: int, _: object) -> bytes:
        nonlocal reached
        if time.thread_time() < deadline:
            reached = max(reached, offset + _PIECE)
            return raw[offset : offset + _PIECE]
        return b""

    _parser().parse(read)
    finished = time.thread_time() < deadline
    return source if finished else raw[: min(reached // 2, 4 * _ALWAYS_QUICK)].decode(errors="ignore")


def parse(source: str) -> Node:
    return _parser().parse(readable(source).encode(errors="replace")).root_node


def walk(root: Node) -> Iterator[Node]:
    stack = [root]
    while stack:
        yield (node := stack.pop())
        stack += reversed(node.children)


def text(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""


def words(command: Node) -> list[str]:
    """A simple command's name and arguments, without their outer quotes."""
    parts = [command.child_by_field_name("name"), *command.children_by_field_name("argument")]
    return [unquoted(text(part)) for part in parts]


def unquoted(word: str) -> str:
    return word[1:-1] if len(word) > 1 and word[0] == word[-1] and word[0] in "'\"" else word


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))
