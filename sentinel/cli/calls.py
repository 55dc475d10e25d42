from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

import click

from sentinel.api.requests import Calls
from sentinel.cli import output
from sentinel.cli.filters import filtered, session_argument
from sentinel.cli.options import Target, json_option, on_store
from sentinel.cli.paging import paged
from sentinel.model.calls import ACCUSED, Verdict
from sentinel.model.findings import KINDS
from sentinel.model.selection import Selection
from sentinel.model.text import short_id, shorten
from sentinel.model.views import CallView


@click.command()
@session_argument()
@filtered("A tool's name, shell, or the kind of a finding that names the call.", ("shell", *KINDS))
@json_option
@paged
@on_store
def calls(target: Target, selection: Selection, as_json: bool) -> None:
    """List each tool call with its verdict.

    SESSION is an id, any beginning of one that no other shares, or `last`.
    """
    found = target.read(Calls(selection=selection))
    if as_json:
        output.print_json(found)
    elif first := next(found, None):
        tally: Counter[str] = Counter(dict.fromkeys(Verdict, 0))
        output.table(("TIME", "SESSION", "VERDICT", "TOOL", "COMMAND"), _rows(chain([first], found), tally))
        if tally.total():
            output.say(f"Shell calls: {output.verdicts(tally)}.")
    else:
        output.say("No calls." if selection == Selection(sessions=selection.sessions) else "No calls match that.")


def _rows(found: Iterable[CallView], tally: Counter[str]) -> Iterator[tuple[str, ...]]:
    """A reason is shown for every accusation, and for a doubt when it differs from the one before."""
    last_doubt = None
    for call in found:
        tally[call.verdict] += call.command is not None
        yield (
            output.moment(call.time),
            short_id(call.session or "-"),
            call.verdict,
            shorten(call.tool, 24),
            call.command or "",
        )
        doubt = call.reason if call.verdict is Verdict.UNVERIFIABLE and call.command is not None else None
        if call.verdict in ACCUSED or doubt not in (None, last_doubt):
            yield "", "", "", "", f"^ {call.reason}"
        last_doubt = doubt or last_doubt
