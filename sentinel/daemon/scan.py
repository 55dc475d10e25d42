"""One pass over a home: seal, compare, judge."""

import os
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from sentinel.api import client
from sentinel.api.requests import Scan, Scanned
from sentinel.daemon.tasks import Tasks
from sentinel.daemon.worker_link import REBUILT
from sentinel.ledger import earlier_runs
from sentinel.ledger.reader import Reader
from sentinel.model import clock
from sentinel.model.errors import SentinelError, Tampered
from sentinel.model.runs import Horizon
from sentinel.scope.plan import Options
from sentinel.system.children import Child
from sentinel.system.heap import keep_freed_memory

Progress = Callable[[str, int, int], None]  # what is being done, how much of it is done, and of how much


def scan_once(options: Options, progress: Progress = lambda *_: None, worker: Child | None = None) -> Scanned:
    """Scans a home once, through the daemon if one runs. `worker` is a worker that was started ahead of time."""
    if options.homes:
        return _scan_here(options, progress, worker)
    home = os.fsencode(options.home.absolute()) if options.home else None
    logs = tuple(os.fsencode(Path(log).absolute()) for log in options.host_logs)
    try:
        (scanned,) = client.ask(options.store, Scan(home, logs, options.uid))
        assert isinstance(scanned, Scanned)
        return scanned
    except client.NoDaemon:
        return _scan_here(options, progress, worker)


def seal_home(options: Options) -> None:
    """Scans before and after `restore --in-place`, so that the restored file is sealed whatever happens next."""
    store = options.store
    # Without the scan the files are put back all the same, which matters more.
    with suppress(SentinelError, OSError):
        if client.probe(store) is None:
            if store.ledger.stat().st_uid != os.geteuid():
                return
            with closing(Reader.open(store.path)) as ledger:
                started = earlier_runs.last_start(ledger)
            if not started or (started.excluded and not options.settings.excluded_projects):
                return  # its scans have other settings, and this one would seal what they leave out
        scan_once(options)


def _scan_here(options: Options, progress: Progress, worker: Child | None) -> Scanned:
    from sentinel.daemon.startup import started  # not needed when the daemon does the scan

    keep_freed_memory()
    tasks = Tasks()
    with started(options, tasks, live=False) as parts:
        sealer, judging, mirror, total = parts.sealer, parts.judging, parts.files.mirror, 0
        judging.adopt(worker)
        while not (sealer.judged and judging.last.final):
            sealer.step()
            if judging.failure and sealer.complete and not judging.busy:
                break
            total = max(total, lag := mirror.lag_bytes)
            progress("Sealing" if mirror.busy else "Judging", total - lag, total)
            if not sealer.busy and not sealer.judged:
                _wait(tasks, mirror.due)
        sealer.stop()
        if judging.failure:
            raise (Tampered if judging.tampered else SentinelError)(f"{judging.failure} All that was found is sealed.")
        judging.ask(Horizon(parts.writer.size, clock.now(), complete=True), judge=False)
        while judging.busy:
            _wait(tasks, None)
            judging.take(clock.now())
        notes = (*parts.plan.notes, *parts.logs.import_problems, *parts.retention.notes, *parts.files.undecided.notes)
        notes += tuple(note.text for source in parts.sources if source is not parts.files for note in source.notes)
        return Scanned((*notes, REBUILT) if judging.rebuilt else notes)


def _wait(tasks: Tasks, until: int | None) -> None:
    for task in tasks.due(0.1 if until is None else min((until - clock.now()) / clock.SECOND, 0.1)):
        task()
