import math
import os
from collections import Counter
from pathlib import Path

import click
from msgspec.structs import replace

from sentinel import config
from sentinel.cli import output
from sentinel.cli.main import EXIT
from sentinel.cli.options import PATH, json_option
from sentinel.cli.output import counting, reader_may_leave
from sentinel.config.replica import Address
from sentinel.model.clock import HOUR
from sentinel.model.replica import HostView
from sentinel.model.text import counted


@click.command()
@click.argument("url", required=False)
@click.option(
    "--silent-after",
    "hours",
    type=click.FloatRange(0, 1_000_000),
    default=24,
    show_default=True,
    metavar="HOURS",
    help="How long a host may send nothing.",
)
@click.option("--accept", "accepted", metavar="HOST", multiple=True, help="Clear that host's present flags.")
@click.option("--state", type=PATH, metavar="FILE", help="Where to remember what was checked and accepted.")
@click.option("--config", "settings_file", type=PATH, metavar="FILE", help="The settings file.")
@json_option
def fleet(
    url: str | None,
    hours: float,
    accepted: tuple[str, ...],
    state: Path | None,
    settings_file: Path | None,
    as_json: bool,
) -> int:
    """Show every host that replicates to URL, s3://BUCKET/PREFIX, the worst first.

    Exits 0 with nothing open, 1 with a warning, 2 with a critical finding or flag, and 3 if it could not tell.
    """
    from sentinel.replica.fleet import survey

    settings = config.load(settings_file).replica
    if url is None and settings.url is None:
        raise click.UsageError("Name the replica, as s3://BUCKET/PREFIX.")
    if math.isnan(hours):
        raise click.UsageError("--silent-after takes a number of hours.")
    if url is not None:
        settings = replace(settings, url=str(Address.parse(url)))
    if not settings_file and (os.environ.get("AWS_ACCESS_KEY_ID") or os.environ.get("AWS_PROFILE")):
        settings = replace(settings, credentials_file=None, profile=None)  # these can read only this host's uploads
    with counting("Reading") as tell:
        hosts = survey(settings, state, int(hours * HOUR), accepted, tell)
    with reader_may_leave():
        if as_json:
            output.print_json(hosts)
        else:
            _print(hosts)
    return EXIT[hosts[0].state]


def _print(hosts: list[HostView]) -> None:
    headings = ("HOST", "STATE", "LAST CHECKPOINT", "ENTRIES", "LEVEL", "OPEN FINDINGS", "FLAGS")
    output.table(headings, map(_row, hosts), paths=["HOST"], optional=["ENTRIES", "LEVEL"])
    for host in hosts:
        lines = [f"{flag.kind}: {flag.text}" for flag in host.flags]
        lines += [f"{each.severity} {each.id}: {each.kind}, {output.moment(each.time)}" for each in host.open[:3]]
        if host.entries and host.findings is None:
            lines.append("It could not read its own findings.")
        if lines:
            output.say()
            output.say(host.host)
        for line in lines:
            output.say(line, indent=4)
    output.say()
    output.say(f"{counted(len(hosts), 'host')}: {output.counts(Counter(host.state for host in hosts))}.")
    if any(flag.kind != "unread" for host in hosts for flag in host.flags):
        output.say("Once a host's flags are explained, clear them with --accept HOST.")


def _row(host: HostView) -> tuple[str, ...]:
    found = "?" if host.findings is None else output.counts(dict(reversed(host.findings.items()))) or "-"
    flags = ", ".join(dict.fromkeys(flag.kind for flag in host.flags)) or "-"
    entries = f"{host.entries:,}"
    return host.host, host.state, output.moment(host.last_seen), entries, host.protection or "?", found, flags
