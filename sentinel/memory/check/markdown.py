"""The links, headings and list items of a note.

markdown-it decides what is code and what is a list. It takes about a millisecond a note, so it is asked only where the
answer can matter. Links are found by pattern, in text whose code has been blanked with every position kept.
"""

import re
from collections.abc import Container, Iterator
from functools import cache, cached_property
from typing import TYPE_CHECKING
from urllib.parse import unquote

import msgspec

from sentinel.memory.entries import front_matter

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_LINK = re.compile(
    r"\[(?:\[(?P<wiki>(?:[^\[\]\n]++|\[(?!\[)|\](?!\])){1,20}+)\]\](?!\((?:\w+:|#))"
    r"|(?=(?:[^\[\]\n\\]++|\\.|\n(?!\n)|\[[^\[\]\n]*+\]){0,50}+\]\([ \t]*+"
    r"(?:<(?P<angled>[^<>\n]{1,2000}+)>|(?P<bare>(?:[^\s()\\]++|\\.|\([^\s()]*+\)){1,50}+))"
    r"""(?:\s++(?:"[^"\n]{0,500}"|'[^'\n]{0,500}'))?[ \t]*+\)))"""
)
_QUOTED_LINK = re.compile(r"""(?:^[^#\n]*?[:\[,-]|,)[ \t]*(["'])(\[[^\n]{1,1000}?[\])])\1""", re.MULTILINE)
_EXTERNAL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*:|//")
_PLACEHOLDER = re.compile(r"\{\{|<%|\$\{")
_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])")
_FENCED_AT_MARGIN = re.compile(
    r"\n(```++(?=[^`\n]*\n)|~~~++).*+(?:\n.*+)*?"
    r"(?:\n {0,3}\1(?:(?<=`)`*+|(?<=~)~*+)[ \t]*$|\Z)",
    re.MULTILINE,
)
# An indented line is code unless it goes on from the line above as a paragraph or a list does.
_MAY_BE_INDENTED_CODE = re.compile(
    r"\n(?:[-=*_+>\d.) \t]*+(?:#.*)?\n(?:> ?)*|[ >]*(?:>|[-*+]|\d+[.)]))(?: {4}| {0,3}\t)[ \t]*+\S"
    r"|\n(?:[ \t]*+>.*|(?: {3}[-*+]| {2,3}\d+[.)]| {0,3}(?:[-*+]|\d+[.)]) ) .*)\n(?: {4}| {0,3}\t)"  # lazy lines
)
_SPAN = re.compile(r"\\[\\`]|(`++)(?:[^`]++|(?!\1(?!`))`++){1,200}?\1(?!`)|`+")
_NOT_MARKDOWN = re.compile(
    r"\$\$[^$]{1,5000}+\$\$|\$(?<![\\\w]\$)(?![\s\d])[^$\n]{1,500}+(?<!\s)\$(?!\d)"
    r"|<(pre|code|script|style)\b[^<>]{0,200}>(?:(?!<\1).)*?</\1>|<%(?:(?!<%).)*?%>",
    re.DOTALL,
)
_BLOCK_NOT_MARKDOWN = re.compile(r"^\$\$[^$]{1,5000}+\$\$|^<pre\b(?:(?!<pre).)*?</pre>", re.DOTALL | re.MULTILINE)
_COMMENT = re.compile(r"%%.*?(?:%%|\Z)|<!--.*?(?:-->|\Z)", re.DOTALL)
_HEADING = re.compile(r"\n(?:[ >]*+(?:[-*+] +)?(#{1,6})[ \t]+(.*)|(.++)\n {0,3}(=+|-+)[ \t]*$)", re.MULTILINE)
_BLOCK_ID = re.compile(r"\^([A-Za-z0-9-]+)[ \t|]*$", re.MULTILINE)
_MARKER = re.compile(r"\s*(?:[-*+]|\d+[.)])\s*")
_LONGEST_TARGET = 2000
_LONGEST_PROPERTY = 2000  # also keeps nesting within what libyaml's stack can take


class Link(msgspec.Struct, frozen=True):
    line: int
    target: str  # without the display text
    path: str
    fragment: str
    wiki: bool
    commented: bool

    def __str__(self) -> str:
        return f"[[{self.target}]]" if self.wiki else f"({self.target})"


class Item(msgspec.Struct, frozen=True):
    """A top-level list item."""

    line: int
    text: str  # without its marker, and with all that is nested in it
    section: int  # the line of the heading above it


