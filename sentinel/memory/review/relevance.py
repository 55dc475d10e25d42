"""Which entries bear on a prompt, and which say much the same as another. It loads no parser, for the daemon."""

import math
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice

from sentinel.memory.records import Item
from sentinel.model.skills import Repository
from sentinel.model.text import path_of, shorten

_MAX_TEXT = 20_000
# Chinese and Japanese put no spaces between words, so there each pair of characters counts as one.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|([^\W_{_UNSPACED}]+)")
_ENDINGS = re.compile(r"(?<=[^\W\d]{3})(?:ment|ion|ing|ed|[eisy]){1,4}$")
_DOUBLED = re.compile(r"(?<=\w\w([bdglmnprt]))\1$")  # as in "committed"
# "pnpm, not npm" and "npm, not pnpm" have the same words. What tells them apart is the part after such a word.
_CONTRAST = re.compile(r"(, not|\b(?:over|instead|rather|before|after|off))\b(.*)", re.IGNORECASE)
_NEGATION = re.compile(r"\b(no|not|never|cannot|without|avoid|dont|stop)\b|n['\u2019]t\b|不", re.IGNORECASE)
_COMMON = frozenset(
    "a about after all also always an and any are as at be been before but by can could did do does don doesn each for"
    " from get had has have here how i if in into is isn it its just let make may me more must my need needs new now of"
    " on one only or our out over please s should so some t than that the their them then there these they this to too"
    " up us use used uses using was we were what when where which while who why will with would you your".split()
)
_MOST_NOTES = 3
_MOST_HOLDERS = 50  # the latest entries compared for each word. An older entry is still found by a rarer word


def terms_of(text: str) -> frozenset[str]:
    plain = unicodedata.normalize("NFKC", _NEGATION.sub(" ", text[:_MAX_TEXT])).casefold()
    words = (pair or word for pair, word in _WORD.findall(plain))
    return frozenset(_DOUBLED.sub("", _ENDINGS.sub("", word)) for word in words if word not in _COMMON)


_terms_of_claim = lru_cache(maxsize=10_000)(terms_of)


def bearing(claims: Sequence[str], prompt: str) -> list[int]:
    """Returns the indexes of the claims that share a word with the prompt: rarest words first, then latest first."""
    wanted = {term for term in terms_of(prompt) if len(term) > 1 and not term.isdigit()}
    shared = [_terms_of_claim(claim) & wanted for claim in claims]
    frequency = Counter(term for terms in shared for term in terms)
    scores = [sum(math.log(1 + len(claims) / frequency[term]) for term in sorted(terms)) for terms in shared]
    return sorted((place for place, terms in enumerate(shared) if terms), key=lambda place: (-scores[place], -place))


def belongs(project: Repository | None, here: Repository, home: str) -> bool:
    """Whether an entry's project covers `here`. A folder that is no repository or home covers its subfolders."""
    if project is None or project.is_same(here):
        return True
    top = project.root.rstrip("/") + "/"
    is_below = here.root.startswith(top) and not f"{home}/".startswith(top)
    return is_below and not project.remote and not os.path.lexists(path_of(f"{top}.git"))


class Overlaps:
    """Points out likely repeats and contradictions by their words. Whether they are is for the person to say."""

    def __init__(self, entries: Sequence[Item]) -> None:
        self._entries = entries
        self._holding: defaultdict[str, list[int]] = defaultdict(list)
        for place, item in enumerate(entries):
            for term in _terms_of_claim(item.text):
                self._holding[term].append(place)

    def notes(self, item: Item) -> Iterator[str]:
        own = _terms_of_claim(item.text)
        places = (place for term in sorted(own) for place in self._holding.get(term, [])[-_MOST_HOLDERS:])
        votes = Counter({at: len(own & _terms_of_claim(self._entries[at].text)) for at in dict.fromkeys(places)})
        others = (self._entries[place] for place, count in votes.most_common() if 2 * count >= len(own))
        found = ((other, _relation(item.text, other.text)) for other in others if _meet(item, other))
        # To contradict an entry that was rejected is no cause for a note.
        worth_noting = ((other, how) for other, how in found if how == "repeats" or (how and other.state != "rejected"))
        for other, relation in islice(worth_noting, _MOST_NOTES):
            yield f"It {relation} entry {other.id}, which is {other.state}: {shorten(other.text, 200)}"


def _meet(item: Item, other: Item) -> bool:
    return item.id != other.id and (not item.project or not other.project or item.project.is_same(other.project))


def _relation(claim: str, other: str) -> str | None:
    ours, theirs = _terms_of_claim(claim), _terms_of_claim(other)
    shared = len(ours & theirs)
    if 2 * shared < min(len(ours), len(theirs)) or 3 * shared < max(len(ours), len(theirs)):
        return None
    opposed = _stance(claim) != _stance(other)
    return "may contradict" if opposed or (ours - theirs and theirs - ours) else "repeats"


def _stance(claim: str) -> tuple[object, ...]:
    """Returns whether a claim is negated, its word of contrast, and the terms after that word."""
    negated, contrast = bool(_NEGATION.search(claim)), _CONTRAST.search(claim)
    return (negated, contrast[1].lower(), terms_of(contrast[2])) if contrast else (negated,)
