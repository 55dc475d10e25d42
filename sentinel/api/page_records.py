"""The answers to the viewer's requests. Each holds all that one page shows, and is bounded in size."""

import msgspec

from sentinel.investigate.records import Footstep, Match, Moment, Story, Stretch
from sentinel.memory.records import Item, VaultView, VersionView
from sentinel.model.views import CallView, IncidentView, SessionView, StatusView


class Paging(msgspec.Struct, frozen=True):
    page: int  # from 1
    pages: int
    total: int

    @classmethod
    def of(cls, wanted: int, total: int, size: int) -> "Paging":
        """A page that does not exist, such as 0, stands for the last."""
        pages = max((total + size - 1) // size, 1)
        return cls(wanted if 0 < wanted <= pages else pages, pages, total)


class Shown(msgspec.Struct, frozen=True, kw_only=True):
    alarms: dict[str, int] = {}  # the open incidents by severity, which every page shows


class Day(msgspec.Struct, frozen=True):
    date: str
    calls: dict[str, int]  # by verdict
    alarms: int  # warnings and critical findings


class HomeShown(Shown, frozen=True):
    status: StatusView
    incidents: tuple[IncidentView, ...]
    sessions: tuple[SessionView, ...]
    days: tuple[Day, ...]


class SessionsShown(Shown, frozen=True):
    sessions: tuple[SessionView, ...]
    paging: Paging
    projects: tuple[tuple[str, int], ...]  # the latest first, each with its number of sessions
    agents: tuple[str, ...]


class SessionShown(Shown, frozen=True):
    """One session's page, with only the part that was asked for filled in."""

    id: str
    session: SessionView | None  # None if Sentinel holds no file of it
    incidents: tuple[IncidentView, ...]
    paging: Paging
    accused: tuple[CallView, ...] = ()
    stretch: Stretch | None = None
    steps: tuple[Footstep, ...] = ()
    caveats: tuple[str, ...] = ()
    moments: tuple[Moment, ...] = ()


class IncidentsShown(Shown, frozen=True):
    incidents: tuple[IncidentView, ...]
    paging: Paging


class IncidentShown(Shown, frozen=True):
    story: Story
    moments: tuple[Moment, ...]
    marked: frozenset[int]  # the numbers of the calls that it names
    sessions: tuple[SessionView, ...]


class MatchesShown(Shown, frozen=True):
    matches: tuple[Match, ...]
    more: bool
    sessions: tuple[SessionView, ...]
    is_partial: bool  # the search was hurried, and did not reach the older files


class MemoryShown(Shown, frozen=True):
    queue: tuple[Item, ...]
    waiting: int
    versions: tuple[VersionView, ...]
    more: bool
    files: tuple[str, ...]
    vaults: tuple[VaultView, ...]


class Pulse(msgspec.Struct, frozen=True):
    """Sent when the index advances, and each second so that the sender notices when nobody is listening."""

    entries: int  # how many entries the index describes
    calls: tuple[CallView, ...] = ()  # the calls that are new, or have a new verdict
    incidents: tuple[IncidentView, ...] | None = None  # all that are open, if any may have changed
