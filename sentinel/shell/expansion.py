"""Expands a command's words: variables, `$(…)` and braces, within a budget of steps."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from sentinel.shell.paths import MAX_WORD, FileSystem
from sentinel.shell.syntax import Part, Substitution, Variable, Word

MAX_TEXT = 128 << 10
MAX_VALUES = 256
MAX_STEPS = 50_000
_BRACES = re.compile(r"(?<!\$)\{([^{},\s]*,[^{}\s]*)\}")


class Expansion(ABC):
    """The base of `Reading`, which reads the commands inside a `$(…)` for it."""

    def __init__(self, files: FileSystem, variables: Mapping[str, str]) -> None:
        self.cut = False  # some of it was too long, too deep or too odd to be read
        self._files = files
        self._variables = {name: [value] for name, value in {"HOME": "~", **variables}.items()}
        self._steps = 0

    @abstractmethod
    def _substituted(self, part: Substitution) -> list[str]:
        """Returns what the substitution's commands print, or its own text if that is not known."""

    def _bind(self, arguments: Sequence[str]) -> None:
        self._variables |= {str(number): [word] for number, word in enumerate(arguments[:9], 1)}
        self._variables |= {"@": list(arguments)} if arguments else {}

    def _words(self, words: Sequence[Word]) -> list[str]:
        argv: list[str] = []
        for word in words:
            if word.parts == ("~",):  # in quotes, it is a file of that name
                argv.append("./~")
            elif len(word.parts) == 1 and isinstance(word.parts[0], str):
                argv.append(word.text)
            elif word.bare and len(word.parts) == 1:
                argv += [each for value in self._expand(word.parts) for each in _fields(value)]
            else:
                values = self._expand(word.parts)
                argv += [each for value in values for each in _unbraced(value)] if word.bare else values
        return argv

    def _expand(self, parts: Sequence[Part]) -> list[str]:
        """Expands a word's parts into one text, or into one text for each path that a substitution lists."""
        texts = [""]
        for part in parts:
            if isinstance(part, str):
                values = [part]
            else:
                values = self._substituted(part) if isinstance(part, Substitution) else self._values(part)
            self.cut |= len(texts) * len(values) > MAX_VALUES
            if not self._spend(len(texts) * sum(map(len, values)) // 256 + len(texts) * len(values) // 8):
                break
            texts = [(text + value)[:MAX_TEXT] for text in texts for value in values][:MAX_VALUES]
        return texts

    def _values(self, part: Variable) -> list[str]:
        known = self._variables.get(part.name.replace("*", "@"))
        if part.name == "PWD" and self._files.cwd:
            known = [self._files.cwd]
        operand = self._expand(part.operand)
        if part.operator.lstrip(":") in ("-", "=") and not (known and known[0]):
            return operand
        if known and part.operator in ("%", "%%"):
            return [each.rpartition("/")[0] if operand == ["/*"] else each.removesuffix(operand[0]) for each in known]
        return known if known and part.operator.lstrip(":") in ("", "-", "=", "?") else [part.text]

    @contextmanager
    def _subshell(self) -> Iterator[None]:
        self._spend(len(self._variables) // 64)
        cwd, variables = self._files.cwd, self._variables
        self._variables = dict(variables)
        try:
            yield
        finally:
            self._files.cwd, self._variables = cwd, variables

    def _spend(self, steps: int) -> bool:
        """Counts steps, and returns whether any are left. Expansions and nested shells can grow without end."""
        self._steps += steps
        self.cut |= self._steps > MAX_STEPS
        return self._steps <= MAX_STEPS


def _fields(value: str) -> list[str]:
    return [value] if "$" in value or "`" in value else value.split()


def _unbraced(word: str) -> list[str]:
    """Expands `a/{b,c}`."""
    done, waiting = list[str](), [word]
    while waiting and len(done) + len(waiting) < MAX_VALUES and len(word) <= MAX_WORD:
        if found := _BRACES.search(each := waiting.pop()):
            waiting += [each[: found.start()] + one + each[found.end() :] for one in reversed(found[1].split(","))]
        else:
            done.append(each)
    return done + waiting
