from pathlib import Path

import click

from sentinel.cli.memory._items import decide
from sentinel.cli.options import Target, json_option, on_store
from sentinel.cli.passphrase import passphrase_option


@click.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option("--why", default="", metavar="TEXT", help="The reason. It is sealed with the decision.")
@passphrase_option
@json_option
@on_store
def reject(target: Target, ids: tuple[str, ...], why: str, passphrase_file: Path | None, as_json: bool) -> None:
    """Turn an entry down, withdraw an approved one, or revert an agent's change."""
    decide(target, ids, False, why, passphrase_file, as_json)
