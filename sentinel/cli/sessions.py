import click

from sentinel.cli import output
from sentinel.cli.options import Target, json_option, on_store
from sentinel.model.text import byte_size
from sentinel.model.views import SessionView
from sentinel.service.requests import Sessions


@click.command()
@json_option
@on_store
def sessions(target: Target, as_json: bool) -> None:
    """List the sealed sessions, the least trustworthy first."""
    found = list(target.read(Sessions()))
    if as_json:
        output.print_json(found)
    elif found:
        output.table(("SESSION", "AGENT", "LAST ACTIVE", "FILE", "SIZE", "TRUST", "CALLS"), map(_row, found))
    else:
        output.say("No sessions.")


def _row(session: SessionView) -> tuple[str, ...]:
    file = (
        "gone" if not session.present else f"generation {session.generations}" if session.generations > 1 else "present"
    )
    return (
        *(session.id, session.agent, output.moment(session.last_active), file),
        *(byte_size(session.bytes), session.trust, output.counts(session.verdicts)),
    )
