"""Rules on each notice in the index, once it has had time to settle."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from sentinel.detect.tampering import loss_findings, losses, notice_findings
from sentinel.detect.tampering.loss_findings import Weighed
from sentinel.index.notices import Notice, What
from sentinel.index.round import Round
from sentinel.model.clock import SECOND

_BATCH = 2000
# A rewrite in place is a cut and then a write, a move may be a copy and then a deletion, and audit lags a little.
_QUIET = SECOND
_LONGEST_WAIT = 2_500_000


Weigh = Callable[[Round, Sequence[Notice]], list[tuple[Notice, Weighed | None]]]  # it may leave some for later


def weigh_all(round: Round, lost: Sequence[Notice]) -> list[tuple[Notice, Weighed | None]]:
    return [(notice, losses.weigh(round, notice)) for notice in lost]


def rule(round: Round, weigh: Weigh = weigh_all) -> None:
    waiting = round.record.unruled(_BATCH)
    lost = _ripe(round, [notice for notice in waiting if notice.what in (What.DELETED, What.SUPERSEDED)])
    weighed = weigh(round, lost)
    loss_findings.report(round, [loss for _, loss in weighed if loss])
    round.report(None, [notice.entry for notice, loss in weighed if not loss])

    by_what: defaultdict[What, list[Notice]] = defaultdict(list)
    for notice in waiting:
        by_what[notice.what].append(notice)
    for what, report in notice_findings.REPORTERS.items():
        if by_what[what]:
            report(round, by_what[what])
            round.report(None, [notice.entry for notice in by_what[what]])


def _ripe(round: Round, lost: list[Notice]) -> list[Notice]:
    horizon = round.horizon
    if horizon.half_read:  # what is yet to be sealed would be taken for lost
        ready = [n for n in lost if n.file and round.record.file(n.file).history.stream not in horizon.half_read]
        round.wait(horizon.time + _QUIET if len(ready) < len(lost) else None)
        lost = ready
    if not lost or horizon.final:
        return lost
    quiet, overdue = lost[-1].time + _QUIET, lost[0].time + _LONGEST_WAIT
    if horizon.time >= quiet or horizon.time < lost[0].time - _QUIET:  # the second: the clock was set back
        return lost
    round.wait(quiet if horizon.time >= overdue else min(quiet, overdue))
    return [each for each in lost if each.time + _QUIET <= horizon.time] if horizon.time >= overdue else []
