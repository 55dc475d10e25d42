"""The links that calls have made to watched files. A link outlives its call and its session."""

from bisect import bisect_left
from collections.abc import Mapping

from sentinel.detect.rules.targets import Targets
from sentinel.index.rule_inputs import Activity, Called
from sentinel.shell import Link

_MAKERS = ("ln ", "link", "Link", "cp -", "mount ", "bindfs ")  # one of these is in every command that makes a link
_CHANGERS = (*_MAKERS, "rm ", "mv ", "-delete")
_MAX_LINKS = 200


class Links:
    """Tracks which links existed at each time. It reads each call once, and lasts as long as the worker."""

    def __init__(self) -> None:
        self._looked_at = 0  # the number of the last call
        self._names: set[str] = set()  # the last part of each link's path
        self._calls: dict[int, Called] = {}  # those that may make, move or remove one
        self._changes: list[tuple[tuple[int, int], Mapping[str, Link]]] = []  # the time and number of each, in order

    def before(self, time: int, number: int = 0) -> Mapping[str, Link]:
        at = bisect_left(self._changes, (time, number), key=lambda change: change[0])
        return self._changes[at - 1][1] if at else {}

    def update(self, activity: Activity, targets: Targets) -> None:
        last = activity.last_call()
        calls = list(activity.commands_with((*_MAKERS, *self._names), self._looked_at))
        while calls := [call for call in calls if call.number not in self._calls and self._matters(call, targets)]:
            self._calls |= {call.number: call for call in calls}
            self._replay(min(map(_order, calls)), targets)
            names = {path.rpartition("/")[2] for _, links in self._changes for path in links} - self._names
            names = set(sorted(names)[: _MAX_LINKS - len(self._names)])
            self._names |= names
            calls = list(activity.commands_with(names, 0)) if names else []
        self._looked_at = last

    def _matters(self, call: Called, targets: Targets) -> bool:
        command = call.command or ""
        if any(name in command for name in self._names):
            return any(word in command for word in _CHANGERS)
        return bool(after(call, {}, targets))

    def _replay(self, since: tuple[int, int], targets: Targets) -> None:
        """Works out the links again from `since` on, because sessions are sealed in any order."""
        self._changes = [change for change in self._changes if change[0] < since]
        links = self.before(*since)
        for call in sorted((call for call in self._calls.values() if _order(call) >= since), key=_order):
            if (changed := after(call, links, targets)) != links:
                self._changes.append((_order(call), links := changed))


def _order(call: Called) -> tuple[int, int]:
    return call.time, call.number


def after(call: Called, links: Mapping[str, Link], targets: Targets) -> dict[str, Link]:
    reading = targets.reading(call.cwd, links)
    reading.script(call.command or "", tool=call.tool)
    watched = [(path, link) for path, link in reading.links.items() if targets.leads_anywhere(link.source)]
    return dict(watched[-_MAX_LINKS:])
