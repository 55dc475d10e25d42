"""Enforces the quota, expires old records and carries out an operator's erasures, on the sealing loop."""

import logging
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future
from contextlib import closing, suppress

from sentinel.api.requests import Erasing
from sentinel.config import Settings
from sentinel.config.store import Store
from sentinel.daemon.worker_link import WorkerLink
from sentinel.erasure import expired_masks, orders, quota, reserve, retention
from sentinel.erasure.masks import MaskFiles
from sentinel.erasure.plan import batches
from sentinel.erasure.quota import Quota
from sentinel.index import database, schema
from sentinel.ledger.reader import Reader
from sentinel.ledger.writer import Writer
from sentinel.mirror.follower import Mirror
from sentinel.model import clock
from sentinel.model.clock import DAY, HOUR
from sentinel.model.entries import Kind
from sentinel.model.erasure import Reason
from sentinel.model.errors import describe
from sentinel.model.text import byte_size, counted
from sentinel.model.views import Remark
from sentinel.replica.erased_copies import unsent_from
from sentinel.system.sqlite_files import read_only

log = logging.getLogger("sentinel")

_CHECK_SECONDS, _AGAIN_SECONDS = 3600, 10


class RetentionJob:
    def __init__(
        self, store: Store, settings: Settings, writer: Writer, mirror: Mirror, judging: WorkerLink, *, live: bool
    ) -> None:
        self.notes: list[str] = []  # what was expired or recovered, for a scan to print
        self._store, self._settings, self._live = store, settings, live
        self._writer, self._mirror, self._judging = writer, mirror, judging
        self._quota = Quota(store.path, writer.reader, settings.retention.quota_mib)
        self._waiting: list[int] = []  # entries whose bodies the quota dropped, and for which there is room now
        self._ceiling = 0  # the ledger size at which recovering those bodies stops
        self._checked: float | None = None
        self._planning: tuple[int, Future[retention.Expiry]] | None = None  # with the ledger's size when it began
        self._reserved = 0
        self._pressed = False  # some of the reserve was spent so that expiry can run
        self._expiry_wanted = self._is_overdue()  # stays true until expiry has run
        self._booted = clock.booted()
        self._problem: str | None = None
        self._masking = MaskFiles(store.path, writer.reader, mirror)
        self._masking.refresh()
        self._expired_masks = expired_masks.ExpiredMasks(store.path, writer.reader)
        mirror.mask_expired_text(self._expired_masks.of)
        writer.unkept = self._quota.unkept

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    @property
    def remarks(self) -> list[Remark]:
        return [*self._quota.remarks, *([Remark(self._problem)] if self._problem else [])]

    def tell(self, *, final: bool) -> bool:
        """Seals any new findings about the quota, and returns whether there were any."""
        if drafts := self._quota.findings(clock.now(), self._paths, final=final):
            self._writer.append(drafts)
        return bool(drafts)

    def step(self, judged: Callable[[], bool]) -> None:
        """Does the retention work that is due. Expiry waits for judging, since a finding may spare a record."""
        self._masking.refresh()
        if (wanted := reserve.wanted(self._quota.used)) > self._reserved:
            reserve.fill(self._store.path, wanted)
            self._reserved = wanted
        if self._waiting:
            self._recover()
            return
        due = self._checked is None or time.monotonic() - self._checked > _CHECK_SECONDS
        if due and not self._planning and judged():
            self._checked, self._reserved = time.monotonic(), 0
            self._masking.forget_unneeded(clock.now())
            self._expired_masks.forget_unneeded(each for each in self._mirror.histories() if each.present)
            if self._is_expiry_due():
                self._plan()
            else:
                self._look_for_room()
        if self._planning and self._planning[1].done() and judged():
            (size, planned), self._planning = self._planning, None
            self._expire(size, planned)
            self._look_for_room()

    def expire_soon(self) -> None:
        self._expiry_wanted, self._checked = True, None

    def make_room(self) -> None:
        """Frees reserved space while the disk is full, so that pending commits finish and expiry can run."""
        if self._settings.retention.expires and not self._pressed:
            reserve.make_room_to_expire(self._store.path)
            self._pressed = True
            self.expire_soon()

    def obey(self, order: Erasing) -> int:
        """Carries out an erasure, and returns the last erasure's entry. An empty order only continues the scrub."""
        if order.action is None:
            if order.retry:
                self._writer.scrubber.retry()
            self._writer.flush()
            self._masking.refresh()
            if database.may_hold_erased_text(self._store.path, self._writer.reader):
                self._judging.hurry(clock.now())
            return self._writer.reader.last_erasure()
        orders.checked(self._writer.reader, order.action, order.again)
        self._judging.abandon()
        self._checked = None
        try:
            return orders.carry_out(self._store, self._writer, order.action, order.again)
        finally:
            self._masking.refresh()

    def _is_expiry_due(self) -> bool:
        settings = self._settings.retention
        if not settings.expires:
            return False
        if clock.booted() - self._booted > DAY:
            self._problem = "Nothing expires until Sentinel is restarted, because the clock jumped ahead."
            return False
        self._quota.measure()
        self._pressed = False
        is_over = bool(settings.max_mib and self._quota.used > settings.max_mib << 20)
        return self._expiry_wanted or is_over or not self._live

    def _is_overdue(self) -> bool:
        ledger = self._writer.reader
        last = ledger.head(number) if (number := ledger.erasures.last(Reason.RETENTION)) else None
        return last is None or abs(clock.now() - last.time) > DAY - HOUR

    def _plan(self) -> None:
        """Works out what has expired. That reads much of the store, so a daemon does it on another thread."""
        planned: Future[retention.Expiry] = Future()
        self._planning = self._writer.size, planned

        def plan() -> None:
            try:
                planned.set_result(_expired(self._store, self._settings))
            except Exception as error:  # `_expire` reports it
                planned.set_exception(error)
            self._judging.wake()

        if self._live:
            threading.Thread(target=plan, name="retention", daemon=True).start()
        else:
            plan()

    def _expire(self, size: int, planned: "Future[retention.Expiry]") -> None:
        ledger = self._writer.reader
        self._expired_masks.refresh()
        try:
            expiry, self._problem = planned.result(), None
        except Exception as error:  # Sealing goes on, and the next check tries again.
            self._problem = f"Nothing has expired: {describe(error)}"
            self.notes.append(self._problem)
            return
        if not expiry.entries:
            self._expiry_wanted = False
            return
        decided = any(ledger.has_kind(kind, size) for kind in (Kind.FINDING, Kind.OPERATOR))
        if decided or ledger.last_erasure() >= size or expiry.streams & ledger.streams_since(size):
            self._checked = time.monotonic() - _CHECK_SECONDS + _AGAIN_SECONDS  # something may be spared by now
            return
        self._expiry_wanted = False
        with reserve.spent(self._store.path):
            self._writer.append(orders.session_names_to_keep(self._store.path, ledger, expiry.sessions))
            self._judging.abandon()  # the next worker updates the index
            self._writer.empty_wal()
            *earlier, last = batches(expiry.entries, reserve.room(self._store.path))
            # A daemon does not stop sealing to read the whole file.
            for batch in earlier:
                self._writer.erase(batch, Reason.RETENTION, scrub="free" if self._live else "later")
            self._writer.erase(last, Reason.RETENTION, scrub="free" if self._live else "now")
        sessions = counted(len(expiry.sessions), "session")
        self._note(f"Retention removed {sessions}, and any host events of that age", expiry.stored)

    def _look_for_room(self) -> None:
        self._quota.measure()
        self._waiting = quota.unkept_entries(self._writer.reader) if self._quota.room > 0 else []
        self._ceiling = self._writer.reader.stored_bytes() + self._quota.room

    def _recover(self) -> None:
        room = self._ceiling - self._writer.reader.stored_bytes()
        found = list(quota.recovered(self._writer.reader, self._mirror, self._waiting, room))
        if found:
            self._judging.abandon(since=min(each.entry for each in found))
            self._writer.erase((), Reason.RECOVERED, stand_ins=found, scrub="no")
            self._note("Sealed what the quota had not kept", sum(len(each.body) for each in found))
        if room <= 0:
            self._waiting = []

    def _paths(self, streams: Collection[bytes]) -> list[str]:
        return [history.location.path for history in self._mirror.histories() if history.stream in streams]

    def _note(self, what: str, size: int) -> None:
        text = f"{what} ({byte_size(size)})."
        if self._live:
            log.info("%s", text)
        else:
            self.notes.append(text)


def _expired(store: Store, settings: Settings) -> retention.Expiry:
    with closing(Reader.open(store.path)) as ledger, closing(read_only(store.path / schema.FILE_NAME)) as index:
        index.execute("BEGIN")
        unsent = unsent_from(store, settings.replica)
        expiry = retention.expired(store.path, ledger, index, settings.retention, clock.now(), unsent)
        if expiry.entries:
            ledger.check_pages()  # the free pages are about to be cleared
            with suppress(OSError):  # it expires all the same
                expired_masks.save(store.path, ledger, expiry.streams)
        return expiry
