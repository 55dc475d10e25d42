from dataclasses import replace
from pathlib import Path

import click
import msgspec

from sentinel.api.requests import Findings, Incidents, Status
from sentinel.cli import output
from sentinel.cli.incidents import print_incidents
from sentinel.cli.main import EXIT
from sentinel.cli.options import PATH, Target, json_option, on_store
from sentinel.cli.output import counting, in_stages, reader_may_leave
from sentinel.cli.redacting import redact_option, said_around, without_secrets
from sentinel.cli.replica_options import replica_option, with_replica
from sentinel.config.replica import ReplicaSettings
from sentinel.model import clock
from sentinel.model.errors import SentinelError
from sentinel.model.text import counted
from sentinel.model.views import FindingView, IncidentView, StatusView


@click.command()
@click.option(
    "--host-log",
    "host_logs",
    type=PATH,
    metavar="PATH",
    multiple=True,
    help="A Linux audit log, a folder of them, or eslogger's JSON. May be repeated.",
)
@click.option("--homes", metavar="GLOB", help="Many homes of one user, such as 'runs/*/home'. Needs --store.")
@click.option("--uid", type=click.IntRange(0, 2**32 - 2), metavar="N", help="The watched user's id in the host logs.")
@replica_option
@redact_option
@json_option
@on_store
def scan(
    target: Target,
    host_logs: tuple[Path, ...],
    homes: str | None,
    uid: int | None,
    url: str | None,
    redact: bool | None,
    as_json: bool,
) -> int:
    """Seal and compare once, and print incidents and coverage.

    Exits 0 with nothing open, 1 with a warning, 2 with a critical finding, and 3 if it could not tell.
    """
    from sentinel.daemon.forked_worker import forked_worker
    from sentinel.daemon.scan import scan_once

    if homes is not None and (target.place.home or not target.place.store):
        raise click.UsageError("--homes takes the place of --home, and needs a --store of its own.")
    options = replace(with_replica(target, target.options(host_logs, uid), url), homes=homes)
    isolated = target.store.isolated_for is not None
    if isolated and url is not None:
        raise click.UsageError("The isolated level's replica is the one in its settings. Leave out --replica.")
    with forked_worker(target.store) as worker, in_stages("Looking", in_bytes=True) as progress:
        scanned = scan_once(options, progress, worker)
    for note in scanned.notes:
        output.note(note)
    unsent = bool(options.settings.replica.url) and not isolated and not _send(target, options.settings.replica)
    status: StatusView = next(target.read(Status()))
    findings: list[FindingView] = list(target.read(Findings()))
    incidents: list[IncidentView] = list(target.read(Incidents(prompts=as_json))) if findings else []
    if findings:  # together, so that a secret which one names is known in the other
        findings, incidents = without_secrets((findings, incidents), redact, said_around(target, findings))
    status = msgspec.structs.replace(status, notes=without_secrets(status.notes, redact))
    blind = bool(host_logs) and not status.covered_calls
    state = (
        "critical" if status.state == "critical" else "warning" if findings else "unknown" if blind or unsent else "ok"
    )
    with reader_may_leave():
        if as_json:
            shared = ("host_evidence", "agents", "shell_calls", "confirmed_share", "covered_calls", "notes")
            found = {"state": state, "findings": findings, "incidents": incidents}
            output.print_json([found | {name: getattr(status, name) for name in shared}])
        else:
            _print_open(target, incidents, len(findings))
            _print_coverage(status)
        if blind:
            output.note(
                "The host log covers none of the calls, so none was checked. Is it of this machine, time and --uid?"
            )
    return EXIT[state]


def _send(target: Target, settings: ReplicaSettings) -> bool:
    """Uploads to the replica. A failure is printed and returns False, so that the findings are still shown."""
    from sentinel.api import uploader
    from sentinel.replica.status import lock_problems

    try:
        with counting("Sending") as tell:
            known = uploader.send(target.store, settings, tell=lambda now: tell(now.settled, now.entries))
            disputes = uploader.seal_disputes(target.store, known)
            if disputes:
                uploader.send(target.store, settings)  # the finding on them
    except SentinelError as error:
        output.note(f"sentinel: {error} All that was found is sealed, and goes to the replica the next time.")
        return False
    for warning in (*lock_problems(known, clock.now()), *filter(None, [known.omission])):
        output.note(warning)
    return True


def _print_open(target: Target, incidents: list[IncidentView], findings: int) -> None:
    if not incidents:
        output.say("No open findings.")
        return
    print_incidents(target, incidents)
    output.say(f"{counted(len(incidents), 'open incident')}, from {counted(findings, 'open finding')}.")


def _print_coverage(status: StatusView) -> None:
    for agent in status.agents:
        output.say(f"Sealed {counted(agent.sessions, 'session')} of {agent.agent}, in {counted(agent.files, 'file')}.")
    if not status.agents:
        output.say(f"No agent has left a transcript in {status.home}.")
    if total := sum(status.shell_calls.values()):
        covered = f"Host evidence covers {status.covered_calls:,} of {counted(total, 'shell call')}"
        covered = covered if status.covered_calls else f"Found {counted(total, 'shell call')}"
        output.say(f"{covered}: {output.verdicts(status.shell_calls)}.")
    for remark in status.notes:
        output.say(remark.text)
