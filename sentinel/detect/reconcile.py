"""Holds shell calls against the shells that the host saw, in both directions."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from sentinel.agents.registry import agent_named
from sentinel.detect import unclaimed, verdicts
from sentinel.detect.coverage import Coverage
from sentinel.detect.pairing import SLACK, TYPED_SLACK, pair, window
from sentinel.detect.round import Round
from sentinel.detect.shells import Shell, shell_of
from sentinel.index.claims import Launch, ShellCall
from sentinel.model.calls import Judgement
from sentinel.model.clock import HOUR

_CONTEXT = max(HOUR, TYPED_SLACK)


@dataclass
class _Cluster:
    """Calls and launches of one command that are close enough in time to compete."""

    start: int
    end: int
    calls: list[ShellCall] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)


def reconcile(round: Round) -> None:
    for start, end in _merged(round.record.claims.changed_times(round.since)):
        _reconcile(round, start - SLACK, end + SLACK)


def _reconcile(round: Round, start: int, end: int) -> None:
    record, coverage = round.record, Coverage(round.record)
    around = record.claims.calls_during(start - _CONTEXT, end + _CONTEXT)
    calls = [call for call in around if agent_named(call.agent).reconciled]
    windows = [(start, end), *(window(call) for call in calls if call.ended is not None or call.typed)]
    launches = record.claims.launches_during(min(low for low, _ in windows), max(high for _, high in windows))
    known = {call.number for call in calls}

    paired: dict[ShellCall, Shell] = {}
    unpaired: list[ShellCall] = []
    spare: list[Shell] = []
    clusters = [each for each in _clusters(calls, launches) if each.start <= end and start <= each.end]
    # Commands that ran only once tell which process serves which session, and that helps to settle the others.
    for cluster in sorted(clusters, key=lambda each: len(each.calls) + len(each.launches) > 2):
        free = [
            each for each in cluster.launches if (taken := record.claims.claimant(each.key)) is None or taken in known
        ]
        shells = [shell for launch in free if (shell := shell_of(launch, record.lineage))]
        pairs = pair(cluster.calls, shells, coverage.processes_of)
        for call, shell in pairs.items():
            coverage.tie(call, shell.process)
        paired |= pairs
        unpaired += [call for call in cluster.calls if call not in pairs]
        used = set(pairs.values())
        spare += [shell for shell in shells if shell not in used]

    for call, shell in paired.items():
        _seal(round, call, verdicts.on_paired(call, shell, record, coverage))
    spare.sort(key=lambda shell: shell.launch.time)
    times = [shell.launch.time for shell in spare]
    accounted: set[str | None] = set()
    for call in unpaired:
        low, high = window(call)
        near = spare[bisect_left(times, low) : bisect_right(times, high)]
        near = [shell for shell in near if shell.launch.agent == call.agent and shell.launch.key not in accounted]
        judgement = verdicts.on_unpaired(call, near, record, coverage)
        accounted.add(judgement.launch if judgement else None)
        _seal(round, call, judgement)
    for shell in spare:
        if shell.launch.key not in accounted and start <= shell.launch.time <= end:
            unclaimed.judge(round, shell)


def _seal(round: Round, call: ShellCall, judgement: Judgement | None) -> None:
    if judgement and call.ruled != (judgement.verdict, judgement.reason, judgement.launch):
        round.rule(judgement)


def _clusters(calls: list[ShellCall], launches: list[Launch]) -> Iterator[_Cluster]:
    by_command: defaultdict[tuple[str, str | None], list[tuple[int, int, ShellCall | Launch]]] = defaultdict(list)
    for call in calls:
        by_command[call.agent, call.replacement or call.command].append((*window(call), call))
    for launch in launches:
        by_command[launch.agent, launch.command].append((launch.time, launch.time, launch))
    for members in by_command.values():
        clusters: list[_Cluster] = []
        for start, end, member in sorted(members, key=lambda each: each[0]):
            if not clusters or start > clusters[-1].end:
                clusters.append(_Cluster(start, end))
            cluster = clusters[-1]
            cluster.end = max(cluster.end, end)
            if isinstance(member, Launch):
                cluster.launches.append(member)
            else:
                cluster.calls.append(member)
        for cluster in clusters:
            cluster.calls.sort(key=lambda call: call.number)
            yield cluster


def _merged(stretches: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in sorted(stretches):
        if merged and start <= merged[-1][1] + 2 * _CONTEXT:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    return merged
