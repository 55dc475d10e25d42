"""Arranges a page of turns for reading: a call with its result, and records of one fate under one heading."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import unified_diff

import msgspec
from markdown_it import MarkdownIt
from markupsafe import Markup

from sentinel.investigate.records import Edit, Passage
from sentinel.model.calls import Cause, Fate, Says
from sentinel.model.text import printable_lines

_COMPARED_LINES = 500  # matching takes quadratic time
_PATCH = re.compile(r"^(?:\w+: )?\*\*\* Begin Patch$", re.MULTILINE)
_LANGUAGE = re.compile(r"[a-z+#]{0,10}")
_QUOTED_PATCH = re.compile(r'"\*\*\* Begin Patch(?:[^"\\]|\\.)*"')  # as a string in a script
# No HTML, links, pictures or references, which hide text or make the browser ask for something.
_MARKDOWN = MarkdownIt("zero", {"breaks": True}).enable(
    ["backticks", "fence", "heading", "list", "newline", "emphasis"]
)


@dataclass
class Item:
    key: str  # stays the same as the session grows
    passage: Passage
    result: Passage | None = None


@dataclass
class Group:
    key: str
    fate: Fate | None
    cause: Cause | None
    items: list[Item] = field(default_factory=list)
    unsaid: int = 0  # records of bookkeeping


def arrange(passages: Iterable[Passage]) -> list[Group]:
    groups: list[Group] = []
    unanswered: dict[object, Item] = {}
    record, part = None, 0
    for passage in passages:
        turn = passage.turn
        record, part = (record, part + 1) if passage.record in (record, None) else (passage.record, 0)
        key, which = f"{record}-{part}", (turn.call, turn.call_number, turn.fate)
        if turn.kind is Says.RESULT and not turn.gap and (call := unanswered.pop(which, None)):
            call.result = passage
            continue
        if not groups or (groups[-1].fate, groups[-1].cause) != (turn.fate, turn.cause):
            groups.append(Group(key, turn.fate, turn.cause))
        if turn.kind is Says.RECORD and turn.fate in (Fate.REMOVED, Fate.RESTORED) and " " not in turn.text:
            groups[-1].unsaid += 1
            continue
        groups[-1].items.append(item := Item(key, passage))
        if turn.kind is Says.CALL:
            unanswered[which] = item
    return groups


def diff_of(passage: Passage) -> str | None:
    """Returns the change that a call asks for, as a diff. A patch is shown as it is."""
    if _PATCH.search(text := _QUOTED_PATCH.sub(_unquoted, passage.turn.text)):
        return text
    return "\n@@\n".join(map(_diff, passage.edits)) or None


def _unquoted(string: re.Match[str]) -> str:
    try:
        return f"\n{msgspec.json.decode(string[0], type=str).rstrip()}\n"
    except msgspec.DecodeError:  # it has an escape that only JavaScript knows
        return string[0]


def _diff(edit: Edit) -> str:
    old, new = (text.removesuffix("\n").split("\n") if text else [] for text in (edit.old, edit.new))
    if max(len(old), len(new)) > _COMPARED_LINES:
        return "\n".join([*(f"-{line}" for line in old), *(f"+{line}" for line in new)])
    # The hunks' numbers would count from the edit's first line, and not the file's.
    lines = list(unified_diff(old, new, lineterm=""))[3:]
    return "\n".join("@@" if line.startswith("@@") else line for line in lines)


def markdown(text: str) -> Markup:
    """Renders Markdown, keeping what it would lose: text after a fence, deeply nested text, and list numbers."""
    tokens = _MARKDOWN.parse(text := printable_lines(text))
    for token in tokens:
        if token.type == "fence" and not _LANGUAGE.fullmatch(token.info):
            token.content, token.info = f"{token.info}\n{token.content}", ""
        elif token.type == "list_item_open" and token.info:
            token.attrSet("value", token.info)
    if any(token.level >= _MARKDOWN.options["maxNesting"] - 1 for token in tokens):
        return Markup('<pre class="words">{}</pre>').format(text)
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))