class Note:
    def __init__(self, name: str, text: str, raw: bytes) -> None:
        self.name, self.text, self.raw = name, text, raw
        # Pasted text has such spaces, and files that were joined have a byte order mark in the middle.
        self.properties, self.body = front_matter(text.replace("\xa0", " ").replace("\ufeff", ""))

    def possible_links(self, known: Container[str] = ()) -> Iterator[Link]:
        """Quick, but includes what only looks like a link, in code. Wikilinks to `known` may be left out."""
        yield from self._property_links()
        yield from _links(self.body, self.body, 1, known)

    def links(self, known: Container[str] = ()) -> Iterator[Link]:
        yield from self._property_links()
        prose = _NOT_MARKDOWN.sub(_blank_match, self.prose) if "$" in self.prose or "<" in self.prose else self.prose
        yield from _links(
            prose, _COMMENT.sub(_blank_match, prose) if "%%" in prose or "<!" in prose else prose, 1, known
        )

    @cached_property
    def prose(self) -> str:
        """The body with its code blanked."""
        lines = self._without_blocks.split("\n")
        plain = "\n".join(_without_spans(line) if "`" in line else line for line in lines)
        if "`" not in plain:
            return plain
        for start, end in {tuple(token.map) for token in self.tokens if token.type == "inline" and token.map}:
            lines[start:end] = _without_spans("\n".join(lines[start:end])).split("\n")
        return "\n".join(lines)

    @cached_property
    def tokens(self) -> "list[Token]":
        return _parser().parse(self.body)

    def headings(self) -> list[tuple[int, str]]:
        text = self._without_blocks if "```" in self.body or "~~~" in self.body else self.body
        return [
            (len(marks), title) if marks else (1 + (rule[0] == "-"), underlined)
            for marks, title, underlined, rule in _HEADING.findall(f"\n{text}")
        ]

    def block_ids(self) -> list[str]:
        return _BLOCK_ID.findall(self.prose) if "^" in self.body else []

    def items(self) -> Iterator[Item]:
        lines, section = self.body.split("\n"), 0
        visible = _COMMENT.sub(_blank_if_closed, _BLOCK_NOT_MARKDOWN.sub(_blank_match, self.prose)).split("\n")
        for token in self.tokens:
            if token.type == "heading_open" and token.map:
                section = token.map[0] + 1
            elif token.type == "list_item_open" and token.level == 1 and token.map and visible[token.map[0]].strip():
                text = _MARKER.sub("", "\n".join(lines[slice(*token.map)]), count=1).strip()
                if text:
                    yield Item(token.map[0] + 1, text, section)

    def values(self, key: str) -> list[str]:
        """Of one property. It is parsed alone, since templates and agents write others that are not YAML."""
        match = re.search(rf"^{key}[ \t]*:.*(?:\n[ \t-].*)*", self.properties, re.MULTILINE | re.IGNORECASE)
        if not match:
            return []
        import yaml

        try:
            (value,) = yaml.load(match[0][:_LONGEST_PROPERTY], getattr(yaml, "CBaseLoader", yaml.BaseLoader)).values()
        except (yaml.YAMLError, AttributeError, ValueError, RecursionError):
            value = match[0].partition(":")[2].strip()
        return [each for each in (value if isinstance(value, list) else [value]) if each and isinstance(each, str)]

    @cached_property
    def _without_blocks(self) -> str:
        plain = _FENCED_AT_MARGIN.sub(_blank_match, f"\n{self.body}")
        indented = ("    " in plain or "\t" in plain) and _MAY_BE_INDENTED_CODE.search(f"\n{plain}")
        if "```" not in plain and "~~~" not in plain and not indented:
            return plain[1:]
        lines = self.body.split("\n")
        for token in self.tokens:
            if token.type in ("fence", "code_block") and token.map:
                lines[slice(*token.map)] = map(_blank, lines[slice(*token.map)])
        return "\n".join(lines)

    def _property_links(self) -> Iterator[Link]:
        for number, line in enumerate(self.properties.split("\n") if "[" in self.properties else (), 2):
            for match in _QUOTED_LINK.finditer(line[:_LONGEST_PROPERTY]) if '"[' in line or "'[" in line else ():
                value = match[2].replace("''", "'") if match[1] == "'" else match[2].replace('\\"', '"')
                yield from _links(value, value, number)


def without_html_comments(text: str) -> str:
    return re.sub(r"<!--.*?(?:-->|\Z)", _blank_if_closed, text, flags=re.DOTALL)


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False, "maxNesting": 60}).enable("table").disable(["inline", "text_join"])


def _links(text: str, uncommented: str, line: int, known: Container[str] = ()) -> Iterator[Link]:
    counted = 0
    for match in _LINK.finditer(text):
        if (wiki := match["wiki"]) and wiki.partition("|")[0] in known:
            continue
        start = match.start()
        if start and text[start - 1] == "\\" and text[max(start - 2, 0) : start] != "\\\\":
            continue
        line, counted = line + text.count("\n", counted, start), start
        if wiki:
            target = wiki.partition("|")[0].removesuffix("\\").strip()
            path, _, fragment = target.partition("#")
        else:
            target = match["angled"] or match["bare"]
            if _EXTERNAL.match(target):
                continue
            path, _, fragment = _ESCAPE.sub(r"\1", target).partition("#")
            path, fragment = unquote(path), unquote(fragment)
        if 0 < len(target) <= _LONGEST_TARGET and not _PLACEHOLDER.search(target):
            yield Link(line, target, path.strip(), fragment.strip(), bool(wiki), uncommented[start] != "[")


def _without_spans(text: str) -> str:
    return _SPAN.sub(lambda match: _blank(match[0]) if match[1] else match[0], text)


def _blank(text: str) -> str:
    return "\n".join(" " * len(line) for line in text.split("\n"))


def _blank_match(match: re.Match[str]) -> str:
    return _blank(match[0])


def _blank_if_closed(match: re.Match[str]) -> str:
    return _blank(match[0]) if match[0][2:].endswith(("%%", "-->")) else match[0]
