"""`key`, `checkpoint` and `enrol`."""

from pathlib import Path

import click

from sentinel.api.requests import Identify
from sentinel.cli import output
from sentinel.cli.options import Target, json_option, on_store
from sentinel.cli.passphrase import asker, passphrase_option


@click.command()
@json_option
@on_store
def key(target: Target, as_json: bool) -> None:
    """Print the store's public key, to keep elsewhere."""
    text = next(target.read(Identify())).key
    if as_json:
        output.print_json([{"key": text}])
    else:
        click.echo(text.encode())


@click.command()
@json_option
@on_store
def checkpoint(target: Target, as_json: bool) -> None:
    """Print the latest signed checkpoint, to keep elsewhere."""
    text = next(target.read(Identify())).checkpoint
    if as_json:
        output.print_json([{"checkpoint": text}])
    else:
        click.echo(text.encode(), nl=False)  # as bytes: the signature covers them, whatever the locale


@click.command()
@click.option("--reset", is_flag=True, help="Replace the enrolled key. This raises a warning.")
@passphrase_option
@on_store
def enrol(target: Target, reset: bool, passphrase_file: Path | None) -> None:
    """Enrol the operator key, which signs acknowledgements, approvals, holds and erasures."""
    from sentinel.api import actions

    output.say(f"Enrolled the operator key {actions.enrol(target.store, asker(passphrase_file), reset=reset).verifier}")
