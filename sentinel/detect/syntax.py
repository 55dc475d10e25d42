"""Shell syntax, by tree-sitter-bash."""

from collections.abc import Iterator
from functools import cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

MAX_SOURCE = 128 << 10


def parse(source: str) -> Node:
    return _parser().parse(source[:MAX_SOURCE].encode(errors="replace")).root_node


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
