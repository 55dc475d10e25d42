"""Fetches a replica's content for a new ledger, in order. verify/logs.py says which batches it may take."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from sentinel.ledger.positions import tag_of
from sentinel.ledger.reader import Log
from sentinel.ledger.transfer import LogCopy, Rebuild
from sentinel.model.errors import SentinelError, Tampered
from sentinel.model.replica import Batch
from sentinel.replica import batches
from sentinel.replica.batches import Span
from sentinel.replica.bucket import Gone, Version
from sentinel.replica.encryption import Identity, recipient_tag
from sentinel.replica.host_prefix import HostPrefix, oldest_first
from sentinel.replica.reports import ReportedLog
from sentinel.verify.logs import covering_checkpoint, is_whole

_Stock = list[tuple[Span, Version]]


def rebuild(
    prefix: HostPrefix, logs: Sequence[ReportedLog], identity: Identity, folder: Path, progress: Callable[[int], None]
) -> None:
    """Writes as much of that chain of logs as the replica has without a gap."""
    stock, fetch = _stock(prefix, identity), partial(_fetch, prefix, identity)
    with closing(Rebuild(folder)) as ledger:
        for log in logs:
            offered = stock[tag_of(log.key)]
            # Whoever rewrites a history comes after it, so the oldest uploads win, unless a later log names another.
            orders = [offered] if log is logs[-1] else [offered, offered[::-1], offered]
            limit = None if log is logs[-1] else log.first + log.signed.size
            attempts = [partial(_fill, order, limit, fetch, progress) for order in orders]
            if not ledger.copy_log(Log(log.first, log.key, log.checkpoint), attempts):
                break
        if not ledger.commit():
            raise SentinelError(f"The start of the store's content is not in {prefix}, so no store can be rebuilt.")


def _stock(prefix: HostPrefix, identity: Identity) -> defaultdict[str, _Stock]:
    """Each log's batches, the oldest upload first."""
    spans = {version: span for name, version in prefix.versions(batches.FOLDER) if (span := Span.parse(name))}
    if not spans:
        raise SentinelError(f"There is no content in {prefix}. A host sends it only if `replica.encrypt_to` is set.")
    stock: defaultdict[str, _Stock] = defaultdict(list)
    own = recipient_tag(identity.recipient)
    for version in oldest_first(list(spans)):
        if (span := spans[version]).recipient == own and version.size <= batches.MAX_BYTES:
            stock[span.log].append((span, version))
    if not stock:
        raise SentinelError(f"The content in {prefix} is encrypted to another key than the one that was given.")
    return stock


def _fetch(prefix: HostPrefix, identity: Identity, version: Version) -> Batch | None:
    with suppress(Gone):  # as if it had not been listed
        return batches.opened(prefix.bucket.get(version), identity)
    return None


def _fill(
    offered: _Stock,
    limit: int | None,
    fetch: Callable[[Version], Batch | None],
    progress: Callable[[int], None],
    copy: LogCopy,
) -> None:
    """Copies the offered batches that verify into the log, up to `limit`, where the next log begins."""
    for version in _candidates(offered, limit, copy):
        if (batch := fetch(version)) is None or batch.start > copy.end:
            continue
        items = batch.items[copy.end - batch.start : None if limit is None else limit - batch.start]
        if items and all(map(is_whole, items)):
            with suppress(Tampered):  # another batch may hold the same entries
                copy.extend(items, partial(covering_checkpoint, copy.log, batch))
                progress(copy.end)


def _candidates(offered: _Stock, limit: int | None, copy: LogCopy) -> Iterator[Version]:
    """Yields the batches that hold the copy's next entry, and moves on whenever the caller has extended the copy."""
    by_start = sorted(enumerate(offered), key=lambda each: each[1][0].start)
    starts, opened = [span.start for _, (span, _) in by_start], 0
    waiting: list[tuple[int, tuple[Span, Version]]] = []
    while copy.end != limit:
        reached = max(bisect_right(starts, copy.end), opened)
        waiting = [each for each in (*waiting, *by_start[opened:reached]) if each[1][0].end > copy.end]
        if not waiting:
            return
        opened = reached
        waiting.sort(key=lambda each: -each[0])
        yield waiting.pop()[1][1]
