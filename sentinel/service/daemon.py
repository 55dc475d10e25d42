"""`sentinel run`: one loop that seals. Watchers, the schedule and the socket only leave it work and wake it."""

import logging
import os
import resource
import signal
import socket
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from datetime import UTC
from functools import partial
from queue import Empty, SimpleQueue

from apscheduler.schedulers.background import BackgroundScheduler

from sentinel.agents.registry import agent_of_process
from sentinel.host.audit.coverage import SOURCE
from sentinel.ledger.writer import CannotWrite
from sentinel.mirror.watcher import Hint, Watcher
from sentinel.model import clock
from sentinel.model.clock import SECOND
from sentinel.model.errors import SentinelError
from sentinel.model.views import Remark
from sentinel.service.plan import Options
from sentinel.service.requests import AnyRequest, Live, Probe, Scan
from sentinel.service.scans import Scans
from sentinel.service.sealer import Sealer, sealing
from sentinel.service.server import Server

log = logging.getLogger("sentinel")

_MAX_BASES = 64
_HOST_POLL_SECONDS = 0.25
_STOP_SECONDS = 3
_MAX_TASKS = 4096  # taken between two steps

Task = Callable[[], object]


def run(options: Options) -> None:
    """Returns after SIGTERM or SIGINT."""
    tasks: SimpleQueue[Task | None] = SimpleQueue()  # the one queue that is safe to use from a signal handler
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: tasks.put(None))
    _allow_descriptors(options.settings.limits.open_files + 512)
    with sealing(options, partial(tasks.put, _nothing), live=True) as sealer:
        Daemon(options, sealer, tasks).run()


