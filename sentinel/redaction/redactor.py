"""Takes secrets out of text that leaves the store.

It knows them by their shape (`scanner`), by the program that they are given to (`shell.credentials`), or by what they
are called. The patterns here run on RE2, whose time is linear in text that an agent wrote. A scanner knows only whole
tokens, so the commonest are also known here by their prefix and a few characters, for text that was cut short.
"""

import re
import shlex
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import pairwise
from typing import Any, TypeVar, cast

import msgspec
import re2

from sentinel.model.text import counted
from sentinel.redaction import token_scanner
from sentinel.shell import credentials

MARK = "[redacted]"
_MIN_LEARNED, _MAX_LEARNED, _MOST_LEARNED = 8, 400, 2000
_CUT = "…".encode()
_REMEMBERED, _REMEMBERED_SIZE = 100_000, 1000
_START = r"(?:^|[^A-Za-z0-9]|\\[nrt])"
_NAME = r"(?:(?:api|access|secret|private|signing|encryption|account|master|license|auth|client|subscription)[_-]?key"
_NAME += r"|secret|token|passw(?:or)?d|passphrase|credentials?|[_.-](?:pass|pwd|auth|pat)|sshpass|; *pwd|,pass)"
# In a variable's name, such as API_TOKEN_PROD, it may be followed by more.
_VARIABLE = r"(?:[A-Z0-9]_KEY|\bPASS|(?:SECRET|TOKEN|PASSWORD|API_?KEY)_[A-Z0-9_]+)"
_ABOUT = re2.compile(rb".*_(?:FILE|PATH|DIR|URL|URI|NAME|TYPE|ENDPOINT|ENV|LIMIT|TTL)=\W*")
_COLOUR = r"(?:(?:\x1b|\\+u001[bB])\[[0-9;]*m)*"
# Quotes may be escaped, for JSON or by a shell that was handed the command in quotes of its own.
_VALUE = rf"""{_COLOUR}(?:"((?:[^"\n\\]|\\.){{3,}})"|\\*"([^"\n\\]{{3,}})|(?:\$|\\+|'"'"|'\\')?'([^'\n]{{3,}})"""
_VALUE += r"""|`([^\s`]{8,})`|([^\s"'\\;&|<>(){}\[\],`]{3,}))"""
_QUOTED = r"""(?:\\*"([^\s"'\\][^"\n\\]{2,})|[EN]?['"\\]*'([^\s'"\\][^'\n]{2,}))"""  # however deeply a shell nests it
_OPTION = r"(?:[a-z-]*(?:password|passwd|passphrase|token|secret|(?:api|auth|access|account|secret)-?key)"
_OPTION += r"|(?:[a-z-]+-)?(?:pass|pwd)|(?:src|dest)?(?:store|key)pass)"
_KEY = r"[A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
_LINE_END = r"(?:\s|\\+[nr])"

