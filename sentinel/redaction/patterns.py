"""Finds secrets by what they are called, and private keys.

The patterns run on RE2, whose time is linear in text that an agent wrote. The scanner knows only whole tokens, so the
commonest are also known here by their prefix and a few characters, for text that was cut short.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise
from typing import Any

import re2

_START = r"(?:^|[^A-Za-z0-9]|\\[nrt]|%[0-9A-F]{2}|\[[0-9;]*m)"
_NAME = r"(?:(?:api|access|secret|private|signing|encryption|account|master|license|auth|client|subscription)[_-]?key"
_NAME += r"|secret|token|passw(?:or)?d|passphrase|credentials?|[_.-](?:pass|pwd|auth|pat)|sshpass|; *pwd|,pass"
_NAME += r"|\bpsk|presharedkey|(?-i:[a-z]Pass))"
# In a variable's name, such as API_TOKEN_PROD, the secret word may be followed by more.
_VARIABLE = r"(?:[A-Z0-9]_KEY|\bPASS|(?:SECRET|TOKEN|PASSWORD|API_?KEY)_[A-Z0-9_]+)"
_ABOUT = re2.compile(rb".*_(?:FILE|PATH|DIR|URL|URI|NAME|TYPE|ENDPOINT|ENV|LIMIT|TTL)=\W*")
_COLOUR = r"(?:(?:\x1b|\\+u001[bB])\[[0-9;]*m)*"
# Quotes may be escaped, for JSON or by a shell that was handed the command in quotes of its own.
_VALUE = rf"""{_COLOUR}(?:"((?:[^"\n\\]|\\.){{3,}})"|\\*"([^"\n\\]{{3,}})|(?:\$|\\+|'"'"|'\\')?'([^'\n]{{3,}})"""
_VALUE += r"""|`([^\s`]{8,})`|([^\s"'\\;&|<>(){}\[\],`]{3,}))"""
_QUOTED = r"""(?:\\*"([^\s"'\\][^"\n\\]{2,})|[EN]?['"\\]*'([^\s'"\\][^'\n]{2,}))"""  # however deeply a shell nests it
_WORD = r"""["'`]?([^\s"'`\\|]*[^\s"'`\\|.,;)*])"""  # without the sign that ends its sentence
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
    rf"{_START}(tvly-[\w-]{{24,}}|nfp_[A-Za-z0-9]{{30,}}|re_[A-Za-z0-9]{{8}}_[A-Za-z0-9]{{24}})",  # and lacks these
    r"(eyJ[\w-]{8,}\.eyJ[\w-]{8,}(?:\.[\w-]*)?)",
    r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]{12,})",
    r"""://[^\s/:@"']*:(?:([^\s/"']{3,})@|([^\s/"'@\d][^\s"'@]{2,})@|([^\s/"'@]{3,})…)""",
    r"""(?i)authorization\\*["']?\s*[:=]\s*\\*["']?(?:[a-z]+ +)?([\w.~+/=-]{8,})""",
    r"(?i)\bbearer +([\w.~+/=-]{16,})",
    r"""(?i)\b(?:set-)?cookie: *([^\n"'=]+=[^\n"']{8,})""",
    rf"""(?i){_NAME}(?:[_-](?:data|base))?{_COLOUR}\\*["'`]?[ \t]*(?::=|=>|[:=])[ \t]*{_VALUE}""",
    rf"{_VARIABLE}={_VALUE}",
    # In code: a subscript, a declaration with a type, a login's second argument, an answer that `expect` gives.
    rf"""(?i){_NAME}(?:\\*["']\]|: *(?:&?str|string)) *= *{_QUOTED}""",
    rf"""(?:[aA]uth|\.login|\.authenticate) *=? *\(\\*["'][^"'\n]*["'], *{_QUOTED}""",
    rf"""(?i)expect +[^\n;]*(?:assword|assphrase)[^\n;]*[;\n]\s*send +(?:-- +)?{_QUOTED}""",
    rf"\bsecrets? set +\w+={_VALUE}",
    r"jdbc:oracle:\w+:\w+/([^\s@]{3,})@",
    # A line of an environment file has no shell to end its value at a sign.
    r"""(?m)^(?:[ \t\d→]*)[A-Z0-9_]*(?:SECRET|TOKEN|PASSW(?:OR)?D|_PASS|_KEY)=([^\s"'`\\]{3,})\r?$""",
    rf"""(?i)(?:name|key)\\*["']?[:=] *\\*["']?[\w.-]*{_NAME}\\*["']?,?\s*\\*["']?value\\*["']?[:=] *{_VALUE}""",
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
# These stand before honest words too, so the value must also look like a password.
_HINTS = (
    rf"""(?:\b|_)(?:pass|pwd?|PW|(?i:salt))\\*["']?[ \t]*[:=][ \t]*{_VALUE}""",
    rf"""(?i){_NAME}\\*["'], *{_QUOTED}""",
    rf"""(?i)(?:{_NAME}|api key) +`([^\s`]+)`""",
    rf"""(?:_TOKEN|_SECRET|_KEY|_PASS|(?i:passw(?:or)?d|passphrase))[*:| \t]+{_WORD}""",
    rf"""(?i)(?:password|passphrase|token|secret|api key) (?:[\w ]{{0,12}}(?:set|changed) to|is|was):? +{_WORD}""",
    rf"""(?i)password (?:is|for|of) [^\n:]{{1,40}}: +{_WORD}""",
    r"""(?i)(?:password|passwd|token|secret|api_?key)%3D([\w.~-]+)""",
    r"""(?m)^[\w.*-]+:(?:\d{4,5}|\*):[\w*-]+:[\w*-]+:(\S+)$""",  # .pgpass
)
_ANY = re2.compile("|".join(f"(?:{pattern})" for pattern in (*_PATTERNS, *_HINTS)).encode())
_MIXED = re2.compile(rb"[A-Za-z].*\d|\d.*[A-Za-z]")
# Placeholders and code that stand where a secret would.
_STAND_IN = re2.compile(
    rb"\$(?:[({].*|[A-Z0-9_]+(?:\W.*)?|[a-z_]+(?:\W.*)?)|%(?:\w+%|\W.*|[a-z]\W.*)|<.*>|=.*|--?[a-z][a-z-]*"
    rb"|(?i:\[redacted\].*|true|false|null|none|nil|str|string|[*.x]+|\d{1,5}|os\.\w+.*)"
    rb"|[;,)] .*|await|new|Optional|(?:self|this|config|settings|args|process)\.[A-Za-z_.]+"
    rb"|[a-z]+_(?:token|password|secret|key)"
)
# A tool may put a number, a file's name, a quote or a diff's sign around each line of a key, or print only its end.
_KEY_EDGE = re2.compile(f"-----(BEGIN|END) {_KEY}".encode())
_KEY_LINE = re2.compile("[A-Za-z0-9+/]{24,}={0,2}|[A-Za-z0-9+/]{2,}(?:={1,2}|…)".encode())
_LONGEST_KEY = 16_000


def secrets(raw: bytes) -> Iterator[tuple[int, int]]:
    if b"PRIVATE KEY" in raw:
        yield from _key_lines(raw)
    for pattern, is_hint in _each() if _ANY.search(raw) else ():
        for match in pattern.finditer(raw):
            for group, secret in enumerate(match.groups(), 1):
                if not secret or is_stand_in(secret) or _ABOUT.fullmatch(raw[match.start() : match.start(group)]):
                    continue
                if not is_hint or _is_password(secret):
                    yield match.span(group)


def is_stand_in(value: bytes) -> bool:
    return bool(_STAND_IN.fullmatch(value))


def _is_password(value: bytes) -> bool:
    return len(value) >= 6 and bool(_MIXED.search(value)) and not value.startswith((b"/", b"~", b"."))


@cache
def _each() -> list[tuple[Any, bool]]:
    """Compiles the patterns at first use, since most runs of `status` need none of them."""
    return [(re2.compile(pattern.encode()), pattern in _HINTS) for pattern in (*_PATTERNS, *_HINTS)]


def _key_lines(raw: bytes) -> Iterable[tuple[int, int]]:
    """Yields the spans that look like base64 after a private key's BEGIN line, or before its END line."""
    for before, after in pairwise([None, *_KEY_EDGE.finditer(raw), None]):
        start, end = before.end() if before else 0, after.start() if after else len(raw)
        if before and before[1] == b"BEGIN":
            end = min(end, start + _LONGEST_KEY)
        elif after and after[1] == b"END":
            start = max(start, end - _LONGEST_KEY)
        else:
            continue
        yield from (line.span() for line in _KEY_LINE.finditer(raw, start, end))
