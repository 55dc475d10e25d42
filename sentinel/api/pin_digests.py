"""Finds the pins that hold a hash of text being erased. A pin is sealed without its text, so that is searched for."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path

from sentinel.agents.base import Role
from sentinel.api.skills import lessons_of
from sentinel.config import decode_text, read_text
from sentinel.erasure.secrets import Secret
from sentinel.index.files import place_of
from sentinel.index.session_steps import Work
from sentinel.ledger.operators import signed_actions
from sentinel.ledger.reader import Reader
from sentinel.memory.skills import verification_runs
from sentinel.memory.skills.pins import Pins, digest_of
from sentinel.model.entries import MAX_BODY
from sentinel.model.erasure import MARK
from sentinel.model.errors import SentinelError
from sentinel.model.skills import Pin, Pinned, Unpin
from sentinel.model.text import path_of


class SealedPins:
    """Every pin that was ever signed, and still has its hash."""

    def __init__(self, store: Path, ledger: Reader, index: sqlite3.Connection) -> None:
        self._store, self._ledger, self._index = store, ledger, index
        self._all: list[Pinned] = []
        self._in_force: set[str] = set()
        for _, action in signed_actions(ledger):
            if isinstance(action, Pin):
                hashed = [pin for pin in action.sources if pin.forms and digest_of(pin) != MARK]
                self._all += hashed
                self._in_force.update(map(digest_of, hashed))
            elif isinstance(action, Unpin):
                self._in_force.difference_update(action.digests)
        self._pins = Pins({digest_of(pin): pin for pin in self._all})

    def of_secret(self, secret: Secret) -> tuple[set[bytes], list[str]]:
        """Returns the hashes to erase, and the names of the pins that stay although their text was not found."""
        found: set[str] = set()
        doomed: set[str] = set()
        for text in chain((text for _, text in self._loaded()), self._on_disk(), self._versions()):
            covering = self._pins.covering(text) or ()
            found.update(covering)
            if covering and secret.is_in(text):
                doomed.update(covering)
        unsearched = self._pins.all.keys() - found
        doomed |= unsearched - self._in_force  # nothing needs these hashes any more
        return self._hashes(doomed), sorted({self._pins.all[digest].name for digest in unsearched & self._in_force})

    def of_session(self, session: str) -> set[bytes]:
        """Returns the hashes of pinned text that only this session was given, such as a hook's, but never a file's."""
        loaders = defaultdict(set)
        for loader, text in self._loaded():
            for digest in self._pins.covering(text) or ():
                loaders[digest].add(loader)
        alone = (digest for digest, sessions in loaders.items() if sessions == {session})
        return self._hashes(digest for digest in alone if "/" not in self._pins.all[digest].name)

    def _hashes(self, digests: Iterable[str]) -> set[bytes]:
        return {form.digest.encode() for digest in digests for form in self._pins.all[digest].forms}

    def _loaded(self) -> Iterator[tuple[str, str]]:
        """Each session with each instruction text that `memory pin` could have offered from it."""
        if self._all:
            work = Work(self._index, self._ledger)
            with closing(lessons_of(self._store, self._ledger, self._index, work)) as lessons:
                for lesson in map(lessons.lesson, work.running(verification_runs.MAY_BE_A_RUN)):
                    yield from ((lesson.session, source.text) for source in lesson.sources)

    def _on_disk(self) -> Iterator[str]:
        for path in {Path(path_of(pin.name)) for pin in self._all}:
            with suppress(SentinelError, OSError):  # then it is no file's name, or that file has gone
                if path.is_absolute() and path.is_file():
                    yield read_text(path)

    def _versions(self) -> Iterator[str]:
        """Yields sealed memory files cut to each pin's length, since one generation can hold several versions."""
        lengths = {pin.forms[0].lines for pin in self._all}
        for history in self._ledger.files() if lengths else ():
            if place_of(history.location).role is not Role.MEMORY:
                continue
            for number, generation in enumerate(history.generations, 1):
                with suppress(SentinelError):  # then it is no text
                    content = b"".join(history.read(self._ledger, number, 0, min(generation.size, MAX_BODY)))
                    lines = [line for line in decode_text(content, "It").split("\n") if line.strip(" \t\r")]
                    yield from ("\n".join(lines[:length]) for length in lengths if length <= len(lines))
