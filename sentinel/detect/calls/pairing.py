"""Pairs calls with shells that ran the same command, one to one.

Identical commands run side by side, so the best fits are served first: a forged or mislabelled call can then take
only a shell that no honest call needs.
"""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from enum import IntEnum
from typing import Generic, TypeVar

from sentinel.detect.calls.shells import Shell
from sentinel.index.attribution import TICK
from sentinel.index.shell_calls import SLACK, TYPED_SLACK, ShellCall
from sentinel.model.calls import Outcome
from sentinel.model.clock import DAY

Left = TypeVar("Left", bound=Hashable)
Right = TypeVar("Right", bound=Hashable)


class _Fit(IntEnum):
    SAME_PROCESS = 0
    SAME_PROCESS_ONLY = 1
    AGREEING = 2
    IN_TIME = 3
    NEAR = 4


def window(call: ShellCall, slack: int = SLACK) -> tuple[int, int]:
    """Returns the time range in which the call's shell can have started. `Claims` has the same rule in SQL."""
    if call.typed:
        return call.time - TYPED_SLACK, call.time + slack
    end = call.time + DAY if call.ended is None else call.ended
    return min(call.time, end) - slack, max(call.time, end) + slack


def agrees(call: ShellCall, shell: Shell) -> bool:
    return not call.statuses or shell.status is None or shell.status in call.statuses


def pair(
    calls: Sequence[ShellCall], shells: Sequence[Shell], processes_of: Callable[[ShellCall], set[str]] | None
) -> dict[ShellCall, Shell]:
    """Pairs calls, given in the order in which they were sealed, with shells, given in order of time.

    `processes_of` is needed only where several sessions or agent processes take part.
    """
    if len(calls) == len(shells) == 1:  # as nearly always
        start, end = window(calls[0], TICK if calls[0].outcome is Outcome.NOT_RUN and not calls[0].typed else SLACK)
        return {calls[0]: shells[0]} if start <= shells[0].launch.time <= end else {}
    times = [shell.launch.time for shell in shells]
    matching: Matching[ShellCall, Shell] = Matching()
    allowed: dict[ShellCall, _Fit] = {}

    def choices(call: ShellCall) -> Iterator[Shell]:
        fit = allowed[call]
        start, end = window(call, SLACK if fit is _Fit.NEAR else TICK)
        near = shells[bisect_left(times, start) : bisect_right(times, end)]
        for shell in reversed(near) if call.typed else near:
            if (fit not in (_Fit.SAME_PROCESS, _Fit.AGREEING) or agrees(call, shell)) and (
                fit > _Fit.SAME_PROCESS_ONLY or (processes_of and shell.process in processes_of(call))
            ):
                yield shell

    def serve(group: Sequence[ShellCall], fit: _Fit) -> None:
        waiting = [call for call in group if call not in matching.partner]
        allowed.update(dict.fromkeys(waiting, fit))
        for call in waiting:
            matching.add(call, choices)

    ran = [call for call in calls if call.outcome is Outcome.RAN and not call.typed]
    unsure = [call for call in calls if call.outcome in (None, Outcome.UNKNOWN) or call.typed]
    if processes_of:
        serve(ran, _Fit.SAME_PROCESS)
        serve(ran, _Fit.SAME_PROCESS_ONLY)
    for fit in (_Fit.AGREEING, _Fit.IN_TIME, _Fit.NEAR):
        serve(ran, fit)
    serve(unsure, _Fit.NEAR)
    serve([call for call in calls if call.outcome is Outcome.NOT_RUN], _Fit.IN_TIME)
    return matching.partner


class Matching(Generic[Left, Right]):
    """A bipartite matching, grown by augmenting paths. A matched item stays matched, though its partner may change."""

    def __init__(self) -> None:
        self.partner: dict[Left, Right] = {}
        self._owner: dict[Right, Left] = {}

    def add(self, newcomer: Left, choices: Callable[[Left], Iterable[Right]]) -> bool:
        reached_from: dict[Right, Left] = {}
        queue = deque([newcomer])
        while queue:
            left = queue.popleft()
            for right in choices(left):
                if right in reached_from:
                    continue
                reached_from[right] = left
                if right not in self._owner:
                    self._shift(right, reached_from)
                    return True
                queue.append(self._owner[right])
        return False

    def _shift(self, free: Right, reached_from: dict[Right, Left]) -> None:
        right: Right | None = free
        while right is not None:
            left = reached_from[right]
            self._owner[right] = left
            self.partner[left], right = right, self.partner.get(left)
