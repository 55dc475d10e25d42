"""`sentinel run`: one loop that seals. Watchers and the socket only leave it work and wake it."""

import errno
import gc
import logging
import os
import resource
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import ExitStack, closing
from functools import partial
from queue import Empty, SimpleQueue
from typing import TypeVar

import msgspec

from sentinel.api import actions
from sentinel.api.client import Taken
from sentinel.api.query_process import Answerers
from sentinel.api.requests import Act, AnyRequest, Erasing, Live, OnSkills, Probe, Scan, Submit
from sentinel.api.server import Server
from sentinel.daemon import outage
from sentinel.daemon.faults import Mishaps
from sentinel.daemon.file_watching import Watching
from sentinel.daemon.outage import Outage
from sentinel.daemon.outputs import Telling
from sentinel.daemon.scan_requests import Scans
from sentinel.daemon.sealer import Sealer, sealing
from sentinel.daemon.search_indexer import Background
from sentinel.daemon.timers import Timetable
from sentinel.daemon.worker_link import REBUILT
from sentinel.detect.cleaners import cleaner_scan
from sentinel.index import database as index
from sentinel.ledger.writer import CannotWrite
from sentinel.memory.review.submissions import Submissions
from sentinel.model import clock
from sentinel.model.actions import OperatorRecord
from sentinel.model.clock import SECOND
from sentinel.model.errors import SentinelError
from sentinel.model.text import counted
from sentinel.model.views import Remark
from sentinel.scope.plan import Options
from sentinel.system import wire
from sentinel.system.sd_notify import Supervisor

log = logging.getLogger("sentinel")

_HOST_POLL_SECONDS = 0.25
_STOP_SECONDS = 3
_OUTAGE_SECONDS = 0.1  # between two turns, for whatever is timed
_LONGEST_PAUSE = 10
_ACT_SECONDS = 5
_TASK_SECONDS = 0.01  # between two steps
_INSPECTION_SECONDS = 86_400
_RESCANNED_FILES, _MOST_RESCANS_SKIPPED = 1000, 10
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN)
_UNFIT = (index.Fit.DAMAGED, index.Fit.ABSENT)
_SPARE_DESCRIPTORS = 8  # enough to start a worker
_COMPARED = "Files were compared afterwards; what was both written and removed in that time cannot be known."

Task = Callable[[], object]
_Result = TypeVar("_Result")


def run(options: Options) -> None:
    """Returns after SIGTERM or SIGINT."""
    tasks: SimpleQueue[Task | None] = SimpleQueue()  # the one queue that is safe to use from a signal handler
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: tasks.put(None))
    _allow_descriptors(options.settings.limits.open_files + 512)
    sys.setswitchinterval(0.001)  # how long a look at the processes can keep an append waiting, each time
    supervisor = Supervisor()
    with sealing(options, partial(tasks.put, _nothing), live=True) as sealer:
        Daemon(options, sealer, tasks, supervisor).run()


