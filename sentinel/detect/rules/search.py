"""Finds the events that rules match, a stretch of the ledger at a time."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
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
_Kinds = defaultdict[int, list[str]]  # by an event's identity, the queries that select it
_MAX_POOL = 100_000
_RUN_ENDS = 50
_MANY = 4 * _RUN_ENDS  # of one group's events. The SQL goes through all of a timespan for each of them
_SPARE_STEPS = 4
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
        # With two kinds, an event that comes late finds its partner among the ends of a timespan too.
        for session in sessions if rule.needs_each and (len(rule.selects), rule.groups) == (2, ("Session",)) else ():
            if len(old := pools.events[session]) > _MANY:
                with suppress(RuleFailed):  # it fails again when it is correlated
                    pools.events[session] = _thinned(rule, old, _kinds(rule, old), 0)
                    pools.size -= len(old) - len(pools.events[session])
        for seen in news:
            self._keep(rule, pools.events[seen.event.session or ""], [seen])
        pools.size += len(news)
        return [seen for session in sessions for seen in pools.events[session]]

    def _correlated(self, rule: Rule, pool: list[Seen], since: int) -> Iterator[Match]:
        if rule.name in self.failed:
            return
        groups: dict[str, list[Seen]] = {}
        try:
            for part in _complete(rule, pool, since) if rule.needs_each else [pool]:
                with closing(Table(part, ordered=True)) as table:
                    groups |= table.correlate(rule, since)
        except RuleFailed as error:
            self.failed[rule.name] = rule, str(error)
            return
        for group, events in groups.items():
            if events:  # A script that is run again and again is one finding, though it is a new process each time.
                by_process = "ProcessId" in rule.groups or "CallProcessId" in rule.groups
                yield Match(rule, events[0].subject if by_process else group, events)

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


def _complete(rule: Rule, pool: list[Seen], since: int) -> Iterator[list[Seen]]:
    """Yields the events of the groups that have one of each kind, a few groups at a time.

    Correlating is slow, and most groups lack some kind. Of a long run of one kind only the ends are kept. They lie
    nearest to the other kinds, so no occurrence is lost.
    """
    kinds = _kinds(rule, pool)
    members: dict[tuple[object, ...], list[Seen]] = {}
    for seen in pool:
        members.setdefault(_group_of(rule, seen), []).append(seen)
    part: list[Seen] = []
    for events in members.values():
        if len({kind for seen in events for kind in kinds[id(seen)]}) < len(rule.selects):
            continue
        kept = []
        for _, alike in groupby(sorted(events, key=_order), key=lambda seen: kinds[id(seen)]):
            run = list(alike)
            kept += run[:_RUN_ENDS] + run[_RUN_ENDS:][-_RUN_ENDS:]
        part += _thinned(rule, kept, kinds, since) if len(kept) > _MANY and rule.groups else kept
        if len(part) > _MANY:
            yield part
            part = []
    if part:
        yield part


def _thinned(rule: Rule, events: list[Seen], kinds: _Kinds, since: int) -> list[Seen]:
    """Keeps few events of each timespan, but an occurrence wherever the group had one.

    An occurrence that crosses from one timespan to the next, or over `since`, is shortest if it takes the latest events
    that fit before that point and the earliest after it. So from either end, each step takes the next of each kind.
    """
    kept: dict[int, Seen] = {}
    for _, found in groupby(
        sorted(events, key=_order), lambda seen: (seen.time // (rule.timespan or 1), seen.time >= since)
    ):
        stretch = list(found)
        for ordered in (stretch, stretch[::-1]):
            places = [[n for n, seen in enumerate(ordered) if sql in kinds[id(seen)]] for sql in rule.selects]
            reached = {-1}
            for _ in range(len(rule.selects) + _SPARE_STEPS):  # a correlation may name one rule several times
                reached = {each[bisect(each, at)] for at in reached for each in places if each and each[-1] > at}
                kept |= {id(ordered[at]): ordered[at] for at in reached}
    return sorted(kept.values(), key=_order)


def _kinds(rule: Rule, events: list[Seen]) -> _Kinds:
    kinds: _Kinds = defaultdict(list)
    for batch in batches(events):
        with closing(Table(batch)) as table:
            for sql in rule.selects:
                for seen in table.select(replace(rule, selects=(sql,))):
                    kinds[id(seen)].append(sql)
    return kinds


def _order(seen: Seen) -> tuple[int, int, int]:
    return seen.time, seen.entry, seen.place
