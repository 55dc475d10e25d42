"""Finds the events that rules match, a stretch of the ledger at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

from sentinel.detect.rules.prefilter import Prefilter
from sentinel.detect.rules.sql_runner import RuleFailed, Seen, Table, batches
from sentinel.index.rule_inputs import Stretch
from sentinel.index.schema import FOREVER
from sentinel.model.rules import Rule

Source = Callable[[Stretch, Prefilter], Iterable[Seen]]
_MAX_POOL = 100_000


class Match(NamedTuple):
    rule: Rule
    subject: str
    events: list[Seen]


@dataclass
class _Pool:
    """Every event from `earliest` on that may take part in one correlation."""

    earliest: int = FOREVER
    events: list[Seen] = field(default_factory=list)


class Search:
    """Its stretches must follow each other without a gap, since a correlation remembers what it has seen."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._pools = {rule.name: _Pool() for rule in rules if rule.stages}
        self._sieves: dict[tuple[str, ...], Prefilter] = {}  # by the names of their rules
        self.failed: dict[str, tuple[Rule, str]] = {}  # these are not run again

    def matches(self, source: Source, stretch: Stretch) -> Iterator[Match]:
        news: dict[str, list[Seen]] = {name: [] for name in self._pools}
        for rule, events in self._selected(source, stretch, self._rules):
            if rule.stages:
                self._keep(rule, news[rule.name], events)
                continue
            by_subject: dict[str, list[Seen]] = {}
            for seen in events:
                by_subject.setdefault(seen.subject, []).append(seen)
            yield from (Match(rule, subject, found) for subject, found in by_subject.items())
        for rule in self._rules:
            if news.get(rule.name) and rule.name not in self.failed:
                yield from self._correlated(source, stretch, rule, news[rule.name])

    def _selected(self, source: Source, stretch: Stretch, rules: Sequence[Rule]) -> Iterator[tuple[Rule, list[Seen]]]:
        rules = [rule for rule in rules if rule.name not in self.failed]
        if (names := tuple(rule.name for rule in rules)) not in self._sieves:
            self._sieves[names] = Prefilter(rules)
        for batch in batches(source(stretch, self._sieves[names])):
            with closing(Table(batch)) as table:
                for rule in rules:
                    try:
                        if rule.name not in self.failed and (events := table.select(rule)):
                            yield rule, events
                    except RuleFailed as error:
                        self.failed[rule.name] = rule, str(error)

    def _correlated(self, source: Source, stretch: Stretch, rule: Rule, news: list[Seen]) -> Iterator[Match]:
        """Transcripts and host logs arrive out of order, so a new event may complete an old occurrence."""
        pool, since = self._pools[rule.name], min(seen.time for seen in news)
        earliest = since - rule.timespan
        pool.events = [seen for seen in pool.events if seen.time >= earliest]
        if earliest < pool.earliest:
            for _, events in self._selected(source, Stretch(0, stretch.start, earliest, pool.earliest), [rule]):
                self._keep(rule, pool.events, events)
        pool.earliest = earliest
        self._keep(rule, pool.events, news)
        if rule.name not in self.failed:
            try:
                with closing(Table(pool.events, ordered=True)) as table:
                    groups = table.correlate(rule, since)
                yield from (Match(rule, group, events) for group, events in groups.items() if events)
            except RuleFailed as error:
                self.failed[rule.name] = rule, str(error)

    def _keep(self, rule: Rule, kept: list[Seen], events: list[Seen]) -> None:
        kept += events
        if len(kept) > _MAX_POOL:
            kept.clear()
            self.failed[rule.name] = rule, f"would have to correlate more than {_MAX_POOL:,} events"
