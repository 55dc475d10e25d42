"""`config`."""

import os

import click
from msgspec.structs import replace

from sentinel.cli import output
from sentinel.cli.options import Target, json_option, on_store
from sentinel.cli.redacting import redact_option, without_secrets
from sentinel.config import Settings, printing
from sentinel.model.errors import SentinelError
from sentinel.model.text import printable_lines

_HEAD = "## Sentinel's settings. A line that begins with one # shows a default.\n\n"


@click.command()
@click.option("--write", is_flag=True, help="Create the settings file, with every setting as a comment.")
@redact_option
@json_option
@on_store
def config(target: Target, write: bool, redact: bool | None, as_json: bool) -> None:
    """Print the settings in force, as a commented file."""
    path = target.settings_file
    if write:
        if os.path.lexists(path):
            raise SentinelError(f"{path} exists, and is left as it is. To see it with comments, run: sentinel config")
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(_HEAD + printing.as_toml(Settings()))
        output.note(f"Wrote {path}. After you change it, run: sentinel install")
        return
    if target.store.private and not target.place.config:
        raise SentinelError(f"The isolated service's settings, {path}, are closed to you. Run this with sudo.")
    settings = target.settings()
    if redact is not False and settings != Settings():
        settings = printing.without_addresses(settings)
        settings = replace(settings, replica=without_secrets(settings.replica, redact))
    if as_json:
        output.print_json([settings])
    else:
        print(printable_lines(_HEAD + printing.as_toml(settings)), end="")
    output.note(f"From {path}." if path.exists() else f"There is no {path}. To create it, add: --write")
