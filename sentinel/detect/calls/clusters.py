"""Sorts calls and launches into the groups that can be paired apart, in one sweep through time."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from heapq import merge
from operator import attrgetter, itemgetter
from typing import NamedTuple

from sentinel.agents.registry import agent_named
from sentinel.detect.calls.pairing import window
from sentinel.detect.calls.shells import Shell
from sentinel.index.attribution import TICK
from sentinel.index.schema import FOREVER
from sentinel.index.shell_calls import SLACK, Launch, ShellCall
from sentinel.model.calls import Outcome

BATCH = 2000  # calls and launches
_TIME = attrgetter("time")
shell_time = attrgetter("launch.time")


@dataclass(slots=True)
class Cluster:
    """Calls and launches of one command that are close enough in time to compete."""

    start: int
    end: int
    calls: list[ShellCall] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)
    shells: list[Shell] = field(default_factory=list)
    undivided: int = 0  # how many calls it had when it last could not be divided

    @property
    def shared(self) -> bool:
        """Whether the cluster has several sessions or processes, so that a pair need not belong together."""
        if len(self.calls) <= 1 and len(self.shells) <= 1:
            return False
        return len({call.session for call in self.calls}) > 1 or len({shell.process for shell in self.shells}) > 1


class Batch(NamedTuple):
    clusters: list[Cluster]
    until: int  # no later batch has a launch, or the start of a call's window, before this time. FOREVER in the last


def during(shells: list[Shell], call: ShellCall, slack: int) -> list[Shell]:
    """Returns the shells that began in the call's window. `shells` must be sorted by time."""
    start, end = window(call, slack)
    return shells[bisect_left(shells, start, key=shell_time) : bisect_right(shells, end, key=shell_time)]


def batches(calls: Iterable[ShellCall], launches: Iterable[Launch]) -> Iterator[Batch]:
    """Yields clusters in batches. `calls` must be sorted by the start of their windows, and `launches` by time."""
    members: Iterable[tuple[int, int, str | None, ShellCall | Launch]] = merge(
        ((*window(call), agent_named(call.agent).as_run(call.replacement or call.command), call) for call in calls),
        ((launch.time, launch.time, launch.command, launch) for launch in launches),
        key=itemgetter(0),
    )
    growing: dict[tuple[str, str | None], Cluster] = {}
    ended: list[Cluster] = []
    room = BATCH
    for start, end, command, member in members:
        if not room:
            ended += [growing.pop(key) for key, each in list(growing.items()) if each.end < start]
            ended += filter(None, (_split_off(each, start) for each in growing.values()))
            yield _batch(ended, min([start, *(each.start for each in growing.values())]))
            ended, room = [], max(BATCH, len(growing))
        room -= 1
        cluster = growing.get(key := (member.agent, command))
        if cluster is None or start > cluster.end:
            ended += [cluster] if cluster else []
            cluster = growing[key] = Cluster(start, end)
        cluster.end = max(cluster.end, end)
        if isinstance(member, Launch):
            cluster.launches.append(member)
        else:
            cluster.calls.append(member)
    yield _batch([*ended, *growing.values()], FOREVER)


def _batch(clusters: list[Cluster], until: int) -> Batch:
    for cluster in clusters:
        cluster.calls.sort(key=attrgetter("number"))
    return Batch(sorted(clusters, key=attrgetter("start")), until)


def _split_off(cluster: Cluster, now: int) -> Cluster | None:
    """Splits off the early part of a long run of one command, if no pair can reach across the cut.

    That holds if each call whose window spans the cut ran at the very time of one launch, and no other call did.
    `pair` gives such a call that launch, and never moves it.
    """
    if len(cluster.calls) < max(BATCH // 2, cluster.undivided * 5 // 4):
        return None
    cluster.undivided, cut, launches = len(cluster.calls), now - 3 * SLACK, cluster.launches
    exact = [window(call, TICK) for call in cluster.calls]
    early: list[ShellCall] = []
    late: list[ShellCall] = []
    for call, (low, high) in zip(cluster.calls, exact, strict=True):
        start, end = window(call)
        if start < cut <= end:
            own = launches[bisect_left(launches, low, key=_TIME) : bisect_right(launches, high, key=_TIME)]
            if call.outcome is not Outcome.RAN or call.typed or high >= now or len(own) != 1:
                return None
            start = own[0].time
            if sum(first <= start <= last for first, last in exact) > 1:
                return None
        (early if start < cut else late).append(call)
    count = bisect_left(launches, cut, key=_TIME)
    part = Cluster(cluster.start, max([cut, *(window(call)[1] for call in early)]), early, launches[:count])
    cluster.start = min([cut, *(window(call)[0] for call in late)])
    cluster.calls, cluster.launches, cluster.undivided = late, launches[count:], len(late)
    return part
