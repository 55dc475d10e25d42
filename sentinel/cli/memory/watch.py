import os
from pathlib import Path

import click

from sentinel.api import client
from sentinel.api.requests import Vaults
from sentinel.cli import output
from sentinel.cli.options import PATH, Target, json_option, on_store
from sentinel.cli.passphrase import asker, passphrase_option
from sentinel.memory.records import Places, VaultView, Watch
from sentinel.model.errors import SentinelError
from sentinel.model.memory import Unwatch
from sentinel.model.text import counted, text_of


@click.command()
@click.argument("folder", metavar="[DIR]", type=PATH, required=False)
@click.option("--remove", is_flag=True, help="Stop watching DIR. This is an operator action. What is sealed stays.")
@passphrase_option
@json_option
@on_store
def watch(target: Target, folder: Path | None, remove: bool, passphrase_file: Path | None, as_json: bool) -> None:
    """Seal every version of a vault's notes, and check it daily. With no DIR, list the watched vaults."""
    from sentinel.api import actions
    from sentinel.api.memory import submissions

    if remove and not folder:
        raise click.UsageError("Name the vault to remove.")
    places: Places = next(target.read(Vaults()))
    path, said = text_of(os.path.realpath(folder or "/")), None
    if folder and remove:
        vault = next((each.path for each in places.vaults if os.path.join(places.home, each.path) == path), None)
        if vault is None:
            raise SentinelError(f"{path} is not watched. See: sentinel memory watch")
        actions.act(target.store, actions.unlock(target.store, asker(passphrase_file)), Unwatch(vault, actions.who()))
        said = f"{path} is no longer watched."
        if any(each.path == vault for each in next(target.read(Vaults())).vaults):
            raise SentinelError(f"{path} stays watched for as long as the setting `review.vault` names it.")
    elif folder:
        if reason := submissions.submit(target.store, target.settings, Watch(path)).reason:
            raise SentinelError(reason)
        said = f"Watching {path}." + " The next scan or run seals it." * (client.probe(target.store) is None)
    if as_json:
        output.print_json(next(target.read(Vaults())).vaults)
    elif said or not places.vaults:
        output.say(said or "No vault is watched. Add one with: sentinel memory watch DIR")
    else:
        output.table(("VAULT", "CHECKED", "RESULT"), map(_row, places.vaults))


def _row(vault: VaultView) -> tuple[str, ...]:
    result = f"{vault.score}/100, {counted(vault.problems, 'problem')}, {vault.new_problems:,} new"
    return vault.path, output.moment(vault.checked), vault.failure or (result if vault.checked else "not checked yet")
