import os
from datetime import date
from pathlib import Path

import click

from sentinel.api.memory import submissions
from sentinel.api.requests import Vaults
from sentinel.cli import output
from sentinel.cli.options import PATH, Target, on_store
from sentinel.memory import starter
from sentinel.memory.records import Places, Watch
from sentinel.memory.review.vault import Vault
from sentinel.model.errors import SentinelError
from sentinel.model.text import text_of
from sentinel.system.accounts import as_user


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
@on_store
def init(target: Target, folder: Path) -> None:
    """Make a starter vault, guard it and watch it.

    Files that DIR has already are left as they are, so this can be repeated.
    """
    folder, settings, config = Path(os.path.realpath(folder)), target.settings(), target.place.config
    if os.path.lexists(folder) and not folder.is_dir():
        raise SentinelError(f"{folder} is not a folder.")
    if not (target.store.private or target.store.ledger.exists()):
        from sentinel.daemon.scan import scan_once

        output.say("There is no store yet to watch the vault, so a first scan makes one.")
        scan_once(target.options())
    places: Places = next(target.read(Vaults()))
    with as_user(places.owner):
        is_new = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
    # The watch comes first, since it refuses a folder that must not become a vault, such as the whole home.
    if reason := submissions.submit(target.store, target.settings, Watch(text_of(str(folder)))).reason:
        if is_new:
            folder.rmdir()
        raise SentinelError(reason)
    with as_user(places.owner):
        written = starter.write_files(folder, settings.memory, date.today())
        output.say(f"Wrote {', '.join(written)} in {folder}." if written else f"{folder} has all of a vault's files.")
        for done in starter.guard(folder, written, [f"--config={config.absolute()}"] if config else []):
            output.say(done)
    output.say("Sentinel watches the vault, and seals every version of its notes.")
    output.say(f"Approved entries are written to {Vault(settings, next(target.read(Vaults()))).folder}.")
