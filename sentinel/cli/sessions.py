import click

from sentinel.api.requests import Sessions
from sentinel.cli import output
from sentinel.cli.filters import filtered
from sentinel.cli.options import Target, json_option, on_store
from sentinel.cli.paging import paged
from sentinel.model.findings import KINDS
from sentinel.model.selection import Selection
from sentinel.model.text import byte_size
from sentinel.model.views import SessionView


@click.command()
@filtered("Those with such a finding.", KINDS)
@json_option
@paged
@on_store
def sessions(target: Target, selection: Selection, as_json: bool) -> None:
    """List the sealed sessions, the least trustworthy first."""
    found = list(target.read(Sessions(selection=selection)))
    if as_json:
        output.print_json(found)
    elif found:
        output.table(("SESSION", "AGENT", "LAST ACTIVE", "FILE", "SIZE", "TRUST", "CALLS"), map(_row, found))
    else:
        output.say("No sessions." if selection == Selection() else "No sessions match that.")


def _row(session: SessionView) -> tuple[str, ...]:
    file = (
        "gone" if not session.present else f"generation {session.generations}" if session.generations > 1 else "present"
    )
    return (
        *(session.id, session.agent, output.moment(session.last_active), file),
        *(byte_size(session.bytes), session.trust, output.counts(session.verdicts)),
    )
