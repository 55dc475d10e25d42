"""Rough readings of shell text that need no parser: for the sealing process, and to choose what is worth parsing.

They know no here-document and no expansion, so most of them say only what a command *may* do. Anything else should use
`syntax` or `reading`.
"""

import re
from collections.abc import Callable, Iterable

# Words and paths

WORD = re.compile(r"""[^\s'";|&()<>=]+""")
PATH = re.compile(r"""[^\s'"`;|&()<>=:,]+""")  # a word, or a path in a list such as PATH
_QUOTED_PATH = re.compile(r"""(?<=['"])[/~$][^'"\n]+""")
_WORD_OR_JOINT = re.compile(r"""(?:"[^"]{0,4096}"|'[^']{0,4096}'|\\.|[^\s"'\\;&|()<>])+|[;&|()\n]""")
_QUOTING = re.compile(r"""\\(.)|["']""")


def split(source: str, longest_word: int) -> list[list[str]]:
    """Returns the words of each simple command, without their quotes."""
    commands: list[list[str]] = [[]]
    for word in _WORD_OR_JOINT.findall(source):
        if word in ";&|()\n":
            commands.append([])
        else:
            commands[-1].append(_QUOTING.sub(r"\1", word[:longest_word]))
    return [words for words in commands if words]


def without_quotes(source: str) -> str:
    return re.sub(r"""\\\n|['"\\]""", "", source)


def squeezed(source: str) -> str:
    """Drops quotes, spaces, a closed input and a last `;` or `&`, so that two spellings of a command compare equal."""
    return re.sub(r"""<\s*/dev/null|[\s'"\\]|[&;]\s*$""", "", source)


def possible_paths(source: str) -> set[str]:
    """Returns all that may be a path. As paths hold spaces, quotations and the rest of a line count too."""
    rests = (line[line.find("/") :] for line in source.replace("\\ ", " ").splitlines() if "/" in line)
    return {*WORD.findall(source), *PATH.findall(source), *_QUOTED_PATH.findall(source), *rests}


def possible_programs(source: str) -> set[str]:
    return {word.rpartition("/")[2] for word in re.findall(r"[\w./+-]+", source)}


def as_globs(source: str) -> list[str]:
    """Returns the words, with `*` in the place of each variable and `$(…)`."""
    return re.findall(r"[^\s;|&'(){]+", re.sub(r"\$\{?\w+\}?|\$\([^()]*\)", "*", source).replace('"', ""))


def has_statement(source: str, command: str) -> bool:
    """Whether a script holds the command as a statement of its own."""
    return bool(re.search(rf"(?:^|[\n;{{(]|&&|-c)[^\S\n]*'?{re.escape(command)}'?\s*(?:$|[\n;)}}]|&&)", source))


# What a command may run

INSTALLING_WORDS = ("install", "venv", "sync", "npm ci")  # each match of `INSTALLS` holds one
INSTALLS = re.compile(r"\b(install|venv|virtualenv|uv sync|npm ci)\s")
_DETACHES = re.compile(r"(?<![&>|])&(?![&>])|\b(nohup|setsid|disown|crontab|systemd-run|launchctl|tmux|screen)\b")
_SCHEDULES = re.compile(r"\bcrontab\b(?! +-l)|\bsystemd-run\b")


def may_detach(source: str) -> bool:
    """Whether the command may leave something running after it has ended."""
    return bool(_DETACHES.search(source))


def may_schedule(source: str) -> bool:
    """Whether the command may hand a job to cron or systemd."""
    return bool(_SCHEDULES.search(source))


def starting(programs: Iterable[str]) -> re.Pattern[str]:
    """Returns a pattern that finds where a command may start one of these programs."""
    return re.compile(rf"(?<![\w.-])(?:{'|'.join(programs)})(?![\w./-])")


# What a command may read or write

_WRITER = r"(?:>|=|\b(?:tee|cp|mv|ln|install|sed|dd|open|Path|writeFileSync)\b| -o\b)"
NAMING_PARTS = re.compile(rf"{_WRITER}.*|(?<=/)[^/\n]+$", re.M)  # where the name of a written file can stand
_REACHES_UNNAMED = re.compile(
    r"[*?\[${`(]|~(?!/)|\.\.|\bcd\b(?! /)|\b(?:rm|mv|cp|tar|g?zip|rsync|scp|g?find|bfs|fd|fdfind|gh|clean|crontab"
    r"|unlink|shred|srm|trash|rimraf|wipe|rename|remove|move|copy|ri|del|rd|pwsh|powershell)\b",
    re.IGNORECASE,
)


