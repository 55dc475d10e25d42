"""A file's net change as whole statements, which are what is compared, proven and served. Comments are left out."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Literal

import msgspec

from sentinel.memory.skills import tokens
from sentinel.memory.skills.net_edits import FileEdits
from sentinel.memory.skills.tokens import Language

MAX_LINES = 400
MAX_WIDTH = 400
_CONTINUES = re.compile(r"\s*(?:(?:else|elif|except|finally|catch|end|fi|done)\b|\.\w)")
_BINDING = re.compile(r"\s+(?:(?:let mut|let|const|var|val|for)\s+(\w+)\b(?!\s*[,(])|(\w+)\s*:?=(?!=).*[^,]$)")


class TooLarge(Exception):
    pass


class Statement(msgspec.Struct, frozen=True):
    path: str
    symbol: str | None  # the definition around it: empty at the top level, None if the record does not show
    sign: Literal["+", "-"]
    text: str
    key: str  # its tokens, with the local names that the change brings in numbered
    spelling: str  # its tokens, with those names as they are
    neutral: str  # its text, with those names numbered
    hunk: int
    fresh: tuple[str, ...]  # its tokens that the other side of the file does not have
    differing: str = ""  # the stretch in which it differs from the statement that it replaces, if it replaces one
    origin: str | None = None  # what the session had read it in

    @property
    def is_trivial(self) -> bool:
        fewest = 3 if self.key.startswith(("\t", "import ")) else 2
        return len(re.findall(r"\w+", self.key)) < fewest


def statements_of(path: str, edits: FileEdits) -> list[Statement]:
    language = tokens.language_of(path)
    before, after = _Side(edits.before, language), _Side(edits.after, language)
    changes = list(edits.changes(before.code, after.code))
    changed = [side.code[n] for hunk in changes for side, ns in zip((before, after), hunk, strict=True) for n in ns]
    if len(changed) > MAX_LINES or any(len(line) > MAX_WIDTH for line in changed):
        raise TooLarge
    if not changes:
        return []
    had, has = before.vocabulary(), after.vocabulary()
    names = _locals([after.code[number] for _, added in changes for number in added], had, language)
    found: list[Statement] = []
    for hunk, (removed, added) in enumerate(changes):
        old = [before.statement(path, "-", hunk, group, {}, has) for group in before.grouped(removed)]
        new = [after.statement(path, "+", hunk, group, names, had) for group in after.grouped(added)]
        respelled = {each.spelling for each in old} & {each.spelling for each in new}
        old, new = ([each for each in side if each.spelling not in respelled] for side in (old, new))
        for gone in old if new and len(old) * len(new) <= MAX_LINES else ():
            at = max(range(len(new)), key=lambda n: SequenceMatcher(None, gone.key.split(), new[n].key.split()).ratio())
            new[at] = msgspec.structs.replace(new[at], differing=_differing(gone.spelling, new[at].spelling))
        found += [*old, *new]
    return found


class _Side:
    def __init__(self, lines: Sequence[str | None], language: Language) -> None:
        self._language = language
        self.code = tokens.split_prose("\n".join(line or "" for line in lines), language)[0].split("\n")
        self._known = [None if line is None else code for line, code in zip(lines, self.code, strict=False)]

    def vocabulary(self) -> set[str]:
        return {token for line in self.code for token in tokens.tokens_of(line[:MAX_WIDTH], self._language)}

    def grouped(self, numbers: Sequence[int]) -> Iterator[list[int]]:
        """Groups changed lines into statements. A statement includes its block, and lasts while a bracket is open."""
        group: list[int] = []
        depth = 0
        for number in numbers:
            line = self.code[number]
            if group and depth <= 0 and not self._continues(group, line):
                yield group
                group, depth = [], 0
            group.append(number)
            depth += _opens(tokens.tokens_of(line, self._language))
        if group:
            yield group

    def statement(
        self, path: str, sign: Literal["+", "-"], hunk: int, group: list[int], names: dict[str, str], other: set[str]
    ) -> Statement:
        lines = [self.code[number].rstrip() for number in group]
        neutral = [tokens.renamed(line, names) for line in lines]
        own = dict.fromkeys(token for line in lines for token in tokens.tokens_of(line, self._language))
        symbol = tokens.enclosing(self._known, group[0], tokens.indent_of(lines[0])) if self._language.comments else ""
        return Statement(
            path,
            symbol,
            sign,
            text="\n".join(lines),
            key=self._key(neutral),
            spelling=self._key(lines),
            neutral="\n".join(neutral),
            hunk=hunk,
            fresh=tuple(token for token in own if token not in other and re.search(r"\w", token)),
        )

    def _continues(self, group: list[int], line: str) -> bool:
        first, last = self.code[group[0]], self.code[group[-1]].strip()
        deeper = tokens.indent_of(line) > tokens.indent_of(first)
        return deeper or last.startswith("@") or last.endswith("\\") or bool(_CONTINUES.match(line))

    def _key(self, lines: Sequence[str]) -> str:
        """Returns a statement's comparison key, which ignores line wrapping but keeps nesting."""
        found: list[str] = []
        depth = 0
        for line in lines:
            own = tokens.tokens_of(line, self._language)
            if depth > 0 and found[-1] == "," and own[:1] in ((")",), ("]",), ("}",)):
                found.pop()
            if depth <= 0 and self._language.nested_by_indent and (indent := tokens.indent_of(line)):
                found.append(f"\t{indent}")
            found += own
            depth += _opens(own)
        return " ".join(found)


def _opens(found: Sequence[str]) -> int:
    return sum((token in ("(", "[", "{")) - (token in (")", "]", "}")) for token in found)


def _locals(added: Sequence[str], taken: set[str], language: Language) -> dict[str, str]:
    """Names that the added lines bind inside a block, and use again."""
    uses = Counter(token for line in added for token in tokens.tokens_of(line, language))
    bound = (found[1] or found[2] for line in added if language.comments and (found := _BINDING.match(line)))
    names = dict.fromkeys(name for name in bound if name not in taken and uses[name] > 1)
    free = (f"local{n}" for n in range(1, 2 * MAX_LINES) if f"local{n}" not in taken and f"local{n}" not in uses)
    return dict(zip(names, free, strict=False))


def _differing(old: str, new: str) -> str:
    before, after = old.split(" "), new.split(" ")
    spans = [(c, d) for tag, _, _, c, d in SequenceMatcher(None, before, after).get_opcodes() if tag != "equal"]
    return " ".join(after[spans[0][0] : spans[-1][1]]) or " " if spans else " "
