"""Runs the detectors."""

from collections.abc import Callable
from functools import partial

from sentinel.detect.calls import accounts, accusations, reconcile, witnessed
from sentinel.detect.claims import detector as claims
from sentinel.detect.cleaners import cleaners
from sentinel.detect.tampering import agent_retention, earlier_losses, foreign_writes, late_calls, notices
from sentinel.index.round import Round
from sentinel.model.errors import Tampered, describe


def judge(round: Round, *further: Callable[[Round], None], weigh: notices.Weigh = notices.weigh_all) -> None:
    """Runs every detector once. Each sees the others' conclusions in the next round, once they are sealed."""
    on_files = (
        partial(notices.rule, weigh=weigh),
        late_calls.tie,
        agent_retention.watch,
        cleaners.find,
        foreign_writes.find,
        earlier_losses.infer,
    )
    every: tuple[Callable[[Round], None], ...] = (
        *on_files,
        witnessed.judge,  # first, so that each verdict can be sealed as soon as the host's part is known
        reconcile.reconcile,
        accounts.seal,
        accusations.accuse,
        claims.find,
        *further,
    )
    for number, detect in enumerate(every):
        with round.of_detector(number):
            try:
                detect(round)
            except Tampered:
                raise
            except Exception as error:  # Input that defeats one detector must not silence the others.
                round.failures.append(describe(error))
                round.wait(None, round.since)