# Each group of a pattern is a secret.
_PATTERNS = (
    rf"-----BEGIN {_KEY}((?:{_LINE_END}*(?:[A-Za-z-]+: [\w ,.-]+|[\w+/=]{{2,}}))+)",
    r"(sk-(?:ant|proj|svcacct|admin|or-v1)-[\w-]{6,})",
    rf"{_START}(sk-[A-Za-z0-9]{{20,}}|(?:hf|gsk|npm|r8)_[A-Za-z0-9]{{20,}}|xai-[A-Za-z0-9]{{20,}})",
    r"(gh[pousr]_[A-Za-z0-9]{8,}|github_pat_\w{8,}|gl(?:pat|ptt|rt|dt)-[\w.-]{8,})",
    rf"{_START}((?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{{12,}}|AIza[\w-]{{20,}}|SG\.[\w-]{{16,}}\.[\w-]{{16,}})",
    r"(ya29\.[\w-]{20,}|GOCSPX-[\w-]{10,}|xox[abeprs]-[\w-]{10,}|xapp-\d-[\w-]{10,}|pypi-AgE[\w-]{16,})",
    r"([sr]k_(?:live|test)_[A-Za-z0-9]{8,}|whsec_\w{16,}|do[opr]_v1_[0-9a-f]{16,}|dckr_pat_[\w-]{12,})",
    r"(hv[sb]\.[\w-]{20,}|AGE-SECRET-KEY-1[A-Z0-9]{12,}|shp(?:at|ss|ca)_[0-9a-f]{16,})",
    r"(tskey-[\w-]{16,}|pscale_(?:tkn|pw|oauth)_[\w.-]{16,})",  # the scanner misses these when they stand alone
    r"(eyJ[\w-]{8,}\.eyJ[\w-]{8,}(?:\.[\w-]*)?)",
    r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]{12,})",
    r"""://[^\s/:@"']*:(?:([^\s/"']{3,})@|([^\s/"'@\d][^\s"'@]{2,})@|([^\s/"'@]{3,})…)""",
    r"""(?i)authorization\\*["']?\s*[:=]\s*\\*["']?(?:[a-z]+ +)?([\w.~+/=-]{8,})""",
    r"(?i)\bbearer +([\w.~+/=-]{16,})",
    r"""(?i)\b(?:set-)?cookie: *([^\n"'=]+=[^\n"']{8,})""",
    rf"""(?i){_NAME}(?:[_-](?:data|base))?{_COLOUR}\\*["'`]?[ \t]*(?::=|=>|[:=])[ \t]*{_VALUE}""",
    rf"{_VARIABLE}={_VALUE}",
    # A line of an environment file has no shell to end its value at a sign.
    r"""(?m)^(?:[ \t\d→]*)[A-Z0-9_]*(?:SECRET|TOKEN|PASSW(?:OR)?D|_PASS|_KEY)=([^\s"'`\\]{3,})\r?$""",
    rf"""(?i)name\\*["']?: *\\*["']?[\w.-]*{_NAME}\\*["']?,?\s*\\*["']?value\\*["']?: *{_VALUE}""",
    rf"(?i){_NAME}>([^<\s]{{3,}})</",
    r"\blogin\s+\S+\s+password\s+(\S{3,})",
    rf"(?i)(?:\s--?{_OPTION}|aws_secret_access_key|\brequirepass|\bmasterauth) +{_VALUE}",
    rf"\s--?(?:pass|pwd|(?:store|key)pass)={_VALUE}",
    rf"""\s-pass(?:in|out|word)? +["']?pass:{_VALUE}""",
    # SQL, and MongoDB's createUser.
    rf"""(?i)\b(?:password(?: for \S+)?[ (=]+|identified(?: with \w+)? by +|pwd: *){_QUOTED}""",
    r"/bot\d{5,}:([\w-]{3,})",
    r"https?://([A-Za-z0-9_-]{20,})@",
    r"[?&](?:sig|code|auth|X-Amz-Signature|key)=([\w%+/=-]{16,})",
)
_EACH = [re2.compile(pattern.encode()) for pattern in _PATTERNS]
_ANY = re2.compile("|".join(f"(?:{pattern})" for pattern in _PATTERNS).encode())
# What stands where a secret would, and is none.
_STAND_IN = re2.compile(
    rb"\$(?:[({].*|[A-Z0-9_]+(?:\W.*)?|[a-z_]+(?:\W.*)?)|%(?:\w+%|\W.*|[a-z]\W.*)|<.*>|=.*|--?[a-z][a-z-]*"
    rb"|(?i:\[redacted\].*|true|false|null|none|nil|str|string|[*.x]+|\d{1,5}|os\.\w+.*)"
)
# A tool may put a number, a file's name, a quote or a diff's sign around each line of a key, or print only its end.
_KEY_EDGE = re2.compile(f"-----(BEGIN|END) {_KEY}".encode())
_KEY_LINE = re2.compile("[A-Za-z0-9+/]{24,}={0,2}|[A-Za-z0-9+/]{2,}(?:={1,2}|…)".encode())
_LONGEST_KEY = 16_000
# Text may call any part of a time a secret, and Sentinel's own times must stay readable.
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]{8,15}Z")
_Value = TypeVar("_Value")


def redact(text: str) -> str:
    return Redactor().text(text)


