"""The `Source` protocol by which observers feed the sealing loop, and the sources for files, settings and host logs."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from sentinel.agents.base import Role
from sentinel.agents.registry import agent_named
from sentinel.daemon.pace import Pace
from sentinel.daemon.worker_link import WorkerLink
from sentinel.ledger import earlier_runs
from sentinel.ledger.reader import Reader
from sentinel.memory.history.watched_folders import WatchedFolders
from sentinel.mirror.follower import Mirror
from sentinel.mirror.roots import Item
from sentinel.model import clock
from sentinel.model.entries import Draft
from sentinel.model.errors import SentinelError
from sentinel.model.runs import Base
from sentinel.model.text import text_of
from sentinel.model.views import Remark
from sentinel.scope.plan import Plan
from sentinel.scope.undecided_files import UndecidedFiles
from sentinel.system.safe_files import Stamp, stamp_of

if TYPE_CHECKING:
    from sentinel.host.logs import HostLogs


class Source(Protocol):
    """Feeds the sealing loop, which calls every method, so none may block. A source's thread wakes the loop on news."""

    def take(self) -> list[Draft]:
        """Returns a bounded batch of new observations for the caller to seal."""

    @property
    def behind(self) -> bool:
        """Whether `take` has something to return now."""
        return False

    @property
    def due(self) -> int | None:
        """The time at which `take` is next to be called, if nothing wakes the loop earlier."""
        return None

    @property
    def complete(self) -> bool:
        """Whether all requested evidence has been taken, so that a verdict may rest on the absence of an event."""
        return not self.behind

    @property
    def idle(self) -> bool:
        """Whether nothing more is on its way, so that a scan may end."""
        return self.complete

    @property
    def evidence(self) -> Sequence[str]:
        """The kinds of host evidence that this source is supplying."""
        return ()

    @property
    def notes(self) -> Sequence[Remark]:
        """The remarks that `status` shows for this source."""
        return ()

    @property
    def lacks_bystanders(self) -> bool:
        """Whether a loss called for a list of running processes that has not been taken yet."""
        return False

    def catch_up(self) -> None:
        """`complete` is then false until all that has happened so far is taken."""
        return

    def files_changed(self) -> None:
        """Tells the source that a transcript may have new calls."""
        return

    def poll(self) -> None:
        """Restarts whatever has failed. A daemon calls this every few seconds."""
        return

    def drain(self) -> list[Draft]:
        """Returns the observations that are still held back, since the process is about to end."""
        return []


class FileSource(Source):
    """The source that mirrors the agents' folders and the folders that hold memory files."""

    def __init__(self, plan: Plan, mirror: Mirror, memory: WatchedFolders, bases: list[Base], *, live: bool) -> None:
        self.mirror, self.memory, self.bases = mirror, memory, bases
        self.unmatched = plan.folders.unmatched()  # notes on the paths in the settings that match nothing
        self.undecided = UndecidedFiles(plan, mirror, live=live)
        self.has_exclusions = bool(plan.folders.exclusions.folders)
        self._folders = plan.folders

    def start(self) -> list[Draft]:
        for base in self.bases:
            self.mirror.add_root(self._folders.root(base))
        drafts = self.memory.start(self.bases)
        self.mirror.rescan()
        self.undecided.look_at_shared_files(self.bases)
        return drafts

    def add_base(self, base: Base) -> None:
        self.bases.append(base)
        self.mirror.add_root(self._folders.root(base))
        self.memory.add_base(base)
        for listener in self.memory.listeners:
            listener()

    def take(self, *, unwritten: bool = False) -> list[Draft]:
        """Returns the next file changes. `unwritten` says that some earlier ones are not in the ledger yet."""
        return [*self.mirror.step(unwritten=unwritten), *self.undecided.step()]

    @property
    def behind(self) -> bool:
        return self.mirror.busy and not self.mirror.waiting

    @property
    def due(self) -> int | None:
        return min(filter(None, [self.mirror.due, self.undecided.due]), default=None)

    @property
    def complete(self) -> bool:
        return self.mirror.settled

    @property
    def complete_for_verdicts(self) -> bool:
        """Whether every file that a verdict could rest on has been read."""
        return self.mirror.settled or self.mirror.is_settled_but_for(_is_unparsed)

    def sealed_until(self, now: int) -> int:
        """Returns the time up to which changes to the files that verdicts rest on are taken, first imports aside."""
        seconds = self.mirror.longest_wait(_is_unparsed)
        return 0 if seconds is None else now - int(seconds * clock.SECOND)

    @property
    def notes(self) -> Sequence[Remark]:
        return [Remark(text) for text in (*self.unmatched, *self.undecided.notes)]

    def drain(self) -> list[Draft]:
        return self.mirror.close()


