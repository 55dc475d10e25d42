"""Matches shell calls with the shells that the host saw, in both directions, a batch at a time."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import islice

import msgspec

from sentinel.detect.calls import clusters, edits, unrecorded, verdicts
from sentinel.detect.calls.accounts import Accounts
from sentinel.detect.calls.clusters import Batch, Cluster, during, shell_time
from sentinel.detect.calls.pairing import pair, window
from sentinel.detect.calls.session_processes import SessionProcesses
from sentinel.detect.calls.shells import Shell, shell_of
from sentinel.index.attribution import TICK
from sentinel.index.round import Round
from sentinel.index.schema import FOREVER
from sentinel.index.shell_calls import SLACK, TYPED_SLACK, ShellCall
from sentinel.model.calls import ACCUSED, Judgement, Outcome, Verdict
from sentinel.model.clock import HOUR

_CONTEXT = max(HOUR, TYPED_SLACK)
_ERASED = "the record of that time was erased in part, or not kept"


def reconcile(round: Round) -> None:
    for start, end in _merged(round.record.claims.changed_times(round.since)):
        _Sweep(round, start - SLACK, end + SLACK).run()
        edits.confirm(round, start - SLACK, end + SLACK)


class _Sweep:
    """Reconciles one stretch of time in batches. Its verdicts do not depend on where the batches end."""

    def __init__(self, round: Round, start: int, end: int) -> None:
        self._round, self._start, self._end = round, start, end
        self._processes = SessionProcesses(round.record)
        self._has_looked_ahead = False
        self._unpaired: list[tuple[ShellCall, bool]] = []  # each with whether it is contested
        self._spare: list[Shell] = []
        self._waiting = 0  # how many of these calls and shells the last settling left

    def run(self) -> None:
        for done, batch in enumerate(self._batches(), 1):
            loaded = self._loaded(batch)
            is_all_learnt = batch.until == FOREVER or self._has_looked_ahead
            self._processes.learn_the_rest = None if is_all_learnt else partial(self._look_ahead, done)
            for cluster in loaded:
                self._pair(cluster)
            if batch.until == FOREVER or len(self._unpaired) + len(self._spare) > 2 * self._waiting:
                self._settle(batch.until)

    def _batches(self) -> Iterator[Batch]:
        claims, start, end = self._round.record.claims, self._start, self._end
        around = (start - _CONTEXT, end + _CONTEXT)
        return clusters.batches(claims.calls_during(*around), claims.launches_for(around, start, end))

    def _loaded(self, batch: Batch) -> list[Cluster]:
        """The batch's clusters that reach into the stretch, with their shells.

        It learns their sessions' processes too.
        """
        loaded = [each for each in batch.clusters if each.start <= self._end and self._start <= each.end]
        for cluster in loaded:
            cluster.shells = [shell for launch in cluster.launches if (shell := shell_of(launch, self._round.record))]
            self._processes.reopen(cluster.calls)
            _learn(cluster, self._processes)
        return loaded

    def _look_ahead(self, done: int) -> None:
        """Learns sessions' processes from all later batches, the first time that a verdict needs to know them."""
        self._has_looked_ahead = True
        for batch in islice(self._batches(), done, None):
            self._loaded(batch)

    def _pair(self, cluster: Cluster) -> None:
        round, processes, shared = self._round, self._processes, cluster.shared
        pairs = pair(cluster.calls, cluster.shells, processes.of if shared else None)
        contested = _contested(cluster, pairs, processes) if shared else set()
        for call, shell in pairs.items():
            tied = not shared or shell.process in processes.of(call)
            if call not in contested and self._stands(call, shell, tied):
                continue
            judgement = verdicts.on_paired(call, shell, round.record, processes, tied=tied, contested=call in contested)
            _seal(round, call, judgement)
        if len(pairs) < len(cluster.calls):
            self._unpaired += [(call, call in contested) for call in cluster.calls if call not in pairs]
        if len(pairs) < len(cluster.shells):
            used = set(pairs.values())
            self._spare += [shell for shell in cluster.shells if shell not in used]

    def _stands(self, call: ShellCall, shell: Shell, tied: bool) -> bool:
        """Whether a confirmed call is here only since its command was run again, and still has the same shell."""
        if not call.ruled or window(call)[1] >= self._start:
            return False
        verdict, _, launch, was_tied = call.ruled
        return (verdict, launch, was_tied) == (Verdict.CONFIRMED, shell.launch.key, tied)

    def _settle(self, until: int) -> None:
        """Judges the unpaired calls and shells that nothing from the time `until` onward can affect."""
        round, spare = self._round, sorted(self._spare, key=shell_time)
        accounted: set[str | None] = set()  # the spare shells that a verdict names
        unpaired, self._unpaired = sorted(self._unpaired, key=lambda each: each[0].number), []
        for call, contested in unpaired:
            if window(call)[1] >= until:
                self._unpaired.append((call, contested))
                continue
            near = during(spare, call, SLACK)
            near = [each for each in near if each.launch.agent == call.agent and each.launch.key not in accounted]
            judgement = verdicts.on_unpaired(call, near, round.record, self._processes, contested=contested)
            accounted.add(judgement.launch if judgement else None)
            _seal(round, call, judgement)
        until = min([until, *(window(call)[0] for call, _ in self._unpaired)])
        spare = [shell for shell in spare if shell.launch.key not in accounted]
        self._spare = [shell for shell in spare if shell.launch.time >= until]
        self._waiting = len(self._unpaired) + len(self._spare)
        for shell in spare:
            if not shell.launch.plain and self._start <= shell.launch.time <= min(self._end, until - 1):
                unrecorded.judge(round, shell)


