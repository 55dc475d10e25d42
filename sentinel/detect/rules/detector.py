"""The detector: checks each entry against the rule set that was in force when it was sealed."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from sentinel.detect.rules import findings, precompiled
from sentinel.detect.rules.events import Events
from sentinel.detect.rules.links import Links
from sentinel.detect.rules.search import Match, Search
from sentinel.index.round import Round
from sentinel.index.rule_inputs import SealedSet, Stretch
from sentinel.model.clock import MINUTE
from sentinel.model.entries import MAX_BODY, Kind, draft
from sentinel.model.rules import Compiled, Rule

_PAUSE_MINUTES = 1


@dataclass
class _InForce:
    sealed: SealedSet
    rules: list[Rule]
    search: Search
    failed_at: int | None = None
    links: Links = field(default_factory=Links)


class RuleDetector:
    """Runs the rules in each round. Its state only saves work: a new detector would reach the same findings."""

    def __init__(self) -> None:
        self._done = 0  # other detectors may ask for entries again, but rules never need to see them twice
        self._current: _InForce | None = None

    def __call__(self, round: Round) -> None:
        start, end = max(round.since, self._done), round.record.activity.size
        try:
            findings.report_matches(round, self._matches(round, start, end))
        except Exception:
            self._current = None  # its correlations have seen part of a stretch that will come again
            raise
        self._done = end

    def _matches(self, round: Round, start: int, end: int) -> Iterator[Match]:
        sets = self._sets(round, start)
        for sealed, following in zip(sets, [*(each.entry for each in sets[1:]), end], strict=False):
            current = self._adopt(round, sealed, latest=following == end)
            if current.failed_at is not None and abs(round.horizon.time - current.failed_at) > _PAUSE_MINUTES * MINUTE:
                current.search, current.failed_at = Search(current.rules), None
            known, events = set(current.search.failed), Events(round.record, sealed.rules.own, current.links)
            yield from current.search.matches(events.during, Stretch(max(start, sealed.entry), following))
            for name in sorted(set(current.search.failed) - known):
                findings.report_failure(round, sealed, *current.search.failed[name], _PAUSE_MINUTES)
                current.failed_at = round.horizon.time

    def _sets(self, round: Round, start: int) -> list[SealedSet]:
        """Returns the rule sets in force from entry `start` on, oldest first, and reports changes between them."""
        if self._current and not round.record.activity.has_rules_since(start):
            return [self._current.sealed]
        sets = []
        for sealed in round.record.activity.rule_sets():
            sets.append(sealed)
            if sealed.entry < start:
                break
        for new, old in zip(sets, [*sets[1:], None], strict=False):
            if new.entry >= start:
                findings.report_change(round, new, old)
        return sets[::-1]

    def _adopt(self, round: Round, sealed: SealedSet, *, latest: bool) -> _InForce:
        if not self._current or self._current.sealed.entry != sealed.entry:
            compiled = sealed.compiled or _compile(round, sealed)
            if latest:
                findings.report_problems(round, sealed, compiled.problems)
            rules = [rule for rule in compiled.rules if not rule.silent]
            self._current = _InForce(sealed, rules, Search(rules))
        return self._current


def _compile(round: Round, sealed: SealedSet) -> Compiled:
    """Compiles a rule set and seals the SQL, so that later workers need neither pySigma nor an editable cache."""
    if rules := precompiled.rules_of(sealed.rules.files):
        compiled = Compiled(sealed.entry, rules, ())
    else:
        from sentinel.detect.rules.compiling import Compiler

        compiler = Compiler(sealed.rules.files, precompiled.of_shipped(sealed.rules.files))
        compiled = Compiled(sealed.entry, compiler.rules, tuple(compiler.problems))
    if len((entry := draft(Kind.RULES, compiled)).body) <= MAX_BODY:
        round.drafts.append(entry)
    return compiled
