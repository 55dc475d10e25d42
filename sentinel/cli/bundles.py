"""Lets a command that reads a store read a bundle in its place."""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from sentinel.api.requests import Sessions
from sentinel.cli import output
from sentinel.cli.main import EXIT
from sentinel.cli.options import Command, Place, Target, read_checkpoint
from sentinel.model.errors import SentinelError, Tampered
from sentinel.model.text import path_of, text_of
from sentinel.model.views import Selection

key_option = click.option("--key", metavar="VKEY", help="With BUNDLE: the key that it must be signed with.")


@contextmanager
def reading(
    path: Path, key: str | None, say: Callable[[str], None], checkpoint: Path | None = None
) -> Iterator[Target]:
    """Verifies and opens a bundle, and says which key signed it. A tampered bundle ends the command with status 2."""
    from sentinel.api.bundle_store import opened  # brings in the parsers

    note = read_checkpoint(checkpoint)
    with ExitStack() as cleanup:
        try:
            store, found = cleanup.enter_context(opened(path, key, note))
        except Tampered as error:
            output.note(f"sentinel: TAMPERED. {error} Nothing of the bundle is shown.")
            raise click.exceptions.Exit(EXIT["critical"]) from None
        whose = "the key that you gave" if found.key_checked else "its own key"
        target = Target(Place(store.path, None, None, None), store, None, found)
        say(" ".join([f"The bundle is intact, against {whose}: {found.key}", *found.warnings]))
        yield target


def or_bundle(command: Command) -> Command:
    """Lets SESSION be a bundle, with a second argument for one of its sessions. Put it below `on_store`."""
    verifies_store = "checkpoint" in command.__annotations__

    @click.argument("within", metavar="", required=False)
    @functools.wraps(command)
    def on_either(target: Target, selection: Selection, within: str | None, **others: Any) -> int | None:
        key = others["key"] if verifies_store else others.pop("key")
        if not (selection.sessions and _is_bundle(target, selection.sessions[0])):
            if within is not None or (key and not verifies_store):
                raise click.UsageError("A second argument, or --key, goes with a BUNDLE.")
            return command(target, selection=selection, **others)
        with reading(Path(path_of(selection.sessions[0])), key, output.note, others.get("checkpoint")) as bundle:
            sessions = (*selection.sessions[1:], *([text_of(within)] if within else []))
            sessions = sessions or tuple(dict.fromkeys(each.id for each in bundle.read(Sessions())))
            return command(bundle, selection=replace(selection, sessions=sessions), **others)

    return on_either if verifies_store else key_option(on_either)


def _is_bundle(target: Target, name: str) -> bool:
    """Whether `name` means a bundle. A session wins over a file of its name, which an agent could have made."""
    if "/" not in name and not name.lower().endswith(".zip") and not os.path.isfile(path_of(name)):
        return False
    with suppress(SentinelError):  # no session has that name, or there is no store
        list(target.read(Sessions(selection=Selection(sessions=(name,)))))
        return False
    return True
