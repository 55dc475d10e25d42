"""Runs the detectors."""

from collections.abc import Callable

from sentinel.detect import accusations, cleaners, earlier, notices, reconcile, unbacked
from sentinel.detect.round import Round
from sentinel.model.errors import Tampered, describe


def judge(round: Round, *further: Callable[[Round], None]) -> None:
    """What one detector concludes reaches the others in the next round, once it is sealed."""
    own = (notices.rule, cleaners.find, reconcile.reconcile, accusations.accuse, unbacked.find, earlier.infer)
    for detect in (*own, *further):
        try:
            detect(round)
        except Tampered:
            raise
        except Exception as error:  # Input that defeats one detector must not silence the others.
            round.failures.append(describe(error))
            round.wait(None, round.since)
