"""Turns the grammar's tree into statements that are grouped as a shell groups them.

The grammar hangs a redirection on the whole list before it, and the rest of a line on its here-document. So lists and
pipelines are flattened here: each statement only says what joins it to the next.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from sentinel.shell import grammar

if TYPE_CHECKING:
    from tree_sitter import Node

_MAX_DEPTH = 24
_JOINTS = {";": ";", ";;": ";", "&": "&", "&&": "&&", "||": "||", "|": "|", "|&": "|"}
_BLOCKS = {
    "subshell": "subshell",
    "compound_statement": "group",
    "negated_command": "not",
    "if_statement": "branch",
    "case_statement": "branch",
    "for_statement": "for",
    "while_statement": "while",
    "c_style_for_statement": "while",
    "function_definition": "function",
}
_SIMPLE = ("command", "declaration_command", "unset_command", "variable_assignment", "variable_assignments")
_SUBSTITUTIONS = ("command_substitution", "process_substitution")
_EXPANSIONS = ("simple_expansion", "expansion", *_SUBSTITUTIONS)
_BARE_WORDS = ("word", "command_name")
_NEEDS_NO_READING = re.compile(r"[\w./-]+")
_ESCAPE = re.compile(r"\\(?:\n|(.))")
_ESCAPE_IN_QUOTES = re.compile(r'\\(?:\n|([$`"\\]))')
# Each text can match in one way only, so a failure costs no more than a success.
_PIECE = re.compile(r"""'[^']*'|"[^"\\]*(?:\\.[^"\\]*)*"|\\.|[^\s'"\\]+(?![^\s'"\\])""", re.DOTALL)
WORD = rf"(?:{_PIECE.pattern})+"  # with its quotes, for the pattern of a script that a program wrote
_ANSI_ESCAPE = re.compile(r"\\(?:x[0-9a-fA-F]{2}|[0-3][0-7]{2}|u00[0-9a-fA-F]{2}|[abfnrtv\\'\"])")
_PARAMETER = re.compile(r"\$\{?(\w+|[@*])(?:\[[^\]]*\])?(:?[-=?+]|%%?|[#/:^,]?)")


class Variable(NamedTuple):
    text: str
    name: str
    operator: str = ""  # as in `${name:-operand}`
    operand: tuple[Part, ...] = ()


class Substitution(NamedTuple):
    text: str
    body: list[Statement]


Part = str | Variable | Substitution


class Word(Struct):
    text: str  # without quotes; what expands stays as it was written
    start: int  # in characters of the source, quotes included
    end: int
    parts: tuple[Part, ...]
    bare: bool  # some of it is outside quotes, so that braces expand and values are split


class Redirect(NamedTuple):
    operator: str  # without its descriptor
    word: Word


class Command(Struct):
    words: list[Word] = []
    assignments: list[Word] = []  # each is NAME=VALUE
    redirects: list[Redirect] = []
    input: Word | None = None  # a here-document or here-string
    joint: str = ""  # `;`, `&`, `&&`, `||` or `|`; empty for the last
    within: tuple[str, ...] = ()  # set by `commands`: the kinds of the blocks around it, or `substitution`

    @property
    def argv(self) -> list[str]:
        return [word.text for word in self.words]


class Block(Struct):
    kind: str  # subshell, group, not, branch, for, while or function
    body: list[Statement]  # with its conditions
    name: str = ""  # of a function, or of a loop's variable
    words: list[Word] = []  # the values of that variable
    redirects: list[Redirect] = []
    input: Word | None = None
    joint: str = ""


Statement = Command | Block


class Script(NamedTuple):
    body: list[Statement]
    cut: bool  # some of it was too long or too deep to be read
    broken: bool  # it has a syntax error, or syntax that the grammar lacks


@lru_cache(8)  # several detectors ask about one command, and none may change the answer
def parse(source: str) -> Script:
    readable, root = grammar.tree_of(source)
    builder = _Builder(readable)
    body = builder.statements([root], 0)
    return Script(body, builder.cut or len(readable) < len(source), root.has_error)


def commands(source: str) -> list[Command]:
    """Returns every simple command in starting order. The last command of a block gets that block's joint."""
    return list(flattened(parse(source).body))


