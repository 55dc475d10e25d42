"""Leaves out the reports of excluded projects' sessions, before they are sealed.

A session's reports go as its transcript does, wherever it works later. Until there is a transcript, the folder in
its first report decides, or else that of its process. A server's reports name no folder, and wait.
"""

from collections.abc import Callable, Sequence

from sentinel.agents.registry import agent_named
from sentinel.model import clock
from sentinel.model.host import Actor
from sentinel.model.runs import Base
from sentinel.model.text import path_of
from sentinel.scope.excluded_projects import Belongs, Exclusions
from sentinel.witness.intake import Queued

_PATIENCE, _MOST_WAITING = clock.HOUR, 16 << 20
_MOST_SESSIONS = 4096


class ReportExclusion:
    def __init__(
        self, exclusions: Exclusions, bases: Callable[[], Sequence[Base]], screen: Callable[[Actor], Actor]
    ) -> None:
        """`screen` masks a process that works in an excluded project."""
        self._exclusions, self._bases, self._screen = exclusions, bases, screen
        self._first: dict[tuple[str, str], Belongs] = {}
        self._waiting: list[Queued] = []
        self._learnt, self._patience = 0, _PATIENCE

    def sift(self, reports: list[Queued]) -> tuple[list[Queued], list[Queued]]:
        """Returns the reports that may be sealed now, and those whose project stayed unknown for too long."""
        if not self._exclusions.folders:
            return reports, []
        if self._learnt != self._exclusions.learnt:
            reports, self._waiting, self._learnt = [*self._waiting, *reports], [], self._exclusions.learnt
        placed = [(each, self._belongs(each)) for each in reports]
        self._waiting += (each for each, belongs in placed if belongs is Belongs.UNKNOWN)
        size, count = sum(len(each.body) for each in self._waiting), 0
        for each in self._waiting:
            if size <= _MOST_WAITING and clock.now() - each.report.time < self._patience:
                break
            size, count = size - len(each.body), count + 1
        unplaced, self._waiting = self._waiting[:count], self._waiting[count:]
        return [each for each, belongs in placed if belongs is Belongs.WATCHED], unplaced

    def give_up(self) -> None:
        self._patience = 0

    def _belongs(self, queued: Queued) -> Belongs:
        key = queued.report.agent, queued.report.session
        for base in (base for base in self._bases() if base.agent == key[0]):
            self._exclusions.look_once(base)
        if (known := self._exclusions.of_session(*key)) is not Belongs.UNKNOWN:
            return known
        if self._first.get(key, Belongs.UNKNOWN) is Belongs.UNKNOWN:
            self._first[key] = self._by_folder(queued)
        belongs = self._first[key]
        if len(self._first) > _MOST_SESSIONS:
            del self._first[next(iter(self._first))]
        return belongs

    def _by_folder(self, queued: Queued) -> Belongs:
        agent, process = agent_named(queued.report.agent), queued.sender.whole
        if isinstance(folder := queued.report.payload.get(agent.reporting.folder), str):
            return Belongs.EXCLUDED if self._exclusions.excludes_start(path_of(folder)) else Belongs.WATCHED
        if not process or not process.cwd or any(word in agent.server_words for word in process.argv):
            return Belongs.UNKNOWN
        return Belongs.WATCHED if self._screen(Actor(process)).process == process else Belongs.EXCLUDED
