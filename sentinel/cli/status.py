import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import get_args

import click
import msgspec

from sentinel.alerts import progress
from sentinel.api import client
from sentinel.api.requests import Status
from sentinel.api.status import restart_command, unreadable
from sentinel.cli import output
from sentinel.cli.main import EXIT
from sentinel.cli.options import Target, json_option, on_store
from sentinel.cli.output import reader_may_leave
from sentinel.cli.redacting import redact_option, without_secrets
from sentinel.config.installation import isolate_command
from sentinel.model.clock import SECOND, duration, parse_time
from sentinel.model.errors import SentinelError, Tampered
from sentinel.model.replica import ReplicaView
from sentinel.model.text import byte_size, counted
from sentinel.model.views import FixedRemark, Remark, State, StatusView
from sentinel.system import systemctl

_INDENT = 15
_LEFT_OPEN = {
    "user": "an agent can stop the daemon, read its key and rewrite the store",
    "isolated": "only root can stop the daemon or change the store",
}
_KNOWN_WITHOUT_STORE = ("state", "running", "isolated", "problems")


@click.command()
@redact_option
@json_option
@click.option("--prometheus", is_flag=True, help="Print metrics in Prometheus's text format.")
@on_store
def status(target: Target, redact: bool | None, as_json: bool, prometheus: bool) -> int:
    """Say whether all is well, in one screen.

    Exits 0 with nothing open, 1 with a warning or no daemon, 2 with a critical finding, and 3 if it could not tell.
    """
    if as_json and prometheus:
        raise click.UsageError("Give --json or --prometheus, not both.")
    try:
        found: StatusView = next(target.read(Status()))
    except Tampered as error:
        output.note(f"sentinel: {error} Run: sentinel verify")
        if not (as_json or prometheus):
            return EXIT["critical"]
        found = _unreadable(target, "critical", Remark(str(error), "sentinel verify"))
    except SentinelError as error:
        if not prometheus:
            raise
        # An empty file would make the figures vanish, and the alarms that rest on them.
        output.note(f"sentinel: {error}")
        found = _unreadable(target, "unknown", Remark(str(error)))
    if off := _switched_off(target):
        # A restart would leave it so, or fail.
        kept = [each for each in found.problems if found.running or each.fix != restart_command(target.store)]
        lost = [Remark(each.text, off.fix) for each in found.problems if each not in kept]
        next_ = found.next if found.running and any(found.findings.values()) else off.fix
        state = "warning" if found.state == "ok" else found.state
        found = msgspec.structs.replace(found, state=state, problems=(*lost, off, *kept), next=next_)
    if target.store.isolated_for is not None and (unshown := progress.problems(target.store, ["desktop"])):
        # The isolated daemon does not look into the user's files, where the desktop's progress is kept.
        failed = (Remark(text, "sentinel notify") for text in unshown)
        state = "warning" if found.state == "ok" else found.state
        found = msgspec.structs.replace(found, state=state, problems=(*found.problems, *failed))
    if not found.running and (cause := _why_down(target)):
        next_ = found.next if any(found.findings.values()) else cause.fix
        found = msgspec.structs.replace(found, problems=(cause, *found.problems), next=next_)
    # Loading the redactor would take an eighth of this command's time. `next` is fixed, or is a remark's command.
    if not all(isinstance(each, FixedRemark) for each in (*found.problems, *found.notes)):
        problems, notes, next_ = without_secrets((found.problems, found.notes, found.next), redact)
        found = msgspec.structs.replace(found, problems=problems, notes=notes, next=next_)
    with reader_may_leave():
        if as_json:
            output.print_json([found])
        elif prometheus:
            print(*prometheus_metrics(found), sep="\n")
        else:
            _print(found)
    return EXIT[found.state]


def _unreadable(target: Target, state: State, problem: Remark) -> StatusView:
    running = False
    with suppress(SentinelError):  # one that does not answer is as good as none
        running = client.probe(target.store) is not None
    return unreadable(target.store, state, problem, running=running)


def _switched_off(target: Target) -> Remark | None:
    if not target.installation:
        return None
    unit, manager = target.store.unit, f"user@{target.installation.uid}"
    shown = systemctl.ask(*(("show", unit) if unit else ("--user", "show", "sentinel")), "-pLoadState,UnitFileState")
    if not (shown or unit) and systemctl.ask("is-active", manager) in ("inactive", "failed"):
        text = "Your systemd manager is not running, so the service cannot. A new login starts it too."
        return Remark(text, f"sudo systemctl start {manager}")
    states = {line.partition("=")[2] for line in shown.splitlines()}
    enable = f"sudo systemctl enable --now {unit}" if unit else "systemctl --user enable --now sentinel"
    if states & {"masked", "not-found", "bad-setting"}:
        how = "masked" if "masked" in states else "missing or damaged"
        return Remark(
            f"The service's unit is {how}, so it cannot start.", isolate_command() if unit else "sentinel install"
        )
    if states & {"disabled", "linked"}:
        return Remark(
            f"The service is disabled, so it will not start at the next {'boot' if unit else 'login'}.", enable
        )
    return None