def _learn(cluster: Cluster, processes: SessionProcesses) -> None:
    """Links sessions to processes, using only shells that no other session could claim."""
    if not cluster.shared:
        for call in cluster.calls[:1]:
            processes.learn(call, cluster.shells[0].process if cluster.shells else None)
        return
    ran = [call for call in cluster.calls if call.outcome is not Outcome.NOT_RUN]
    claimants: defaultdict[Shell, set[str]] = defaultdict(set)
    for call in ran:
        for shell in during(cluster.shells, call, TICK):
            claimants[shell].add(call.session)
    for call in ran:
        shells = during(cluster.shells, call, TICK)
        if len({shell.process for shell in shells}) == 1 and all(len(claimants[shell]) == 1 for shell in shells):
            processes.learn(call, shells[0].process)


def _contested(cluster: Cluster, pairs: dict[ShellCall, Shell], processes: SessionProcesses) -> set[ShellCall]:
    """Returns the calls that compete for too few shells, where it cannot be told which call had none."""
    owners, contested = {shell: call for call, shell in pairs.items()}, set()
    for call in cluster.calls:
        if call not in pairs and call.outcome is Outcome.RAN:
            for shell in during(cluster.shells, call, TICK):
                rival = owners.get(shell)
                if rival and rival.session != call.session:
                    settled = shell.process in processes.of(rival) and shell.process not in processes.of(call)
                    contested |= set() if settled else {call, rival}
    return contested


def _seal(round: Round, call: ShellCall, judgement: Judgement | None) -> None:
    judgement = judgement and _after_erasure(round, call, judgement)
    if judgement and call.ruled != (judgement.verdict, judgement.reason, judgement.launch, judgement.tied):
        round.shared(Accounts).by_host(judgement)


def _after_erasure(round: Round, call: ShellCall, judgement: Judgement) -> Judgement | None:
    """Keeps an erasure from accusing a call or undoing its verdict. Returns None if the earlier verdict stands."""
    settled = call.ruled is not None and call.ruled[0] in (Verdict.CONFIRMED, *ACCUSED)
    if not settled and judgement.verdict not in ACCUSED:
        return judgement
    holes, (start, end) = round.record.holes, window(call)
    if not holes.in_events(start, end) and not holes.in_records(call.agent, start, end, call.session):
        return judgement
    if settled or (call.ruled and call.ruled[:2] == (Verdict.UNVERIFIABLE, _ERASED)):
        return None
    return msgspec.structs.replace(judgement, verdict=Verdict.UNVERIFIABLE, reason=_ERASED)


def _merged(stretches: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in sorted(stretches):
        if merged and start <= merged[-1][1] + 2 * _CONTEXT:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    return merged
