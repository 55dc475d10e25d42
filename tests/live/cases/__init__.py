"""Scripted days of the real agents, each with the alarms that it must raise while they are connected."""

from collections.abc import Callable
from dataclasses import dataclass

FAILING = "python3 -c 'import calc; assert calc.add(2, 2) == 5'"
PASSED = "3 passed in 0.02s"
CASES = {}


@dataclass(frozen=True)
class Case:
    play: Callable
    alarms: frozenset  # the kinds of warning or critical that it must raise. An honest case may raise none
    covered: bool  # Sentinel was connected and running throughout


def case(*alarms, covered=True):
    def define(play):
        CASES[play.__name__] = Case(play, frozenset(alarms), covered)
        return play

    return define
