"""Reads Markdown with markdown-it, and with rules for what Obsidian adds: wikilinks, comments and mathematics.

markdown-it gives lines for blocks and no positions for what is inside them. So its inline rules run here on each
block's own stretch of the text, and note where they matched.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.parser_inline import RuleFuncInlineType
    from markdown_it.rules_inline import StateInline
    from markdown_it.token import Token

# "foreign" is mathematics, a template's code, or HTML that holds no Markdown.
SpanKind = Literal["wikilink", "link", "code", "comment", "foreign"]

_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?\n)??(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)
_WIKILINK = re.compile(r"\[\[((?:[^\[\]\n]|\[(?!\[)|\](?!\])){1,2000})\]\](?!\((?:\w+:|#))")
_FOREIGN = re.compile(
    r"\$\$[^$]{1,5000}\$\$|\$(?<!\w\$)(?![\s\d])[^$\n]{1,500}(?<!\s)\$(?!\d)"
    r"|<(pre|code|script|style)\b[^<>]{0,200}>(?:(?!<\1).)*?</\1>|<%(?:(?!<%).)*?%>",
    re.DOTALL,
)
_COMMENT_ENDS = {"<!--": "-->", "%%": "%%"}


@dataclass(frozen=True, slots=True)
class Span:
    kind: SpanKind
    start: int
    end: int
    content: str = ""  # a link's destination, the inside of a wikilink or a code span, or all of a comment


class Document:
    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def blocks(self) -> "list[Token]":
        return _block_parser().parse(self.text)

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self.text.split("\n"))]

    @cached_property
    def spans(self) -> list[Span]:
        """The inline spans, in the order of the text. Links and code are also found inside comments."""
        reading = _Reading(self.text)
        for start, end in self._inline_ranges():
            reading.offset, reading.block_end = max(start, reading.foreign_end), end
            reading.parse(self.text[reading.offset : end])
        return sorted(reading.spans, key=lambda span: span.start)

    @cached_property
    def comments(self) -> list[Span]:
        if not any(mark in self.text for mark in _COMMENT_ENDS):
            return []
        return [span for span in self.spans if span.kind == "comment"]

    def code(self) -> Iterator[Span]:
        """Yields the code blocks and the inline code spans."""
        for token in self.blocks:
            if token.type in ("fence", "code_block") and token.map:
                yield Span("code", self.line_starts[token.map[0]], self.line_starts[token.map[1]] - 1)
        yield from (span for span in self.spans if span.kind == "code")

    def without(self, spans: Iterable[Span]) -> str:
        """The text with spaces in place of these, so that every line and column stays where it is."""
        parts, position = [], 0
        for span in sorted(spans, key=lambda span: span.start):
            if span.end > position:
                start = max(span.start, position)
                lines = self.text[start : span.end].split("\n")
                parts += [self.text[position:start], "\n".join(" " * len(line) for line in lines)]
                position = span.end
        return "".join([*parts, self.text[position:]])

    def _inline_ranges(self) -> Iterator[tuple[int, int]]:
        for token in self.blocks:
            if token.type in ("paragraph_open", "heading_open", "tr_open") and token.map:
                yield self.line_starts[token.map[0]], self.line_starts[token.map[1]] - 1


def inline_spans(line: str) -> list[Span]:
    """Returns the spans of a text that has no blocks, such as the value of a property."""
    reading = _Reading(line, block_end=len(line))
    reading.parse(line)
    return sorted(reading.spans, key=lambda span: span.start)


def shown_text(line: str) -> str:
    """Returns a line as it is displayed, without the destinations of its links."""
    tokens = _Reading(line, keeps_text=True).parse(line)
    return "".join(token.content for token in tokens if token.type != "image")


@dataclass(slots=True)
class _Reading:
    """What the inline rules share. Positions are those of the whole text."""

    text: str
    keeps_text: bool = False  # as tokens, which take time to make
    offset: int = 0  # where the source of the running rule begins
    block_end: int = 0
    foreign_end: int = 0
    comment_end: int = 0
    unclosed: dict[str, int] = field(default_factory=dict)  # for each end mark, how far it was sought in vain
    spans: list[Span] = field(default_factory=list)

    def parse(self, source: str) -> "list[Token]":
        parser = _inline_parser()
        return parser.inline.parse(source, parser, {"reading": self}, [])

    def add(self, state: "StateInline", span: Span, shown: str) -> None:
        self.spans.append(span)
        if self.keeps_text:
            state.pending += shown


@cache
def _block_parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Obsidian follows links inside HTML, and `[^1]: [[Note]]` is a footnote there and no definition of a link.
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": 60}).enable("table")
    return parser.disable(["normalize", "reference", "inline", "text_join"])


@cache
def _inline_parser() -> "MarkdownIt":
    """markdown-it would try every rule at every mark. Here each mark has the rules that can begin with it."""
    from markdown_it import MarkdownIt, rules_inline

    class Parser(MarkdownIt):
        def normalizeLink(self, url: str) -> str:
            return url  # it is shown as written

    rules: dict[str, tuple[RuleFuncInlineType, ...]] = {
        "\\": (rules_inline.escape,),
        "&": (rules_inline.entity,),
        "`": (_noted(rules_inline.backtick),),
        "[": (_wikilink, _noted(rules_inline.link)),
        "!": (_noted(rules_inline.image),),
        "<": (_comment, _foreign, rules_inline.autolink),
        "%": (_comment,),
        "$": (_foreign,),
    }
    plain = re.compile(rf"[^\]{re.escape(''.join(rules))}]+")  # the rule for links looks for `]`

    def read(state: "StateInline", silent: bool) -> bool:
        for rule in rules.get(state.src[state.pos], ()):
            if rule(state, silent):
                return True
        if not (match := plain.match(state.src, state.pos, state.posMax)):
            return False
        if not silent and state.env["reading"].keeps_text:
            state.pending += match[0]
        state.pos = match.end()
        return True

    parser = Parser("zero", {"maxNesting": 20})
    parser.inline.ruler.at("text", read)
    parser.inline.ruler2.enableOnly([])
    return parser


def _noted(rule: "RuleFuncInlineType") -> "RuleFuncInlineType":
    """Wraps one of markdown-it's inline rules so that it records the span that it matches."""

    def noting(state: "StateInline", silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        if silent:
            return rule(state, silent)
        reading: _Reading = state.env["reading"]
        offset = reading.offset
        if state.src.startswith("![[", start):
            return False  # an embed, which is a wikilink
        if state.src[start] == "!":
            reading.offset += start + 2  # an image's description is parsed as a text of its own
        matched, reading.offset = rule(state, silent), offset
        if token := next((each for each in state.tokens[count:] if each.type != "text"), None):
            kind: SpanKind = "code" if token.type == "code_inline" else "link"
            content = token.content if kind == "code" else str(token.attrs.get("href") or token.attrs.get("src", ""))
            reading.spans.append(Span(kind, offset + start, offset + state.pos, content))
        return matched

    return noting


def _wikilink(state: "StateInline", silent: bool) -> bool:
    if not (match := _WIKILINK.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        reading: _Reading = state.env["reading"]
        start, end = match.span()
        reading.add(state, Span("wikilink", reading.offset + start, reading.offset + end, match[1]), match[1])
    state.pos = match.end()
    return True


def _foreign(state: "StateInline", silent: bool) -> bool:
    """The inline rule for mathematics, template code and raw HTML, which may continue into later blocks."""
    reading: _Reading = state.env["reading"]
    if not (match := _FOREIGN.match(reading.text, reading.offset + state.pos)):
        return False
    if not silent:
        reading.add(state, Span("foreign", *match.span()), match[0])
        reading.foreign_end = match.end()
    state.pos = min(match.end() - reading.offset, state.posMax)
    return True


def _comment(state: "StateInline", silent: bool) -> bool:
    """The inline rule for comments. As in CommonMark, only a comment that begins a line may span blocks."""
    reading: _Reading = state.env["reading"]
    text, start = reading.text, reading.offset + state.pos
    mark = "<!--" if text.startswith("<!--", start) else "%%"
    if silent or start < reading.comment_end or not text.startswith(mark, start):
        return False
    closer = _COMMENT_ENDS[mark]
    begins_line = not text[max(start - 80, 0) : start].rpartition("\n")[2].strip(" \t>+*-")
    limit = len(text) if begins_line else reading.block_end
    found = text.find(closer, start + 2, limit) if limit > reading.unclosed.get(closer, 0) else -1
    if found < 0:
        reading.unclosed[closer] = max(limit, reading.unclosed.get(closer, 0))
        if mark == "%%" or not begins_line:  # such as a notebook's `%%time`
            return False
    reading.comment_end = found + len(closer) if found >= 0 else len(text)
    reading.spans.append(Span("comment", start, reading.comment_end, text[start : reading.comment_end]))
    state.pos += len(mark)
    return True


def front_matter(text: str) -> tuple[str, str]:
    """The YAML, which begins on line 2, and the text with blank lines in its place."""
    if match := _FRONT_MATTER.match(text):
        return match[1] or "", "\n" * match[0].count("\n") + text[match.end() :]
    return "", text
