"""`status` in Prometheus's text format, for node_exporter's textfile collector."""

from collections.abc import Iterator, Mapping
from typing import get_args

from sentinel.model.clock import SECOND, parse_time
from sentinel.model.views import State, StatusView

_KNOWN_WITHOUT_STORE = ("state", "running", "isolated", "problems")


def metrics(status: StatusView) -> Iterator[str]:
    gauges: list[tuple[str, str, str, Mapping[str, float] | float]] = [
        ("state", "1 for the overall state.", "state", {each: each == status.state for each in get_args(State)}),
        ("running", "Whether the daemon is running.", "", status.running),
        ("isolated", "Whether the protection level is isolated.", "", status.protection == "isolated"),
        ("host_sources", "Sources of host evidence.", "", len(status.host_evidence)),
        ("open_findings", "Open findings.", "severity", status.findings),
        ("shell_calls", "Shell calls.", "verdict", status.shell_calls),
        ("sessions", "Sealed sessions.", "agent", {each.agent: each.sessions for each in status.agents}),
        ("problems", "Problems that `sentinel status` lists.", "", len(status.problems)),
        ("lag_bytes", "Bytes seen and not yet sealed.", "", status.lag_bytes),
        ("entries", "Entries in the ledger.", "", status.entries),
        ("unjudged_entries", "Entries that are yet to be judged.", "", status.unjudged_entries),
        ("disk_free_bytes", "Room left for the store.", "", status.disk_free_bytes),
        ("last_sealed_timestamp_seconds", "When the last entry was sealed.", "", _seconds(status.last_sealed)),
    ]
    if replica := status.replica:
        gauges += [
            ("replica_lag_entries", "Entries that no uploaded checkpoint covers.", "", replica.lag_entries),
            ("replica_lag_seconds", "How long the first entry that has to go has waited.", "", replica.lag_seconds),
            ("replica_sent_timestamp_seconds", "When the last checkpoint was sent.", "", _seconds(replica.last_sent)),
            ("replica_lock_timestamp_seconds", "When its lock runs out.", "", _seconds(replica.locked_until)),
        ]
    for name, meaning, label, values in gauges:
        if not status.entries and name not in _KNOWN_WITHOUT_STORE:
            continue  # a zero would say that nothing is open
        yield f"# HELP sentinel_{name} {meaning}"
        yield f"# TYPE sentinel_{name} gauge"
        if isinstance(values, Mapping):
            yield from (f'sentinel_{name}{{{label}="{_escaped(key)}"}} {int(value)}' for key, value in values.items())
        else:
            yield f"sentinel_{name} {int(values)}"


def _seconds(time: str | None) -> int:
    return (parse_time(time) or 0) // SECOND


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
