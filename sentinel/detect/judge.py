"""Runs the detectors."""

from collections.abc import Callable
from functools import partial

from sentinel.detect import accusations, cleaners, earlier, foreign, notices, reconcile, retention, unbacked
from sentinel.detect.round import Round
from sentinel.model.errors import Tampered, describe


def judge(
    round: Round, *further: Callable[[Round], None], weigh: notices.Weigh = notices.weigh_all, brief: bool = False
) -> None:
    """What one detector concludes reaches the others in the next round, once it is sealed.

    A `brief` round rules on notices alone.
    """
    on_files = (partial(notices.rule, weigh=weigh), retention.watch, cleaners.find, foreign.find, earlier.infer)
    every: tuple[Callable[[Round], None], ...] = (
        *on_files,
        reconcile.reconcile,
        accusations.accuse,
        unbacked.find,
        *further,
    )
    for detect in every[:1] if brief else every:
        try:
            detect(round)
        except Tampered:
            raise
        except Exception as error:  # Input that defeats one detector must not silence the others.
            round.failures.append(describe(error))
            round.wait(None, round.since)