class Daemon:
    def __init__(self, options: Options, sealer: Sealer, tasks: "SimpleQueue[Task | None]") -> None:
        self._options, self._sealer, self._tasks = options, sealer, tasks
        self._scans = Scans(sealer)
        self._watcher = Watcher(lambda hint: tasks.put(partial(self._hint, hint)))
        self._ledger_inode = options.store.ledger.stat().st_ino
        self._stopping = False
        self._stalled: str | None = None
        self._said: set[str] = set()
        self._live = self._describe()

    def run(self) -> None:
        sealer, store = self._sealer, self._options.store
        with ExitStack() as cleanup:
            cleanup.callback(self._watcher.close)
            self._refresh()
            cleanup.callback(self._schedule().shutdown, wait=False)
            try:
                cleanup.enter_context(closing(Server(store.socket, {0, os.geteuid(), sealer.plan.owner}, self._handle)))
            except OSError as error:
                raise SentinelError(f"Cannot listen on {store.socket}: {error.strerror or error}.") from None
            cleanup.callback(self._scans.abandon, "The daemon stopped before the scan was done.")
            log.info("Watching %s. The store is %s.", sealer.plan.home, store.path)
            self._tasks.put(self._discover)
            while not self._stopping:
                self._turn()
            self._wind_down()
        log.info("Stopped.")

    def _wind_down(self) -> None:
        """Whatever takes longer than this is found, or judged, after the next start."""
        sealer, deadline = self._sealer, time.monotonic() + _STOP_SECONDS
        sealer.host_grew = True
        for then in (sealer.close_logs, sealer.stop):
            while not sealer.judged and not self._stalled and time.monotonic() < deadline:
                self._turn(0.05)
            then()

    def _turn(self, longest: float | None = None) -> None:
        try:
            self._take_tasks(self._pause(longest))
            self._sealer.step()
            self._stalled = None
        except CannotWrite as error:
            self._stalled = str(error)
            self._scans.abandon(self._stalled)
        self._scans.advance()
        self._live = self._describe()
        problems = {remark.text for remark in (*self._live.failures, *self._live.notes)}
        for problem in sorted(problems - self._said):
            log.warning("%s", problem)
        self._said = problems

    def _pause(self, longest: float | None) -> float | None:
        sealer = self._sealer
        if self._stalled:
            return 1
        if sealer.busy:
            return 0
        due = sealer.due
        limits = [longest, None if due is None else max(due - clock.now(), 0) / SECOND + 0.001]
        limits += [0.1 if self._scans.active else None, _HOST_POLL_SECONDS if sealer.followed else None]
        return min((limit for limit in limits if limit is not None), default=None)

    def _take_tasks(self, pause: float | None) -> None:
        try:
            for count in range(_MAX_TASKS):
                if (task := self._tasks.get(block=count == 0, timeout=pause)) is None:
                    self._stopping = True
                else:
                    task()
        except Empty:
            pass  # all done, or the pause is over
        self._sealer.poll_host(_HOST_POLL_SECONDS)

    def _schedule(self) -> BackgroundScheduler:
        settings = self._options.settings
        defaults = {"coalesce": True, "misfire_grace_time": None}
        scheduler = BackgroundScheduler(timezone=UTC, job_defaults=defaults, executors={"default": {"type": "debug"}})
        for task, seconds in (
            (self._poll, settings.poll_seconds),
            (self._sealer.mirror.rescan, settings.rescan_seconds),
            (self._beat, settings.heartbeat_seconds),
        ):
            scheduler.add_job(self._tasks.put, "interval", (task,), seconds=seconds)
        scheduler.start()
        return scheduler

    def _beat(self) -> None:
        if not self._stalled:
            self._sealer.beat()

    def _poll(self) -> None:
        try:
            intact = self._options.store.ledger.stat().st_ino == self._ledger_inode
        except FileNotFoundError:
            intact = False
        if not intact:
            raise SentinelError(f"{self._options.store.ledger} was deleted or replaced while Sentinel was writing it.")
        self._discover()
        self._refresh()
        for folder in self._watcher.unwatched:
            self._hint_folder(folder)
        self._sealer.mirror.poll()
        self._sealer.judging.rest(clock.now())

    def _hint(self, hint: Hint) -> None:
        mirror = self._sealer.mirror
        if hint.folder and any(hint.path in map(root.path_of, ("", *root.watched)) for root in mirror.roots):
            self._refresh()
            self._hint_folder(hint.path)
        else:
            mirror.hint(hint.path, folder=hint.folder, gone=hint.gone)

    def _hint_folder(self, folder: str) -> None:
        mirror = self._sealer.mirror
        below = [root.path_of(name) for root in mirror.roots if root.folder == folder for name in root.watched]
        for path in below or [folder]:
            mirror.hint(path, folder=True)

    def _refresh(self) -> None:
        for folder in self._watcher.refresh(self._sealer.mirror.roots):
            self._sealer.mirror.hint(folder, folder=True)

    def _discover(self) -> None:
        """Follow a running agent to a folder that only its own environment names."""
        sealer, plan = self._sealer, self._sealer.plan
        for process, environ in sealer.processes.new_agents() if plan.in_use else ():
            agents = filter(None, [agent_of_process(process.exe, process.argv)])
            for base in plan.folders.named_by(environ, agents, process.cwd or plan.home):
                folder = plan.folders.folder_of(base)
                fresh = base not in sealer.bases and len(sealer.bases) < _MAX_BASES
                known = {os.path.realpath(root.folder) for root in sealer.mirror.roots}
                if fresh and os.path.realpath(folder) not in known and _is_owned(folder, plan.owner):
                    log.info("Also watching %s, where a running agent keeps its sessions.", folder)
                    sealer.add_base(base)
                    self._refresh()

    def _describe(self) -> Live:
        sealer, judging = self._sealer, self._sealer.judging
        failures = [Remark(self._stalled, f"df -h {self._options.store.path}")] if self._stalled else []
        if judging.failure:
            failures.append(Remark(f"{judging.failure} Sealing goes on.", "sentinel verify --deep"))
        notes = [Remark(problem) for problem in (sealer.followed.problems if sealer.followed else ())]
        every = f"{self._options.settings.poll_seconds:g} s"
        notes += [Remark(f"{path} is polled every {every}: {why}.") for path, why in self._watcher.unwatched.items()]
        return Live(
            pid=os.getpid(),
            protection="user",
            sources=(SOURCE,) if sealer.followed else (),
            lag_bytes=sealer.mirror.lag_bytes,
            unjudged_entries=sealer.writer.size - judging.last.size,
            looped=clock.now(),
            failures=tuple(failures),
            notes=tuple(notes),
            tampered=judging.failure if judging.tampered else None,
        )

    def _handle(self, request: AnyRequest, uid: int, connection: socket.socket) -> Iterable[object] | None:
        """Runs on a client's thread."""
        if isinstance(request, Probe):
            return [self._live]
        if isinstance(request, Scan):
            if request.host_logs and uid not in (0, os.geteuid()):
                raise SentinelError("Only root may add host evidence to this store. Try again with sudo.")
            future = self._scans.add(request)
            self._tasks.put(_nothing)
            return [future.result()]
        raise SentinelError("This daemon does not answer that request.")


def _nothing() -> None:
    """Wakes the loop."""


def _is_owned(folder: str, owner: int) -> bool:
    try:
        return os.stat(folder).st_uid == owner
    except (OSError, ValueError):
        return False


def _allow_descriptors(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (wanted if hard == resource.RLIM_INFINITY else min(wanted, hard), hard)
        )
