"""Turns a file of settings into lines of `KEY = VALUE`, with its credentials masked. Comments are left out.

A sealed secret cannot be taken back without an erasure, so this masks more than `redaction` does for text.
"""

import json
import re
import tomllib
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import accumulate
from typing import Any

import msgspec

from sentinel.model.text import file_text, plain_json, shorten
from sentinel.redaction.redactor import MARK, Redactor

CUT = "(the rest is past the limit, and is not sealed)"
_MAX_LINE, _MAX_BYTES = 16 << 10, 400 << 10  # a version holds the old lines and the new
_SECRET_NAME = re.compile(
    r"token|secret|passw|passphrase|credential|cookie|bearer|(auth(orization)?|keys?|pwd?|(\b|_)(pat|pass|pin))$", re.I
)
_NAMES_A_SECRET = re.compile(r"env_?(var|key)|helper$|command$|(file|path)$", re.I)  # such a key names a secret
_OF_VARIABLES = re.compile(r"env|environment|set|(http_|request_?)?headers|query_params", re.I)
_PLAIN = re.compile(r"true|false|yes|no|on|off|none|\d{0,5}|\$\{\w+\}|(?-i:\$[A-Z_][A-Z\d_]*)", re.I)
_TELLING_VARIABLE = re.compile(r"(url|endpoint|proxy|path|dir|home|_env|shell|preload|options|model|exporter)$", re.I)
_NAMES_A_PLACE = re.compile(r"(url|endpoint|proxy|path|file|dir|home)$", re.I)
_PLACE = re.compile(r"[~.$%].*|[A-Za-z]:.*|.*/.*|.*:\d+|[\w.-]+\.[a-z]{1,10}|localhost", re.DOTALL)
_FILE_IN_A_FOLDER = re.compile(r"([~.]|\$\S+|/[^/]+)/.+|[A-Za-z]:\\.+", re.DOTALL)
_URL = re.compile(r"""(\w://)([^\s/"']*@)?([^\s?#"']*)([?#][^\s"']*)?""")
_LOGIN = re.compile(r"(?<![\w.:/-])([\w.-]{1,100}:)[^\s/@]{1,200}(?=@[\w.-]+[:(])")  # as in `user:password@host:80`
_ECHOED = re.compile(r"\A((?:echo|printf) ).*", re.DOTALL)
_LAST_COMMA = re.compile(rb'("(?:[^"\\]|\\.)*"?)|,(?=\s*[]}])', re.DOTALL)  # which JSONC allows. Strings stay
_WORD = re.compile(r"[\w+=-]{20,}")
_ASSIGNMENT = re.compile(r"^\s*(?:export\s+)?(\w{1,200})\s*=[ \t]*(.{0,4096})", re.MULTILINE)
_IN_SCRIPT = re.compile(  # a name that is given a literal word, or a quoted text with no variable in it
    r"""(?P<start>\b(?P<name>\w{1,200})(["']?\]? ?[=:] ?|:-|["'], (?=["']))(?P<quote>["'`])?)"""
    r"""(?P<value>(?(quote)[^"'$`]{1,500}(?=["'`])|[^\s"'$`;(){}\[\]=]{1,500}(?=[\s;}]|$)))"""
)
_LITERAL = re.compile(  # after a secret's name: a text with a prefix, in triple quotes or brackets, or as a fallback
    r"""(?P<start>(?:[=:]\s{0,9}(?:\(\s{0,99})?|(?:\|\||\?\?|\bor) )[bBrRuU]{0,2}(?P<quote>["']{3}|["']))"""
    r"""(?P<value>[^"'\n]{1,500})(?=(?P=quote))"""
)
_ASSIGNED = re.compile(r"""\b(\w{1,200})["']?\]? {0,40}[=:](?:\s{0,9}\(\s)?.*""")  # a name, and the rest of its line
_COMMENT = re.compile(r"(?:(?<!\S)(?:#(?!!)|//|/\*)|^\s*\*).*")
_LABELLED = re.compile(  # a word for a secret, and what follows up to where a command could begin
    r"(?<![a-z])((?:pass(?:w(?:or)?d|phrase|code)?|pwd?|pin|secret|token|key|login|cred(?:ential)?)s?[ \t:=])"
    r"(?:[^;|&`$]|\$(?!\())+",
    re.IGNORECASE,
)
_IN_ORDER = ("args", "command", "notify")  # lists that are a command line
_FIRST = re.compile(r"hook|mcp|permission|sandbox|approval|otel|telemetry|env", re.I)  # kept first at the limit

