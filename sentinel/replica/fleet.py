"""The state of every host in a bucket. What was checked once is remembered, so a later look reads only what is new."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import msgspec
from msgspec.structs import replace

from sentinel.model import clock
from sentinel.model.errors import SentinelError
from sentinel.model.findings import Severity
from sentinel.model.replica import Flag, HostView, Name
from sentinel.model.text import counted
from sentinel.replica.bucket import CONNECTIONS, Bucket
from sentinel.replica.host_prefix import Shelf
from sentinel.replica.report_chain import Incident, Walk
from sentinel.replica.reports import Report

_STATES = ("critical", "unknown", "warning", "ok")


class Known(msgspec.Struct, frozen=True):
    """What has been checked of one host."""

    start: int = 0  # the number of its last report
    seen: frozenset[Name] = frozenset()  # the names from that number on
    heads: dict[str, Name] = {}
    last: HostView | None = None
    last_seen: int | None = None
    incidents: dict[str, Incident] = {}
    accepted: dict[str, int] = {}  # the mark up to which each incident was accepted
    retired: bool = False  # its silence is accepted
    failure: str | None = None


def survey(bucket: Bucket, hosts: Sequence[str], known: Mapping[str, Known]) -> Iterator[tuple[str, Known]]:
    pool = ThreadPoolExecutor(CONNECTIONS)
    try:
        looks = pool.map(lambda host: _look(Shelf(bucket, host), known.get(host, Known())), hosts)
        yield from zip(hosts, looks, strict=True)
    finally:
        pool.shutdown(cancel_futures=True)


def accept(known: Known, now: int, silence: int) -> Known:
    marks = {key: incident.mark for key, incident in known.incidents.items()}
    return replace(known, incidents={}, accepted=known.accepted | marks, retired=_is_silent(known, now, silence))


def view(host: str, known: Known, now: int, silence: int) -> HostView:
    incidents = sorted(known.incidents.values(), key=lambda each: (-each.severity.rank, each.time))
    flags = [Flag(each.kind, each.severity, clock.rfc3339(each.time), each.text) for each in incidents]
    last_seen = None if known.last_seen is None else clock.rfc3339(known.last_seen)
    if known.failure:
        flags.append(Flag("unread", Severity.WARNING, None, known.failure))
    elif _is_silent(known, now, silence) and not known.retired:
        since = f"for {clock.duration(now - known.last_seen)}" if known.last_seen else "that is valid"
        flags.append(Flag("silent", Severity.WARNING, last_seen, f"It has sent no new checkpoint {since}."))
    last = known.last or HostView(host=host, state="ok")
    severities = {flag.severity for flag in flags} | {name for name, count in (last.findings or {}).items() if count}
    if Severity.CRITICAL in severities:
        state = "critical"
    elif known.failure or (known.last and last.findings is None):
        state = "unknown"
    else:
        state = "warning" if Severity.WARNING in severities else "ok"
    return replace(last, state=state, last_seen=last_seen, flags=tuple(flags))


def worst_first(host: HostView) -> tuple[int, str]:
    return _STATES.index(host.state), host.host


def _is_silent(known: Known, now: int, silence: int) -> bool:
    return known.last_seen is None or now - known.last_seen > silence


def _look(shelf: Shelf, known: Known) -> Known:
    try:
        return replace(_advance(shelf, known), failure=None)
    except SentinelError as error:
        return replace(known, failure=str(error))


def _advance(shelf: Shelf, known: Known) -> Known:
    listed = shelf.names(known.start)
    fresh = [name for name in listed if name not in known.seen]
    if not fresh:
        return known
    walk = Walk(shelf, fresh, known.heads)
    incidents = walk.incidents
    if walk.junk:
        time = max(map(shelf.uploaded, walk.junk))
        text = f"Somebody put {counted(len(walk.junk), 'report')} among its own that it did not sign."
        incidents.append(Incident("forged-report", "", time, Severity.WARNING, time, text))
    noted = {f"{each.kind}:{each.log}": each for each in incidents}
    noted = {key: each for key, each in noted.items() if each.mark > known.accepted.get(key, -1)}
    every = sorted([*known.heads.values(), *walk.valid], key=lambda name: name.order)
    start = every[-1].number if every else 0
    updated = replace(
        known,
        start=start,
        seen=frozenset(name for name in listed if name.number >= start),
        heads={name.point.log: name for name in every},
        incidents=known.incidents | noted,
    )
    if walk.valid and every[-1] == walk.valid[-1] and (report := shelf.read(every[-1])):
        updated = replace(updated, last=_summary(report))
        # A daemon's ledger always grows, so the same checkpoint once more is no sign of life.
        if report.name.point not in {name.point for name in known.heads.values()}:
            arrived = min(shelf.uploaded(name) for name in walk.valid if name.point == report.name.point)
            updated = replace(updated, last_seen=arrived, retired=False)
    return updated


def _summary(report: Report) -> HostView:
    return HostView(
        host=report.host,
        state="ok",
        protection=report.protection,
        version=report.version,
        entries=report.entries,
        key=report.kept.key,
        checkpoint=report.kept.checkpoint,
        content=report.recipient is not None,
        findings=report.findings,
        open=report.open,
    )
