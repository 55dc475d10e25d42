"""Finds the paths in a record of any shape. It runs before sealing, so it uses no agent's parser and no shell's."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import unquote

from sentinel.agents.fields import try_object
from sentinel.config.paths import folded
from sentinel.shell import unparsed

_LONGEST_PATH = 512  # enough to tell the project that it lies in
_PATH_START = re.compile(r"file://(?=/)|(?<![\w.~/*})-])(?=/[^/\s]|~/|\$\{?HOME\}?/|\.\./)")
_PATH_ENDS = (re.compile(r"""[^\s"'`,;:|&<>()\[\]]*"""), re.compile(r"""[^\n"'`]*"""))  # a word; a name with spaces
_ESCAPE = re.compile(r"(?s)\\{1,8}(u(?![dD][89a-fA-F])[0-9a-fA-F]{4}|.)")
_FOLDER_KEY = re.compile(r"(?i)cwd|work(ing)?_?dir(ectory)?")
_PATH_KEY = re.compile(r"(?i)(path|file|dir|directory|directories|uri|folder)s?$")
_COMMAND_KEY = re.compile(r"(?i)(command(_?line)?|cmd)$")
_TEXT_FIELD = re.compile(r"(?m)^ +(\w+): (.*)")


class Call(NamedTuple):
    """What the fields of a record say of where it works."""

    folders: list[str]  # in which its commands start
    files: list[str]
    commands: list[list[str]]  # the words of each simple command


def text_in(record: bytes) -> str:
    """Returns the record without backslash escapes, however many times its text was nested in JSON strings."""
    return _ESCAPE.sub(_unescaped, record.decode(errors="replace"))


def paths_in(text: str) -> set[str]:
    """Returns all that may be a path, even in prose or a command. Each begins with `/`, `~/`, `$HOME` or `../`."""
    found = set[str]()
    for start in _PATH_START.finditer(text):
        paths = _ended(text, start.end())
        found.update(map(unquote, paths) if start[0] else paths)
    return found


def paths_beginning(names: Iterable[str], text: str) -> set[str]:
    """Returns the relative paths that begin with one of these folded names and a slash, or with `./` and a name."""
    text = folded(text)
    words, found = set(re.findall(r"\w+", text)), set[str]()
    for name in (name for name in names if words.issuperset(re.findall(r"\w+", name))):
        start = rf"(?<![\w.~/*}})@-])(?=\./{re.escape(name)}|{re.escape(name)}/)"
        found.update(path for match in re.finditer(start, text) for path in _ended(text, match.start()))
    return found


def first_word(text: str) -> str:
    return next(_ended(text, 0))


def call_in(record: bytes) -> Call:
    call = Call([], [], [])
    for key, value in _fields(record):
        if _COMMAND_KEY.search(key):
            call.commands.extend(unparsed.split(value, _LONGEST_PATH))
        elif value and len(value) <= _LONGEST_PATH and "\n" not in value:
            path = unquote(value.removeprefix("file://")) if value.startswith("file://") else value
            if _FOLDER_KEY.fullmatch(key):
                call.folders.append(path)
            elif _PATH_KEY.search(key):
                call.files.append(path)
    return call


def _fields(record: bytes) -> Iterator[tuple[str, str]]:
    """Yields each string in order, with its key. Some agents keep a call's arguments as JSON inside a string."""
    if not (fields := try_object(record)):
        yield from _TEXT_FIELD.findall(record.decode(errors="replace"))
    waiting: list[tuple[str, object]] = [("", fields)]
    while waiting:
        key, value = waiting.pop()
        if isinstance(value, dict):
            # The members of `"cwd": {"path": …}` and `"commandLine": {"original": …}` are forms of one value.
            is_one_value = _FOLDER_KEY.fullmatch(key) or _COMMAND_KEY.search(key)
            forms = ("path", "original", "userEdited") if is_one_value else ()
            waiting += ((key if name in forms else name, each) for name, each in reversed(value.items()))
        elif isinstance(value, list):
            waiting += ((key, each) for each in reversed(value))
        elif isinstance(value, str):
            if value.startswith(("{", '"')) and (inner := try_object(f'{{"value":{value}}}')):
                waiting.append((key, inner["value"]))
            else:
                yield key, value


def _ended(text: str, start: int) -> Iterator[str]:
    rest = text[start : start + _LONGEST_PATH]
    return (match[0].rstrip(". ") for end in _PATH_ENDS if (match := end.match(rest)))


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1][1:], 16)) if len(escape[1]) > 1 else "\n" if escape[1] in "nrt" else escape[1]
