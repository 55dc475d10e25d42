"""Where the pages get their content: a store or a bundle, with the secrets masked."""

import re
import shlex
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from sentinel.api.requests import Query, Sample
from sentinel.investigate.records import Match
from sentinel.model.bundle import VerifiedBundle
from sentinel.redaction.redactor import MARK, Redactor

_Value = TypeVar("_Value")
_LINKED = ("id", "kind", "agent", "session", "sessions", "call", "calls", "path", "thread", "threads", "files")
_AT_ONCE = 3  # the daemon answers four, and one follows the changes
_SAMPLE_SECONDS = 300
# An excerpt can cut off what marks a secret as one: its beginning, or the first line of a key.
_CUT_WORD = re.compile(r"(?<=^…)[\w+/=.-]{8,}|(?<![\w+/=.-])[\w+/=.-]{8,}(?=…\Z)", re.ASCII)
_KEY_LINE = re.compile(r"^(?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9+/=]{60,}$", re.MULTILINE)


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
        self._sampled: dict[str, float] = {}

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

    def masked(self, value: _Value, sessions: Iterable[str] = ()) -> _Value:
        """A secret is often named only in a tool's output, and then used bare. So the sessions are sampled first."""
        now = time.monotonic()
        unread = tuple(each for each in sessions if self._sampled.get(each, 0) <= now)
        texts = self.ask(Sample(unread)) if unread else ()
        with self._lock:
            self._redactor.learn((texts, value))
            self._sampled |= dict.fromkeys(unread, now + _SAMPLE_SECONDS)
            return self._redactor.all(value)

    def masked_match(self, match: Match) -> Match:
        """As one text, since what was found may be a part of a secret."""
        whole = match.before + match.match + match.after
        shown = _KEY_LINE.sub(MARK, _CUT_WORD.sub(_unless_plain, self.masked(whole)))
        if shown == whole:
            return match
        before, found, after = shown.partition(match.match) if match.match else (shown, "", "")
        return replace(match, before=before, match=found, after=after)


def _unless_plain(word: re.Match[str]) -> str:
    return MARK if any(map(str.isdigit, word[0])) else word[0]