def writing(name: str) -> re.Pattern[str]:
    """Returns a pattern that finds where a command may write a file of this name, or a line is the path of one."""
    name = re.escape(name)
    return re.compile(rf"({_WRITER}[^;&|\n]{{0,300}}?(?<![\w.-])|^\S{{0,4096}}/(?={name}$)){name}(?![\w./-])", re.M)


def may_reach_unnamed(source: str) -> bool:
    """Whether the command may reach a path or a host that it does not spell out, such as a file in a deleted folder."""
    return bool(_REACHES_UNNAMED.search(without_quotes(source)))


def may_list_files(source: str) -> bool:
    """Whether the command may choose files by a glob or a search."""
    return bool(re.search(r"[*?\[]|find|fd", source))


# Functions and aliases, in the text that a command writes


def definitions_of(name: str) -> list[str]:
    """Returns the usual spellings of a definition, to be sought as plain text, also in a record's JSON."""
    spellings = [f"{name}()", f"{name} ()", f"function {name} ", f"function {name}(", f"alias {name}="]
    return [start + each for start in ("\\n", *"\n\t\"' ;+") for each in spellings]


def may_define(name: str, source: str) -> bool:
    name = re.escape(name)
    return bool(re.search(rf"(?<![\w-]){name}\s*\(\)|\bfunction {name}\b|\balias {name}=", source))


def aliases_with_options(name: str, source: str) -> bool:
    """Whether the text has an alias that only adds options, as `alias ls='ls -l'` does."""
    name = re.escape(name)
    return bool(re.search(rf"""alias {name}=(['"]){name}( -[\w=-]+)*\1""", source))


# Commands whose words show all that they touch

_TO_WORDS = str.maketrans(dict.fromkeys("'\"\\") | dict.fromkeys(";&|()<>=@:,", " "))
_INERT = re.compile(r"\\\n|\$\?|\$\(cat <<")  # the last only begins a text, as in a commit's message
_BRACES = re.compile(r"\{[^{}\s,]{0,200},")
_UNNAMED_FOLDER = re.compile(r"\b(cd|pushd)[ \t'\"]*(-|[;&|)}#<>\n]|\d>|$)")
# An interpreter that runs a file or a module. Inline code with a path in it needs one of `_MARKS_OF_CODE`.
_RUNS_A_FILE = re.compile(r"(?<![^ ])(python[\d.]*|node)(?= (-m )?[\w.][\w./-]*( |$))")
_MARKS_OF_CODE = re.compile(r"""['"}\\]""")
# `xargs` only passes on words of the text, unless a placeholder or another program makes new ones.
_HANDS_ON = re.compile(r"(?<![^ ])xargs(?=( -[0r])* \w)")
_MAKES_WORDS = ("{", "dirname", "jq")
_DEEPEST = 20


def literal_words(source: str, matters: Callable[[str], bool]) -> list[str] | None:
    """Returns the command's words, or None if it may compute others.

    An interpreter that only runs a file, and an `xargs` that only hands words on, are left out unless `matters(name)`.
    """
    text = _INERT.sub("", source)
    if _computes(text) or (len(text) > 2 * _DEEPEST and _may_nest(text)):
        return None
    if ("python" in text or "node" in text) and not _MARKS_OF_CODE.search(source):
        text = _RUNS_A_FILE.sub(lambda program: program[0] if matters(program[0]) else "", text)
    if "xargs" in text and not any(each in text.translate(_TO_WORDS) for each in _MAKES_WORDS):
        text = _HANDS_ON.sub(lambda program: program[0] if matters(program[0]) else "", text)
    return text.translate(_TO_WORDS).split()


def _computes(text: str) -> bool:
    """Whether the command computes what it touches, so that its words alone do not show that."""
    if "$" in text or "`" in text or "\0" in text or "/dev/tcp/" in text or "/dev/udp/" in text:
        return True
    return bool(_BRACES.search(text) or (("cd" in text or "pushd" in text) and _UNNAMED_FOLDER.search(text)))


def _may_nest(text: str) -> bool:
    return (
        max(text.count("("), text.count("{ "), text.count("then"), text.count("do "), 3 * text.count("sh ")) > _DEEPEST
    )
