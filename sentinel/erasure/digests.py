"""Finds the hashes that sealed records keep of erased text. A guess could be tested against one, so they go with it.

A salt would not do: it has to lie beside its hash for as long as the hash is of use.
"""

import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from sentinel.config import decode_text, read_text
from sentinel.index.session_steps import Work
from sentinel.ledger.operators import signed_actions
from sentinel.ledger.reader import Reader
from sentinel.memory.skills import verification_runs
from sentinel.memory.skills.lesson_cache import Studies
from sentinel.memory.skills.pins import Pins, digest_of
from sentinel.model.entries import MAX_BODY
from sentinel.model.errors import SentinelError
from sentinel.model.files import FileHistory, Range
from sentinel.model.skills import Pin, Pinned
from sentinel.model.text import path_of

_HASH = re.compile(rb'"([0-9a-f]{12,64})"|"digest":"([^"]*)"')
_DERIVED_ID = re.compile("[0-9a-f]{24}")  # of a call whose record has none, from what the call says
_CLEANER_KEY = re.compile(rb'"key":"[^"]*:([0-9a-f]{12})","kind":"cleaner-loop"')  # from the cleaner's command


def places(body: bytes, digests: set[bytes]) -> list[Range]:
    """A verdict's digest is known by its end."""
    found = ((each.start(each.lastindex or 0), each[1] or each[2]) for each in _HASH.finditer(body))
    return [(at, len(text)) for at, text in found if text in digests or text[-12:] in digests] if digests else []


def in_key(finding: bytes) -> list[Range]:
    """For a finding that loses some of its text."""
    return [(each.start(1), len(each[1])) for each in _CLEANER_KEY.finditer(finding)]


def derived_ids(calls: Iterable[str]) -> set[bytes]:
    return {call.encode() for call in calls if _DERIVED_ID.fullmatch(call)}


class SealedPins:
    """Every pin that was ever signed. Its text is not sealed with it, and is looked for where it came from."""

    def __init__(self, ledger: Reader) -> None:
        actions = (action for _, action in signed_actions(ledger) if isinstance(action, Pin))
        self.all = [pin for action in actions for pin in action.sources if pin.forms]
        self._pins = Pins({digest_of(pin): pin for pin in self.all})

    def of(self, text: str) -> list[Pinned]:
        """The pins that make up this text."""
        return [self._pins.all[digest] for digest in self._pins.covering(text) or ()]

    def loaded(self, store: Path, ledger: Reader, index: sqlite3.Connection) -> Iterator[tuple[str, str]]:
        """Each session with each instruction text that `memory pin` could have offered from it."""
        if self.all:
            studies = Studies(store, work := Work(index, ledger))
            try:
                for lesson in map(studies.lesson, work.running(verification_runs.MAY_BE_A_RUN)):
                    yield from ((lesson.session, source.text) for source in lesson.sources)
            finally:
                studies.close()

    def on_disk(self) -> Iterator[str]:
        for path in {Path(path_of(pin.name)) for pin in self.all}:
            with suppress(SentinelError, OSError):  # then it is no file's name, or that file has gone
                if path.is_absolute() and path.is_file():
                    yield read_text(path)

    def versions(self, ledger: Reader, history: FileHistory) -> Iterator[str]:
        """An appended file has several versions in one generation, so each length that a pin has is tried."""
        lengths = {pin.forms[0].lines for pin in self.all}
        for number, generation in enumerate(history.generations if lengths else (), 1):
            with suppress(SentinelError):  # then it is no text
                content = b"".join(history.read(ledger, number, 0, min(generation.size, MAX_BODY)))
                lines = [line for line in decode_text(content, "It").split("\n") if line.strip(" \t\r")]
                yield from ("\n".join(lines[:length]) for length in lengths if length <= len(lines))


def of_pins(pins: Iterable[Pinned]) -> set[bytes]:
    return {form.digest.encode() for pin in pins for form in pin.forms}
