"""Source text as tokens, so that two spellings of one line compare equal. Literals and operators always count."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

# An escaped quote begins no string, or one that is never closed would be scanned again from each.
_STRING = r"""(?<!\\)(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')"""
_TOKEN = re.compile(rf"{_STRING}|`[^`\n]*`|\w+|[=!<>]==?|[-+*/%&|^:]=|&&|\|\||\*\*|//|<<|>>|[-=]>|\+\+|--|\S")
# In whole files, a string that is never closed takes the rest of its line, so that no byte is scanned twice.
_OPENED = r""""(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?"""
_TRIPLE = r'''"""(?s:.*?)(?:"""|\Z)|\'\'\'(?s:.*?)(?:\'\'\'|\Z)'''
_HASH = re.compile(rf"{_OPENED}|(?P<prose>(?<!\S)#.*)")
_PYTHON = re.compile(rf"(?:\A|:[ \t]*\n)\s{{0,200}}r?(?P<doc>{_TRIPLE})|{_TRIPLE}|{_OPENED}|(?P<prose>#.*)")
_SLASHES = re.compile(rf"{_OPENED}|`[^`]*`?|(?P<prose>(?<![:\\])//.*|/\*(?s:.*?)(?:\*/|\Z))")
_DASHES = re.compile(rf"{_OPENED}|(?P<prose>--.*)")
_DEFINITION = re.compile(
    r"(?:(?:export|default|async|pub(?:\(\w+\))?|public|private|protected|static|final|abstract)\s+)*"
    r"(?:(?:def|class|function\*?|fn|func|impl|struct|interface|module|enum|trait)\s+(?:\([^)]*\)\s*)?(?:self\.)?(\w+)"
    r"|(?:const|let)\s+(\w+)\s*=\s*(?:async\s*)?(?:function\b|\([^)]*\)\s*=>|\w+\s*=>)"
    r"|(?!(?:if|for|while|switch|catch|else|return|match)\b)(?:[\w<>\[\]*:,]+\s+){0,4}\*?(\w+)\([^;]*\)[^;=]*\{\s*$)"
)
_WORD_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")


@dataclass(frozen=True)
class Language:
    comments: re.Pattern[str] | None = None  # None: it is not known to be code
    same_quotes: bool = False  # 'a' is "a"
    nested_by_indent: bool = False


_LANGUAGES = {
    suffix: language
    for suffixes, language in (
        ("py pyi", Language(_PYTHON, same_quotes=True, nested_by_indent=True)),
        ("js jsx mjs cjs ts tsx mts dart", Language(_SLASHES, same_quotes=True)),
        ("c h cc cpp hpp cs go java kt kts rs scala swift php zig", Language(_SLASHES)),
        ("sh bash zsh rb pl r ex exs toml tf", Language(_HASH)),
        ("yml yaml", Language(_HASH, nested_by_indent=True)),
        ("sql lua", Language(_DASHES)),
    )
    for suffix in suffixes.split()
}


def language_of(path: str) -> Language:
    return _LANGUAGES.get(posixpath.splitext(path)[1][1:].lower(), Language())


def split_prose(text: str, language: Language) -> tuple[str, str]:
    """The code, and the comments and docstrings. Each keeps the text's line numbers."""
    code, prose, done = [], [], 0
    for found in language.comments.finditer(text) if language.comments else ():
        if found.lastgroup:
            start, end = found.span(found.lastgroup)
            code += [text[done:start], "\n" * text.count("\n", start, end)]
            prose += ["\n" * text.count("\n", done, start), text[start:end]]
            done = end
    return "".join([*code, text[done:]]), "".join(prose)


def tokens_of(line: str, language: Language) -> tuple[str, ...]:
    found: list[str] = _TOKEN.findall(line)
    if language.same_quotes:
        found = [f'"{each[1:-1]}"' if is_string(each) and each[0] == "'" else each for each in found]
        found = found[:-1] if found[-1:] == [";"] else found
    return tuple(found)


def is_string(token: str) -> bool:
    return len(token) > 1 and token[0] in "\"'`"


def renamed(line: str, names: Mapping[str, str]) -> str:
    """Renames variables in a line. Attributes and the text of strings are left alone."""
    return _TOKEN.sub(lambda at: at[0] if line[: at.start()].endswith(".") else names.get(at[0], at[0]), line)


def indent_of(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip())].expandtabs(4))


def enclosing(lines: Sequence[str | None], at: int, indent: int) -> str | None:
    """The innermost definition around a line at that place and indentation. Empty at the top level; None if unknown."""
    for number in range(at - 1, -1, -1):
        if not indent:
            break
        if (line := lines[number]) is None:
            return None
        if line.strip() and indent_of(line) < indent and not line.lstrip().startswith((")", "{")):
            if found := _DEFINITION.match(line.lstrip()[:300]):
                return found[1] or found[2] or found[3]
            indent = indent_of(line)
    return ""


def word_parts(text: str) -> list[str]:
    """`parseURL_list` is parse, url and list."""
    return [part.lower() for part in _WORD_PART.findall(text)]
