"""The main loop of `sentinel run`, which does all sealing. Other threads only queue work and wake it."""

import errno
import gc
import logging
import os
import resource
import signal
import sys
import threading
import time
from contextlib import ExitStack, closing
from functools import partial

import msgspec

from sentinel.api.requests import Live
from sentinel.api.server import Server
from sentinel.config.store import Store
from sentinel.daemon import stopping
from sentinel.daemon.clients import Clients, Scans
from sentinel.daemon.faults import COMPARED, Outage
from sentinel.daemon.file_watching import FileWatching
from sentinel.daemon.outputs import Outputs
from sentinel.daemon.query_process import QueryProcesses
from sentinel.daemon.search_indexer import SearchIndexer
from sentinel.daemon.startup import Parts, started
from sentinel.daemon.tasks import Task, Tasks
from sentinel.daemon.upkeep import Upkeep
from sentinel.daemon.worker_link import REBUILT
from sentinel.erasure import reserve
from sentinel.index import database as index
from sentinel.index import scrubbing
from sentinel.ledger.writer import CannotWrite
from sentinel.model import clock
from sentinel.model.clock import SECOND
from sentinel.model.errors import SentinelError
from sentinel.model.views import Remark
from sentinel.scope.plan import Options
from sentinel.system import privacy, sd_notify
from sentinel.system.heap import give_back_freed_memory
from sentinel.system.platform import HERE

log = logging.getLogger("sentinel")

_HOST_POLL_SECONDS = 0.25
_STOP_SECONDS, _ALERT_SECONDS = 3, 10
_SENDER_SECONDS = 45  # for a service to start and send. After a failure, systemd holds it back for 30 s
_BRIEF_PAUSE, _LONGEST_PAUSE = 0.1, 10
_RESCANNED_FILES, _MOST_RESCANS_SKIPPED = 1000, 10
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN)
_UNFIT = (index.Fit.DAMAGED, index.Fit.ABSENT)
_SPARE_DESCRIPTORS = 8  # enough to start a worker


def run(options: Options) -> None:
    """Runs the daemon until SIGTERM, SIGINT or SIGHUP."""
    tasks = Tasks()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: tasks.stop())
    _allow_descriptors(options.settings.limits.open_files + 512)
    sys.setswitchinterval(0.001)  # how long a look at the processes can keep an append waiting, each time
    systemd = sd_notify.Notifier()
    with started(options, tasks, live=True) as parts:
        _Loop(options, parts, tasks, systemd).run()


