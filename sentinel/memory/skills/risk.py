"""Which tiers of risk a change falls in, and so how much proof it needs."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from sentinel.config.skills import SkillSettings, Tier
from sentinel.memory.skills.tokens import word_parts


@dataclass(frozen=True)
class Need:
    witnesses: int
    host_confirmed: bool = False
    tiers: tuple[str, ...] = ()


def need_for(paths: Iterable[str], texts: Iterable[str], settings: SkillSettings) -> Need:
    paths = list(paths)
    words = f" {' | '.join(' '.join(word_parts(text)) for text in (*paths, *texts))} "
    tiers = [(name, tier) for name, tier in settings.all_tiers if _applies(tier, paths, words)]
    return Need(
        max([settings.witnesses, *(tier.witnesses for _, tier in tiers)]),
        any(tier.host_confirmed for _, tier in tiers),
        tuple(name for name, _ in tiers),
    )


def _applies(tier: Tier, paths: list[str], words: str) -> bool:
    """A pattern matches at any depth."""
    return any(f" {' '.join(word_parts(word))} " in words for word in tier.words) or any(
        fnmatchcase(f"/{path}".lower(), f"*/{pattern}".lower()) for path in paths for pattern in tier.paths
    )