def _why_down(target: Target) -> Remark | None:
    """No restart helps a service whose settings are wrong."""
    service = target.installation
    if not service or not service.config:
        return None
    try:
        target.settings()
    except SentinelError as error:
        editor = "sudoedit" if service.protection == "isolated" else "${EDITOR:-vi}"
        return Remark(f"The service cannot start. {error}", f"{editor} {shlex.quote(service.config)}")
    return None


def _replica_lines(replica: ReplicaView) -> Iterator[tuple[str, str]]:
    what = "with content" if replica.content else "without content"
    yield "Replica", f"{replica.url}{f' as {replica.host}' if replica.host else ''}, {what}"
    lag = [f"{replica.lag_entries:,} entries to send"] if replica.lag_entries else []
    if replica.content_lag_entries > replica.lag_entries:
        lag.append(f"the content of {replica.content_lag_entries:,}")
    if lag and replica.lag_seconds:
        lag.append(f"waiting for {duration(replica.lag_seconds * SECOND)}")
    last = f"last sent {output.moment(replica.last_sent)}" if replica.last_sent else "nothing sent yet"
    yield "Replica lag", f"{', '.join(lag) or 'none'}; {last}"
    if replica.locked_until:
        first = replica.first_locked_until or replica.locked_until
        since = f"; the first upload until {first[:10]}" if first[:10] != replica.locked_until[:10] else ""
        yield "Replica lock", f"{replica.lock}, until {output.moment(replica.locked_until)}{since}"
    elif replica.last_sent:
        yield "Replica lock", replica.lock or "not known"


def _print(found: StatusView) -> None:
    lag = [f"{byte_size(found.lag_bytes)} to seal"] if found.lag_bytes else []
    if found.unjudged_entries:
        lag.append(f"{found.unjudged_entries:,} entries to judge")
    agents = ", ".join(f"{each.agent} ({counted(each.sessions, 'session')})" for each in found.agents)
    print("State".ljust(_INDENT) + output.coloured(found.state.upper()))
    for label, text in (
        ("Daemon", f"running as pid {found.pid or '?'}" if found.running else "not running"),
        ("Protection", f"{found.protection}: {_LEFT_OPEN[found.protection]}"),
        ("Home", found.home or "none yet"),
        ("Store", f"{found.store}, last sealed {output.moment(found.last_sealed)}"),
        ("Verified", f"{last.state}, {output.moment(last.time)}" if (last := found.last_verify) else "not yet"),
        ("Lag", ", ".join(lag) or "none"),
        ("Agents", agents or "no transcripts yet"),
        ("Witnesses", ", ".join(found.witnesses) or "none"),
        ("Host evidence", ", ".join(found.host_evidence) or "none"),
        ("Shell calls", output.verdicts(found.shell_calls) or "none"),
        ("Incidents", output.counts(dict(reversed(found.incidents.items()))) or "none open"),
        ("Open findings", output.counts(dict(reversed(found.findings.items()))) or "none"),
    ):
        if found.entries or label in ("Daemon", "Protection"):  # with no entries, the store could not be read
            output.say(text, lead=label, indent=_INDENT)
    if found.replica:
        for label, text in _replica_lines(found.replica):
            output.say(text, lead=label, indent=_INDENT)
    for label, remarks in (("Problem", found.problems), ("Note", found.notes)):
        for remark in remarks:
            output.print_remark(label, remark, _INDENT)
    if found.next:
        output.say(found.next, lead="Next", indent=_INDENT)


def prometheus_metrics(status: StatusView) -> Iterator[str]:
    """`status` in Prometheus's text format, for node_exporter's textfile collector."""
    gauges: list[tuple[str, str, str, Mapping[str, float] | float]] = [
        ("state", "1 for the overall state.", "state", {each: each == status.state for each in get_args(State)}),
        ("running", "Whether the daemon is running.", "", status.running),
        ("isolated", "Whether the protection level is isolated.", "", status.protection == "isolated"),
        ("host_sources", "Sources of host evidence.", "", len(status.host_evidence)),
        ("witnesses", "Agents that are connected.", "", len(status.witnesses)),
        ("open_findings", "Open findings.", "severity", status.findings),
        ("open_incidents", "Open incidents.", "severity", status.incidents),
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