class LogSource(Source):
    """The host log that a daemon follows, and those that a scan imports."""

    def __init__(self, plan: Plan, ledger: Reader, bases: Callable[[], Sequence[Base]], *, live: bool) -> None:
        self.import_problems: list[str] = []
        self._plan, self._ledger, self._bases = plan, ledger, bases
        self._wanted = live and bool(plan.host_logs)
        self._followed: HostLogs | None = None
        self._imported: HostLogs | None = None
        self._unfollowed: str | None = None  # why the log cannot be followed
        self._may_have_grown = True

    def import_logs(self, paths: Sequence[Path], uid: int) -> None:
        self._imported = self._open(paths, uid, follow=False)

    def take(self) -> list[Draft]:
        log = self._followed
        if log and (self._may_have_grown or log.behind or log.due == 0):
            self._may_have_grown = False
            return log.step()
        if not (log := self._imported):
            return []
        drafts = log.step()
        if not log.behind:
            drafts += log.close()
            self._imported, self.import_problems = None, log.problems
        return drafts

    @property
    def behind(self) -> bool:
        return bool(self._imported or (self._followed and (self._may_have_grown or self._followed.behind)))

    @property
    def due(self) -> int | None:
        seconds = self._followed.due if self._followed else None
        return None if seconds is None else clock.now() + int(seconds * clock.SECOND)

    @property
    def evidence(self) -> Sequence[str]:
        return self._followed.sources if self._followed else ()

    @property
    def notes(self) -> Sequence[Remark]:
        problems = self._followed.problems if self._followed else filter(None, [self._unfollowed])
        return [Remark(text) for text in problems]

    def catch_up(self) -> None:
        self._may_have_grown = True

    def poll(self) -> None:
        """Opens the host log if it is not open yet, since a service can start before that log exists."""
        if self._wanted and not self._followed and self._plan.host_uid is not None:
            try:
                self._followed = self._open(self._plan.host_logs, self._plan.host_uid, follow=True)
                self._unfollowed = None
            except SentinelError as error:
                self._unfollowed = str(error)

    def drain(self) -> list[Draft]:
        logs = [log for log in (self._followed, self._imported) if log]
        self._followed, self._imported, self._wanted = None, None, False
        return [each for log in logs for each in log.close()]

    def _open(self, paths: Sequence[Path], uid: int, *, follow: bool) -> "HostLogs":
        from sentinel.host.logs import HostLogs  # few have a host log, and its readers would stay in memory

        folders = [f"{base.path}/{top}" for base in self._bases() for top in agent_named(base.agent).watched]
        return HostLogs(paths, uid, earlier_runs.spans(self._ledger), folders, follow=follow)


def _is_unparsed(item: Item) -> bool:
    place = agent_named(item.root.agent).place(text_of(item.name))
    return place is not None and place.role not in (Role.TRANSCRIPT, Role.HISTORY, Role.MEMORY, Role.DATABASE)


class SettingsChanges(Source):
    """Asks for a round when a file of an agent's settings has changed. The worker reads it, and masks it."""

    def __init__(self, paths: Callable[[], Iterable[str]], judging: WorkerLink, pace: Pace) -> None:
        self._paths, self._judging, self._pace = paths, judging, pace
        self._stamps: dict[str, Stamp] = {}
        self._changed = False

    def take(self) -> list[Draft]:
        if self.behind:
            self._changed = False
            self._judging.hurry(clock.now())
        return []

    @property
    def behind(self) -> bool:
        """Whether a change awaits a new round. A round that is under way may have read the file too early."""
        return self._changed and not (self._judging.busy or self._judging.failure)

    def poll(self) -> None:
        if self._pace.thorough:
            self.catch_up()

    def catch_up(self) -> None:
        before, self._stamps = self._stamps, {path: stamp for path in self._paths() if (stamp := stamp_of(path))}
        self._changed |= before != self._stamps
