"""Takes secrets out of text that leaves the store.

It knows them by their shape (`token_scanner`), by what they are called (`patterns`), by the program that they are
given to (`shell.credentials`), or by having seen them before.
"""

import re
import shlex
from bisect import bisect_left
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from typing import Any, TypeVar, cast

import msgspec
import re2

from sentinel.model.text import counted
from sentinel.redaction import patterns, token_scanner
from sentinel.redaction.random_words import MARK as MARK
from sentinel.shell import credentials
from sentinel.system.spill import Spool

_MIN_LEARNED, _MAX_LEARNED = 8, 400  # the length of a secret
_LEARNED_BYTES = 500_000  # of all of them
_CUT = "…".encode()
_REMEMBERED = 20_000  # texts
# What could be a learned secret if it has a digit: a long word, or a phrase in quotes.
_WORD_OR_PHRASE = (re.compile(rb"\S{8,}"), re.compile(rb"'[^'\n]{8,400}'"), re.compile(rb'"[^"\n]{8,400}"'))
_DIGIT = re.compile(rb"\d")
# Text may call any part of a time a secret, and Sentinel's own times must stay readable.
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]{8,15}Z")
_Value = TypeVar("_Value")


def redact(text: str) -> str:
    return Redactor().text(text)


class Redactor:
    """Redacts text, and keeps a `count` of the secrets removed. Ids in fields with the `kept` names are unchanged."""

    def __init__(self, kept: Collection[str] = ()) -> None:
        self.count = 0
        self._kept = kept
        self._learned: set[bytes] = set()
        self._room = _LEARNED_BYTES
        self._sorted: list[bytes] = []
        self._known: Any = None  # a pattern for all of `_sorted`
        self._read: dict[int, tuple[tuple[int, int], ...]] = {}  # by the hash of a text
        self._shown: set[bytes] = set()  # the latest calls' ids that were left unchanged

    @property
    def is_full(self) -> bool:
        """Whether the limit on learned secrets has been reached."""
        return self._room <= 0

    @property
    def learned(self) -> tuple[bytes, ...]:
        return tuple(self._learned)

    def remember(self, secrets: Iterable[bytes]) -> None:
        """Takes in the secrets that another redactor has learned."""
        for secret in secrets:
            if secret not in self._learned and not self.is_full:
                self._learned.add(secret)
                self._room -= len(secret)

    def learn(self, value: object) -> None:
        """Remembers the secrets that `value` names, so that they are also redacted where they stand alone."""
        self._mapped(value, self._learn)

    def stream(self, shape: type[_Value], rows: Iterable[_Value]) -> Iterator[_Value]:
        """Learns from all the rows before it redacts the first."""
        waiting: Spool[_Value] = Spool(shape)
        for row in rows:
            self.learn(row)
            waiting.append(row)
        return map(self.all, waiting)

    def text(self, text: str) -> str:
        raw = text.encode(errors="replace")
        return self._without(raw, spans) if (spans := self._secrets(text, raw)) else text

    def pieces(self, *pieces: str) -> Iterator[str]:
        """Redacts the pieces as one text. A secret that lies across several pieces leaves a mark in each."""
        whole, end = "".join(pieces), 0
        spans = self._secrets(whole, whole.encode(errors="replace"))
        for raw in (each.encode(errors="replace") for each in pieces):
            start, end = end, end + len(raw)
            own = [(max(first, start) - start, min(last, end) - start) for first, last in spans]
            yield self._without(raw, [(first, last) for first, last in own if first < last])

    def all(self, value: _Value) -> _Value:
        """The same structs, tuples, lists and dicts, with every text in them redacted."""
        return cast(_Value, self._mapped(value, self.text))

    def _secrets(self, text: str, raw: bytes) -> list[tuple[int, int]]:
        spans = list(self._spans(text, raw))
        if self._learned:
            if len(self._learned) > len(self._sorted):
                self._sorted = sorted(self._learned)
                self._known = any_of(self._sorted)
            spans += [match.span() for match in self._known.finditer(raw)]
            spans += self._cut_short(raw)
        return spans

    def _without(self, raw: bytes, spans: Iterable[tuple[int, int]]) -> str:
        parts, position = [], 0
        for start, end in sorted(spans):
            if start >= position:
                parts += [raw[position:start], MARK.encode()]
                self.count += 1
            position = max(position, end)
        return b"".join([*parts, raw[position:]]).decode(errors="replace")

    def _mapped(self, value: Any, change: Callable[[str], str]) -> Any:
        if value is None or type(value) is int:
            return value
        if type(value) is str:
            return value if len(value) < _MIN_LEARNED or _TIME.fullmatch(value) else change(value)
        if isinstance(value, msgspec.Struct):
            changed = {}
            for name, field in msgspec.structs.asdict(value).items():
                if field and not (name in self._kept and _is_ids(field)):
                    new = _argv(field, change) if name == "argv" else self._mapped(field, change)
                    if new != field:
                        changed[name] = new
                elif name == "calls" and isinstance(field, tuple):
                    self._show(field)
            return msgspec.structs.replace(value, **changed) if changed else value
        if isinstance(value, tuple | list):
            return type(value)(self._mapped(each, change) for each in value)
        if isinstance(value, dict):
            return {self._mapped(key, change): self._mapped(each, change) for key, each in value.items()}
        return value

    def _show(self, ids: Iterable[object]) -> None:
        if len(self._shown) >= _REMEMBERED:
            self._shown.clear()
        self._shown.update(str(each).encode(errors="replace") for each in ids)

    def _spans(self, text: str, raw: bytes) -> tuple[tuple[int, int], ...]:
        """Returns a text's secret spans from a cache, since each text is read twice and records repeat most texts."""
        if (found := self._read.get(hash(text))) is None:
            if len(self._read) >= _REMEMBERED:
                self._read.clear()
            found = self._read[hash(text)] = tuple(secret_spans(text, raw, shown=self._shown))
        return found

    def _cut_short(self, raw: bytes) -> Iterable[tuple[int, int]]:
        """The beginning of a learned secret, where the text was cut in the middle of it."""
        previous, end = 0, raw.find(_CUT)
        while end >= 0:
            for start in range(max(end - _MAX_LEARNED, previous), end - _MIN_LEARNED + 1):
                place = bisect_left(self._sorted, piece := raw[start:end])
                if place < len(self._sorted) and self._sorted[place].startswith(piece):
                    yield start, end
                    break
            previous, end = end, raw.find(_CUT, end + 1)

    def named_in(self, text: str) -> Iterator[bytes]:
        """The secrets in a text that are worth learning. A plain word or a path would go from every sentence."""
        raw = text.encode(errors="replace")
        for start, end in self._spans(text, raw) if _DIGIT.search(raw) else ():
            secret = raw[start:end]
            random = any(byte in b"0123456789" for byte in secret) and not secret.startswith((b"/", b"~", b"."))
            if random and _MIN_LEARNED <= len(secret) <= _MAX_LEARNED:
                yield secret

    def _learn(self, text: str) -> str:
        self.remember(self.named_in(text))
        return text


