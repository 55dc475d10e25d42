"""What `status` says of the replica. It asks no server."""

from collections.abc import Iterator

import msgspec

from sentinel.config.store import Store
from sentinel.ledger.reader import Reader
from sentinel.model import clock
from sentinel.model.entries import Kind
from sentinel.model.replica import Lock, ReplicaView
from sentinel.model.views import Remark
from sentinel.replica import progress
from sentinel.replica.progress import Progress
from sentinel.system import service_commands

_GRACE = 15 * clock.MINUTE
_LOCK_ADVICE = "Whoever may delete from the bucket can take back what was sent"


class Health(msgspec.Struct, frozen=True):
    view: ReplicaView | None = None
    problems: tuple[Remark, ...] = ()
    notes: tuple[Remark, ...] = ()


def waiting_since(ledger: Reader, settled: int) -> int | None:
    """When the first entry from there on was sealed, starts and heartbeats aside."""
    return ledger.first_time_since(settled, other_than=Kind.RUN)


def health(store: Store, ledger: Reader, url: str | None, *, running: bool) -> Health:
    """Returns the replica's state, problems and notes. `url` is the running daemon's replica."""
    known, size, now = progress.load(store), ledger.size(), clock.now()
    if url and known.url != url:
        known = Progress(url=url)
    if not known.url:
        return Health()
    if not url and (running or known.given_up):
        return Health(notes=(Remark(f"The store was sent to {known.url}, and the daemon now has no replica set."),))
    since = waiting_since(ledger, known.settled)
    view = ReplicaView(
        url=known.url,
        host=known.host,
        last_sent=None if known.sent is None else clock.rfc3339(known.sent),
        lag_entries=max(size - known.entries, 0),
        lag_seconds=0 if since is None else max((now - since) // clock.SECOND, 1),  # 0 means that nothing waits
        content=known.recipient is not None,
        content_lag_entries=max(size - known.content_entries, 0) if known.recipient else 0,
        lock=known.lock.mode if known.lock else None,
        locked_until=_until(known.lock),
        first_locked_until=_until(known.first_lock),
    )
    lag = view.lag_seconds * clock.SECOND
    problems = [Remark(text, retry_command(store)) for text in _failures(known, lag, now)]
    if known.omission:
        problems.append(Remark(known.omission, "sentinel verify --deep"))
    problems += map(Remark, lock_problems(known, now))
    return Health(view, tuple(problems), tuple(map(Remark, _lock_notes(known, now))))


def retry_command(store: Store) -> str:
    if store.isolated_for is None:
        return "sentinel replica send"
    return service_commands.restart_part(store.isolated_for, "replica")


def lock_problems(known: Progress, now: int) -> Iterator[str]:
    lock = known.lock
    if known.lock_problem:
        yield f"Whether the replica is locked is not known. {known.lock_problem}"
    elif lock and lock.until is None:
        why = "its bucket has no default retention" if lock.possible else "its bucket has no Object Lock"
        yield f"The replica is not locked: {why}. {_LOCK_ADVICE}."
    elif lock and lock.until is not None and lock.until < now:
        yield f"The replica's lock ran out on {clock.readable(lock.until)}. {_LOCK_ADVICE}."


def _failures(known: Progress, lag: int, now: int) -> Iterator[str]:
    # After days offline a backlog is old while it goes up, and that is no fault.
    silence = lag if known.sent is None else min(lag, now - known.sent)
    if known.problem:
        last = "Nothing has been sent yet" if known.sent is None else f"The last was at {clock.readable(known.sent)}"
        yield f"Uploads to the replica fail. {known.problem} {last}. What is waiting stays in the store."
    elif silence > 2 * known.interval * clock.SECOND + _GRACE:
        yield f"The replica is {clock.duration(lag)} behind, and no upload has been tried."


def _lock_notes(known: Progress, now: int) -> Iterator[str]:
    lock, first = known.lock, known.first_lock
    if lock and lock.mode == "governance":
        yield "The replica's lock is in governance mode, which the bucket's administrator can lift."
    if lock and (lock.until or 0) >= now and first and (first.until or 0) < now:
        since = f"ran out on {clock.readable(first.until)}" if first.until else "was never set"
        yield f"The lock on the replica's first upload {since}, so its oldest part can be deleted."


def _until(lock: Lock | None) -> str | None:
    return clock.rfc3339(lock.until) if lock and lock.until else None
