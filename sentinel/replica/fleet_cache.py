"""`fleet`: looks at every host, and keeps what it learned for the next look."""

import fcntl
from collections.abc import Callable, Collection
from hashlib import sha256
from pathlib import Path

import msgspec
import platformdirs

from sentinel.config.replica import ReplicaSettings
from sentinel.model import clock
from sentinel.model.errors import SentinelError
from sentinel.model.replica import HostView
from sentinel.model.text import shorten
from sentinel.replica import destination, fleet
from sentinel.replica.fleet import Known
from sentinel.replica.host_prefix import hosts_in
from sentinel.system.atomic_files import write_durably

_MOST_FAILURES = 50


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
    """The worst first. What is `accepted` is what the last look showed, so nothing is cleared unseen."""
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
            known[host] = fleet.accept(known[host], clock.now(), silence)
        # A host that has vanished from the bucket is still one of the fleet.
        if not (hosts := sorted({*hosts_in(bucket), *known})):
            raise SentinelError(f"No host replicates to {url}.")
        failures = 0
        try:
            for done, (host, found) in enumerate(fleet.survey(bucket, hosts, dict(known)), 1):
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
    return sorted((fleet.view(host, each, now, silence) for host, each in known.items()), key=fleet.worst_first)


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
