from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

import click

from sentinel.cli import output
from sentinel.cli.options import Target, json_option, on_store
from sentinel.model.calls import Verdict
from sentinel.model.text import short_id, shorten, text_of
from sentinel.model.views import CallView
from sentinel.service.requests import Calls


@click.command()
@click.argument("session", required=False)
@json_option
@on_store
def calls(target: Target, session: str | None, as_json: bool) -> None:
    """List each tool call with its verdict.

    SESSION is an id, or any beginning of one that no other shares.
    """
    found = target.read(Calls(session and text_of(session)))
    if as_json:
        output.print_json(found)
    elif first := next(found, None):
        tally: Counter[str] = Counter(dict.fromkeys(Verdict, 0))
        output.table(("TIME", "SESSION", "VERDICT", "TOOL", "COMMAND"), _rows(chain([first], found), tally))
        if tally.total():
            output.say(f"Shell calls: {output.verdicts(tally)}.")
    else:
        output.say("No calls.")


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
        if call.verdict in (Verdict.FABRICATED, Verdict.MISREPORTED) or doubt not in (None, last_doubt):
            yield "", "", "", "", f"^ {call.reason}"
        last_doubt = doubt or last_doubt
