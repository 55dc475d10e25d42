import click

from sentinel.api.requests import Identify
from sentinel.cli import output
from sentinel.cli.options import Target, json_option, on_store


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
