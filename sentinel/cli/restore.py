from pathlib import Path

import click

from sentinel.cli import output
from sentinel.cli.options import PATH, Target, json_option, on_store
from sentinel.cli.replicating import rebuild_options
from sentinel.model.text import byte_size, counted, text_of
from sentinel.report.restore import write
from sentinel.service.requests import Restore


@click.command()
@click.argument("session", required=False)
@click.option("--to", "folder", type=PATH, metavar="DIR", help="A new or empty folder.")
@json_option
@on_store
@rebuild_options
def restore(target: Target, session: str | None, folder: Path | None, as_json: bool) -> None:
    """Write out every generation of every file, byte for byte.

    With SESSION, only that session's files. The last generation gets the file's own name, and each earlier one that
    name with `.generation-N` added.
    """
    if folder is None:
        raise click.UsageError("Missing option '--to'.")
    done = write(target.read(Restore(session and text_of(session))), folder)
    if as_json:
        output.print_json([done])
    else:
        what = f"{counted(done.generations, 'generation')} of {counted(done.files, 'file')}"
        output.say(f"Restored {what} ({byte_size(done.bytes)}) to {folder}.")
