"""The links, headings and list items of a note."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from urllib.parse import unquote

import msgspec

from sentinel.memory.markdown import Document, Span, front_matter, inline_spans

_QUOTED_LINK = re.compile(r"""(?:^[^#\n]*?[:\[,-]|,)[ \t]*(["'])(\[[^\n]{1,1000}?[\])])\1""", re.MULTILINE)
_EXTERNAL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*:|//")
_PLACEHOLDER = re.compile(r"\{\{|<%|\$\{")
_BLOCK_ID = re.compile(r"\^([A-Za-z0-9-]+)[ \t|]*$", re.MULTILINE)
_LABEL = re.compile(r"(\*\*|__)\S.*|\S.*:(\*|_)?")
_LONGEST_TARGET = 2000
_LONGEST_PROPERTY = 2000  # also keeps nesting within what libyaml's stack can take


class Link(msgspec.Struct, frozen=True):
    line: int
    target: str  # without the display text
    path: str
    fragment: str
    wiki: bool
    commented: bool
    in_properties: bool = False

    def __str__(self) -> str:
        return f"[[{self.target}]]" if self.wiki else f"({self.target})"


class Item(msgspec.Struct, frozen=True):
    """A top-level list item."""

    line: int
    text: str  # without its marker, and with all that is nested in it
    section: int  # the line of the heading or label above it
    step: bool = False  # it is numbered, or stands under a label, so it is a part of one procedure among others


class Note:
    def __init__(self, name: str, text: str, raw: bytes) -> None:
        self.name, self.text, self.raw = name, text, raw
        # Pasted text has such spaces, and files that were joined have a byte order mark in the middle.
        self.properties, self.body = front_matter(text.replace("\xa0", " ").replace("\ufeff", ""))
        self._document = Document(self.body)

    def links(self) -> Iterator[Link]:
        yield from (msgspec.structs.replace(link, in_properties=True) for link in self._property_links())
        yield from _links(self._document.spans, self._document.line_starts, 1)

    @cached_property
    def prose(self) -> str:
        """The body with its code blanked."""
        return self._document.without(self._document.code())

    @cached_property
    def uncommented_prose(self) -> str:
        """The body with its code and closed HTML comments blanked. Claude Code drops such comments."""
        closed = (each for each in self._document.comments if each.content.endswith("-->"))
        return self._document.without([*self._document.code(), *closed])

    def code_spans(self) -> list[str]:
        return [span.content for span in self._document.spans if span.kind == "code"]

    def headings(self) -> list[tuple[int, str]]:
        pairs = pairwise(self._document.blocks)
        return [(int(token.tag[1]), title.content) for token, title in pairs if token.type == "heading_open"]

    def block_ids(self) -> list[str]:
        return _BLOCK_ID.findall(self.prose) if "^" in self.body else []

    def items(self) -> Iterator[Item]:
        document, lines, section = self._document, self.body.split("\n"), 0
        visible = document.without(span for span in document.spans if span.kind in ("comment", "foreign")).split("\n")
        labelled = False
        for token in document.blocks:
            if token.type == "heading_open" and token.map:
                section, labelled = token.map[0] + 1, False
            elif token.type == "paragraph_open" and token.level == 0 and token.map:
                if _LABEL.fullmatch(lines[token.map[1] - 1][:_LONGEST_TARGET].strip()):
                    section, labelled = token.map[1], True
            elif token.type == "list_item_open" and token.level == 1 and token.map and visible[token.map[0]].strip():
                text = "\n".join(lines[slice(*token.map)]).partition(token.markup)[2].strip()
                if text:
                    yield Item(token.map[0] + 1, text, section, labelled or token.markup in ".)")
                # A label that follows a list with no blank line is, to Markdown, the end of the last item.
                if token.map[1] - 1 > token.map[0] and _LABEL.fullmatch(lines[token.map[1] - 1][:_LONGEST_TARGET]):
                    section, labelled = token.map[1], True

    def values(self, key: str) -> list[str]:
        """Returns one property's values. It is parsed alone, since other properties may not be valid YAML."""
        match = re.search(rf"^{key}[ \t]*:.*(?:\n[ \t-].*)*", self.properties, re.MULTILINE | re.IGNORECASE)
        if not match:
            return []
        import yaml

        try:
            (value,) = yaml.load(match[0][:_LONGEST_PROPERTY], getattr(yaml, "CBaseLoader", yaml.BaseLoader)).values()
        except (yaml.YAMLError, AttributeError, ValueError, RecursionError):
            value = match[0].partition(":")[2].strip()
        return [each for each in (value if isinstance(value, list) else [value]) if each and isinstance(each, str)]

    def _property_links(self) -> Iterator[Link]:
        for number, line in enumerate(self.properties.split("\n") if "[" in self.properties else (), 2):
            for match in _QUOTED_LINK.finditer(line[:_LONGEST_PROPERTY]) if '"[' in line or "'[" in line else ():
                value = match[2].replace("''", "'") if match[1] == "'" else match[2].replace('\\"', '"')
                yield from _links(inline_spans(value), [0], number)


def _links(spans: list[Span], line_starts: list[int], first_line: int) -> Iterator[Link]:
    comment_end = 0
    for span in spans:
        if span.kind == "comment":
            comment_end = span.end
        if span.kind == "wikilink":
            target = span.content.partition("|")[0].removesuffix("\\").strip()
            path, _, fragment = target.partition("#")
        elif span.kind == "link" and not _EXTERNAL.match(span.content):
            target = span.content
            path, _, fragment = map(unquote, target.partition("#"))
        else:
            continue
        if 0 < len(target) <= _LONGEST_TARGET and not _PLACEHOLDER.search(target):
            line = first_line + bisect_right(line_starts, span.start) - 1
            yield Link(line, target, path.strip(), fragment.strip(), span.kind == "wikilink", span.start < comment_end)