_Key = tuple[str, ...]


class _CommandLine(msgspec.Struct):
    argv: tuple[str, ...]


def lines_of(name: str, content: bytes, only: Collection[str], is_excluded: Callable[[str], bool]) -> set[str] | None:
    """Returns a settings file's masked lines, or None if it does not parse. `only` limits them to those keys."""
    redactor = Redactor()
    try:
        values = _flattened((), parsed(name, content))
        kept = [
            (key, value)
            for key, value in values
            if (not only or any(part in only for part in key)) and not any(map(is_excluded, _texts([*key, value])))
        ]
        masked = [(key, _masked(key, value, redactor)) for key, value in kept]
    except (ValueError, RecursionError):
        return None
    return bounded(
        f"{_spelled(key, redactor)} = {json.dumps(value, ensure_ascii=False, default=str)}" for key, value in masked
    )


def masked_script(text: str) -> list[str]:
    """Returns a script's lines, with plain values masked where a variable or an option of a setting would have them."""
    redactor = Redactor()

    def assigned(match: re.Match[str]) -> str:
        key = ("env", match["name"]) if match["name"].isupper() else (match["name"],)
        is_file = _FILE_IN_A_FOLDER.fullmatch(match["value"]) and not _SECRET_NAME.search(match["name"])
        return match[0] if is_file or _masked(key, match["value"], redactor) != MARK else match["start"] + MARK

    def statement(match: re.Match[str]) -> str:
        is_secret = _SECRET_NAME.search(match[1]) and not _NAMES_A_SECRET.search(match[1])
        return _LITERAL.sub(literal, match[0]) if is_secret else match[0]

    def literal(match: re.Match[str]) -> str:
        is_safe = match["value"].startswith(("$", "[redacted")) or _PLAIN.fullmatch(match["value"])
        return match[0] if is_safe else match["start"] + MARK

    def line_of(line: str) -> str:
        line = _COMMENT.sub(lambda comment: _LABELLED.sub(rf"\1{MARK}", comment[0]), line[:_MAX_LINE])
        words = _IN_SCRIPT.sub(assigned, line).split()
        # In a script `-p` is mostly mkdir's.
        before = ["" if word == "-p" and "mkdir" in line[:200] else word for word in ("", *words)]
        indent = line[: len(line) - len(line.lstrip())]
        return _text(indent + " ".join(map(_argument, before, words)), redactor)

    return list(map(line_of, _ASSIGNED.sub(statement, redactor.text(text)).splitlines()))


def bounded(lines: Iterable[str]) -> set[str]:
    """Returns as many of the lines as a version may hold."""
    texts = {shorten(line.encode(errors="replace").decode(), _MAX_LINE) for line in lines}
    ordered = sorted(texts, key=lambda line: (not _FIRST.search(line.partition(" = ")[0]), len(line), line))
    sizes = accumulate(len(msgspec.json.encode(line)) for line in ordered)
    return {line if size <= _MAX_BYTES else CUT for line, size in zip(ordered, sizes, strict=True)}


def parsed(name: str, content: bytes) -> Any:
    text = file_text(content, "replace")
    if name.endswith(".toml"):
        return tomllib.loads(text)
    if name.endswith(".env"):
        # The lines of a key in PEM may end in `=`, and look like names.
        pairs = _ASSIGNMENT.findall(re.sub(r'(?s)="[^"\n]*\n[^"]*"', "=several lines", text))
        return {"env": {key: value.strip().strip("\"'") for key, value in pairs}}
    if name.endswith(".rules"):
        return {"rules": [line.strip() for line in text.splitlines() if line.strip()[:1] not in ("", "#")]}
    return json.loads(_LAST_COMMA.sub(rb"\1", plain_json(text.encode()))) if text.strip() else {}


