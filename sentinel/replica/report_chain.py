"""Checks that a host's reports form one consistent history. It goes from the newest back, and reads few of them.

A report vouches for the names of those before it. Only a report that was read, and is signed, can count against a host.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import msgspec

from sentinel.model.findings import Severity
from sentinel.model.replica import REBUILT, Name, Point
from sentinel.replica.host_prefix import HostPrefix
from sentinel.replica.reports import Report


class Incident(msgspec.Struct, frozen=True):
    kind: str
    log: str
    mark: int  # grows when it happens again
    severity: Severity
    time: int
    text: str


class Walk:
    """One check of a host's new reports. `heads` has each log's last name from earlier checks."""

    def __init__(self, prefix: HostPrefix, fresh: Sequence[Name], heads: Mapping[str, Name]) -> None:
        self._prefix, self._heads = prefix, set(heads.values())
        self._roots: dict[tuple[str, int], str] = {}
        self._told: dict[str, tuple[Report, int]] = {}  # the newest report that has each log, and where
        self._trails: dict[str, list[Name]] = {}  # the names that are vouched for; a chain of logs shares one
        self._settled: set[tuple[str, str]] = set()
        self.incidents: list[Incident] = []
        self.junk: set[Name] = set()
        active = {name.point.log for name in fresh}
        for name in sorted({*fresh, *self._heads}, key=lambda name: name.order, reverse=True):
            if name.point.log in self._told:
                self._follow(name)
            elif name.point.log in active and (report := self._read(name)):
                self._begin(report)
        self.valid = [name for name in fresh if name not in self.junk]
        last = max(self._heads, key=lambda name: name.order, default=None)
        for before, after in pairwise([*filter(None, [last]), *self.valid]):
            if before.point.log != after.point.log and after.point.log in self._told:
                self._key_changed(before, after)

    def _read(self, name: Name) -> Report | None:
        report = self._prefix.read(name)
        if report is None and name not in self._heads:
            self.junk.add(name)
        return report

    def _begin(self, report: Report) -> None:
        trail = self._trails[report.name.point.log] = [report.name]
        for place, log in enumerate(report.logs):
            point = log.point
            if point.log not in self._told or place == len(report.logs) - 1:
                self._told[point.log], self._trails[point.log] = (report, place), trail
                self._roots[point.log, point.size] = point.root
        self._believe(report)

    def _believe(self, report: Report) -> None:
        for log in report.logs:
            if self._is_proven(log.point):
                self._roots |= {(point.log, point.size): point.root for point in log.proven()}

    def _is_proven(self, point: Point) -> bool:
        return self._roots.get((point.log, point.size)) == point.root

    def _follow(self, name: Name) -> None:
        if ("two-histories", name.point.log) in self._settled:
            return
        trail = self._trails[name.point.log]
        while not self._is_proven(name.point) and trail:
            if nearest := self._read(trail[-1]):
                self._believe(nearest)
                break
            trail.pop()
        if self._is_proven(name.point):
            if self._prefix.has(name):
                trail.append(name)
        elif name in self._heads or self._read(name):
            self._dispute(name, trail[-1])
            if report := self._prefix.has(name) and self._prefix.read(name):
                self._begin(report)

    def _dispute(self, name: Name, later: Name) -> None:
        point, (report, place) = name.point, self._told[name.point.log]
        log = report.logs[place]
        had, has = log.first + point.size, log.first + log.signed.size
        kind, severity = "two-histories", Severity.CRITICAL
        if had > has and any(each.reason == REBUILT for each in report.logs[place + 1 : place + 2]):
            kind, severity = "entries-lost", Severity.WARNING
            text = f"Its store was rebuilt with {has:,} entries, after it had signed {had:,}."
        elif had > has:
            text = f"It signed {had:,} entries, and later only {has:,} with the same key: its store was rolled back."
        elif (point.log, point.size) in self._roots:
            text = (
                f"It signed two different histories of its first {had:,} entries: its store was rewritten, or copied."
            )
        elif later.number > name.number + 1:
            kind, severity = "history-unproven", Severity.WARNING
            text = f"The reports after its checkpoint of {had:,} entries are gone, so nothing ties it to later ones."
        else:
            kind = "history-unproven"
            text = f"It did not prove that it kept the {had:,} entries which it had signed. Sentinel always does."
        if (kind, point.log) not in self._settled:
            self._settled.add((kind, point.log))
            self.incidents.append(Incident(kind, point.log, name.number, severity, self._prefix.uploaded(later), text))

    def _key_changed(self, before: Name, after: Name) -> None:
        report, place = self._told[after.point.log]
        if before.point.log in {log.point.log for log in report.logs[:place]}:
            text = f"It went on with a new key. It says that this is because {report.logs[place].reason}."
        else:
            text = (
                "It has a key that does not follow from the last: its store was replaced, or two stores share a name."
            )
        time = self._prefix.uploaded(after)
        self.incidents.append(Incident("key-changed", after.point.log, after.number, Severity.WARNING, time, text))