def unquote(word: str) -> str:
    """The text that a program quoted as one `WORD`. It needs no grammar, and so has no limit of size."""
    return "".join(map(_unquoted_piece, _PIECE.findall(word)))


def _unquoted_piece(piece: str) -> str:
    if piece[0] == '"':
        return _ESCAPE_IN_QUOTES.sub(r"\1", piece[1:-1])
    return piece[1:-1] if piece[0] == "'" else piece.removeprefix("\\")


def flattened(body: Sequence[Statement], within: tuple[str, ...] = (), last: str = "") -> Iterator[Command]:
    for each in body:
        words = each.words
        if each.redirects or each.input:
            words = [*words, *(redirect.word for redirect in each.redirects), *filter(None, [each.input])]
        for word in words if isinstance(each, Block) else each.assignments + words:
            for inner in _substitutions(word.parts) if word.parts != (word.text,) else ():
                yield from flattened(inner.body, (*within, "substitution"), ";")
        if isinstance(each, Command):
            yield replace(each, within=within, joint=each.joint or last)
        else:
            yield from flattened(each.body, (*within, each.kind), each.joint or last)


def _substitutions(parts: Sequence[Part]) -> Iterator[Substitution]:
    for part in parts:
        if isinstance(part, Substitution):
            yield part
        elif isinstance(part, Variable):
            yield from _substitutions(part.operand)