class _Loop:
    def __init__(self, options: Options, parts: Parts, tasks: Tasks, systemd: sd_notify.Notifier) -> None:
        self._options, self._parts, self._tasks, self._systemd = options, parts, tasks, systemd
        self._store = store = options.store
        self._writer, self._sealer, self._judging = writer, sealer, judging = parts.writer, parts.sealer, parts.judging
        self._mirror, self._faults, self._pace = parts.files.mirror, parts.faults, parts.pace
        writer.scrubber.alive = systemd.alive
        threading.excepthook = self._faults.report_thread
        self._watching = FileWatching(
            parts.plan,
            parts.files,
            parts.processes,
            self._faults,
            tasks,
            parts.pace,
            has_sensor=parts.sensor is not None,
        )
        self._outputs = Outputs(options, writer, judging, parts.children)
        self._search_indexer = SearchIndexer(store.path, parts.children)
        schedule, expire = options.settings.upkeep_schedule, parts.retention.expire_soon
        self._upkeep = Upkeep(store, schedule, parts.children, writer, judging, expire)
        self._scans = Scans(parts.plan, writer, self._mirror, parts.logs, parts.rulebook, judging, sealer)
        queries, reread = QueryProcesses(store, parts.children), parts.files.memory.reread
        self._clients = Clients(
            options,
            tasks,
            writer,
            judging,
            reread,
            parts.retention.obey,
            self._scans,
            queries,
            self._health,
        )
        self._turned = time.monotonic()
        self._ledger_path, self._ledger_inode = str(store.ledger), store.ledger.stat().st_ino
        self._outage: Outage | None = None
        self._rescans_due = 0
        self._shortage: str | None = None  # what the system has run out of
        self._halting: Remark | None = None
        self._logged: set[str] = set()
        self._live = self._describe()

    def run(self) -> None:
        store, plan = self._store, self._parts.plan
        with closing(self._watching), closing(self._outputs), ExitStack() as cleanup:
            try:
                _make_socket_folder(store)
                cleanup.callback(Server(store.socket, {0, os.geteuid(), plan.owner}, self._clients.handle).close)
            except OSError as error:
                raise SentinelError(f"Cannot listen on {store.socket}: {error.strerror or error}.") from None
            cleanup.callback(self._scans.abandon, "The daemon stopped before the scan was done.")
            log.info("Watching %s. The store is %s.", plan.home, store.path)
            gc.freeze()  # a full collection would stop sealing for 20 ms
            gc.set_threshold(2000)
            self._systemd.ready()
            self._set_timers()
            while not self._tasks.stopping:
                self._turn()
            self._systemd.stopping()
            self._wind_down()
        log.info("Stopped.")

    def _set_timers(self) -> None:
        tasks, settings = self._tasks, self._options.settings
        tasks.post(self._supervise)
        tasks.post(self._watching.poll)
        tasks.every(settings.poll_seconds, self._poll)
        tasks.every(settings.rescan_seconds, self._rescan)
        tasks.every(settings.heartbeat_seconds, self._beat)
        if self._parts.plan.host_logs:
            tasks.every(_HOST_POLL_SECONDS, self._parts.logs.catch_up)

    def _wind_down(self) -> None:
        """Seals and judges for a few last seconds. The next start picks up whatever is left."""
        sealer, parts = self._sealer, self._parts
        if warning := stopping.warning(parts.plan, self._options.installation, parts.processes, self._writer.size):
            self._writer.hold(warning)
            self._judging.alert_at(self._writer.size)
        deadline = time.monotonic() + _STOP_SECONDS
        self._mirror.poll()  # the event of a last append may still be on its way
        self._mirror.rescan()
        sealer.catch_up_with_host()
        if self._outage:
            # Spend the disk reserve: losing the entries held in memory is worse than having no room for an erasure.
            with reserve.spent(self._store.path):
                self._recover(self._outage)
        for finish in (sealer.drain_host, partial(self._send_alerts, warned=bool(warning))):
            while not sealer.judged and not self._outage and time.monotonic() < deadline:
                self._turn(0.05)
            finish()
        sealer.stop()

    def _send_alerts(self, *, warned: bool) -> None:
        """Waits a limited time for alerts to go out, while sealing goes on. The next start sends the rest."""
        deadline = time.monotonic() + _ALERT_SECONDS
        while warned and self._judging.has_alert and not self._outage and time.monotonic() < deadline:
            self._turn(0.05)
        if warned and self._judging.has_alert:
            # The warning cannot reach the index in time. Report a daemon failure, which alerts without a finding.
            self._halting = Remark("The daemon is being stopped.")
            self._live = self._describe()
            self._outputs.alert_soon()
        patience = _SENDER_SECONDS if warned and self._outputs.has_sender_service else _ALERT_SECONDS
        deadline = time.monotonic() + patience
        while self._outputs.hurry_alerts() and time.monotonic() < deadline:
            self._turn(0.05)

    def _turn(self, longest: float = _LONGEST_PAUSE) -> None:
        ran: list[Task] = []
        try:
            for task in self._tasks.due(self._pause(longest)):
                ran.append(task)
                self._attempt(task)
            if self._faults.clock_stepped():
                self._mirror.clock_stepped()
                self._judging.hurry(clock.now())
            if ran == [self._poll] and self._is_still:
                # If that poll gave a source something to seal, the next turn does so without a pause.
                self._systemd.alive()
                self._turned = time.monotonic()
                return
            self._attempt(self._watching.poll_in_flood)
            self._seal()
        except CannotWrite as error:
            if not self._outage:
                self._outage = Outage(self._store.path, str(error))
                self._mirror.reset_intake()
            self._outage.go_on(str(error))
        if self._outage:
            self._scans.abandon(self._outage.why)
        self._scans.advance()
        self._attempt(self._outputs.advance)
        self._systemd.alive()
        self._turned, self._live = time.monotonic(), self._describe()
        problems = {remark.text for remark in (*self._live.failures, *self._live.notes)}
        for problem in sorted(problems - self._logged):
            log.warning("%s", problem)
        self._logged = problems

    @property
    def _is_still(self) -> bool:
        """Whether the daemon rests between two thorough polls, with nothing under way that needs further turns."""
        under_way = self._live.failures or self._shortage or self._faults.has_news or self._parts.children.any_running
        return self._pace.resting and not (self._pace.thorough or under_way) and self._writer.scrubbed

    def _pause(self, longest: float) -> float:
        if self._outage:
            return 0 if self._sealer.can_read_on else min(self._outage.pause, _BRIEF_PAUSE)
        if self._sealer.busy:
            return 0
        limits = [longest, self._systemd.interval, self._outputs.pause, self._watching.pause]
        if (due := self._sealer.due) is not None:
            limits.append(max(due - clock.now(), 0) / SECOND + 0.001)
        if self._scans.active:
            limits.append(_BRIEF_PAUSE)
        return min(limit for limit in limits if limit is not None)

    def _seal(self) -> None:
        if self._outage:
            self._outage.overflowed |= not self._sealer.read_on()
            if self._outage.pause:
                return
            self._recover(self._outage)
        self._sealer.step()
        if self._judging.rebuilt:
            self._judging.rebuilt = False
            self._faults.report("rebuilt", REBUILT)
        if drafts := self._faults.take(self._writer.size):
            self._writer.append(drafts)
            self._tasks.wake()

    def _recover(self, outage: Outage) -> None:
        """Seals the entries held during an outage, and ends it. Raises CannotWrite if the disk still refuses."""
        writer = self._writer
        writer.flush()
        if outage.overflowed:
            writer.hold([outage.warning(writer.size)])
            outage.overflowed = False
            self._judging.alert_at(writer.size)
            writer.flush()
        else:
            self._faults.report("stalled", outage.summary)
        outage.end()
        self._outage = None
        self._parts.files.memory.reread()
        self._compare_afresh()

    def _compare_afresh(self) -> None:
        self._mirror.rescan()
        self._judging.hurry(clock.now())

    def _attempt(self, task: Task) -> None:
        """Runs a recurring task. If descriptors or memory run out, notes the shortage and does not raise."""
        try:
            task()
        except OSError as error:
            if error.errno not in _SHORTAGES:
                raise
            self._shortage = error.strerror

    def _poll(self) -> None:
        self._pace.begin_poll()
        had_children = self._parts.children.any_running  # one that has just ended leaves work to finish
        for task in (self._check_for_shortage, self._supervise, self._check_ledger, self._watching.poll):
            self._attempt(task)
        if had_children or not self._is_still:
            self._attempt(self._advance_upkeep)
            self._free_memory()

    def _check_for_shortage(self) -> None:
        """Tests for spare file descriptors. Success ends a shortage, and `_attempt` records a failure."""
        if not (self._pace.thorough or self._shortage):
            return
        self._mirror.make_room()
        with ExitStack() as cleanup:
            for _ in range(_SPARE_DESCRIPTORS):
                cleanup.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        if self._shortage:
            self._faults.report("shortage", f"For a time the system refused the daemon: {self._shortage}. {COMPARED}")
            self._shortage = None
            self._compare_afresh()

    def _supervise(self) -> None:
        self._parts.children.supervise()
        if self._judging.end_if_stuck():
            self._faults.report("worker", "The process that judges the record was stuck, and was replaced.")
        for source in self._parts.sources:
            source.poll()

    def _rescan(self) -> None:
        # A large home is looked over less often, which keeps that to a few ten-thousandths of a core.
        self._rescans_due += 1
        is_due = self._rescans_due >= min(self._mirror.watched / _RESCANNED_FILES, _MOST_RESCANS_SKIPPED)
        inspects = (is_due or not self._pace.resting) and self._sealer.judged
        if inspects and index.fit(self._store.path, self._writer.reader) in _UNFIT:
            self._judging.hurry(clock.now(), inspect=True)
        elif scrubbing.is_scrub_pending(self._store.path):
            self._judging.hurry(clock.now())
        if is_due:
            self._rescans_due = 0
            self._mirror.rescan()

    def _beat(self) -> None:
        if not self._outage:
            self._sealer.beat()
            if self._options.settings.alerts.heartbeat_url:
                self._outputs.alert_soon()  # each delivery ends with the heartbeat

    def _check_ledger(self) -> None:
        try:
            intact = os.stat(self._ledger_path).st_ino == self._ledger_inode
        except FileNotFoundError:
            intact = False
        if not intact:
            raise SentinelError(f"{self._store.ledger} was deleted or replaced while Sentinel was writing it.")

    def _advance_upkeep(self) -> None:
        if self._pace.thorough and not self._outage:
            self._writer.append(self._parts.rulebook.changes())
        self._judging.rest(clock.now())
        if self._tasks.stopping:
            return  # the same signal may have ended the children, which is no failure of theirs
        quiet = not (self._outage or self._sealer.busy or self._mirror.busy)
        self._upkeep.advance(may_start=quiet)
        if quiet:
            self._search_indexer.advance(self._judging.last.size)

    def _free_memory(self) -> None:
        """At rest, gives back the memory that work has left behind."""
        if self._pace.resting and self._pace.thorough and not self._sealer.busy:
            self._writer.rest()
            give_back_freed_memory()

    def _health(self) -> Live:
        """Returns the daemon's current health. This runs on a client's thread."""
        self._pace.request_look()
        return msgspec.structs.replace(self._live, silent=time.monotonic() - self._turned)

    def _describe(self) -> Live:
        parts, judging, settings = self._parts, self._judging, self._options.settings
        failures = [Remark(self._outage.why, f"df -h {self._store.path}")] if self._outage else []
        failures += [self._halting] if self._halting else []
        if self._shortage:
            text = f"The system refuses the daemon: {self._shortage}. New files may not be sealed."
            failures.append(Remark(text, HERE.limits_command.format(pid=os.getpid())))
        if judging.failure:
            failures.append(Remark(f"{judging.failure} Sealing goes on.", "sentinel verify --deep"))
        notes = [note for source in parts.sources for note in source.notes]
        notes += [*self._outputs.notes, *parts.retention.remarks, *self._faults.notes]
        if (most := self._mirror.most_held) < (wanted := settings.limits.open_files):
            text = (
                f"The limit on open files lets the daemon hold {most:,} live files open, and not {wanted:,}."
                " What is written to another just before it is deleted may be missed. Raise `ulimit -n`."
            )
            notes.append(Remark(text))
        for path, why in self._watching.unwatched.items():
            if why != privacy.REASON:
                notes.append(Remark(f"{path} is polled every {settings.poll_seconds:g} s: {why}."))
        for folder in privacy.closed_folders():
            text = (
                f"macOS has not allowed Sentinel into {folder}, so memory and settings there are not sealed. Answer its"
                f" dialog, or give {os.path.realpath(sys.executable)} access under Privacy & Security."
            )
            notes.append(Remark(text, privacy.SETTINGS_COMMAND))
        return Live(
            pid=os.getpid(),
            service=self._options.installation is not None,
            sources=tuple(name for source in parts.sources for name in source.evidence),
            sensor_down=parts.sensor is not None and parts.sensor.condition is None,
            lag_bytes=self._mirror.lag_bytes,
            unjudged_entries=self._writer.size - judging.last.size,
            sealing_seconds=self._mirror.behind_seconds,
            judging_seconds=judging.behind_seconds,
            failures=tuple(failures),
            notes=tuple(notes),
            tampered=judging.failure if judging.tampered else None,
            replica=settings.replica.place,
        )


def _make_socket_folder(store: Store) -> None:
    """Creates the socket's folder where systemd has not, so that the watched user can reach an isolated daemon."""
    folder = store.socket.parent
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    for each in missing if store.isolated_for is not None else ():
        each.chmod(0o755)


def _allow_descriptors(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (wanted if hard == resource.RLIM_INFINITY else min(wanted, hard), hard)
        )
