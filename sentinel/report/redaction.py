"""Takes secrets out of text that leaves the store. It knows them by their shape, or by what they are called.

The patterns run on RE2, whose time is linear in text that an agent wrote. A token may have been cut short before it
gets here, so each pattern asks for only a few characters after its prefix.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any, TypeVar, cast

import msgspec
import re2

from sentinel.model.text import counted

MARK = "[redacted]"
_MIN_LEARNED, _MAX_LEARNED, _MOST_LEARNED = 8, 400, 2000
_CUT = "…".encode()
_REMEMBERED, _REMEMBERED_SIZE = 100_000, 1000
_START = r"(?:^|[^A-Za-z0-9]|\\[nrt])"
_NAME = r"(?:(?:api|access|secret|private|signing|encryption|account|master|license|auth|client)[_-]?key|secret|token"
_NAME += r"|passw(?:or)?d|passphrase|credentials?|[_.-](?:pass|pwd|auth|pat))"
# In a variable's name, such as API_TOKEN_PROD, it may be followed by more.
_VARIABLE = r"(?:[A-Z0-9]_KEY|\bPASS|(?:SECRET|TOKEN|PASSWORD|API_?KEY)_[A-Z0-9_]+)"
_ABOUT = re2.compile(rb".*_(?:FILE|PATH|DIR|URL|URI|NAME|TYPE|ENDPOINT|ENV|LIMIT|TTL)=\W*")
_COLOUR = r"(?:(?:\x1b|\\+u001[bB])\[[0-9;]*m)*"
# Quotes may be escaped, for JSON or by a shell that was handed the command in quotes of its own.
_VALUE = rf"""{_COLOUR}(?:"((?:[^"\n\\]|\\.){{3,}})"|\\*"([^"\n\\]{{3,}})|(?:\$|\\+|'"'"|'\\')?'([^'\n]{{3,}})"""
_VALUE += r"""|`([^\s`]{8,})`|([^\s"'\\;&|<>(){}\[\],`]{3,}))"""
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
    rf"(?i)(?:\s--?[a-z-]*(?:password|passwd|passphrase|token|secret|api-?key)|aws_secret_access_key) +{_VALUE}",
    r"""\bcurl\b[^\n|;]*?\s(?:-u *|--user[ =])["']?[^\s:"']+:([^\s"']{3,})""",
    rf"\b(?:sshpass +-p *|(?:mysql|mysqldump|mariadb)\b[^\n|;]*?\s-p|docker login\b[^\n|;]*?\s-p +){_VALUE}",
    r"[?&](?:sig|X-Amz-Signature|key)=([\w%+/=-]{16,})",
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
    """`count` is how many secrets it has taken out."""

    def __init__(self) -> None:
        self.count = 0
        self._learned: set[bytes] = set()
        self._sorted: list[bytes] = []
        self._known: Any = None
        self._read: dict[str, list[tuple[int, int]]] = {}  # a record repeats most of its texts

    def learn(self, value: object) -> None:
        """A secret that is named in one place is then also taken out where it stands alone."""
        before = len(self._learned)
        _mapped(value, self._learn)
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
        return cast(_Value, _mapped(value, self.text))

    def _spans(self, text: str, raw: bytes) -> list[tuple[int, int]]:
        if (found := self._read.get(text)) is None:
            if len(text) > _REMEMBERED_SIZE:
                return list(_spans(raw))
            if len(self._read) >= _REMEMBERED:
                self._read.clear()
            found = self._read[text] = list(_spans(raw))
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
    return f"Secrets are redacted, {found}. They are known by their shape or their name, so some may remain."


def _spans(raw: bytes) -> Iterable[tuple[int, int]]:
    if b"PRIVATE KEY" in raw:
        yield from _key_lines(raw)
    if len(raw) < _MIN_LEARNED or not _ANY.search(raw):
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


def _mapped(value: Any, change: Callable[[str], str]) -> Any:
    if type(value) is str:
        return value if _TIME.fullmatch(value) else change(value)
    if isinstance(value, msgspec.Struct):
        fields = {name: _mapped(getattr(value, name), change) for name in value.__struct_fields__}
        if "argv" in fields:
            # Only the argument before it shows that `hunter2` is a password.
            line = change(" ".join(fields["argv"]))
            fields["argv"] = tuple(word if word in line else MARK for word in fields["argv"])
        return type(value)(**fields)
    if isinstance(value, tuple | list):
        return type(value)(_mapped(each, change) for each in value)
    if isinstance(value, dict):
        return {_mapped(key, change): _mapped(each, change) for key, each in value.items()}
    return value
