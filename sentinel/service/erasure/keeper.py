"""The sealing loop's share of all this: the quota, expiry when it is due, and operators' orders."""

import logging
import sqlite3
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future
from contextlib import closing
from itertools import takewhile

from sentinel.config.retention import RetentionSettings
from sentinel.index import database, schema
from sentinel.ledger.database import read_only
from sentinel.ledger.erasures import decode_erasure
from sentinel.ledger.writer import Writer
from sentinel.mirror.follower import Mirror
from sentinel.model import clock
from sentinel.model.clock import DAY, HOUR
from sentinel.model.entries import Kind
from sentinel.model.erasure import Reason
from sentinel.model.errors import SentinelError
from sentinel.model.text import byte_size, counted
from sentinel.model.views import Remark
from sentinel.service.erasure import orders, recovery, retention
from sentinel.service.erasure.quota import Quota
from sentinel.service.judging import Judging
from sentinel.service.replica.remains import unsent_from
from sentinel.service.requests import Erasing
from sentinel.service.store import Store

log = logging.getLogger("sentinel")

_CHECK_SECONDS = 3600
_UPTIME = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)  # which runs on during a sleep


class Keeper:
    def __init__(
        self, store: Store, settings: RetentionSettings, writer: Writer, mirror: Mirror, judging: Judging, *, live: bool
    ) -> None:
        self.notes: list[str] = []  # what it did
        self._store, self._settings, self._live = store, settings, live
        self._writer, self._mirror, self._judging = writer, mirror, judging
        self._quota = Quota(store.path, writer.reader, settings.quota_mib)
        self._waiting: list[int] = []
        self._checked: float | None = None
        self._booted = _boot_time()
        self._problem: str | None = None
        writer.unkept = self._quota.unkept

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    @property
    def remarks(self) -> list[Remark]:
        return [*self._quota.remarks, *([Remark(self._problem)] if self._problem else [])]

    def tell(self, *, final: bool) -> bool:
        """Seal what there is to say of the quota. Returns whether there was anything."""
        if drafts := self._quota.findings(clock.now(), self._paths, final=final):
            self._writer.append(drafts)
        return bool(drafts)

    def step(self, judged: Callable[[], bool]) -> None:
        """Only what has been judged can expire: a finding that spares it may be on its way."""
        if self._waiting:
            self._recover()
        elif (self._checked is None or time.monotonic() - self._checked > _CHECK_SECONDS) and judged():
            self._checked = time.monotonic()
            if self._settings.expires:
                self._expire()
            self._quota.measure()
            self._waiting = recovery.unkept(self._writer.reader) if self._quota.room > 0 else []

    def obey(self, order: Erasing) -> int:
        """Returns the last erasure's entry. An empty order only goes on with the scrub."""
        if order.action is None:
            if order.retry:
                self._writer.scrubber.retry()
            self._writer.flush()
            return self._writer.reader.last_erasure()
        orders.checked(self._writer.reader, order.action, order.again)
        self._judging.abandon()
        self._checked = None
        return orders.carry_out(self._store, self._writer, order.action, order.again)

    def _expire(self) -> None:
        now, ledger, settings = clock.now(), self._writer.reader, self._settings
        if _boot_time() - self._booted > DAY:
            self._problem = "Nothing expires until Sentinel is restarted, because the clock jumped ahead."
            return
        self._quota.measure()
        too_large = settings.max_mib is not None and self._quota.used > settings.max_mib << 20
        if self._live and not too_large and abs(now - self._last_expiry()) < DAY - HOUR:
            return
        try:
            with closing(read_only(self._store.path / schema.FILE_NAME)) as index:
                expiry = retention.expired(self._store.path, ledger, index, settings, now, unsent_from(self._store))
            self._problem = None
        except sqlite3.DatabaseError as error:
            self._problem = f"Nothing expires, because the index cannot be read: {error}."
            return
        if expiry.entries:
            self._forget_index()
            # A daemon does not stop sealing to rebuild the file. What expired is overwritten, and its room used again.
            self._writer.erase(expiry.entries, Reason.RETENTION, scrub="no" if self._live else "now")
            self._note(
                f"Retention removed {counted(len(expiry.sessions), 'session')}, and any host events of that age",
                expiry.stored,
            )

    def _recover(self) -> None:
        self._quota.measure()
        room = self._quota.room
        found = list(recovery.recovered(self._writer.reader, self._mirror, self._waiting, room))
        if found:
            self._forget_index(since=min(each.entry for each in found))
            self._writer.erase((), Reason.RECOVERED, stand_ins=found, scrub="no")
            self._note("Sealed what the quota had not kept", sum(len(each.body) for each in found))
        if room <= 0:
            self._waiting = []

    def _forget_index(self, since: int | None = None) -> None:
        self._judging.abandon(since)
        with database.locked(self._store.path, wait=True):
            database.discard(self._store.path)

    def _last_expiry(self) -> int:
        sealed = self._writer.reader.of_kind(Kind.ERASURE, newest_first=True)
        recent = takewhile(lambda entry: clock.now() - entry.time < DAY, sealed)
        return next((entry.time for entry in recent if decode_erasure(entry).reason == Reason.RETENTION), 0)

    def _paths(self, streams: Collection[bytes]) -> list[str]:
        return [history.location.path for history in self._mirror.histories() if history.stream in streams]

    def _note(self, what: str, size: int) -> None:
        text = f"{what} ({byte_size(size)})."
        if self._live:
            log.info("%s", text)
        else:
            self.notes.append(text)


def sealer_turn(post: Callable[[Callable[[], None]], None], work: Callable[[], int]) -> int:
    """Has the sealing loop do the work, and waits for it. A failure is the caller's, and does not end the loop."""
    done: Future[int] = Future()

    def task() -> None:
        try:
            done.set_result(work())
        except (SentinelError, OSError) as error:
            done.set_exception(error)

    post(task)
    return done.result()


def _boot_time() -> int:
    return clock.now() - time.clock_gettime_ns(_UPTIME) // 1000