def _flattened(key: _Key, value: Any) -> Iterator[tuple[_Key, Any]]:
    """Yields each key path and value. List items have no index, so that adding one item adds only one line."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flattened((*key, name), inner)
    elif isinstance(value, list) and not (key and key[-1] in _IN_ORDER):
        yield from (((*key, "[]"), item) for item in value)
    else:
        yield key, value


def _masked(key: _Key, value: Any, redactor: Redactor) -> Any:
    if isinstance(value, dict):
        return {_text(name, redactor): _masked((*key, name), inner, redactor) for name, inner in value.items()}
    if isinstance(value, list):
        if key and key[-1] in _IN_ORDER and not any(isinstance(word, dict | list) for word in value):
            words = [str(word) for word in value]
            words = list(map(_argument, ["", *words], words))
            value = redactor.all(_CommandLine(tuple(words))).argv
        return [_masked(key, item, redactor) for item in value]
    if value is None or _PLAIN.fullmatch(str(value)):
        return value
    *_, above, name = ("", "", *(part for part in key if part != "[]"))
    is_variable = _OF_VARIABLES.fullmatch(above) or _OF_VARIABLES.fullmatch(name)
    if (is_variable and not _is_telling(name, str(value))) or _is_secret_place(name, str(value)):
        return MARK
    is_named = _SECRET_NAME.search(name) or (_SECRET_NAME.search(above) and name not in (*_IN_ORDER, "url", "type"))
    if is_named and not _NAMES_A_SECRET.search(name):
        return MARK
    if name.lower().endswith("helper"):  # a command that prints the credential
        value = _ECHOED.sub(rf"\1{MARK}", str(value))
    return _text(value, redactor) if isinstance(value, str) else value


def _is_telling(name: str, value: str) -> bool:
    """Whether a variable's value may be sealed. A variable named as a path or address must also look like one."""
    fits = not _NAMES_A_PLACE.search(name) or (_PLACE.fullmatch(value) and not _is_secret_place(name, value))
    return bool(fits and _TELLING_VARIABLE.search(name))


def _is_secret_place(name: str, value: str) -> bool:
    """Whether a value named like `TOKEN_PATH` may itself be a secret, rather than the path of a file that holds it."""
    subject = _NAMES_A_PLACE.sub("", name).rstrip("_-")
    is_secret = subject != name and (_SECRET_NAME.search(subject) or "webhook" in subject.lower())
    return bool(is_secret and not _FILE_IN_A_FOLDER.fullmatch(value))


def _argument(before: str, word: str) -> str:
    """Masks a credential among an MCP server's arguments, going by the name of the option before it."""
    name, is_pair, value = word.partition("=")
    if is_pair and before in ("-e", "--env") and not _is_telling(name, value):
        return word if _PLAIN.fullmatch(value) else f"{name}={MARK}"
    option, value = (name, value) if is_pair and word.startswith("-") else (before, word)
    if not re.fullmatch(r"--?[\w.-]+", option) or value.startswith("-") or _PLAIN.fullmatch(value):
        return word
    is_named = (_SECRET_NAME.search(option) and not _NAMES_A_SECRET.search(option)) or _is_secret_place(option, value)
    # `-p` also gives a package or ports.
    is_password = option == "-p" and not re.fullmatch(r"[\d.:]+|@[\w-]+/.*", value)
    return word.removesuffix(value) + MARK if is_named or is_password else word


def _text(text: str, redactor: Redactor) -> str:
    """Masks the secrets in a string, including a key in any part of a server's address."""
    text = redactor.text(text[: 4 * _MAX_LINE])
    text = _URL.sub(lambda url: f"{url[1]}{f'{MARK}@' if url[2] else ''}{url[3]}{f'?{MARK}' if url[4] else ''}", text)
    text = _LOGIN.sub(rf"\1{MARK}", text)
    return _WORD.sub(lambda word: MARK if _looks_random(word[0]) else word[0], text)


def _looks_random(word: str) -> bool:
    """Whether a word switches between letters and digits, or between cases, far more often than a name does."""
    turns = len(re.findall(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])|[a-z](?=[A-Z])", word))
    return turns * 5 >= len(word) or (turns >= 6 and any(map(str.isdigit, word)))


def _spelled(key: _Key, redactor: Redactor) -> str:
    parts = (part if re.fullmatch(r"[\w$-]+|\[\]", part) else json.dumps(part, ensure_ascii=False) for part in key)
    return ".".join(_text(part, redactor) for part in parts).replace(".[]", "[]")


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for inner in [*value, *value.values()] if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _texts(inner)
