"""One host's part of the bucket. Whoever has that host's credentials can put anything there."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress

from sentinel.config.replica import HOST_NAME
from sentinel.model.replica import REPORTS, Kept, Lock, Name, Point
from sentinel.replica import reports
from sentinel.replica.bucket import Bucket, Gone, Version
from sentinel.replica.reports import Report
from sentinel.verify.anchors import choose_from_replica

_PARTITION = "host="


def hosts_in(bucket: Bucket) -> list[str]:
    return sorted({name for name in bucket.folders(_PARTITION) if HOST_NAME.fullmatch(name)})


def oldest_first(listed: list[Version]) -> list[Version]:
    """Sorts versions by age. Times may be whole seconds, so a tie goes by the listing, which has the newest first."""
    return [each for _, each in sorted(enumerate(listed), key=lambda one: (one[1].time, one[1].name, -one[0]))]


class HostPrefix:
    def __init__(self, bucket: Bucket, host: str) -> None:
        self.bucket, self.host = bucket, host
        self._folder = f"{_PARTITION}{host}/"
        self._versions: dict[Name, list[Version]] = {}
        self._reports: dict[Name, Report | None] = {}

    def __str__(self) -> str:
        return f"{self.bucket.address}/{self._folder}"

    def put(self, name: str, data: bytes) -> str | None:
        return self.bucket.put(self._folder + name, data)

    def lock_of(self, name: Name, version: str | None = None) -> Lock:
        first = self._versions[name][0].id if name in self._versions else None
        return self.bucket.lock_of(f"{self._folder}{name}", version or first)

    def versions(self, folder: str, after: str = "") -> Iterator[tuple[str, Version]]:
        for version in self.bucket.versions(self._folder + folder, after and self._folder + after):
            yield version.name.removeprefix(self._folder), version

    def names(self, start: int = 0) -> list[Name]:
        """Lists the names of the reports from that number on, in order."""
        found: dict[Name, list[Version]] = {}
        for text, version in self.versions(REPORTS, f"{REPORTS}{start:012}" if start else ""):
            if name := Name.parse(text):
                found.setdefault(name, []).append(version)
        self._versions |= {name: oldest_first(each) for name, each in found.items()}
        return sorted(found, key=lambda name: name.order)

    def has(self, name: Name) -> bool:
        return name in self._versions

    def uploaded(self, name: Name) -> int:
        """Returns when the report was first uploaded, by the server's clock. A later upload does not change that."""
        return self._versions[name][0].time

    def read(self, name: Name) -> Report | None:
        """The oldest version that is what its name says, and was signed for this host."""
        if name not in self._reports:
            self._reports[name] = next(self._valid(name), None)
        return self._reports[name]

    def first_valid(self, names: Iterable[Name]) -> Report | None:
        return next(filter(None, map(self.read, names)), None)

    def anchors(self, unheld: Callable[[list[Point]], Collection[Point]]) -> tuple[Kept, ...]:
        """Returns the checkpoints to compare a store with. It lists every report, and trusts no local state."""

        def first_valid(names: Iterable[Name]) -> Kept | None:
            return report.kept if (report := self.first_valid(names)) else None

        names = sorted(self.names(), key=lambda name: (self.uploaded(name), name.point.size))
        return choose_from_replica(names, unheld([name.point for name in names]), first_valid)

    def _valid(self, name: Name) -> Iterator[Report]:
        for version in self._versions.get(name, ()):
            with suppress(Gone):  # its lock ran out, and it was deleted
                report = reports.opened(self.bucket.get(version)) if version.size <= reports.MAX_BYTES else None
                if report and (report.name, report.host) == (name, self.host):
                    yield report
