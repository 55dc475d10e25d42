"""Makes a new store from a replica. It goes on in a new log, since the old key is lost, or may be in other hands."""

import os
import shutil
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from sentinel.config.replica import ReplicaSettings
from sentinel.config.store import Store
from sentinel.ledger import earlier_runs, transfer
from sentinel.ledger.leaf import Erasure
from sentinel.ledger.positions import Positions
from sentinel.ledger.reader import Reader
from sentinel.ledger.writer import Writer
from sentinel.model import clock
from sentinel.model.entries import Kind, draft
from sentinel.model.errors import SentinelError, Tampered
from sentinel.model.replica import REBUILT, Name, RebuiltView
from sentinel.model.runs import Stopped
from sentinel.model.text import counted, shorten, text_of
from sentinel.replica import destination, ledger_rebuild, progress
from sentinel.replica.anchors import findings_on
from sentinel.replica.encryption import Identity
from sentinel.replica.host_prefix import HostPrefix, hosts_in
from sentinel.replica.progress import Copy, Progress
from sentinel.replica.reports import Report
from sentinel.system.sqlite_files import READ_ERRORS
from sentinel.verify import anchors
from sentinel.verify.logs import parse_key
from sentinel.verify.store import check_rebuilt

_PER_RECORD = 20_000
_LISTED = 8


def restore_store(
    store: Store,
    settings: ReplicaSettings,
    identity: Identity,
    *,
    key: str | None = None,
    home: Path | None = None,
    with_erased: bool = False,
    tell: Callable[[int, int], None] = lambda *_: None,
) -> RebuiltView:
    """Rebuilds a store from the replica, and puts it in place once verified. `home` is the home to watch next."""
    if store.isolated_for is not None or os.path.lexists(store.ledger):
        raise SentinelError(f"There is a store at {store.path} already. Name a new folder with --store.")
    if home and not home.is_dir():
        raise SentinelError(f"The home {home} is not a folder.")
    prefix = _prefix(settings)
    report = _choose(prefix, key)
    with store.claimed():
        staged = Store.at(store.scratch)
        staged.path.mkdir(mode=0o700)
        try:
            ledger_rebuild.rebuild(prefix, report.logs, identity, staged.path, lambda done: tell(done, report.entries))
            view = _continue(staged, prefix, home, with_erased)
            for leftover in (*store.path.glob("index.db*"), *store.path.glob("signing-*")):
                leftover.unlink()
            _note_origin(store, prefix, report, view.entries)
            transfer.put_in_place(staged.path, store.path)
        except READ_ERRORS as error:
            raise SentinelError(f"Cannot write the store at {store.path}: {error}.") from None
        finally:
            shutil.rmtree(staged.path, ignore_errors=True)
    return replace(view, store=text_of(str(store.path)))


def _prefix(settings: ReplicaSettings) -> HostPrefix:
    bucket = destination.bucket_of(settings)
    if settings.name:
        return HostPrefix(bucket, settings.name)
    try:
        hosts = hosts_in(bucket)
    except SentinelError as error:
        raise SentinelError(f"{error} A host's own credentials need its name: give --host.") from None
    if len(hosts) != 1:
        some = f", such as {', '.join(hosts[:_LISTED])}. Choose one with --host" if hosts else ""
        raise SentinelError(f"{bucket.address} has {counted(len(hosts), 'host')}{some}.")
    return HostPrefix(bucket, hosts[0])


def _choose(prefix: HostPrefix, wanted: str | None) -> Report:
    """Picks the last report of the store to rebuild: the one with the key `wanted`, or else the only one."""
    by_log: dict[str, list[Name]] = {}
    for name in prefix.names():
        by_log.setdefault(name.point.log, []).append(name)
    last = [report for names in by_log.values() if (report := prefix.first_valid(names[::-1]))]
    if not last:
        raise SentinelError(f"The replica has no checkpoint in {prefix}.")
    if wanted is not None:
        wanted = str(parse_key(wanted))
        cut = (replace(each, logs=each.logs[:end]) for each in last for end in range(len(each.logs), 0, -1))
        if chosen := next((each for each in cut if each.kept.key == wanted), None):
            return chosen
        raise SentinelError(f"No store in {prefix} was signed with that key.")
    followed = {log.key for report in last for log in report.logs[:-1]}
    ends = [report for report in last if report.kept.key not in followed]
    if len(ends) == 1:
        return ends[0]
    stores = "; ".join(
        f"{shorten(each.kept.key, 100)} ({each.entries:,} entries, sent {clock.readable(prefix.uploaded(each.name))})"
        for each in (ends or last)[:_LISTED]
    )
    raise SentinelError(f"{prefix} has held several stores. Choose one with --key: {stores}")


def _continue(staged: Store, prefix: HostPrefix, home: Path | None, with_erased: bool) -> RebuiltView:
    dropped = 0 if with_erased else transfer.drop_erased(staged.path)
    with closing(Reader.open(staged.path)) as ledger:
        size = ledger.size()
        last_sealed, missing = next(ledger.entries(size - 1, size)).time, ledger.unaccounted()
    with closing(Writer.open(staged.path, keyless=REBUILT)) as writer:
        for start in range(0, len(missing), _PER_RECORD):
            record = Erasure(tuple(missing[start : start + _PER_RECORD]), "not in the replica")
            writer.append([draft(Kind.ERASURE, record)])
        _move_home(writer, home)
        found = anchors.compare(writer.reader, prefix.anchors(Positions(writer.reader).unheld))
        writer.append(findings_on(found, writer))
        try:
            verified, doubts = check_rebuilt(writer.reader)
        except Tampered as error:
            raise SentinelError(f"What the replica holds is not a whole store. {error}") from None
        if not writer.empty_wal():
            raise SentinelError(f"Cannot write to {staged.path.parent}: the disk refused the new ledger.")
    return RebuiltView(
        store="",
        host=prefix.host,
        entries=size,
        last_sealed=clock.rfc3339(last_sealed),
        erased=dropped,
        missing=len(missing),
        key=str(verified.logs[-1][1]),
        warnings=(*(each.text for each in (*found.conflicts, *found.strangers)), *doubts),
        contradicted=bool(found.conflicts),
    )


def _move_home(writer: Writer, home: Path | None) -> None:
    """Seals a start and a stop that name the new home, since a store takes its home from its last start."""
    started = earlier_runs.last_start(writer.reader)
    if home and started and started.home != (path := text_of(os.path.realpath(home))):
        beat = earlier_runs.last_heartbeat(writer.reader)
        moved = replace(started, mode="scan", home=path, owner=home.stat().st_uid, host_uid=None, homes=None)
        writer.append([draft(Kind.RUN, moved), draft(Kind.RUN, Stopped(beat.looked, beat.judged))])


def _note_origin(store: Store, prefix: HostPrefix, report: Report, entries: int) -> None:
    """Records the replica that the store came from, so that it keeps its name and `erase` can say what remains."""
    progress.folder_for(store).mkdir(mode=0o700, exist_ok=True)
    copy = Copy(entries, entries if report.finding_text else 0)
    progress.save(store, Progress(host=prefix.host, copies={str(prefix): copy}))
