"""The name that a dead link probably meant."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from difflib import SequenceMatcher
from functools import cached_property, lru_cache

from sentinel.memory.entries import fold

_SEARCHES = 500  # nobody reads further, and each takes most of a millisecond
_CLUES, _CANDIDATES = 6, 5
_ALIKE = 0.8


@lru_cache(maxsize=4096)
def slug(name: str) -> str:
    """Normalises a name for comparison: no case, and one space for any punctuation between words."""
    return " ".join(re.split(r"[\W_]+", fold(name))).strip() or name


class Suggestions:
    def __init__(self, answers: Mapping[str, str]) -> None:
        self._answers = {slug(name): answer for name, answer in answers.items()}
        self._searched: dict[str, str | None] = {}

    def __call__(self, name: str) -> str | None:
        wanted = slug(name)[:200]
        if wanted not in self._answers and wanted not in self._searched and len(self._searched) < _SEARCHES:
            self._searched[wanted] = self._search(wanted)
        return self._answers.get(wanted) or self._searched.get(wanted)

    @cached_property
    def _holding(self) -> dict[str, list[str]]:
        holding = defaultdict(list)
        for name in self._answers:
            for clue in _clues(name):
                holding[clue].append(name)
        return holding

    def _search(self, wanted: str) -> str | None:
        groups = sorted(filter(None, map(self._holding.get, sorted(_clues(wanted)))), key=len)[:_CLUES]
        votes = Counter(name for group in groups for name in group[:200])
        ratio, name = max(
            ((_likeness(wanted, name), name) for name, _ in votes.most_common(_CANDIDATES)), default=(0, "")
        )
        return self._answers[name] if ratio >= _ALIKE else None


def _clues(name: str) -> set[str]:
    return {f" {name} "[start : start + 3] for start in range(len(name))}


def _likeness(wanted: str, name: str) -> float:
    numbers = re.findall(r"\d+", wanted)
    if numbers and numbers != re.findall(r"\d+", name):
        return 0  # another day's note is not a misspelling
    ratio = SequenceMatcher(None, wanted, name).ratio()
    return max(ratio, _ALIKE) if " " in wanted and f" {wanted} " in f" {name} " and ratio > 0.6 else ratio
