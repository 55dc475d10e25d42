"""Starts sending checkpoints, alerts and uploads, without making the sealing loop wait for them."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from sentinel.alerts import progress
from sentinel.api import root_exposure
from sentinel.daemon import sending
from sentinel.daemon.upload_schedule import UploadSchedule
from sentinel.daemon.worker_link import WorkerLink
from sentinel.ledger.note import Malformed
from sentinel.ledger.writer import CannotWrite, Writer
from sentinel.model import clock
from sentinel.model.replica import Kept
from sentinel.model.views import Remark
from sentinel.replica.anchors import Publisher, heed_replica
from sentinel.scope.plan import Options
from sentinel.system.children import Child, Children
from sentinel.system.platform import HERE

log = logging.getLogger("sentinel")

_OUTAGE_SECONDS = 3  # a worker that died is back before this
_REMINDER_SECONDS = 3600
_SPACING = 5  # findings that come within this many seconds share an alert
_LONGEST_RETRY = 900
# A delivery that is under way misses a new finding, and one that the service manager starts can fail unseen.
_REPEATS = (30, _LONGEST_RETRY)
_DELIVERY_SECONDS = 300
_FETCH_SECONDS = 5  # for the desktop's service, if there is one, to be started and fetch the alerts from the daemon
_REWRITE_SECONDS = 1


class Outputs:
    def __init__(self, options: Options, writer: Writer, judging: WorkerLink, children: Children) -> None:
        self._writer, self._judging, service = writer, judging, options.installation
        isolated = service if options.store.isolated_for is not None else None
        ways = ["journal"] if isolated else ["journal" if service else "stderr", "desktop", "urls"]
        deliver = partial(sending.start_delivery, children, options, ways)
        waiting = partial(progress.is_waiting, options.store)
        # On Linux the isolated daemon has no network, and the service that has cannot read the store without it.
        self.has_sender_service = bool(isolated) and HERE.services == "systemd"
        sender = progress.folder_for(options.store, ["urls"]) if self.has_sender_service else None
        self._alerts = AlertTrigger(deliver, isolated.alert_trigger if isolated else None, waiting, sender)
        self._outage_due: float | None = None
        self._publisher = Publisher(options.store, writer) if service else None
        # On Linux the isolated daemon has no network.
        upload = (
            isolated.replica_trigger
            if isolated and HERE.services == "systemd"
            else partial(sending.start_upload, children, options)
        )
        self._uploads = UploadSchedule(options.store, writer, options.settings.replica, upload)
        self._heeded: set[Kept] = set()
        self._logged: str | None = None
        self._sudo: list[Remark] = []
        if service:
            threading.Thread(target=lambda: self._sudo.extend(root_exposure.ask_sudo(service.uid)), daemon=True).start()

    @property
    def pause(self) -> float | None:
        pauses = (self._alerts.pause, self._uploads.pause, self._publisher.pause if self._publisher else None)
        return min((pause for pause in pauses if pause is not None), default=None)

    @property
    def notes(self) -> list[Remark]:
        if not self._publisher:
            return []
        return [*self._sudo, *root_exposure.forgetful_journal(), *self._publisher.notes]

    def advance(self) -> None:
        if self._judging.take_alert():
            self._alerts.trigger()
            self._uploads.hurry()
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
            with suppress(CannotWrite):  # the commit is kept, and tried again
                if self._publisher.heed_log():
                    self._judging.alert_at(self._writer.size)
        self._uploads.advance()
        self._heed_uploader()

    def alert_soon(self) -> None:
        self._alerts.soon()

    def hurry_alerts(self) -> bool:
        """Sends pending alerts at once, before a stop. Returns whether a delivery is still under way."""
        return self._alerts.hurry()

    def close(self) -> None:
        if self._publisher:
            self._publisher.advance(at_once=True)
        self._uploads.close()

    def _heed_uploader(self) -> None:
        known, writer = self._uploads.known, self._writer
        if known.problem != self._logged and self._uploads.wanted:
            self._logged = known.problem
            log.warning("%s", f"Uploads fail. {known.problem}" if known.problem else "Uploads work again.")
        if (disputed := set(known.disputed.values())) - self._heeded and not writer.stalled:
            self._heeded = disputed
            # A commit that fails is kept and tried again, and a note that cannot be read accuses nobody.
            with suppress(CannotWrite, Malformed):
                if heed_replica(writer, disputed):
                    self._judging.alert_at(writer.size)


class AlertTrigger:
    """Starts the delivery of alerts when there may be something to send, and again if that fails."""

    def __init__(
        self, deliver: Callable[[], Child], file: Path | None, waiting: Callable[[], bool], sender: Path | None = None
    ) -> None:
        """Writing `file` has the service manager start the deliveries that run under other rights.

        `sender` is the progress folder of the service that sends alerts to URLs.
        """
        self._deliver, self._file, self._waiting, self._sender = deliver, file, waiting, sender
        self._asked, self._written = 0, 0.0  # when a delivery was last started, and when the file was last written
        self._process: Child | None = None
        self._times: list[float] = []
        self._started = -float(_SPACING)
        self._spacing, self._retry = _SPACING, 0

    @property
    def pause(self) -> float | None:
        if self._process:
            return 0.5
        return max(max(self._times[0], self._started + self._spacing) - time.monotonic(), 0) if self._times else None

    def trigger(self) -> None:
        now = time.monotonic()
        self._times = [now, *(now + later for later in (_REPEATS if self._file else _REPEATS[:1]))]

    def soon(self) -> None:
        self._times = sorted([time.monotonic(), *self._times])

    def hurry(self) -> bool:
        """Stops batching findings and retries a failed delivery once. Returns whether a delivery is under way."""
        if self._spacing and self._retry:
            self.soon()
        self._spacing = 0
        self.advance()
        if self._sender and progress.last_round(self._sender) < self._asked:
            if time.monotonic() >= self._written + _REWRITE_SECONDS:
                self._write_file()  # a service that is still at an earlier round is not started again
            return True
        return bool(self._process or (self._file and time.monotonic() < self._started + _FETCH_SECONDS))

    def advance(self) -> None:
        now = time.monotonic()
        if self._process and (status := self._process.poll()) is not None:
            self._process = None
            self._note(failed=status != 0)
        if self.pause == 0:
            self._times, self._started = [later for later in self._times if later > now], now
            try:
                self._process = self._deliver()
                self._process.allow(_DELIVERY_SECONDS)
            except OSError:
                self._note(failed=True)
            self._asked = clock.now()
            self._write_file()

    def _write_file(self) -> None:
        self._written = time.monotonic()
        with suppress(OSError):  # the next trigger tries again
            if self._file:
                self._file.write_bytes(b"")
                self._file.chmod(0o644)

    def _note(self, *, failed: bool) -> None:
        self._retry = min(2 * self._retry or _SPACING, _LONGEST_RETRY) if failed else 0
        if failed:
            self._times = sorted([*self._times, time.monotonic() + self._retry])
        elif not self._times and self._waiting():
            self._times = [time.monotonic() + _LONGEST_RETRY]
