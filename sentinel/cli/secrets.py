"""`secrets`."""

import click
from msgspec.structs import replace

from sentinel.api.requests import Secrets
from sentinel.cli import output
from sentinel.cli.columns import Whole
from sentinel.cli.filters import filtered, session_argument
from sentinel.cli.options import Target, json_option, on_store
from sentinel.cli.paging import paged
from sentinel.cli.redacting import without_secrets
from sentinel.model.text import counted
from sentinel.model.views import SecretView, Selection

_HEADINGS = ("ID", "KIND", "SECRET", "MODEL", "FIRST SEEN", "LAST SEEN", "SESSIONS")


@click.command()
@session_argument()
@filtered("", (), without=("kind", "severity", "verdict"))
@json_option
@paged
@on_store
def secrets(target: Target, selection: Selection, as_json: bool) -> None:
    """List the credentials that the store holds, masked.

    It reads the whole store, so it takes a while on a large store.
    """
    found: list[SecretView] = list(target.read(Secrets(selection=selection)))
    if as_json:
        paths = without_secrets([each.paths for each in found], None)
        output.print_json(replace(each, paths=own) for each, own in zip(found, paths, strict=True))
    elif not found:
        output.say("No credential was found. They are known by their shape, name or place, so some may be missed.")
    else:
        output.table(_HEADINGS, map(_row, found), optional=["FIRST SEEN"])
        shown = sum(each.shown_to_model for each in found)
        advice = f" A model saw {shown:,}." if shown else ""
        output.say(f"{counted(len(found), 'credential')}.{advice} Erasing one does not revoke it.")
        output.say(
            f"To erase one from the store: sentinel erase --secret-id {found[0].id if len(found) == 1 else 'ID'}"
        )


def _row(secret: SecretView) -> tuple[str, ...]:
    more = f" +{len(secret.sessions) - 1:,}" if secret.sessions[1:] else ""
    session = output.session(secret.sessions[0] if secret.sessions else None)
    return (
        Whole(secret.id),
        secret.kind,
        Whole(secret.masked),
        "saw" if secret.shown_to_model else "no",
        output.moment(secret.first),
        output.moment(secret.last),
        Whole(session + more, session.brief + more),
    )
