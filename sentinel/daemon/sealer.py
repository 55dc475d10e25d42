"""The one place where observations become entries. `scan` and `run` both drive it, a step at a time."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path

import msgspec
import psutil

from sentinel import __version__
from sentinel.agents.base import Role
from sentinel.agents.registry import HOLDERS, agent_named, agent_of_process
from sentinel.config.installation import isolate_command
from sentinel.daemon import outage
from sentinel.daemon.debounce import Lull
from sentinel.daemon.process_watching import Witness
from sentinel.daemon.retention_job import Keeper
from sentinel.daemon.worker_link import Judging
from sentinel.detect.cleaners.cleaner_scan import Patrol
from sentinel.detect.rules.rule_files import Rulebook
from sentinel.erasure import reserve
from sentinel.host.logs import HostLogs
from sentinel.host.processes import Processes
from sentinel.host.sensor.feed import Feed
from sentinel.index import database as index
from sentinel.index.rulings import decode_ruling
from sentinel.ledger import earlier_runs
from sentinel.ledger.reader import Reader
from sentinel.ledger.writer import Writer
from sentinel.memory.history.watched_folders import Following
from sentinel.mirror.follower import Mirror
from sentinel.mirror.roots import Item
from sentinel.model import clock
from sentinel.model.entries import Draft, Kind, draft
from sentinel.model.errors import SentinelError, Tampered
from sentinel.model.findings import Finding, Ruling, Severity
from sentinel.model.runs import Base, Heartbeat, Horizon, Started, Stopped
from sentinel.model.text import text_of
from sentinel.replica import anchors
from sentinel.scope.excluded_host_events import HostExclusion
from sentinel.scope.plan import Options, Plan, make_plan
from sentinel.scope.undecided_files import Unplaced

_UNJUDGED = 16 << 20  # of the mirror's intake during one round. A finding waits for the index to read that much.
_PATIENCE_SECONDS = 30  # after which a round no longer holds back any sealing
# While the store cannot be written: how much the mirror takes in before it is restrained, and before it stops.
_HELD_FREELY, _HELD_AT_MOST = 32 << 20, 64 << 20
_HELD_OF_THE_HOST = 32 << 20


@contextmanager
def sealing(options: Options, wake: Callable[[], None], *, live: bool) -> Iterator["Sealer"]:
    """Bad input is refused before a store is created or changed."""
    store, earlier = options.store, None
    if store.private:
        store.require()
    if options.settings.retention.expires:
        reserve.make_room_to_expire(store.path)
    # A service has nobody to show an error to, and must go on sealing whatever was done to its store.
    recovering = suppress(Tampered) if options.installation else nullcontext()
    if store.ledger.exists():
        with recovering, closing(Reader.open(store.path)) as ledger:
            earlier = earlier_runs.last_start(ledger)
    plan = make_plan(options, earlier, live=live)
    if plan.host_logs and not options.installation:
        HostLogs(plan.host_logs, 0, (), follow=False).close()
    if options.sensor != "off" and os.geteuid() != 0:
        raise SentinelError(f"A sensor needs root. The service has one: {isolate_command()}")
    with store.claimed(), ExitStack() as cleanup:
        try:
            sealer = _start(options, plan, wake, live, cleanup)
        except Tampered as error:
            if not options.installation:
                raise
            cleanup.close()
            folder = store.set_aside(str(clock.now()))
            sealer = _start(options, plan, wake, live, cleanup)
            summary = f"{error} The old ledger was kept in {text_of(str(folder))}, and sealing goes on in a new one."
            sealer.writer.append([sealer.store_tampered("unusable", Severity.CRITICAL, summary)])
        yield sealer


def _start(options: Options, plan: Plan, wake: Callable[[], None], live: bool, cleanup: ExitStack) -> "Sealer":
    store = options.store
    if not store.ledger.exists():
        Writer.create(store.path)
    writer = cleanup.enter_context(closing(Writer.open(store.path)))
    earlier_runs.check_home(earlier_runs.last_start(writer.reader), Path(plan.home))
    if options.installation:
        writer.append(anchors.check_at_start(store, writer))
    sealer = Sealer(options, plan, writer, wake, live=live)
    cleanup.callback(sealer.judging.close)
    sealer.start()
    if live:
        sealer.start_sensor(wake, cleanup)
    return sealer


class Sealer:
    def __init__(self, options: Options, plan: Plan, writer: Writer, wake: Callable[[], None], *, live: bool) -> None:
        self.plan, self.writer = plan, writer
        self._options, self._live = options, live
        ledger, beat = writer.reader, earlier_runs.last_heartbeat(writer.reader)
        self._exclusion = exclusion = HostExclusion(plan, lambda: self.bases)
        self.processes = Processes(plan.owner, lambda *process: agent_of_process(*process) is not None, exclusion.actor)
        patrol = Patrol(plan, self.processes, lambda: list(self.bases), ledger, exclusion.keeps)
        self.witness = Witness(lambda: self.processes.bystanders(self._folder_words()), patrol.look, wake)
        self.judging = Judging(options.store.path, beat.judged, wake)
        self.rulebook = Rulebook(options.rules_folder, options.store.path, ledger)
        histories = ledger.files()
        self.mirror = Mirror(
            *(plan.owner, ledger, histories, earlier_runs.skips(ledger)),
            scratch=options.store.scratch,
            looked=beat.looked,
            open_files=options.settings.limits.open_files if live else 0,
            on_loss=self.witness.call if plan.in_use else lambda: None,
        )
        plan.folders.exclusions.resume(histories, ledger)
        self.unplaced = Unplaced(plan, self.mirror, live=live)
        self.keeper = Keeper(options.store, options.settings, writer, self.mirror, self.judging, live=live)
        # A folder that went with all its files must still be looked at, or its loss would pass unseen.
        places = dict.fromkeys((each.location.agent, each.location.base) for each in histories if each.present)
        held = [Base(*place) for place in places]
        self.bases = list(dict.fromkeys([*plan.bases, *(b for b in held if b.agent not in ("other", *HOLDERS))]))
        self.memory = Following(plan, options.settings, self.mirror, ledger, held)
        self.memory.listeners.append(self._aim_sensor)
        self.feed: Feed | None = None
        self.followed: HostLogs | None = None
        self.imported: HostLogs | None = None
        self.unfollowed: str | None = None
        self.alarmed: int | None = writer.size + 1  # the ledger's size after a finding that nobody was told of yet
        self.unmatched = plan.folders.unmatched()
        self.host_grew = True
        self.host_problems: list[str] = []
        self._host_polled = 0.0
        self._lull = Lull()
        self._held_of_the_host = 0

    @property
    def busy(self) -> bool:
        """`step` has work now."""
        reading = self.mirror.busy and not self.mirror.waiting
        return reading or self._host_behind or self.judging.has_drafts or self.keeper.busy

    @property
    def due(self) -> int | None:
        host = self.followed.due if self.followed else None
        times = [self.mirror.due, self.unplaced.due, None if host is None else clock.now() + int(host * clock.SECOND)]
        times += [self.feed.due if self.feed else None, None if self.judging.busy else self._lull.due]
        return min(filter(None, [*times, None if self.judging.busy else self.judging.due]), default=None)

    @property
    def complete(self) -> bool:
        return self.mirror.settled and self.has_host

    @property
    def has_host(self) -> bool:
        """All that the host has been asked for is sealed."""
        return not (self.feed and self.feed.awaiting) and not self._host_behind

    @property
    def judged(self) -> bool:
        """The last round saw all there is, and had nothing to add."""
        last = self.judging.last
        return (
            self.complete
            and not self.witness.busy
            and not self.keeper.busy
            and not self.judging.busy
            and not self.judging.unfinished_since
            and last.complete
            and last.size == self.writer.size
        )

    def start(self) -> None:
        plan, store = self.plan, self._options.store
        store.scratch.mkdir(mode=0o700, exist_ok=True)
        foreign = index.fit(store.path, self.writer.reader) is index.Fit.FOREIGN
        started = Started(
            *("run" if self._live else "scan", __version__, text_of(plan.home), plan.owner, plan.host_uid),
            bases=tuple(self.bases),
            limits=self._options.settings.limits.for_parsers,
            boot=_boot(),
            booted=clock.booted(),
            excluded=tuple(map(text_of, plan.folders.exclusions.projects)),
            homes=plan.homes and text_of(plan.homes),
            notes=self.unmatched,
        )
        self._exclusion.resume(self.writer.reader, self.processes)
        drafts = [draft(Kind.RUN, started)]
        if foreign:
            summary = (
                "The store's index describes entries that its ledger does not hold: the ledger was deleted, replaced or"
                " rolled back. What it held before cannot be known from this store."
            )
            drafts.append(self.store_tampered("index", Severity.CRITICAL, summary))
        drafts += outage.left_behind(store.path, self.writer.size + len(drafts))
        self.writer.append([*drafts, *self.rulebook.changes()])
        outage.forget(store.path)
        if foreign:
            index.discard(store.path)
        for base in self.bases:
            self.mirror.add_root(plan.folders.root(base))
        self.writer.append(self.memory.start(self.bases))
        self.mirror.rescan()
        self.unplaced.look_at_shared_files(self.bases)
        if plan.host_logs and plan.host_uid is not None and not self._live:
            self.import_logs(plan.host_logs, plan.host_uid)
        self.follow_log()
        if not self._live:
            self.witness.patrol()

    def start_sensor(self, wake: Callable[[], None], cleanup: ExitStack) -> None:
        service, choice = self._options.installation, self._options.sensor
        installed = service.sensor_socket if service and service.sensor != "off" else None
        if not installed and choice == "off":
            return
        feed = Feed(installed or (self.plan.owner, choice), earlier_runs.spans(self.writer.reader), wake)
        self.feed = cleanup.enter_context(closing(feed))
        if not installed and not (feed.condition and feed.condition.source):
            self.stop()
            raise SentinelError((feed.condition and feed.condition.problem) or "The sensor did not start.")
        self._aim_sensor()

    def _aim_sensor(self) -> None:
        if self.feed:
            self.feed.watch(self.memory.sensed())

    def catch_up_with_host(self) -> None:
        """`complete` is then false until all that the host has seen so far is sealed."""
        self.host_grew = True
        self._lull.skip()
        if self.feed:
            self.feed.catch_up()

    def follow_log(self) -> None:
        """May be tried again: a service can start before the log that its settings name exists."""
        plan = self.plan
        if self._live and plan.host_logs and plan.host_uid is not None and not self.followed:
            try:
                self.followed = self._open_logs(plan.host_logs, plan.host_uid, follow=True)
                self.unfollowed = None
            except SentinelError as error:
                self.unfollowed = str(error)

    def store_tampered(self, what: str, severity: Severity, summary: str) -> Draft:
        size = self.writer.size
        return draft(
            Kind.FINDING, Ruling(Finding(f"{what}:{size}", "store-tampered", severity, clock.now(), summary, (size,)))
        )

    def add_base(self, base: Base) -> None:
        self.bases.append(base)
        self.mirror.add_root(self.plan.folders.root(base))
        self.memory.add_base(base)
        self._aim_sensor()

    def import_logs(self, paths: Sequence[Path], uid: int) -> None:
        self.imported = self._open_logs(paths, uid, follow=False)

    def poll_host(self, seconds: float) -> None:
        """Have the next step look at the followed log, unless one did within that time."""
        if time.monotonic() - self._host_polled >= seconds:
            self.host_grew, self._host_polled = True, time.monotonic()

    def step(self) -> None:
        """Raises CannotWrite, and may then be called again: nothing is lost, and nothing moves on meanwhile."""
        self.writer.flush()
        self._held_of_the_host = 0
        awaited = self._live and self.judging.busy and self.judging.round_seconds < _PATIENCE_SECONDS
        self.mirror.restrained = awaited and not self.judging.failure and self.mirror.intake > _UNJUDGED
        self.writer.append(observed := self._exclusion.sift([*self.mirror.step(), *self.unplaced.step()]))
        if self.feed and observed:
            self.feed.want()
        concluded = self.judging.take(clock.now())
        drafts = [*self._from_the_host(), *concluded]
        if self._live and self.alarmed is None and any(map(_is_alarming, concluded)):
            self.alarmed = self.writer.size + len(drafts)
        self.writer.hold(drafts)
        try:
            self.writer.flush()
        finally:
            self.memory.follow(concluded)
        if self.keeper.tell(final=not self._live and self.complete) and self.alarmed is None:
            self.alarmed = self.writer.size
        self.keeper.step(lambda: self.judged and (self._live or self.judging.last.final))
        self._lull.note([*observed, *drafts], clock.now())
        complete = self.complete or (self._live and self.has_host and self.mirror.is_settled_but_for(_is_unread))
        horizon = Horizon(self.writer.size, clock.now(), complete, complete and not (self._live or self.witness.busy))
        # A scan's verdicts wait for all its evidence, which saves sealing ones that the rest would overturn.
        judge = self._live or horizon.final
        if self.judging.has_drafts and self.judging.wants_indexing(horizon):
            self.judging.ask(horizon, judge=False)  # of the first of them, while the rest are sealed
        if self.judging.busy or (self._live and self._lull.is_awaited(horizon.time, self.judging.due)):
            return
        self._lull.reset()
        self.mirror.reset_intake()
        if judge and self.judging.wants(horizon):
            self.judging.ask(msgspec.structs.replace(horizon, half_read=self.mirror.half_read))
        elif not judge and self.judging.wants_indexing(horizon) and not self._needs_every_core:
            self.judging.ask(horizon, judge=False)

    def read_on(self) -> bool:
        """In the place of `step` while the store cannot be written. False if some reading has to wait for memory."""
        mirror, writer = self.mirror, self.writer
        self.keeper.make_room()
        mirror.restrained = mirror.intake > _HELD_FREELY
        if has_room := self._can_hold_more:
            writer.hold(self._exclusion.sift([*mirror.step(unwritten=True), *self.unplaced.step()]))
        if self._held_of_the_host >= _HELD_OF_THE_HOST:
            return False
        before = writer.held_bytes
        writer.hold(self._from_the_host())
        self._held_of_the_host += writer.held_bytes - before
        return has_room and not mirror.waiting

    @property
    def can_read_on(self) -> bool:
        """`read_on` has work now, and room for it."""
        files = self.mirror.busy and not self.mirror.waiting and self._can_hold_more
        return files or (self._host_behind and self._held_of_the_host < _HELD_OF_THE_HOST)

    def beat(self) -> None:
        before = self.writer.size
        self.writer.append([draft(Kind.RUN, Heartbeat(self.mirror.looked, self.judging.since, clock.booted()))])
        self.judging.pass_over(before, self.writer.size)

    def close_logs(self) -> None:
        logs = [log for log in (self.followed, self.imported) if log]
        self.followed = self.imported = None
        self.writer.append(self._exclusion.sift([each for log in logs for each in log.close()]))

    def stop(self) -> None:
        self.writer.flush()
        self.close_logs()
        self.writer.append(self.witness.take())
        before = self.writer.size
        self.writer.append(self.mirror.close())
        self.judging.pass_over(before, self.writer.size)
        self.keeper.tell(final=True)
        self.writer.append([draft(Kind.RUN, Stopped(self.mirror.looked, self.judging.since, clock.booted()))])

    @property
    def _can_hold_more(self) -> bool:
        return max(self.mirror.intake, self.writer.held_bytes - self._held_of_the_host) < _HELD_AT_MOST

    @property
    def _needs_every_core(self) -> bool:
        """Large files are packed on two cores at once. Parsing beside that makes sealing take 40% longer."""
        return self.mirror.has_bulk and (os.cpu_count() or 1) <= 2

    @property
    def _host_behind(self) -> bool:
        following = self.followed and (self.host_grew or self.followed.behind)
        return bool(self.imported or following or (self.feed and self.feed.behind))

    def _open_logs(self, paths: Sequence[Path], uid: int, *, follow: bool) -> HostLogs:
        folders = [f"{base.path}/{top}" for base in self.bases for top in agent_named(base.agent).watched]
        return HostLogs(paths, uid, earlier_runs.spans(self.writer.reader), folders, follow=follow)

    def _from_the_host(self) -> list[Draft]:
        events = [*self._host_drafts(), *(self.feed.take() if self.feed else ())]
        return [*self._exclusion.sift(events), *self.witness.take()]

    def _host_drafts(self) -> list[Draft]:
        log = self.followed
        if log and (self.host_grew or log.behind or log.due == 0):
            self.host_grew = False
            return log.step()
        if log := self.imported:
            drafts = log.step()
            if not log.behind:
                drafts, self.imported = [*drafts, *log.close()], None
                self.host_problems = log.problems
            return drafts
        return []

    def _folder_words(self) -> set[str]:
        return {os.path.basename(base.path) for base in list(self.bases)} | {
            variable for base in list(self.bases) if (variable := agent_named(base.agent).variable)
        }


def _is_unread(item: Item) -> bool:
    """No verdict rests on what such a file holds."""
    place = agent_named(item.root.agent).place(text_of(item.name))
    return place is not None and place.role not in (Role.TRANSCRIPT, Role.HISTORY, Role.MEMORY, Role.DATABASE)


def _is_alarming(sealed: Draft) -> bool:
    finding = decode_ruling(sealed.body).finding if sealed.kind is Kind.FINDING else None
    return finding is not None and (
        finding.severity is not Severity.INFO or finding.drill or finding.kind == "operator-key"
    )


def _boot() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return str(round(psutil.boot_time()))  # macOS, which keeps its boot time fixed
