"""Works out which files `find` hands to each of its actions, as globs in which `**` is any number of folders."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")
_NAMES, _PATHS = ("-name", "-iname"), ("-path", "-ipath", "-wholename", "-iwholename")
_PLAIN_REGEX = re.compile(r"(\.\*|\\\.|[\w/-])+\$?")
_MAX_CHOICES = 32
_MAX_DEPTH = 16


class Found(NamedTuple):
    glob: str
    spared: tuple[str, ...]  # globs of names or paths that it leaves out
    only_files: bool
    command: tuple[str, ...]  # with `{}` for the file; `-delete`; or empty if it is printed


class _Choice(NamedTuple):
    """One way for the tests so far to be true. A test that is not understood narrows nothing."""

    name: str = ""
    path: str = ""
    spared: tuple[str, ...] = ()
    type: str = ""
    empty: bool = False


def found_by(arguments: Sequence[str]) -> list[Found]:
    """Returns the files and actions of a `find` command. Links, empty files and empty folders are left out."""
    words = [word for word in arguments if word not in ("-H", "-L", "-P", "-E")]
    roots = list(takewhile(lambda word: not word.startswith(("-", "(", "!")), words))
    expression = _Expression(words[len(roots) :])
    passed = expression.alternatives([_Choice()], 0)
    shallow = any(words[at : at + 2] == ["-maxdepth", "1"] for at in range(len(words)))
    return [
        Found(_glob(root, choice, shallow), choice.spared, choice.type == "f", command)
        for command, choices in expression.actions[:_MAX_CHOICES] or [((), passed)]
        for choice in choices
        if not choice.empty and choice.type not in ("l", "s", "p")
        for root in roots[:_MAX_CHOICES] or ["."]
    ]


def fd_as_find(arguments: Sequence[str]) -> list[str]:
    """The arguments with which `find` would do the same as `fd`, whose pattern is a part of a name."""
    operands, tests, command, rest = list[str](), list[str](), list[str](), iter(arguments)
    for word in rest:
        if word in ("-x", "-X", "--exec", "--exec-batch"):
            command = list(rest)
        elif word in ("-e", "--extension"):
            tests += ["-name", f"*.{next(rest, '')}"]
        elif word in ("-E", "--exclude"):
            tests += ["!", "-name", next(rest, "")]
        elif word in ("-t", "--type", "-d", "--max-depth", "--changed-before", "--changed-within"):
            next(rest, "")
        elif not word.startswith("-"):
            operands.append(word)
    pattern, *roots = operands or [""]
    if pattern.strip(".*"):
        glob = pattern.replace(".*", "*").replace("\\", "").strip("^$")
        tests = ["-name", glob if "*" in glob else f"*{glob}", *tests]
    if command and not any("{" in word for word in command):
        command.append("{}")
    return [*roots, *tests, "-exec", *command] if command else [*roots, *tests]


def _glob(root: str, choice: _Choice, shallow: bool) -> str:
    below = f"{root}/" if shallow else f"{root}/**/"
    if not choice.path:
        return below + choice.name if choice.name else root
    path = below + choice.path.lstrip("*/") if choice.path.startswith("*/") else choice.path
    if path.startswith("*"):
        path = below + path
    return f"{path.removesuffix('/*')}/**/{choice.name}" if choice.name and path.endswith("*") else path


class _Expression:
    def __init__(self, words: list[str]) -> None:
        self._rest = words[::-1]
        self.actions: list[tuple[tuple[str, ...], list[_Choice]]] = []

    def alternatives(self, before: list[_Choice], depth: int) -> list[_Choice]:
        """Reads up to a closing bracket."""
        passed, current, negated = list[_Choice](), before, False
        while self._rest and ((word := self._rest.pop()) != ")" or not depth):
            if word in ("-o", "-or", ","):
                passed, current = passed + current, before
            elif word == "-prune":
                before, current = _sparing(before, current), []
            elif word == "-delete" or word.startswith("-print") or word in _ACTIONS:
                self.actions.append((self._command(word), current))
            elif word == "(" and depth < _MAX_DEPTH:
                inner = self.alternatives(current, depth + 1)
                current = _sparing(current, inner) if negated else inner
            elif word in ("-regex", "-iregex") and self._rest and _PLAIN_REGEX.fullmatch(self._rest[-1]):
                glob = self._rest.pop().rstrip("$").replace(".*", "*").replace("\\", "")
                self._rest += [glob, "-path"]
                continue
            elif word in (*_NAMES, *_PATHS) and self._rest:
                glob = self._rest.pop()
                inner = [each._replace(name=glob) if word in _NAMES else each._replace(path=glob) for each in current]
                current = [each._replace(spared=(*each.spared[:64], glob)) for each in current] if negated else inner
            elif word in ("-type", "-xtype") and self._rest and not negated:
                current = [each._replace(type=self._rest[-1]) for each in current]
            elif not negated and (word == "-empty" or (word == "-size" and self._rest[-1:] in (["0"], ["0c"]))):
                current = [each._replace(empty=True) for each in current]
            negated = word in ("!", "-not") and not negated
            if len(passed) + len(current) > _MAX_CHOICES:
                passed, current = [], [_Choice()]
        return passed + current

    def _command(self, action: str) -> tuple[str, ...]:
        if action not in _ACTIONS:
            return (action,) if action == "-delete" else ()
        words = []
        while self._rest and (word := self._rest.pop()) not in (";", "+"):
            words.append(word)
        return tuple(words)


def _sparing(choices: list[_Choice], left_out: list[_Choice]) -> list[_Choice]:
    globs = [each.path or each.name for each in left_out if bool(each.path) != bool(each.name)]
    return [each._replace(spared=(*each.spared, *globs)[:64]) for each in choices]
