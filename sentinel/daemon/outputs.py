"""What the daemon sends out as it goes: checkpoints, alerts and uploads. None is ever waited for."""

import logging
import subprocess
import threading
import time
from contextlib import suppress
from functools import partial

from sentinel.alerts import progress
from sentinel.api import root_exposure
from sentinel.config.installation import MACOS
from sentinel.daemon.alert_trigger import AlertTrigger
from sentinel.daemon.children import Children
from sentinel.daemon.upload_schedule import Dispatcher
from sentinel.daemon.worker_link import Judging
from sentinel.ledger.note import Malformed
from sentinel.ledger.writer import CannotWrite, Writer
from sentinel.model.replica import Kept
from sentinel.model.views import Remark
from sentinel.replica.anchors import Publisher, heed_replica
from sentinel.scope.plan import Options

log = logging.getLogger("sentinel")

_OUTAGE_SECONDS = 3  # a worker that died is back before this
_REMINDER_SECONDS = 3600


class Outputs:
    def __init__(self, options: Options, writer: Writer, judging: Judging, children: Children) -> None:
        self._writer, self._judging, service = writer, judging, options.installation
        isolated = service if options.store.isolated_for is not None else None
        ways = ["journal"] if isolated else ["journal" if service else "stderr", "desktop", "urls"]
        deliver = partial(children.start, "sentinel", "notify", *options.arguments, *(f"--via={way}" for way in ways))
        self._alerts = AlertTrigger(
            deliver, isolated.bell if isolated else None, partial(progress.is_waiting, options.store)
        )
        self._outage_due: float | None = None
        self._publisher = Publisher(options.store, writer) if service else None
        replica = options.settings.replica
        quiet = subprocess.DEVNULL
        uploader = partial(
            children.start,
            "sentinel",
            "replica",
            "send",
            *options.arguments,
            f"--replica={replica.url}",
            stdout=quiet,
            stderr=quiet,
        )
        # On Linux the isolated daemon has no network.
        way = isolated.replica_bell if isolated and not MACOS else uploader
        self._dispatcher = Dispatcher(options.store, writer, replica, way)
        self._heeded: set[Kept] = set()
        self._logged: str | None = None
        self._sudo: list[Remark] = []
        if service:
            threading.Thread(target=lambda: self._sudo.extend(root_exposure.ask_sudo(service.uid)), daemon=True).start()

    @property
    def pause(self) -> float | None:
        pauses = (self._alerts.pause, self._dispatcher.pause, self._publisher.pause if self._publisher else None)
        return min((pause for pause in pauses if pause is not None), default=None)

    @property
    def notes(self) -> list[Remark]:
        if not self._publisher:
            return []
        return [*self._sudo, *root_exposure.forgetful_journal(), *filter(None, [self._publisher.problem])]

    def advance(self) -> None:
        if self._judging.take_alert():
            self._alerts.trigger()
            self._dispatcher.hurry()
            if self._publisher:
                self._publisher.hurry()
        if not (self._writer.stalled or self._judging.failure):
            self._outage_due = None
        elif self._outage_due is None:
            self._outage_due = time.monotonic() + _OUTAGE_SECONDS
        elif time.monotonic() >= self._outage_due:
            self._outage_due = time.monotonic() + _REMINDER_SECONDS
            self._alerts.trigger()
        self._alerts.advance()
        if self._publisher and not self._writer.stalled:
            self._publisher.advance()
        self._dispatcher.advance()
        self._heed_uploader()

    def close(self) -> None:
        if self._publisher:
            self._publisher.advance(at_once=True)
        self._dispatcher.close()

    def _heed_uploader(self) -> None:
        known, writer = self._dispatcher.known, self._writer
        if known.problem != self._logged and self._dispatcher.wanted:
            self._logged = known.problem
            log.warning("%s", f"Uploads fail. {known.problem}" if known.problem else "Uploads work again.")
        if (disputed := set(known.disputed.values())) - self._heeded and not writer.stalled:
            self._heeded = disputed
            # A commit that fails is kept and tried again, and a note that cannot be read accuses nobody.
            with suppress(CannotWrite, Malformed):
                if heed_replica(writer, disputed):
                    self._judging.alert_at(writer.size)
