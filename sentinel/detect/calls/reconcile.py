"""Matches shell calls with the shells that the host saw, in both directions."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from sentinel.agents.registry import agent_named
from sentinel.detect.calls import edits, unrecorded, verdicts
from sentinel.detect.calls.accounts import Accounts
from sentinel.detect.calls.pairing import TYPED_SLACK, pair, window
from sentinel.detect.calls.session_processes import SessionProcesses
from sentinel.detect.calls.shells import Shell, shell_of
from sentinel.index.attribution import TICK
from sentinel.index.round import Round
from sentinel.index.shell_calls import SLACK, Launch, ShellCall
from sentinel.model.calls import ACCUSED, Judgement, Outcome, Verdict
from sentinel.model.clock import HOUR

_CONTEXT = max(HOUR, TYPED_SLACK)
_ERASED = "the record of that time was erased in part, or not kept"


@dataclass
class _Cluster:
    """Calls and launches of one command that are close enough in time to compete."""

    start: int
    end: int
    calls: list[ShellCall] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)
    shells: list[Shell] = field(default_factory=list)

    @property
    def shared(self) -> bool:
        """Several sessions or several processes are in it, so a pair need not belong together."""
        return len({call.session for call in self.calls}) > 1 or len({shell.process for shell in self.shells}) > 1

    def during(self, call: ShellCall, slack: int) -> list[Shell]:
        start, end = window(call, slack)
        low = bisect_left(self.shells, start, key=_time_of)
        return self.shells[low : bisect_right(self.shells, end, key=_time_of)]


def reconcile(round: Round) -> None:
    for start, end in _merged(round.record.claims.changed_times(round.since)):
        _reconcile(round, start - SLACK, end + SLACK)
        edits.confirm(round, start - SLACK, end + SLACK)


def _reconcile(round: Round, start: int, end: int) -> None:
    record = round.record
    clusters = _load(round, start, end)
    ties = SessionProcesses(record, {call.number for cluster in clusters for call in cluster.calls})
    for cluster in clusters:
        _learn(cluster, ties)

    unpaired: list[tuple[ShellCall, bool]] = []
    spare: list[Shell] = []
    for cluster in clusters:
        shared = cluster.shared
        pairs = pair(cluster.calls, cluster.shells, ties.of if shared else None)
        contested = _contested(cluster, pairs, ties) if shared else set()
        for call, shell in pairs.items():
            tied = not shared or shell.process in ties.of(call)
            _seal(round, call, verdicts.on_paired(call, shell, record, ties, tied=tied, contested=call in contested))
        unpaired += [(call, call in contested) for call in cluster.calls if call not in pairs]
        used = set(pairs.values())
        spare += [shell for shell in cluster.shells if shell not in used]

    left = _Cluster(start, end, shells=sorted(spare, key=_time_of))
    accounted: set[str | None] = set()
    for call, is_contested in unpaired:
        near = [
            each
            for each in left.during(call, SLACK)
            if each.launch.agent == call.agent and each.launch.key not in accounted
        ]
        judgement = verdicts.on_unpaired(call, near, record, ties, contested=is_contested)
        accounted.add(judgement.launch if judgement else None)
        _seal(round, call, judgement)
    for shell in left.shells:
        if shell.launch.key not in accounted and not shell.launch.plain and start <= shell.launch.time <= end:
            unrecorded.judge(round, shell)


def _load(round: Round, start: int, end: int) -> list[_Cluster]:
    claims = round.record.claims
    calls = claims.calls_during(start - _CONTEXT, end + _CONTEXT)
    windows = [(start, end), *(window(call) for call in calls if call.ended is not None or call.typed)]
    launches = claims.launches_during(min(low for low, _ in windows), max(high for _, high in windows))
    known = {call.number for call in calls}
    clusters = [each for each in _clusters(calls, launches) if each.start <= end and start <= each.end]
    for cluster in clusters:
        free = [each for each in cluster.launches if (taken := claims.claimant(each.key)) is None or taken in known]
        cluster.shells = [shell for launch in free if (shell := shell_of(launch, round.record))]
    return clusters


def _learn(cluster: _Cluster, ties: SessionProcesses) -> None:
    """A session is linked to a process only by shells that no other session could claim."""
    ran = [call for call in cluster.calls if call.outcome is not Outcome.NOT_RUN]
    if not cluster.shared:
        for call in cluster.calls[:1]:
            ties.learn(call, cluster.shells[0].process if cluster.shells else None)
        return
    claimants: defaultdict[Shell, set[str]] = defaultdict(set)
    for call in ran:
        for shell in cluster.during(call, TICK):
            claimants[shell].add(call.session)
    for call in ran:
        shells = cluster.during(call, TICK)
        if len({shell.process for shell in shells}) == 1 and all(len(claimants[shell]) == 1 for shell in shells):
            ties.learn(call, shells[0].process)


def _contested(cluster: _Cluster, pairs: dict[ShellCall, Shell], ties: SessionProcesses) -> set[ShellCall]:
    """Where there are too few shells to go round, the calls of which it cannot be told who went without."""
    owners, contested = {shell: call for call, shell in pairs.items()}, set()
    for call in cluster.calls:
        if call not in pairs and call.outcome is Outcome.RAN:
            for shell in cluster.during(call, TICK):
                rival = owners.get(shell)
                if rival and rival.session != call.session:
                    settled = shell.process in ties.of(rival) and shell.process not in ties.of(call)
                    contested |= set() if settled else {call, rival}
    return contested


def _seal(round: Round, call: ShellCall, judgement: Judgement | None) -> None:
    judgement = judgement and _after_erasure(round, call, judgement)
    if judgement and call.ruled != (judgement.verdict, judgement.reason, judgement.launch, judgement.tied):
        round.shared(Accounts).by_host(judgement)


def _after_erasure(round: Round, call: ShellCall, judgement: Judgement) -> Judgement | None:
    """An erasure accuses nobody and takes back no verdict. None if the earlier verdict is to stand."""
    settled = call.ruled is not None and call.ruled[0] in (Verdict.CONFIRMED, *ACCUSED)
    if not settled and judgement.verdict not in ACCUSED:
        return judgement
    holes, (start, end) = round.record.holes, window(call)
    if not holes.in_events(start, end) and not holes.in_records(call.agent, start, end, call.session):
        return judgement
    if settled or (call.ruled and call.ruled[:2] == (Verdict.UNVERIFIABLE, _ERASED)):
        return None
    return msgspec.structs.replace(judgement, verdict=Verdict.UNVERIFIABLE, reason=_ERASED)


def _clusters(calls: list[ShellCall], launches: list[Launch]) -> Iterator[_Cluster]:
    by_command: defaultdict[tuple[str, str | None], list[tuple[int, int, ShellCall | Launch]]] = defaultdict(list)
    for call in calls:
        command = agent_named(call.agent).as_run(call.replacement or call.command)
        by_command[call.agent, command].append((*window(call), call))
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


def _time_of(shell: Shell) -> int:
    return shell.launch.time
