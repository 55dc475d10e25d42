"""Where the pages get their content: a store or a bundle, with the secrets masked."""

import re
import shlex
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from sentinel.api.requests import Query, Sample
from sentinel.investigate.records import Match
from sentinel.model.bundle import VerifiedBundle
from sentinel.redaction.redactor import MARK, Redactor

_Value = TypeVar("_Value")
_LINKED = ("id", "kind", "agent", "session", "sessions", "call", "calls", "path", "thread", "threads", "files")
_AT_ONCE = 3  # the daemon answers four, and one follows the changes
_SAMPLES = 10_000  # that are remembered


class Source:
    def __init__(
        self,
        read: Callable[[Query], Iterator[Any]],
        place: Sequence[str],
        bundle: VerifiedBundle | None = None,
        name: str | None = None,
    ) -> None:
        """`place` has the options that name the store on a command line, and `name` is the bundle's."""
        self.read, self._place, self.bundle, self.name = read, place, bundle, name
        self._places, self._lock = threading.Semaphore(_AT_ONCE), threading.Lock()
        self._redactor = Redactor(_LINKED)
        self._sampled: set[int] = set()

    def ask(self, query: Query) -> Any:
        with self._places:
            (answer,) = self.read(query)
        return answer

    def warm_up(self) -> None:
        """The scanner for secrets compiles its rules on first use, which would otherwise hold up some page."""
        self.masked("token = ghp_" + "0aZ" * 12)

    def command(self, text: str) -> str:
        """As it has to be typed to reach this store."""
        is_ours = text.removeprefix("sudo ").startswith("sentinel ") and not re.search(r" (install|connect)\b", text)
        return " ".join([text, *map(shlex.quote, self._place)]) if is_ours else text

    def masked(self, value: _Value, sessions: Iterable[str | None] = (), state: Hashable = None) -> _Value:
        """A secret is often named only in a tool's output, and then used bare. So the sessions are sampled first.

        The same sessions are sampled again only in another `state`.
        """
        wanted = tuple(dict.fromkeys(filter(None, sessions)))
        key = hash((wanted, state))
        texts = self.ask(Sample(wanted)) if wanted and key not in self._sampled else ()
        with self._lock:
            self._redactor.learn((texts, value))
            if len(self._sampled) >= _SAMPLES:
                self._sampled.clear()
            self._sampled.add(key)
            return self._redactor.all(value)

    def masked_matches(self, matches: Sequence[Match]) -> Iterator[Match]:
        """Each as one text, since what was found may be a part of a secret."""
        with self._lock:
            self._redactor.learn([each.before + each.match + each.after for each in matches])
            masked = [tuple(self._redactor.pieces(each.before, each.match, each.after)) for each in matches]
        for each, (before, match, after) in zip(matches, masked, strict=True):
            before = before.removesuffix(MARK) if match.startswith(MARK) else before
            after = after.removeprefix(MARK) if match.endswith(MARK) else after
            yield replace(each, before=before, match=match, after=after)
