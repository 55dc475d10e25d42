"""A secret, and the forms that it takes in files and records."""

import base64
import importlib
import json
import pkgutil
import re
import unicodedata
from collections.abc import Collection, Iterator
from enum import Enum
from typing import Any, Literal, get_args, get_origin
from urllib.parse import quote, quote_plus

import msgspec
import re2

from sentinel import model
from sentinel.erasure.json_strings import cut, is_json, strings
from sentinel.mirror.shared_ranges import first_difference
from sentinel.model.erasure import MARK
from sentinel.model.errors import SentinelError
from sentinel.model.files import Range, merged_ranges

SHORTEST, LONGEST, MOST = 6, 8192, 200
_ENCODED_LENGTHS = range(12, 513)  # of a line that is also looked for in base64 and hex
_NESTING = 3  # a tool's output in a result in a record
_ELLIPSIS = "…".encode()
_LEAST_CUT = 100  # Sentinel cuts no text shorter than this without an ellipsis
_QUOTING, _MOST_QUOTING = re.compile(rb"""['"\\$`]+"""), 4096
_AS_GO_DOES = str.maketrans({"<": "\\u003c", ">": "\\u003e", "&": "\\u0026"})


class Needles:
    """Finds any of these byte strings, in one pass."""

    def __init__(self, needles: Collection[bytes], *, quoted: Collection[bytes] = ()) -> None:
        """In the `quoted` needles, a quotation mark also matches whatever nested shell quoting turns it into."""
        options = re2.Options()
        options.encoding, options.longest_match = re2.Options.Encoding.LATIN1, True
        options.max_mem, options.log_errors = 256 << 20, False  # an error would quote the pattern
        self.longest = max(map(len, needles)) + (_MOST_QUOTING if quoted else 0)
        loose = (_QUOTING.pattern.join(map(re2.escape, _QUOTING.split(each))) for each in quoted)
        try:
            self._pattern = re2.compile(b"|".join([*map(re2.escape, needles), *loose]), options)
        except re2.error:
            raise SentinelError("That is too much text to look for at once. Erase it in parts.") from None

    def are_in(self, data: bytes) -> bool:
        return self._pattern.search(data) is not None

    def find(self, data: bytes) -> list[Range]:
        return [(match.start(), match.end() - match.start()) for match in self._pattern.finditer(data)]


class Secret:
    """A secret to search for. Each line is sought alone, since tools number, indent and wrap the lines of a key."""

    def __init__(self, text: str) -> None:
        lines = list(dict.fromkeys(filter(None, map(str.strip, text.split("\n")))))
        wanted = [line for line in lines if len(line) >= SHORTEST and not _is_armour(line)]
        if not wanted:
            raise SentinelError(f"A secret needs at least {SHORTEST} characters. Add some of the text around it.")
        if len(wanted) > MOST or max(map(len, wanted)) > LONGEST:
            raise SentinelError(f"The limit is {MOST} lines of {LONGEST:,} characters. Erase it in parts.")
        own = set(_own_words())
        if any(line in word for line in wanted for word in own):
            raise SentinelError("That is a word of the store's own format. Add some of the text around it.")
        self.too_short = sum(len(line) < SHORTEST for line in lines)
        spellings = {each for line in wanted for each in _spellings(line)}
        wide = {line.encode(name) for line in wanted for name in ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")}
        cores = (line.strip("'\"\\$`").encode() for line in wanted)
        quoted = [core for core in cores if len(core) >= SHORTEST and _QUOTING.search(core)]
        encoded = {each for line in wanted if len(line) in _ENCODED_LENGTHS for each in _encodings(line.encode())}
        self.forms = {form.encode() for form in _escaped(spellings | encoded)} | wide
        self.needles = Needles(self.forms, quoted=quoted)
        self._plain = [each.encode() for each in spellings]
        self._beginnings = Needles({form.encode() for form in _escaped({each[:SHORTEST] for each in spellings})})

    def is_in(self, text: str) -> bool:
        return self.needles.are_in(text.encode(errors="replace"))

    def hidden_in(self, text: str) -> str:
        """Returns the text with the secret replaced by a mark, so that it can be shown."""
        raw = text.encode(errors="replace")
        return cut(raw, self.needles.find(raw)).decode(errors="replace")

    def in_record(self, body: bytes) -> list[Range]:
        """Finds the secret in a JSON body's strings, and also any beginning of it that Sentinel cut short."""
        found: list[Range] = []
        if self._may_be_in(body):
            if not is_json(body):  # a kind of entry that a later version added
                return self.needles.find(body)
            for string in strings(body):
                if self._may_be_in(string.raw):
                    found += string.placed([*self.needles.find(text := string.text), *self._shortened(text)])
        return merged_ranges(found)

    def _may_be_in(self, data: bytes) -> bool:
        return self._beginnings.are_in(data) or self.needles.are_in(data)

    def _shortened(self, text: bytes) -> Iterator[Range]:
        for plain in self._plain:
            start = -1
            while (start := text.find(plain[:SHORTEST], start + 1)) >= 0:
                shared = plain[: first_difference(plain, text[start : start + len(plain)])]
                end = start + len(shared.decode(errors="ignore").encode())
                if text.startswith(_ELLIPSIS, end) or end == len(text) >= _LEAST_CUT:
                    yield start, end - start


def _is_armour(line: str) -> bool:
    return line.startswith(("-----BEGIN ", "-----END ")) and line.endswith("-----") and line.count("-----") == 2


def _spellings(line: str) -> Iterator[str]:
    for text in {line, unicodedata.normalize("NFC", line), unicodedata.normalize("NFD", line)}:
        yield from (text, quote(text), quote(text, safe=""), quote_plus(text))


def _encodings(line: bytes) -> Iterator[str]:
    """Yields the line in hex, and in base64 at all three alignments, less the characters shared with neighbours."""
    yield from (line.hex(), line.hex().upper())
    for before in range(3):
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(bytes(before) + line).decode()[-(-before * 4 // 3) : (before + len(line)) * 4 // 3]


def _escaped(texts: set[str]) -> set[str]:
    forms, level = set(texts), texts
    for _ in range(_NESTING):
        level = {json.dumps(text, ensure_ascii=only)[1:-1] for text in level for only in (False, True)}
        forms |= level
    once = {json.dumps(text, ensure_ascii=only)[1:-1] for text in texts for only in (False, True)}
    others = {each for text in once for each in (text.replace("/", "\\/"), text.translate(_AS_GO_DOES))}
    return forms | others | {json.dumps(text, ensure_ascii=False)[1:-1] for text in others}


def _own_words() -> Iterator[str]:
    """The field names and fixed values of sealed records, without which they could not be read."""
    from sentinel.agents.registry import AGENTS

    yield from (MARK, *AGENTS)
    for module in pkgutil.iter_modules(model.__path__, f"{model.__name__}."):
        for shape in vars(importlib.import_module(module.name)).values():
            if isinstance(shape, type) and issubclass(shape, Enum):
                yield from (str(member.value) for member in shape)
            elif isinstance(shape, type) and issubclass(shape, msgspec.Struct):
                yield str(shape.__struct_config__.tag)
                for field in msgspec.structs.fields(shape):
                    yield from (field.encode_name, *_literals(field.type))


def _literals(annotation: Any) -> Iterator[str]:
    for argument in get_args(annotation):
        yield from [str(argument)] if get_origin(annotation) is Literal else _literals(argument)
