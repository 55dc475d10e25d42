"""Instruction sources that a person has vouched for, by the hash of their text."""

import unicodedata
from collections.abc import Iterable, Mapping
from hashlib import sha256

from sentinel.memory.markdown import Document, front_matter
from sentinel.model.skills import Form, Pinned

SHORT_DIGEST = 12


def form_of(text: str) -> Form:
    return _form(_lines(text))


def pinned(name: str, text: str) -> Pinned:
    """Pins a text in each form that an agent may record: with and without front matter and block comments."""
    plain = _plain(text)
    body = front_matter(plain)[1]
    forms = map(form_of, (plain, body, _uncommented(plain), _uncommented(body)))
    return Pinned(name, tuple(dict.fromkeys(forms)))


def digest_of(pin: Pinned) -> str:
    return pin.forms[0].digest


class Pins:
    def __init__(self, pins: Mapping[str, Pinned], served: Iterable[str] = ()) -> None:
        """`served` is text that Sentinel hands to agents. A person signed that too."""
        self.all = pins
        self._forms: dict[Form, str | None] = {form: None for text in served for form in pinned("", text).forms}
        self._forms |= {form: digest for digest, pin in pins.items() for form in pin.forms}
        self._lengths = sorted({form.lines for form in self._forms if form.lines}, reverse=True)
        self._known: dict[str, frozenset[str] | None] = {}

    def covering(self, text: str) -> frozenset[str] | None:
        """Returns the pins whose texts, joined end to end, make up `text`, or None if no pins do."""
        if text not in self._known:
            lines = _lines(text)
            reached = {0: frozenset[str]()}
            for start in range(len(lines)):
                for end in (start + each for each in self._lengths if start in reached and start + each <= len(lines)):
                    if end not in reached and (form := _form(lines[start:end])) in self._forms:
                        reached[end] = reached[start].union(filter(None, [self._forms[form]]))
            self._known[text] = reached.get(len(lines))
        return self._known[text]

    def is_served(self, text: str) -> bool:
        return self.covering(text) == frozenset()


def _uncommented(text: str) -> str:
    """Removes the HTML comments that begin a line, except inside a block of code."""
    for span in reversed(Document(text).comments):
        if span.content.startswith("<!--") and text[span.start - 1 : span.start] in ("", "\n"):
            text = text[: span.start] + text[span.end :].lstrip(" \t")
    return text


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", text.removeprefix("\ufeff")).replace("\r\n", "\n").replace("\r", "\n")


def _lines(text: str) -> list[str]:
    lines = [line.rstrip(" \t") for line in _plain(text).split("\n") if line.strip(" \t")]
    return [line.lstrip(" \t") for line in lines[:1]] + lines[1:]


def _form(lines: list[str]) -> Form:
    return Form(sha256("\n".join(lines).encode(errors="replace")).hexdigest(), len(lines))
