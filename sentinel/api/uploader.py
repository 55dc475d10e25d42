"""Uploads to the replica. The ledger is the queue, and an entry counts as sent only once the bucket has it."""

import fcntl
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import groupby

from msgspec.structs import replace

from sentinel.api.queries import read
from sentinel.api.requests import Ship, Unheld
from sentinel.config.replica import ReplicaSettings
from sentinel.config.store import Busy, Store
from sentinel.ledger.reader import Reader
from sentinel.ledger.writer import Writer
from sentinel.model import clock
from sentinel.model.errors import SentinelError, describe
from sentinel.model.replica import Lock, Name, Order, Point, Shipment
from sentinel.replica import destination, progress, reports
from sentinel.replica.anchors import heed_replica
from sentinel.replica.host_prefix import HostPrefix
from sentinel.replica.progress import Copy, Progress
from sentinel.verify import anchors

_MOST_ATTEMPTS, _MOST_LOGS, _MOST_READ = 8, 64, 20
_POINTS_A_REQUEST = 2000
_AGAIN = "again"
_REPORT_SECONDS = 30  # while a backlog goes up


def send(
    store: Store, settings: ReplicaSettings, *, again: bool = False, tell: Callable[[Progress], None] = lambda _: None
) -> Progress:
    """Returns once the replica has all that was sealed. `again`: send the whole content afresh."""
    destination.require_url(settings)
    with _alone(store):
        known = _under(settings, progress.load(store))
        try:
            prefix = destination.prefix_of(store, settings)
            if known.host != prefix.host:
                known = _under(settings, Progress(host=prefix.host, copies=known.copies))
            _Uploader(store, prefix, known, tell).run(again)
            known.failures, known.problem = 0, None
        except Exception as error:
            known.failures, known.problem = known.failures + 1, describe(error)
            raise
        finally:
            with suppress(OSError):  # on a full disk the next run asks the bucket
                progress.save(store, known)
    return known


def ask_again(store: Store) -> None:
    """Asks the isolated level's uploader, as root, to send all content again at its next start."""
    if not progress.load(store).recipient:
        raise SentinelError("There is no content to send again, since none has been sent.")
    os.close(os.open(progress.folder_for(store) / _AGAIN, os.O_CREAT | os.O_WRONLY | os.O_NOFOLLOW, 0o600))


def seal_disputes(store: Store, known: Progress) -> list[str]:
    """Seals findings on checkpoints in the bucket that dispute the store, unless a daemon will. Returns their text."""
    if not known.disputed or store.isolated_for is not None:
        return []
    # A daemon holds the lock, and reads the disputes from the progress.
    with suppress(Busy), store.claimed(), closing(Writer.open(store.path)) as writer:
        heed_replica(writer, known.disputed.values())
    with closing(Reader.open(store.path)) as ledger:
        found = anchors.compare(ledger, known.disputed.values())
    return [each.text for each in (*found.conflicts, *found.strangers)]


def unheld(store: Store, asked: Iterable[Point]) -> set[Point]:
    """Returns the points that the store's history does not have."""
    points = list(set(asked))
    parts = (tuple(points[start : start + _POINTS_A_REQUEST]) for start in range(0, len(points), _POINTS_A_REQUEST))
    return {point for part in parts for point in read(store, Unheld(part))}


@contextmanager
def _alone(store: Store) -> Iterator[None]:
    folder = progress.folder_for(store)
    if store.isolated_for is None:
        store.require()
    owner = store.path.stat().st_uid if store.isolated_for is None else os.geteuid()
    if owner != os.geteuid():
        raise SentinelError(f"The store at {store.path} belongs to uid {owner}, and only that account may send it.")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _under(settings: ReplicaSettings, known: Progress) -> Progress:
    """Returns the progress with whatever these settings make invalid reset."""
    if known.url != settings.place:
        known = Progress(url=settings.place, host=known.host, copies=known.copies)
    recipient = settings.encrypt_to and settings.encrypt_to.strip()
    if known.recipient != recipient:
        known.recipient, known.content, known.content_entries, known.settled = recipient, None, 0, 0
    if settings.finding_text and not known.finding_text:
        known.findings = None
    known.finding_text, known.interval = settings.finding_text, settings.interval_seconds
    known.given_up = False
    return known