class Daemon:
    def __init__(
        self, options: Options, sealer: Sealer, tasks: "SimpleQueue[Task | None]", supervisor: Supervisor
    ) -> None:
        self._options, self._sealer, self._tasks = options, sealer, tasks
        self._scans = Scans(sealer)
        self._supervisor = supervisor
        sealer.writer.scrubber.alive = supervisor.alive
        self._mishaps = Mishaps()
        threading.excepthook = self._mishaps.report_thread
        self._watching = Watching(sealer, self._mishaps, tasks.put)
        settings = options.settings
        self._timetable = Timetable(
            (self._look_at_supplies, settings.poll_seconds),
            (self._revive, settings.poll_seconds),
            (self._poll, settings.poll_seconds),
            (self._rescan, settings.rescan_seconds),
            (self._beat, settings.heartbeat_seconds),
            (self._inspect, _INSPECTION_SECONDS),
        )
        self._telling = Telling(options, sealer)
        self._answerers = Answerers(options.store)
        self._background = Background(options.store.path)
        self._desk = Submissions(sealer.writer, options.settings, sealer.memory.reread)
        self._turned = time.monotonic()
        self._ledger_inode = options.store.ledger.stat().st_ino
        self._stopping = False
        self._outage: Outage | None = None
        self._rescans_due = 0
        self._short: str | None = None  # what the system has run out of
        self._said: set[str] = set()
        self._live = self._describe()

    def run(self) -> None:
        sealer, store = self._sealer, self._options.store
        with ExitStack() as cleanup:
            cleanup.callback(self._watching.close)
            cleanup.callback(self._telling.close)
            cleanup.callback(self._background.close)
            try:
                store.socket.parent.mkdir(parents=True, exist_ok=True)
                cleanup.enter_context(closing(Server(store.socket, {0, os.geteuid(), sealer.plan.owner}, self._handle)))
            except OSError as error:
                raise SentinelError(f"Cannot listen on {store.socket}: {error.strerror or error}.") from None
            cleanup.callback(self._scans.abandon, "The daemon stopped before the scan was done.")
            log.info("Watching %s. The store is %s.", sealer.plan.home, store.path)
            gc.freeze()  # a full collection would stop sealing for 20 ms
            gc.set_threshold(2000)
            self._supervisor.ready()
            self._tasks.put(self._revive)
            self._tasks.put(self._watching.poll)
            while not self._stopping:
                self._turn()
            self._supervisor.stopping()
            self._wind_down()
        log.info("Stopped.")

    def _wind_down(self) -> None:
        """Whatever takes longer than this is found, or judged, after the next start."""
        sealer, deadline = self._sealer, time.monotonic() + _STOP_SECONDS
        sealer.catch_up_with_host()
        if self._outage:
            sealer.writer.flush()
            self._recover(self._outage)
        for then in (sealer.close_logs, sealer.stop):
            while not sealer.judged and not self._outage and time.monotonic() < deadline:
                self._turn(0.05)
            then()

    def _turn(self, longest: float | None = None) -> None:
        try:
            self._take_tasks(self._pause(longest))
            if self._mishaps.clock_stepped():
                self._sealer.mirror.clock_stepped()
                self._sealer.judging.hurry(clock.now())
            self._seal()
            if self._sealer.judging.rebuilt:
                self._sealer.judging.rebuilt = False
                self._mishaps.report("rebuilt", REBUILT)
            if not self._outage and (drafts := self._mishaps.take(self._sealer.writer.size)):
                self._sealer.writer.append(drafts)
                self._tasks.put(_nothing)
        except CannotWrite as error:
            if not self._outage:
                self._outage = Outage(self._options.store.path, str(error))
                self._sealer.mirror.reset_intake()
            self._outage.go_on(str(error))
        if self._outage:
            self._scans.abandon(self._outage.why)
        self._scans.advance()
        self._attempt(self._telling.advance)
        self._supervisor.alive()
        self._turned = time.monotonic()
        self._live = self._describe()
        problems = {remark.text for remark in (*self._live.failures, *self._live.notes)}
        for problem in sorted(problems - self._said):
            log.warning("%s", problem)
        self._said = problems

    def _pause(self, longest: float | None) -> float | None:
        sealer = self._sealer
        if self._outage:
            return 0 if sealer.can_read_on else min(self._outage.pause, _OUTAGE_SECONDS)
        if sealer.busy:
            return 0
        due = sealer.due
        limits = [longest, None if due is None else max(due - clock.now(), 0) / SECOND + 0.001]
        limits += [self._supervisor.interval, self._telling.pause, self._timetable.pause, _LONGEST_PAUSE]
        limits += [self._watching.pause]
        limits += [0.1 if self._scans.active else None, _HOST_POLL_SECONDS if sealer.followed else None]
        return min((limit for limit in limits if limit is not None), default=None)

    def _take_tasks(self, pause: float | None) -> None:
        try:
            task, deadline = self._tasks.get(timeout=pause), time.monotonic() + _TASK_SECONDS
            while task is not None:
                self._attempt(task)
                if time.monotonic() > deadline:
                    break
                task = self._tasks.get_nowait()
            else:
                self._stopping = True
        except Empty:
            pass  # all done, or the pause is over
        self._attempt(self._watching.keep_vigil)
        for task in self._timetable.due():
            self._attempt(task)
        self._sealer.poll_host(_HOST_POLL_SECONDS)

    def _seal(self) -> None:
        if self._outage:
            self._outage.overflowed |= not self._sealer.read_on()
            if self._outage.pause:
                return
            self._sealer.writer.flush()
            self._recover(self._outage)
        self._sealer.step()

    def _recover(self, past: Outage) -> None:
        """The disk has taken all that was held."""
        sealer = self._sealer
        if past.overflowed:
            past.overflowed, summary = False, past.summary
            sealer.alarmed = sealer.writer.size + 1
            sealer.writer.append([outage.warning(summary, sealer.writer.size)])
        else:
            self._mishaps.report("stalled", past.summary)
        past.end()
        self._outage = None
        sealer.memory.reread()
        sealer.mirror.rescan()
        sealer.judging.hurry(clock.now())

    def _attempt(self, task: Task) -> None:
        """For work that comes round again, and can wait until the system has descriptors or memory to spare."""
        try:
            task()
        except OSError as error:
            if error.errno not in _SHORTAGES:
                raise
            self._short = error.strerror

    def _look_at_supplies(self) -> None:
        """Sets `_short` through `_attempt`, or ends the shortage."""
        self._sealer.mirror.make_room()
        with ExitStack() as cleanup:
            for _ in range(_SPARE_DESCRIPTORS):
                cleanup.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        if self._short:
            self._mishaps.report("shortage", f"For a time the system refused the daemon: {self._short}. {_COMPARED}")
            self._short = None
            self._sealer.mirror.rescan()
            self._sealer.judging.hurry(clock.now())

    def _revive(self) -> None:
        sealer = self._sealer
        sealer.witness.keep_patrolling(cleaner_scan.SECONDS)
        if sealer.judging.end_if_stuck():
            self._mishaps.report("worker", "The process that judges the record was stuck, and was replaced.")
        if sealer.feed and sealer.feed.revive():
            self._mishaps.report("sensor", "The sensor stopped answering, and the daemon connected to it afresh.")

    def _rescan(self) -> None:
        sealer = self._sealer
        if sealer.judged and index.fit(self._options.store.path, sealer.writer.reader) in _UNFIT:
            self._inspect()
        # A large home is looked over less often, which keeps that to a few ten-thousandths of a core.
        self._rescans_due += 1
        if self._rescans_due >= min(sealer.mirror.watched / _RESCANNED_FILES, _MOST_RESCANS_SKIPPED):
            self._rescans_due = 0
            sealer.mirror.rescan()

    def _inspect(self) -> None:
        self._sealer.judging.hurry(clock.now(), inspect=True)

    def _beat(self) -> None:
        if not self._outage:
            self._sealer.beat()

    def _poll(self) -> None:
        try:
            intact = self._options.store.ledger.stat().st_ino == self._ledger_inode
        except FileNotFoundError:
            intact = False
        if not intact:
            raise SentinelError(f"{self._options.store.ledger} was deleted or replaced while Sentinel was writing it.")
        self._watching.poll()
        if not self._outage:
            self._sealer.writer.append(self._sealer.rulebook.changes())
        self._sealer.judging.rest(clock.now())
        if not self._stopping:
            self._sealer.follow_log()
        if not (self._stopping or self._outage or self._sealer.busy or self._sealer.mirror.busy):
            self._background.advance(self._sealer.judging.last.size)

    def _describe(self) -> Live:
        sealer, judging = self._sealer, self._sealer.judging
        failures = [Remark(self._outage.why, f"df -h {self._options.store.path}")] if self._outage else []
        if self._short:
            text = f"The system refuses the daemon: {self._short}. New files may not be sealed."
            failures.append(Remark(text, f"prlimit --pid {os.getpid()}" if sys.platform == "linux" else "ulimit -a"))
        if judging.failure:
            failures.append(Remark(f"{judging.failure} Sealing goes on.", "sentinel verify --deep"))
        notes = [Remark(problem) for problem in (sealer.followed.problems if sealer.followed else ())]
        notes += [Remark(sealer.unfollowed)] if sealer.unfollowed else []
        notes += map(Remark, (*sealer.unmatched, *sealer.unplaced.notes))
        notes += self._telling.notes
        notes += sealer.keeper.remarks
        notes += self._mishaps.notes
        if (most := sealer.mirror.most_held) < (wanted := self._options.settings.limits.open_files):
            text = (
                f"The limit on open files lets the daemon hold {most:,} live files open, and not {wanted:,}."
                " What is written to another just before it is deleted may be missed. Raise `ulimit -n`."
            )
            notes.append(Remark(text))
        every = f"{self._options.settings.poll_seconds:g} s"
        notes += [Remark(f"{path} is polled every {every}: {why}.") for path, why in self._watching.unwatched.items()]
        condition = sealer.feed.condition if sealer.feed else None
        if condition and condition.problem:
            notes.append(Remark(condition.problem))
        if condition and condition.lost:
            notes.append(
                Remark(f"The sensor has lost {counted(condition.lost, 'event')}. No call is accused across a loss.")
            )
        sources = [*(sealer.followed.sources if sealer.followed else ()), condition and condition.source]
        return Live(
            pid=os.getpid(),
            service=self._options.installation is not None,
            sources=tuple(each for each in sources if isinstance(each, str)),
            sensor_down=sealer.feed is not None and condition is None,
            lag_bytes=sealer.mirror.lag_bytes,
            unjudged_entries=sealer.writer.size - judging.last.size,
            sealing_seconds=sealer.mirror.behind_seconds,
            judging_seconds=judging.behind_seconds,
            failures=tuple(failures),
            notes=tuple(notes),
            tampered=judging.failure if judging.tampered else None,
            replica=self._options.settings.replica.place,
        )

    def _handle(self, request: AnyRequest, uid: int, connection: socket.socket) -> Iterable[object] | None:
        """Runs on a client's thread."""
        live = msgspec.structs.replace(self._live, silent=time.monotonic() - self._turned)
        privileged = uid in (0, os.geteuid())
        if isinstance(request, Probe):
            return [live]
        if isinstance(request, Scan):
            if request.host_logs and not privileged:
                raise SentinelError("Only root may add host evidence to this store. Try again with sudo.")
            future = self._scans.add(request)
            self._tasks.put(_nothing)
            return [future.result()]
        if isinstance(request, Act | Erasing):
            if uid != 0 and (not privileged or self._options.store.isolated_for is not None):
                raise SentinelError("Only root can do that to this store. Try again with sudo.")
            if isinstance(request, Erasing):
                return [self._in_turn(connection, partial(self._sealer.keeper.obey, request))]
            self._act(connection, request.record)
            return []
        if isinstance(request, Submit):
            return [self._in_turn(connection, partial(self._desk.take, request.record))]
        if isinstance(request, OnSkills):
            request = msgspec.structs.replace(request, settings=msgspec.json.encode(self._options.settings.skills))
        self._answerers.answer(request, live, uid, connection)
        return None

    def _in_turn(self, connection: socket.socket, work: Callable[[], _Result]) -> _Result:
        """Has the loop do a client's work, unless the client has given up by then, and waits for it."""
        done: Future[_Result] = Future()

        def task() -> None:
            try:
                with connection.makefile("wb") as out:
                    wire.send(out, Taken())
                done.set_result(work())
            except Exception as error:  # It is the client's failure, and nothing that a client sends may stop the loop.
                done.set_exception(error)

        self._tasks.put(task)
        return done.result()

    def _act(self, connection: socket.socket, record: OperatorRecord) -> None:
        """Returns once the action shows in what the client reads next."""
        sealer = self._sealer

        def seal() -> int:
            actions.seal(self._options.store, sealer.writer, record)
            sealer.memory.reread()
            return sealer.writer.size

        size, deadline = self._in_turn(connection, seal), time.monotonic() + _ACT_SECONDS
        while (sealer.judging.last.size < size or sealer.judging.busy) and time.monotonic() < deadline:
            time.sleep(0.02)


def _nothing() -> None:
    """Wakes the loop."""


def _allow_descriptors(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (wanted if hard == resource.RLIM_INFINITY else min(wanted, hard), hard)
        )
