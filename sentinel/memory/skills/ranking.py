"""Picks the skills that bear on a text. A prompt's words serve only this: they are never a part of any guidance."""

import math
from collections import Counter
from collections.abc import Sequence

from sentinel.memory.skills.tokens import word_parts
from sentinel.model.skills import Skill

MAX_TERMS = 200
_MAX_TEXT = 20_000
_NAME_WEIGHT = 2
_COMMON = frozenset(
    "the and for that this with from are was were not but you your can its has have had when then than into onto out"
    " please should would could will make fix bug issue test code file run use get all any some what why how doe now"
    " pass fail work change also src lib let there here them they one".split()
)


def terms_of(text: str) -> list[str]:
    stems = (_stem(word) for word in word_parts(text[:_MAX_TEXT]) if 2 < len(word) < 30 and word.isalpha())
    return list(dict.fromkeys(stem for stem in stems if stem not in _COMMON))


def ranked(skills: Sequence[Skill], text: str, *, unasked: bool) -> list[Skill]:
    """Returns the relevant skills, best first. A hook is `unasked`, and needs more than one ordinary word to match."""
    if not text.strip():
        return [] if unasked else list(reversed(skills))
    # How to verify, and what cures a failure, bear on any work in the repository.
    general = [skill for skill in skills if not skill.paths]
    wanted = set(terms_of(text))
    frequency = Counter(term for skill in skills for term in {*skill.names, *skill.terms})

    def weights(skill: Skill) -> dict[str, int]:
        return dict.fromkeys(wanted & set(skill.terms), 1) | dict.fromkeys(wanted & set(skill.names), _NAME_WEIGHT)

    def score(skill: Skill) -> float:
        return sum(weight * math.log(1 + len(skills) / frequency[term]) for term, weight in weights(skill).items())

    least = 2 if unasked else 1
    fitting = [skill for skill in skills if sum(weights(skill).values()) >= least or skill.id in text]
    fitting += [skill for skill in general if skill not in fitting]
    return sorted(fitting, key=lambda skill: (skill.id not in text, not skill.paths, -score(skill), skill.id))


def _stem(word: str) -> str:
    if word in _COMMON:
        return word
    return next((word.removesuffix(end) for end in ("ing", "ed", "s") if word[3:].endswith(end)), word)
