import click

from sentinel.cli import output
from sentinel.cli.main import FAILED
from sentinel.cli.options import Target, json_option, on_store


@click.command()
@json_option
@on_store
def drill(target: Target, as_json: bool) -> int:
    """Stage harmless tamperings, and show which the running daemon catches.

    Exits 3 if it missed one that it should have caught.
    """
    from sentinel.api import client
    from sentinel.api.drill import Patience, stage

    missed = False
    for outcome in stage(target.read, Patience(lambda: client.probe(target.store), output.note)):
        missed = missed or outcome.result == "missed"
        if as_json:
            output.print_json([outcome])
        elif outcome.result == "caught":
            output.say(f"caught in {outcome.seconds:.1f} s (finding {outcome.finding})", lead=outcome.stage, indent=13)
        else:
            verb = "MISSED" if outcome.result == "missed" else "cannot be caught"
            output.say(f"{verb}: {outcome.reason}", lead=outcome.stage, indent=13)
    if not as_json:
        output.say("The drill's findings are filed as `info`, and its alerts say that they are a drill.")
    return FAILED if missed else 0
