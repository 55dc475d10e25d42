"""Runs the detectors."""

from collections.abc import Callable

from sentinel.detect import accusations, cleaners, earlier, foreign, notices, reconcile, unbacked
from sentinel.detect.round import Round
from sentinel.model.errors import Tampered, describe


def judge(round: Round, *further: Callable[[Round], None]) -> None:
    """What one detector concludes reaches the others in the next round, once it is sealed."""
    on_files = (notices.rule, cleaners.find, foreign.find, earlier.infer)
    for detect in (*on_files, reconcile.reconcile, accusations.accuse, unbacked.find, *further):
        try:
            detect(round)
        except Tampered:
            raise
        except Exception as error:  # Input that defeats one detector must not silence the others.
            round.failures.append(describe(error))
            round.wait(None, round.since)
