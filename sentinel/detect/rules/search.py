"""Finds the events that rules match, a stretch of the ledger at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from sentinel.detect.rules.prefilter import Prefilter
from sentinel.detect.rules.sql_runner import RuleFailed, Seen, Table, batches
from sentinel.index.rule_inputs import Stretch
from sentinel.index.schema import FOREVER
from sentinel.model.rules import Event, Rule

Source = Callable[[Stretch, Prefilter], Iterable[Seen]]
_MAX_POOL = 100_000
_RUN_ENDS = 50
_ATTRIBUTES = dict(zip(Event.__struct_encode_fields__, Event.__struct_fields__, strict=True))


class Match(NamedTuple):
    rule: Rule
    subject: str
    events: list[Seen]


@dataclass
class _Pool:
    """Every event from `earliest` on that may take part in one correlation."""

    earliest: int = FOREVER
    events: list[Seen] = field(default_factory=list)


@dataclass
class _SessionPools:
    """The events for a correlation within a session, kept by session since such a rule may look back for days."""

    start: int  # the first entry that was not searched for these
    events: dict[str, list[Seen]] = field(default_factory=dict)
    size: int = 0


class Search:
    """Runs rules over stretches of the ledger, which must follow without a gap, since correlations keep state."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._pools = {rule.name: _Pool() for rule in rules if rule.stages}
        self._session_pools: dict[str, _SessionPools] = {}
        self._sieves: dict[tuple[str, ...], Prefilter] = {}  # by the names of their rules
        self.failed: dict[str, tuple[Rule, str]] = {}  # these are not run again

    def matches(self, source: Source, stretch: Stretch) -> Iterator[Match]:
        news: dict[str, list[Seen]] = {name: [] for name in self._pools}
        for rule, events in self._selected(source, stretch, self._rules):
            if rule.stages:
                self._keep(rule, news[rule.name], _grouped(rule, events))
                continue
            by_subject: dict[str, list[Seen]] = {}
            for seen in events:
                by_subject.setdefault(seen.subject, []).append(seen)
            yield from (Match(rule, subject, found) for subject, found in by_subject.items())
        for rule in self._rules:
            if "Session" in rule.groups:
                self._session_pools.setdefault(rule.name, _SessionPools(stretch.start))
            if (new := news.get(rule.name)) and rule.name not in self.failed:
                pooled = self._of_sessions if "Session" in rule.groups else self._of_timespan
                yield from self._correlated(rule, pooled(source, stretch, rule, new), min(seen.time for seen in new))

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

    def _of_timespan(self, source: Source, stretch: Stretch, rule: Rule, news: list[Seen]) -> list[Seen]:
        """Returns the events within the rule's timespan of the new ones, fetching older events that are missing."""
        pool, earliest = self._pools[rule.name], min(seen.time for seen in news) - rule.timespan
        pool.events = [seen for seen in pool.events if seen.time >= earliest]
        if earliest < pool.earliest:
            for _, events in self._selected(source, Stretch(0, stretch.start, earliest, pool.earliest), [rule]):
                self._keep(rule, pool.events, _grouped(rule, events))
        pool.earliest = earliest
        self._keep(rule, pool.events, news)
        return pool.events

    def _of_sessions(self, source: Source, stretch: Stretch, rule: Rule, news: list[Seen]) -> list[Seen]:
        pools, sessions = self._session_pools[rule.name], dict.fromkeys(seen.event.session or "" for seen in news)
        if pools.size > _MAX_POOL:
            pools = self._session_pools[rule.name] = _SessionPools(stretch.start)
        for session in sessions.keys() - pools.events.keys():
            pools.events[session] = []
            for _, events in self._selected(source, Stretch(0, pools.start, session=session), [rule]):
                self._keep(rule, pools.events[session], events)
                pools.size += len(events)
        for seen in news:
            self._keep(rule, pools.events[seen.event.session or ""], [seen])
        pools.size += len(news)
        return [seen for session in sessions for seen in pools.events[session]]

    def _correlated(self, rule: Rule, pool: list[Seen], since: int) -> Iterator[Match]:
        if rule.name in self.failed:
            return
        try:
            if not (pool := _complete(rule, pool) if rule.needs_each else pool):
                return
            with closing(Table(pool, ordered=True)) as table:
                groups = table.correlate(rule, since)
        except RuleFailed as error:
            self.failed[rule.name] = rule, str(error)
            return
        for group, events in groups.items():
            if events:  # A script that is run again and again is one finding, though it is a new process each time.
                yield Match(rule, events[0].subject if "ProcessId" in rule.groups else group, events)

    def _keep(self, rule: Rule, kept: list[Seen], events: list[Seen]) -> None:
        kept += events
        if len(kept) > _MAX_POOL:
            kept.clear()
            self.failed[rule.name] = rule, f"would have to correlate more than {_MAX_POOL:,} events"


def _group_of(rule: Rule, seen: Seen) -> tuple[object, ...]:
    """Returns the event's values for the rule's group fields, in lower case, as rules compare them."""
    values = (getattr(seen.event, _ATTRIBUTES[each]) for each in rule.groups)
    return tuple(value.lower() if isinstance(value, str) else value for value in values)


def _grouped(rule: Rule, events: list[Seen]) -> list[Seen]:
    """Drops the events that lack a field by which the correlation groups."""
    return [seen for seen in events if None not in _group_of(rule, seen)]


def _complete(rule: Rule, pool: list[Seen]) -> list[Seen]:
    """The events of the groups that have one of each kind. Correlating is slow, and most groups lack some.

    Of a long run of one kind only the ends are kept. They lie nearest to the other kinds, so no occurrence is lost.
    """
    found: dict[str, set[tuple[object, ...]]] = {sql: set() for sql in rule.selects}
    kinds: dict[int, list[str]] = {}  # by the event's identity
    for batch in batches(pool):
        with closing(Table(batch)) as table:
            for sql, groups in found.items():
                for seen in table.select(replace(rule, selects=(sql,))):
                    groups.add(_group_of(rule, seen))
                    kinds.setdefault(id(seen), []).append(sql)
    complete = set.intersection(*found.values())
    members: dict[tuple[object, ...], list[Seen]] = {}
    for seen in pool if complete else ():
        if (group := _group_of(rule, seen)) in complete:
            members.setdefault(group, []).append(seen)
    kept = []
    for events in members.values():
        events.sort(key=lambda seen: (seen.time, seen.entry, seen.place))
        for _, alike in groupby(events, key=lambda seen: kinds.get(id(seen))):
            run = list(alike)
            kept += run[:_RUN_ENDS] + run[_RUN_ENDS:][-_RUN_ENDS:]
    return kept
