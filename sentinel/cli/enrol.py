from pathlib import Path

import click

from sentinel.cli import output
from sentinel.cli.options import Target, on_store
from sentinel.cli.passphrase import asker, passphrase_option


@click.command()
@click.option("--reset", is_flag=True, help="Replace the enrolled key. This raises a warning.")
@passphrase_option
@on_store
def enrol(target: Target, reset: bool, passphrase_file: Path | None) -> None:
    """Enrol the operator key, which signs acknowledgements, approvals, holds and erasures."""
    from sentinel.api import actions

    output.say(f"Enrolled the operator key {actions.enrol(target.store, asker(passphrase_file), reset=reset).verifier}")
