"""Opens the store, puts the parts of the sealing process together, and seals its start."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from sentinel.agents.registry import HOLDERS, agent_of_process
from sentinel.api.sealed_rules import SealedRules
from sentinel.config.installation import isolate_command
from sentinel.daemon import faults
from sentinel.daemon.cleaner_scan import CleanerScan
from sentinel.daemon.faults import Faults
from sentinel.daemon.memory_server import MemoryServer
from sentinel.daemon.pace import Pace
from sentinel.daemon.process_watching import ProcessSource
from sentinel.daemon.retention_job import RetentionJob
from sentinel.daemon.sealer import Sealer, start_record
from sentinel.daemon.sensor_link import SensorSource
from sentinel.daemon.sources import FileSource, LogSource, SettingsChanges, Source
from sentinel.daemon.tasks import Tasks
from sentinel.daemon.worker_link import WorkerLink
from sentinel.erasure import reserve
from sentinel.host.processes import Processes
from sentinel.index import database as index
from sentinel.ledger import earlier_runs
from sentinel.ledger.reader import Reader
from sentinel.ledger.writer import CannotWrite, Writer
from sentinel.memory.history.watched_folders import WatchedFolders
from sentinel.mirror.follower import Mirror
from sentinel.model import clock
from sentinel.model.entries import Draft
from sentinel.model.errors import SentinelError, Tampered
from sentinel.model.runs import Base
from sentinel.model.text import path_of, text_of
from sentinel.replica import anchors
from sentinel.scope import erased_secrets
from sentinel.scope.agents_accesses import AgentsAccesses
from sentinel.scope.excluded_host_events import HostExclusion
from sentinel.scope.plan import Options, Plan, make_plan
from sentinel.system import privacy
from sentinel.system.children import Children

_TO_OPEN = 128 << 10  # SQLite cannot open the ledger without room for its shared memory


@dataclass(frozen=True)
class Parts:
    """The components of the sealing process. Only `scan` and the loop see them all; each gets just what it needs."""

    plan: Plan
    writer: Writer
    children: Children
    faults: Faults
    sources: tuple[Source, ...]
    files: FileSource
    logs: LogSource
    sensor: SensorSource | None
    processes: Processes
    rulebook: SealedRules
    judging: WorkerLink
    retention: RetentionJob
    sealer: Sealer
    pace: Pace


@contextmanager
def started(options: Options, tasks: Tasks, *, live: bool) -> Iterator[Parts]:
    """Opens the store and yields the sealing components. Bad input is refused before a store is created or changed."""
    store, earlier = options.store, None
    if store.private:
        store.require()
    if options.settings.retention.expires:
        reserve.make_room_to_expire(store.path)
    # A service has nobody to show an error to, and must go on sealing whatever was done to its store.
    recovering = suppress(Tampered) if options.installation else nullcontext()
    if store.ledger.exists():
        if live and reserve.is_short(store.path, _TO_OPEN):
            reserve.make_room(store, index_in_use=True)
        with recovering, closing(Reader.open(store.path)) as ledger:
            earlier = earlier_runs.last_start(ledger)
    privacy.guard([store.path, options.home or (path_of(earlier.home) if earlier else Path.home()), *options.host_logs])
    plan = make_plan(options, earlier, live=live)
    if plan.host_logs and not options.installation:
        from sentinel.host.logs import HostLogs  # few have a host log, and its readers would stay in memory

        HostLogs(plan.host_logs, 0, (), follow=False).close()
    if options.sensor != "off" and os.geteuid() != 0:
        raise SentinelError(f"A sensor needs root. The service has one: {isolate_command()}")
    with store.claimed(), ExitStack() as cleanup:
        try:
            parts = _start(options, plan, tasks, live, cleanup)
        except Tampered as error:
            if not options.installation:
                raise
            cleanup.close()
            folder = store.set_aside(str(clock.now()))
            parts = _start(options, plan, tasks, live, cleanup)
            summary = f"{error} The old ledger was kept in {text_of(str(folder))}, and sealing goes on in a new one."
            parts.writer.append([faults.store_tampered("unusable", summary, parts.writer.size)])
        yield parts


def _start(options: Options, plan: Plan, tasks: Tasks, live: bool, cleanup: ExitStack) -> Parts:
    store, settings = options.store, options.settings
    if not store.ledger.exists():
        Writer.create(store.path)
    writer = cleanup.enter_context(closing(Writer.open(store.path)))
    ledger = writer.reader
    earlier_runs.check_home(earlier_runs.last_start(ledger), Path(plan.home))
    if options.installation:
        writer.append(anchors.check_at_start(store, writer))
    children, reported = cleanup.enter_context(closing(Children())), Faults()
    beat, histories = earlier_runs.last_heartbeat(ledger), ledger.files()
    # A folder that went with all its files must still be looked at, or its loss would pass unseen.
    places = dict.fromkeys((each.location.agent, each.location.base) for each in histories if each.present)
    held = [Base(agent, path) for agent, path in places]
    bases = list(dict.fromkeys([*plan.bases, *(base for base in held if base.agent not in ("other", *HOLDERS))]))

    exclusion = HostExclusion(plan, bases.copy)
    processes = Processes(plan.owner, lambda exe, argv: agent_of_process(exe, argv) is not None, exclusion.actor)
    cleaners = CleanerScan(plan, processes, bases.copy, ledger, exclusion.keeps)
    looks = ProcessSource(processes, cleaners, bases.copy, tasks.wake, pace := Pace())
    mirror = Mirror(
        plan.owner,
        ledger,
        histories,
        earlier_runs.skips(ledger),
        scratch=store.scratch,
        looked=beat.looked,
        open_files=settings.limits.open_files if live else 0,
        on_loss=looks.look_for_bystanders if plan.in_use else lambda: None,
    )
    plan.folders.exclusions.resume(histories, ledger, store.path)
    files = FileSource(plan, mirror, WatchedFolders(plan, settings, mirror, ledger, held), bases, live=live)
    logs = LogSource(plan, ledger, bases.copy, live=live)
    sensor = _sensor(options, plan, ledger, children, reported, tasks) if live else None
    witness = None
    if live:
        from sentinel.daemon.witness_source import WitnessSource  # a scan starts sooner without these
        from sentinel.scope.excluded_reports import ReportExclusion

        def heard() -> None:
            pace.note_activity()
            tasks.wake()

        reports = ReportExclusion(plan.folders.exclusions, bases.copy, exclusion.actor)
        memory_server = MemoryServer(options, plan, children)
        witness = WitnessSource(
            options, plan, processes, reports, mirror.masks, bases.copy, files.add_base, heard, memory_server.take, pace
        )
        cleanup.callback(witness.close)
    others: list[Source] = [source for source in (logs, sensor, looks, witness) if source]

    judging = cleanup.enter_context(closing(WorkerLink(store.path, beat.judged, children, tasks.wake)))
    others += [SettingsChanges(files.memory.settings, judging, pace)] if live else []
    retention = RetentionJob(store, settings, writer, mirror, judging, live=live)
    accesses = AgentsAccesses(plan, ledger, processes, live=live)

    def sift(drafts: list[Draft]) -> list[Draft]:
        return erased_secrets.sift(accesses.sift(exclusion.sift(drafts)), mirror.masks)

    sealer = Sealer(writer, files, others, sift, judging, retention, live=live)
    rulebook = SealedRules(options.rules_folder, store.path, ledger)
    judging.alert_at(writer.size + 1)  # for whatever the last run left unsent
    exclusion.resume(ledger, processes)
    _seal_start(options, plan, writer, files, rulebook, live)
    if witness:
        witness.resume(ledger)
        witness.poll()
    if live:
        logs.poll()
    else:
        if plan.host_logs and plan.host_uid is not None:
            logs.import_logs(plan.host_logs, plan.host_uid)
        looks.scan_for_cleaners()
    if sensor:
        cleanup.callback(sensor.close)
        try:
            sensor.start()
        except SentinelError:
            sealer.stop()
            raise
        files.memory.listeners.append(lambda: sensor.watch(files.memory.sensed()))
        sensor.watch(files.memory.sensed())
    sources = (*others, files)
    return Parts(
        plan,
        writer,
        children,
        reported,
        sources,
        files,
        logs,
        sensor,
        processes,
        rulebook,
        judging,
        retention,
        sealer,
        pace,
    )


def _sensor(
    options: Options, plan: Plan, ledger: Reader, children: Children, reported: Faults, tasks: Tasks
) -> SensorSource | None:
    service = options.installation
    installed = service.sensor_socket if service and service.sensor != "off" else None
    if not installed and options.sensor == "off":
        return None
    where = installed or (plan.owner, options.sensor)
    return SensorSource(where, earlier_runs.spans(ledger), children, reported, tasks.wake, plan.home)


def _seal_start(
    options: Options, plan: Plan, writer: Writer, files: FileSource, rulebook: SealedRules, live: bool
) -> None:
    store = options.store
    store.scratch.mkdir(mode=0o700, exist_ok=True)
    drafts = [start_record(plan, files, options.settings.limits.for_parsers, writer.reader, live=live)]
    if foreign := index.fit(store.path, writer.reader) is index.Fit.FOREIGN:
        summary = (
            "The store's index describes entries that its ledger does not hold: the ledger was deleted, replaced or"
            " rolled back. What it held before cannot be known from this store."
        )
        drafts.append(faults.store_tampered("index", summary, writer.size))
    drafts += faults.unfinished_outage(store.path, writer.size + len(drafts))
    writer.hold([*drafts, *rulebook.changes()])
    writer.hold(files.start())
    try:
        writer.flush()
    except CannotWrite:
        if foreign or not live:
            raise
        return  # the daemon begins in an outage, and holds what it reads until there is room
    faults.forget_outage(store.path)
    if foreign:
        index.discard(store.path)
