import click

from sentinel.cli import output
from sentinel.cli.options import Target, json_option, on_store
from sentinel.service.requests import Findings


@click.command()
@click.option("--all", "everything", is_flag=True, help="Also list `info` and acknowledged findings.")
@json_option
@on_store
def findings(target: Target, everything: bool, as_json: bool) -> None:
    """List the open warnings and critical findings."""
    found = list(target.read(Findings(everything)))
    if as_json:
        output.print_json(found)
        return
    for finding in found:
        output.print_finding(finding)
    if not found:
        output.say("No findings." if everything else "No open findings.")
