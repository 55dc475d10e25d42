"""Which rows of a list are wanted. An empty field lets every row through."""

import msgspec

from sentinel.model.calls import Verdict
from sentinel.model.clock import LAST_MOMENT
from sentinel.model.findings import Severity


class Selection(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    since: int = 0
    until: int = LAST_MOMENT
    agents: tuple[str, ...] = ()
    projects: tuple[str, ...] = ()  # each a folder's path, or its last names
    sessions: tuple[str, ...] = ()  # each an id, the beginning of one, or `last`
    kinds: tuple[str, ...] = ()
    severities: tuple[Severity, ...] = ()
    verdicts: tuple[Verdict, ...] = ()

    def __post_init__(self) -> None:
        if not all(0 <= time <= LAST_MOMENT for time in (self.since, self.until)):
            raise ValueError("a time is out of range")

    @property
    def is_timed(self) -> bool:
        return (self.since, self.until) != (0, LAST_MOMENT)

    def covers(self, start: int | None, end: int | None = None) -> bool:
        """Whether that moment or stretch reaches into the wanted time. What has no time is in none."""
        if start is None:
            return not self.is_timed
        return start <= self.until and max(start, end or start) >= self.since
