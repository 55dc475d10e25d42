"""Runs the detectors."""

from sentinel.detect import accusations, cleaners, earlier, notices, reconcile
from sentinel.detect.round import Round


def judge(round: Round) -> None:
    """What one detector concludes reaches the others in the next round, once it is sealed."""
    notices.rule(round)
    cleaners.find(round)
    reconcile.reconcile(round)
    accusations.accuse(round)
    earlier.infer(round)
