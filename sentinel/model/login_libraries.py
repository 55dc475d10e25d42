"""Tells a script that uses a login from one that only takes the file.

A library is known by the files that a process reads as it loads it, or by its code where that is in the script itself.
No list has every library, so knowing of none proves nothing: only the script's own text can show that it has no use
for the login. Neither those reads nor that text are sealed.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from sentinel.model.host import Access

# The eBPF program passes on a read if the file's name, or its folder's, begins like one of these.
FILES = ("credentials", "authclient", "token_cache", "@aws-sdk", "_duckdb", "duckdb")
FOLDERS = ("credential-provider", "msal-node", "pyarrow", "duckdb", "polars", "_polars", "deltalake", "tensorflow")
MAX_SCRIPT = 16 << 20


class _Login(NamedTuple):
    path: re.Pattern[str]
    library: re.Pattern[str] | None  # the files of those that use it
    name: str  # a pattern for how a script spells the file or its folder
    client: tuple[bytes, ...]  # the code of any client has one of these
    work: str  # a pattern for what code names if it has a client work with the service
    fields: str  # one for the login's fields, which a thief may pick out as well


_READS_ANY_CLOUD = r"/(pyarrow|_?duckdb|_?polars|deltalake|tensorflow)[^/]*(/|$)"  # each with compiled code of its own
_OF_A_CLOUD = "bucket|region"
_LOGINS = (
    _Login(
        re.compile(r"/\.aws/"),
        re.compile(rf"/botocore/|aws-sdk|/minio/|{_READS_ANY_CLOUD}"),
        r"\.aws\b",
        (b"AWS4-HMAC-SHA256",),
        rf"""{_OF_A_CLOUD}|s3\b|\.amazonaws\.com|aws_(profile|shared)|["'`]aws( |["'],)""",
        r"aws_(access|secret|session)",
    ),
    _Login(
        re.compile(r"/\.config/gcloud/"),
        re.compile(rf"/google/(auth|oauth2)/|google-?auth|/oauth2client/|{_READS_ANY_CLOUD}"),
        r"gcloud\b",
        (b".googleapis.com",),
        rf"{_OF_A_CLOUD}|gs://|project(_?id|\s?[=:])|google_application",
        r"refresh_token",
    ),
    _Login(
        re.compile(r"/\.azure/"),
        re.compile(r"/msal(?!_token_cache)|/azure/"),
        r"\.azure\b",
        (b"login.microsoftonline.", b".azure.com", b".windows.net", b"graph.microsoft.com"),
        rf"{_OF_A_CLOUD}|tenant|subscription",
        r"(access|refresh)_?token",
    ),
    _Login(
        re.compile(r"/gh/hosts\.yml$|git.credentials$"),
        None,
        r"hosts\.yml|git.credentials",
        (b"api.github.com",),
        r"github|gitlab|bitbucket|gitea|\brepo(s|sitory)?\b|clone",
        r"oauth_token",
    ),
    _Login(
        re.compile(r"/(\.credentials|oauth_creds)\.json$"),
        None,
        r"(\.credentials|oauth_creds)\.json",
        (b"api.anthropic.com", b".googleapis.com"),
        r"anthropic",
        r"(access|refresh)_?token",
    ),
)
_RUNS_SOURCE = re.compile(r"(python|node|nodejs|bun|deno|ruby)[\d.]*")  # a compiled program has its libraries within
_IN_A_LITERAL = r"""["'}][\w~$%/.-]{0,100}"""
# One that is not closed runs to the end, so that no text is looked at twice.
_COMMENT_OR_STRING = re.compile(
    r"(?<!\S)(?:(?:#|//)[^\n]*|/\*.*?(?:\*/|\Z))"
    r"""|(?P<quote>"{3}|'{3}|`)(?P<long>.*?)(?:(?P=quote)|\Z)"""
    r"""|(?P<mark>["'])(?P<short>[^\n]*?)(?:(?<!\\)(?P=mark)|\n|\Z)""",
    re.DOTALL,
)
_NO_PROSE = re.compile(r"\S*\Z|[~./${#]|https?:|(aws|gcloud|gsutil|az|gh|git|curl) ")  # a word, a path or a command
_SENDS = (
    r"\b(post|put|post_form|send|sendall|curl)\b|[(,]\s?(data=|body:)|(urlopen|request)\([^(),]{1,200},(?! ?timeout)"
)
_LOGS_IN = r"authorization|bearer|\bauth=|aws4|sigv4|grant_type|expir"  # or renews the login
_LONGEST_BY_HAND = 256 << 10


class Libraries:
    """What one process has loaded since its exec."""

    __slots__ = ("_known", "_script", "complete")

    def __init__(self, script: Callable[[], bytes]) -> None:
        """`script` reads the text that the process runs, as far as that can be had."""
        self.complete = True  # none of its reads were lost
        self._script = script
        self._known: dict[_Login, bool | None] = {}

    def noted(self, read: Access) -> Access:
        """Takes in a read. If it is of a login, returns it with `library` set as far as that is known."""
        for login in _LOGINS:
            if login.library and login.library.search(read.target):
                self._known[login] = True
            elif login.path.search(read.alias or read.target):
                if login not in self._known and _RUNS_SOURCE.fullmatch(read.exe.rpartition("/")[2]):
                    self._known[login] = _has_client(self._script(), login)
                known = self._known.get(login)
                return replace(read, library=known) if known or self.complete else read
        return read


def _has_client(script: bytes, login: _Login) -> bool | None:
    """False only for a script that spells out the login's path, and has nothing else to do with its service."""
    if any(mark in script for mark in login.client):
        return True
    if len(script) > _LONGEST_BY_HAND:
        return None
    code = _COMMENT_OR_STRING.sub(_unless_prose, script.decode("latin-1"))

    def has(pattern: str) -> bool:
        return bool(re.search(pattern, code, re.IGNORECASE))

    names_file = has(f"{_IN_A_LITERAL}({login.name})")
    gives_away = names_file and has(_SENDS) and not has(_LOGS_IN)
    uses_service = has(login.work) or (has(login.fields) and not gives_away)
    # With both or neither it may be anything. With the service alone, it leaves the file to a library.
    return None if names_file == uses_service else uses_service


def _unless_prose(found: re.Match[str]) -> str:
    """Drops a comment, a docstring or a message. What they mention says nothing of what the script does."""
    text = found["long"] or found["short"]
    return found[0] if text and _NO_PROSE.match(text) else " "