class Redactor:
    """`count` is how many secrets it has taken out. Fields with the `kept` names stay as they are."""

    def __init__(self, kept: Collection[str] = ()) -> None:
        self.count = 0
        self._kept = kept
        self._learned: set[bytes] = set()
        self._sorted: list[bytes] = []
        self._known: Any = None
        self._read: dict[str, list[tuple[int, int]]] = {}  # a record repeats most of its texts

    def learn(self, value: object) -> None:
        """A secret that is named in one place is then also taken out where it stands alone."""
        before = len(self._learned)
        self._mapped(value, self._learn)
        if len(self._learned) > before:
            self._sorted = sorted(self._learned)
            longest_first = sorted(self._learned, key=len, reverse=True)
            self._known = re2.compile(b"|".join(map(re2.escape, longest_first)))

    def text(self, text: str) -> str:
        raw = text.encode(errors="replace")
        spans = list(self._spans(text, raw))
        if self._known:
            spans += [match.span() for match in self._known.finditer(raw)]
            spans += self._cut_short(raw)
        if not spans:
            return text
        parts, position = [], 0
        for start, end in sorted(spans):
            if start >= position:
                parts += [raw[position:start], MARK.encode()]
                self.count += 1
            position = max(position, end)
        return b"".join([*parts, raw[position:]]).decode(errors="replace")

    def all(self, value: _Value) -> _Value:
        """The same structs, tuples, lists and dicts, with every text in them redacted."""
        return cast(_Value, self._mapped(value, self.text))

    def _mapped(self, value: Any, change: Callable[[str], str]) -> Any:
        if type(value) is str:
            return value if _TIME.fullmatch(value) else change(value)
        if isinstance(value, msgspec.Struct):
            fields = msgspec.structs.asdict(value)
            for name in fields.keys() - self._kept:
                fields[name] = _argv(fields[name], change) if name == "argv" else self._mapped(fields[name], change)
            return type(value)(**fields)
        if isinstance(value, tuple | list):
            return type(value)(self._mapped(each, change) for each in value)
        if isinstance(value, dict):
            return {self._mapped(key, change): self._mapped(each, change) for key, each in value.items()}
        return value

    def _spans(self, text: str, raw: bytes) -> list[tuple[int, int]]:
        if (found := self._read.get(text)) is None:
            if len(text) > _REMEMBERED_SIZE:
                return list(_spans(text, raw))
            if len(self._read) >= _REMEMBERED:
                self._read.clear()
            found = self._read[text] = list(_spans(text, raw))
        return found

    def _cut_short(self, raw: bytes) -> Iterable[tuple[int, int]]:
        """The beginning of a learned secret, where the text was cut in the middle of it."""
        end = raw.find(_CUT)
        while end >= 0:
            for start in range(max(end - _MAX_LEARNED, 0), end - _MIN_LEARNED + 1):
                place = bisect_left(self._sorted, piece := raw[start:end])
                if place < len(self._sorted) and self._sorted[place].startswith(piece):
                    yield start, end
                    break
            end = raw.find(_CUT, end + 1)

    def _learn(self, text: str) -> str:
        raw = text.encode(errors="replace")
        for start, end in self._spans(text, raw):
            secret = raw[start:end]
            # A plain word or a path would be taken out of every sentence that has it.
            random = any(byte in b"0123456789" for byte in secret) and not secret.startswith((b"/", b"~", b"."))
            if random and _MIN_LEARNED <= len(secret) <= _MAX_LEARNED and len(self._learned) < _MOST_LEARNED:
                self._learned.add(secret)
        return text


def remark(redactor: Redactor | None) -> str:
    if not redactor:
        return "Nothing is redacted: this holds any secret that the sessions held."
    found = f"in {counted(redactor.count, 'place')}" if redactor.count else "and none was found"
    return f"Secrets are redacted, {found}. They are known by their shape, name or place, so some may remain."


def _spans(text: str, raw: bytes) -> Iterable[tuple[int, int]]:
    if len(raw) < _MIN_LEARNED:
        return
    if b"PRIVATE KEY" in raw:
        yield from _key_lines(raw)
    yield from (span for span in token_scanner.tokens(raw) if not _STAND_IN.fullmatch(raw[slice(*span)]))
    position = offset = 0  # the same place, in characters and in bytes
    for start, end in sorted(credentials.in_text(text)):
        position, offset = start, offset + len(text[position:start].encode(errors="replace"))
        if not text.startswith(MARK, start):
            yield offset, offset + len(text[start:end].encode(errors="replace"))
    if not _ANY.search(raw):
        return
    for pattern in _EACH:
        for match in pattern.finditer(raw):
            for group, secret in enumerate(match.groups(), 1):
                if secret and not (
                    _STAND_IN.fullmatch(secret) or _ABOUT.fullmatch(raw[match.start() : match.start(group)])
                ):
                    yield match.span(group)


def _key_lines(raw: bytes) -> Iterable[tuple[int, int]]:
    """What looks like base64 after a key's first line, or before its last."""
    for before, after in pairwise([None, *_KEY_EDGE.finditer(raw), None]):
        start, end = before.end() if before else 0, after.start() if after else len(raw)
        if before and before[1] == b"BEGIN":
            end = min(end, start + _LONGEST_KEY)
        elif after and after[1] == b"END":
            start = max(start, end - _LONGEST_KEY)
        else:
            continue
        yield from (line.span() for line in _KEY_LINE.finditer(raw, start, end))


def _argv(argv: Sequence[str], change: Callable[[str], str]) -> tuple[str, ...]:
    """Only the arguments before it show that `hunter2` is a password, so they are read as one command line."""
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
