"""One pass over a home: seal, compare, judge."""

import os
import threading
from collections.abc import Callable
from pathlib import Path

from sentinel.api import client
from sentinel.api.requests import Scan, Scanned
from sentinel.daemon.sealer import Sealer, sealing
from sentinel.daemon.worker_link import REBUILT
from sentinel.model import clock
from sentinel.model.errors import SentinelError, Tampered
from sentinel.model.runs import Horizon
from sentinel.scope.plan import Options
from sentinel.system.heap import keep_freed_memory

Progress = Callable[[str, int, int], None]  # what is being done, how much of it is done, and of how much


def scan(options: Options, progress: Progress = lambda *_: None) -> Scanned:
    if options.homes:
        return _scan_here(options, progress)
    home = os.fsencode(options.home.absolute()) if options.home else None
    logs = tuple(os.fsencode(Path(log).absolute()) for log in options.host_logs)
    try:
        (scanned,) = client.ask(options.store, Scan(home, logs, options.uid))
        assert isinstance(scanned, Scanned)
        return scanned
    except client.NoDaemon:
        return _scan_here(options, progress)


def _scan_here(options: Options, progress: Progress) -> Scanned:
    keep_freed_memory()
    woken = threading.Event()
    with sealing(options, woken.set, live=False) as sealer:
        judging, total = sealer.judging, 0
        while not (sealer.judged and judging.last.final):
            woken.clear()
            sealer.step()
            if judging.failure and sealer.complete and not judging.busy:
                break
            total = max(total, lag := sealer.mirror.lag_bytes)
            progress("Sealing" if sealer.mirror.busy else "Judging", total - lag, total)
            if not sealer.busy and not sealer.judged:
                woken.wait(_pause(sealer))
        sealer.stop()
        if judging.failure:
            raise (Tampered if judging.tampered else SentinelError)(f"{judging.failure} All that was found is sealed.")
        judging.ask(Horizon(sealer.writer.size, clock.now(), complete=True), judge=False)
        while judging.busy:
            woken.wait(0.01)
            woken.clear()
            judging.take(clock.now())
        rebuilt = [REBUILT] * judging.rebuilt
        return Scanned(
            (*sealer.plan.notes, *sealer.host_problems, *sealer.keeper.notes, *sealer.unplaced.notes, *rebuilt)
        )


def _pause(sealer: Sealer) -> float:
    due = sealer.mirror.due
    return 0.1 if due is None else min(max(due - clock.now(), 0) / clock.SECOND, 0.1)