class _Builder:
    def __init__(self, source: str) -> None:
        self._raw = source.encode(errors="replace")
        self._characters = None if source.isascii() else [0, *accumulate(byte & 0xC0 != 0x80 for byte in self._raw)]
        self.cut = False

    def statements(self, nodes: list[Node], depth: int) -> list[Statement]:
        body: list[Statement] = []
        stack = nodes[::-1]
        while stack:
            kind = (node := stack.pop()).type
            if kind in _JOINTS:
                if body:
                    body[-1].joint = _JOINTS.get(self._text(node.start_byte, node.end_byte).strip(), ";")
            elif kind.endswith("_redirect"):
                if not body or body[-1].joint:
                    body.append(Command())
                stack += reversed(self._redirect(node, body[-1], depth))
            elif statement := self._statement(node, depth):
                if body:
                    body[-1].joint = body[-1].joint or ";"
                body.append(statement)
            else:
                if body and kind == "redirected_statement":
                    body[-1].joint = body[-1].joint or ";"
                stack += reversed(node.children)
        if body and body[-1].joint == ";":
            body[-1].joint = ""
        return body

    def _statement(self, node: Node, depth: int) -> Statement | None:
        kind = node.type
        if kind in _SIMPLE:
            return self._command([node] if kind == "variable_assignment" else node.children, depth)
        if kind == "test_command" or kind in _SUBSTITUTIONS:
            bracket = Word("[", *self._span(node.start_byte, node.start_byte + 1), ("[",), True)
            return Command([bracket, self._word(node, depth)])
        if kind not in _BLOCKS:
            return None
        if depth > _MAX_DEPTH:
            self.cut = True  # its commands are still read, as if they stood outside it
            return None
        name = node.child_by_field_name("variable") or node.child_by_field_name("name")
        values = node.children_by_field_name("value")
        body = self.statements([child for child in node.children if child not in values], depth + 1)
        words = [self._word(value, depth) for value in values]
        return Block(_BLOCKS[kind], body, self._text(name.start_byte, name.end_byte) if name else "", words)

    def _command(self, nodes: list[Node], depth: int) -> Command:
        command, end = Command(), 0
        for node in nodes:
            if (kind := node.type).endswith("_redirect"):
                self._redirect(node, command, depth)
            elif kind == "variable_assignment" and not command.words:
                command.assignments.append(self._word(node, depth))
            elif command.words and self._raw[end : node.start_byte] in (b"", b"\\\n"):  # one word, to a shell
                head, tail = command.words.pop(), self._word(node, depth)
                parts = head.parts + tail.parts
                command.words.append(Word(head.text + tail.text, head.start, tail.end, parts, True))
            else:
                command.words.append(self._word(node, depth))
            end = node.end_byte
        return command

    def _redirect(self, node: Node, owner: Statement, depth: int) -> list[Node]:
        """Returns the rest of the line, where the grammar took it for a part of the redirection."""
        operator, rest, quoted = "", [], False
        for number, child in enumerate(node.children):
            kind = child.type
            if kind == "heredoc_start":
                quoted = any(mark in self._text(child.start_byte, child.end_byte) for mark in "'\"\\")
            elif kind == "heredoc_body":
                owner.input = self._word(child, depth, literal=quoted)
            elif kind in ("file_descriptor", "heredoc_end", "ERROR", "comment"):
                continue
            elif not child.is_named and not operator:
                operator = kind
            elif node.type == "herestring_redirect":
                owner.input = self._word(child, depth)
            elif node.field_name_for_child(number) not in ("destination", "argument"):
                rest.append(child)
            elif node.type == "file_redirect" and child == node.child_by_field_name("destination"):
                owner.redirects.append(Redirect(operator, self._word(child, depth)))
            else:
                owner.words.append(self._word(child, depth))
        return rest

    def _word(self, node: Node, depth: int, *, literal: bool = False) -> Word:
        start, end = node.start_byte, node.end_byte
        if node.type in _BARE_WORDS and _NEEDS_NO_READING.fullmatch(text := self._text(start, end)):
            return Word(text, *self._span(start, end), (text,), True)
        parts = (self._text(start, end),) if literal else tuple(self._parts(node, depth))
        text = "".join([part if isinstance(part, str) else part.text for part in parts])
        bare = node.type not in ("string", "raw_string", "ansi_c_string", "heredoc_body")
        return Word(text, *self._span(start, end), parts, bare)

    def _parts(self, node: Node, depth: int) -> list[Part]:
        kind, text = node.type, self._text(node.start_byte, node.end_byte)
        if kind == "word":
            text = _ESCAPE.sub(r"\1", text) if "\\" in text else text
            return [Variable("~", "HOME"), text[1:]] if text == "~" or text.startswith("~/") else [text]
        if kind == "raw_string":
            return [text[1:-1]]
        if kind == "ansi_c_string":
            return [_ANSI_ESCAPE.sub(lambda found: codecs.decode(found[0], "unicode_escape"), text[2:-1])]
        if not node.child_count and kind != "heredoc_body":
            return [text]
        if depth > 3 * _MAX_DEPTH:
            self.cut = True
            return [text]
        if kind in _SUBSTITUTIONS:
            return [Substitution(text, self.statements(node.children, depth + 3))]
        if kind in _EXPANSIONS and (found := _PARAMETER.match(text)):
            operand = [part for child in node.named_children[1:] for part in self._parts(child, depth + 1)]
            return [Variable(text, found[1], found[2], tuple(operand))]
        quotes, in_quotes = kind == "string", kind in ("string", "heredoc_body")
        parts: list[Part] = []
        at = node.start_byte + quotes
        for child in node.children:
            if not in_quotes or child.type in _EXPANSIONS:
                inner = self._parts(child, depth + 1)
                parts += [self._between(at, child.start_byte), *inner]
                at = child.end_byte
        return [part for part in (*parts, self._between(at, node.end_byte - quotes)) if part]

    def _between(self, start: int, end: int) -> str:
        return _ESCAPE_IN_QUOTES.sub(r"\1", self._text(start, end)) if start < end else ""

    def _text(self, start: int, end: int) -> str:
        return self._raw[start:end].decode(errors="replace")

    def _span(self, start: int, end: int) -> tuple[int, int]:
        return (self._characters[start], self._characters[end]) if self._characters else (start, end)