class _Uploader:
    def __init__(self, store: Store, prefix: HostPrefix, known: Progress, tell: Callable[[Progress], None]) -> None:
        self._store, self._prefix, self._known, self._tell = store, prefix, known, tell

    def run(self, again: bool) -> None:
        known, reported = self._known, None
        self._catch_up()
        if (request := progress.folder_for(self._store) / _AGAIN).exists() or again:
            known.content, known.content_entries, known.settled = None, 0, 0
            progress.save(self._store, known)
            request.unlink(missing_ok=True)
        while True:
            shipment: Shipment = next(read(self._store, Ship(order_for(known))))
            news = shipment.findings or shipment.content or reported is not None
            if not news and known.recent and known.recent[-1].point == shipment.name.point:
                self._note_sent(shipment)
                self._read_lock(known.recent[-1], None)
                return
            self._note_attempt(shipment)
            for parcel in filter(None, (shipment.findings, shipment.content)):
                self._prefix.put(parcel.name, parcel.data)
            due = reported is None or time.monotonic() - reported > _REPORT_SECONDS
            if due or shipment.findings or not shipment.more:
                version = self._prefix.put(str(shipment.name), shipment.report)
                reported, known.entries, known.sent = time.monotonic(), shipment.entries, clock.now()
                remember(known, [shipment.name])
                known.attempts = []  # this report vouches for them
                self._read_lock(shipment.name, version)
            known.attempts = [point for point in known.attempts if point != shipment.name.point]
            self._note_sent(replace(shipment, entries=known.entries))
            if not shipment.more:
                return

    def _catch_up(self) -> None:
        """Learn what came to the bucket since the last run: a report whose answer was lost, or another store's."""
        known, prefix = self._known, self._prefix
        fresh = not known.recent
        listed = prefix.names(0 if fresh else known.recent[-1].number)
        if not fresh and not listed:  # the bucket was emptied, or the endpoint is another
            known.recent, known.findings, known.content, known.first_lock, fresh = [], None, None, None, True
            listed = prefix.names()
        remember(known, listed)
        odd = unheld(self._store, (name.point for name in known.recent))
        doubted = [name for name in known.recent if name.point in odd and name.point.log not in known.disputed]
        if not all(map(prefix.has, doubted)):
            prefix.names(doubted[0].number)
        for log, names in groupby(sorted(doubted, key=lambda name: name.point.log), lambda name: name.point.log):
            if report := prefix.first_valid(list(names)[::-1][:_MOST_READ]):
                known.disputed[log] = report.kept
        if fresh and listed:
            with suppress(SentinelError):  # the next report's lock says why
                known.first_lock = prefix.lock_of(listed[0])
            self._resume([name for name in reversed(known.recent) if name.point not in odd])

    def _resume(self, own: Sequence[Name]) -> None:
        known = self._known
        if report := self._prefix.first_valid(own[:_MOST_READ]):
            known.sent = self._prefix.uploaded(report.name)
            known.findings = report.findings_sent if report.finding_text >= known.finding_text else None
            known.content = report.content_sent if report.recipient == known.recipient else None
            self._note_copy(report.entries if report.recipient else 0, report.entries if report.finding_text else 0)

    def _note_attempt(self, shipment: Shipment) -> None:
        known = self._known
        known.attempts = [*known.attempts, shipment.name.point][-_MOST_ATTEMPTS:]
        self._note_copy(
            shipment.content_entries if known.recipient else 0, shipment.entries if known.finding_text else 0
        )
        with suppress(OSError):  # a full disk is no reason to keep evidence on it
            progress.save(self._store, known)

    def _note_sent(self, shipment: Shipment) -> None:
        known = self._known
        known.entries, known.content_entries = shipment.entries, shipment.content_entries
        known.findings, known.content = shipment.findings_sent, shipment.content_sent
        known.settled = min(shipment.entries, shipment.findings_entries)
        if known.recipient:
            known.settled = min(known.settled, shipment.content_entries)
        known.omission = shipment.problem
        known.failures, known.problem = 0, None
        self._tell(known)

    def _note_copy(self, content_entries: int, text_entries: int, lock: Lock | None = None) -> None:
        copy = self._known.copies.get(str(self._prefix), Copy())
        self._known.copies[str(self._prefix)] = Copy(
            max(copy.content_entries, content_entries),
            max(copy.text_entries, text_entries),
            max(filter(None, (lock, copy.lock)), key=lambda each: each.until or 0, default=None),
        )

    def _read_lock(self, name: Name, version: str | None) -> None:
        known = self._known
        try:
            known.lock, known.lock_problem = self._prefix.lock_of(name, version), None
            known.first_lock = known.first_lock or known.lock
            self._note_copy(0, 0, known.lock)
        except SentinelError as error:
            known.lock, known.lock_problem = None, str(error)


def remember(known: Progress, names: Sequence[Name]) -> None:
    every = sorted({*known.recent, *names}, key=lambda name: name.order)
    kept = {*every[-reports.LONG_STRIDE - reports.STRIDE :], *_heads(every)}
    known.recent = [name for name in every if name in kept]


def order_for(known: Progress) -> Order:
    number = min(known.recent[-1].number + 1, reports.LAST_NUMBER) if known.recent else 0
    near = set(sorted({name.number for name in known.recent})[-reports.reach(number) :])
    earlier = {name.point for name in known.recent if name.number in near}
    return Order(
        host=known.host or "",
        number=number,
        earlier=(*earlier, *(name.point for name in _heads(known.recent)), *known.attempts),
        findings=known.findings,
        finding_text=known.finding_text,
        content=known.content,
        recipient=known.recipient,
    )


def _heads(names: Sequence[Name]) -> list[Name]:
    """The last name of each of the last logs."""
    return sorted({name.point.log: name for name in names}.values(), key=lambda name: name.order)[-_MOST_LOGS:]