class WaryRedactor(Redactor):
    """Takes out all that could be a secret which has not been learned yet."""

    def _secrets(self, text: str, raw: bytes) -> list[tuple[int, int]]:
        return list(_possible_secrets(raw))


def may_be_secret(text: str) -> bool:
    return any(_possible_secrets(text.encode(errors="replace")))


def _possible_secrets(raw: bytes) -> Iterator[tuple[int, int]]:
    return (each.span() for pattern in _WORD_OR_PHRASE for each in pattern.finditer(raw) if _DIGIT.search(each[0]))


def remark(redactor: Redactor | None) -> str:
    if not redactor:
        return "Nothing is redacted: this holds any secret that the sessions held."
    found = f"in {counted(redactor.count, 'place')}" if redactor.count else "and none was found"
    return f"Secrets are redacted, {found}. They are known by their shape, name or place, so some may remain."


def secret_spans(
    text: str, raw: bytes, *, in_commands: bool = True, shown: Container[bytes] = ()
) -> Iterable[tuple[int, int]]:
    """`shown` has ids that are passed on as they are, and so are no reason to load the scanner."""
    if len(raw) < _MIN_LEARNED:
        return
    yield from (span for span in token_scanner.tokens(raw, shown) if not patterns.is_stand_in(raw[span[0] : span[1]]))
    position = offset = 0  # the same place, in characters and in bytes
    for start, end in sorted(credentials.in_text(text) if in_commands else ()):
        position, offset = start, offset + len(text[position:start].encode(errors="replace"))
        if not text.startswith(MARK, start):
            yield offset, offset + len(text[start:end].encode(errors="replace"))
    yield from patterns.secrets(raw)


def any_of(secrets: Iterable[bytes]) -> Any:
    options = re2.Options()
    options.max_mem, options.longest_match, options.log_errors = 256 << 20, True, False
    options.encoding = re2.Options.Encoding.LATIN1  # bytes as they are
    return re2.compile(b"|".join(map(re2.escape, secrets)), options)


def _is_ids(value: object) -> bool:
    """Whether a field holds only ids. `sessions` holds ids in one record, and whole sessions in another."""
    return not any(isinstance(each, msgspec.Struct) for each in (value if isinstance(value, tuple | list) else [value]))


def _argv(argv: Sequence[str], change: Callable[[str], str]) -> tuple[str, ...]:
    """Redacts arguments as one command line, since only the words before a password show what it is."""
    line = shlex.join(argv)
    if (changed := change(line)) == line:
        return tuple(map(change, argv))
    words = [change(word) for word in argv]
    for at, secret in credentials.in_arguments(argv):
        before, found, after = words[at].rpartition(secret)
        words[at] = before + MARK + after if found else MARK
    return tuple(
        word if word != old or shlex.quote(old) in changed else MARK for old, word in zip(argv, words, strict=True)
    )
