"""The state of every host in a bucket. What was checked once is remembered, so a later look reads only what is new."""

import fcntl
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path

import msgspec
import platformdirs
from msgspec.structs import replace

from sentinel.config.replica import ReplicaSettings
from sentinel.model import clock
from sentinel.model.errors import SentinelError
from sentinel.model.findings import Severity
from sentinel.model.replica import Flag, HostView, Name
from sentinel.model.text import counted, shorten
from sentinel.replica import destination
from sentinel.replica.bucket import CONNECTIONS, Bucket
from sentinel.replica.host_prefix import HostPrefix, hosts_in
from sentinel.replica.report_chain import Incident, Walk
from sentinel.replica.reports import Report
from sentinel.system.safe_files import write_durably

_STATES = ("critical", "unknown", "warning", "ok")
_MOST_FAILURES = 50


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


class _Memory(msgspec.Struct):
    fleet: str
    hosts: dict[str, Known]


def survey(
    settings: ReplicaSettings,
    path: Path | None,
    silence: int,
    accepted: Collection[str] = (),
    tell: Callable[[int, int], None] = lambda *_: None,
) -> list[HostView]:
    """Returns each host's state, the worst first. For `accepted` hosts it clears only what the last look showed."""
    bucket = destination.bucket_of(settings)
    url = str(bucket.address)
    if path is None:
        name = sha256(f"{bucket.server} {url}".encode()).hexdigest()[:16]
        path = platformdirs.user_state_path("sentinel") / "fleet" / f"{name}.json"
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with path.with_name(f"{path.name}.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        known = _recall(path, url)
        for host in accepted:
            if host not in known:
                raise SentinelError(f"No earlier look has shown a host `{shorten(host, 80)}`. Look first, then accept.")
            known[host] = _accept(known[host], clock.now(), silence)
        # A host that has vanished from the bucket is still one of the fleet.
        if not (hosts := sorted({*hosts_in(bucket), *known})):
            raise SentinelError(f"No host replicates to {url}.")
        failures = 0
        try:
            for done, (host, found) in enumerate(_look_at_all(bucket, hosts, dict(known)), 1):
                known[host] = found
                tell(done, len(hosts))
                failures = failures + 1 if found.failure else 0
                if failures >= _MOST_FAILURES:
                    raise SentinelError(
                        f"{found.failure} That went for {failures} hosts in a row, so no more were tried."
                    )
        finally:
            write_durably(path, msgspec.json.encode(_Memory(url, known)), 0o600)
    now = clock.now()
    return sorted((_view(host, each, now, silence) for host, each in known.items()), key=_worst_first)


def _recall(path: Path, url: str) -> dict[str, Known]:
    try:
        memory = msgspec.json.decode(path.read_bytes(), type=_Memory)
    except FileNotFoundError:
        return {}
    except (ValueError, msgspec.DecodeError):
        raise SentinelError(
            f"{path} is not a state that `fleet` wrote, or is damaged. Without it, everything is checked again."
        ) from None
    if memory.fleet != url:
        raise SentinelError(f"{path} is the state of {memory.fleet}. Name another file with --state.")
    return memory.hosts


def _look_at_all(bucket: Bucket, hosts: Sequence[str], known: Mapping[str, Known]) -> Iterator[tuple[str, Known]]:
    pool = ThreadPoolExecutor(CONNECTIONS)
    try:
        looks = pool.map(lambda host: _look(HostPrefix(bucket, host), known.get(host, Known())), hosts)
        yield from zip(hosts, looks, strict=True)
    finally:
        pool.shutdown(cancel_futures=True)


def _accept(known: Known, now: int, silence: int) -> Known:
    marks = {key: incident.mark for key, incident in known.incidents.items()}
    return replace(known, incidents={}, accepted=known.accepted | marks, retired=_is_silent(known, now, silence))


def _view(host: str, known: Known, now: int, silence: int) -> HostView:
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


def _worst_first(host: HostView) -> tuple[int, str]:
    return _STATES.index(host.state), host.host


def _is_silent(known: Known, now: int, silence: int) -> bool:
    return known.last_seen is None or now - known.last_seen > silence


def _look(prefix: HostPrefix, known: Known) -> Known:
    try:
        return replace(_advance(prefix, known), failure=None)
    except SentinelError as error:
        return replace(known, failure=str(error))


def _advance(prefix: HostPrefix, known: Known) -> Known:
    listed = prefix.names(known.start)
    fresh = [name for name in listed if name not in known.seen]
    if not fresh:
        return known
    walk = Walk(prefix, fresh, known.heads)
    incidents = walk.incidents
    if walk.junk:
        time = max(map(prefix.uploaded, walk.junk))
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
    if walk.valid and every[-1] == walk.valid[-1] and (report := prefix.read(every[-1])):
        updated = replace(updated, last=_summary(report))
        # A daemon's ledger always grows, so the same checkpoint once more is no sign of life.
        if report.name.point not in {name.point for name in known.heads.values()}:
            arrived = min(prefix.uploaded(name) for name in walk.valid if name.point == report.name.point)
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
