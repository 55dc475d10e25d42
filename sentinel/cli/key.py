import click

from sentinel.api.requests import Identify
from sentinel.cli import output
from sentinel.cli.options import Target, json_option, on_store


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
