from itertools import chain

import click

from sentinel.api.requests import Moments
from sentinel.cli import output
from sentinel.cli.filters import filtered, session_argument
from sentinel.cli.options import Target, json_option, on_store
from sentinel.cli.paging import paged
from sentinel.investigate.records import Happening, Moment
from sentinel.investigate.wording import state_of
from sentinel.model.findings import KINDS
from sentinel.model.selection import Selection
from sentinel.model.text import counted, short_id, shorten

_DEEPEST, _LONGEST = 8, 1000


@click.command()
@session_argument()
@click.option("--all", "everything", is_flag=True, help="Also list what an agent runs for ends of its own.")
@filtered(f"{', '.join(Happening)}, or a finding's kind.", (*Happening, *KINDS))
@json_option
@paged
@on_store
def timeline(target: Target, selection: Selection, everything: bool, as_json: bool) -> None:
    """List calls, processes, file changes, findings and gaps in one order."""
    found = target.read(Moments(selection=selection))
    if as_json:
        output.print_json(found)
        return
    hidden = 0

    def is_shown(moment: Moment) -> bool:
        nonlocal hidden
        hidden += moment.own and not everything
        return everything or not moment.own

    shown = filter(is_shown, found)
    if first := next(shown, None):
        output.table(("TIME", "SESSION", "KIND", "STATE", "WHAT"), map(_row, chain([first], shown)))
    elif not hidden:
        output.say("Nothing happened that matches that.")
    if hidden:
        output.say(
            f"Not listed: {counted(hidden, 'process')} of the agent's own, such as hooks. To see them, add: --all"
        )


def _row(moment: Moment) -> tuple[str, ...]:
    text, state = shorten(moment.text, _LONGEST), state_of(moment)
    if moment.kind is Happening.CALL:
        text = f"{shorten(moment.tool or '', 40)}: {text}"
    elif moment.kind is Happening.PROCESS:
        text = f"{'  ' * min(moment.depth or 0, _DEEPEST)}{moment.pid} {text}"
    elif moment.kind is Happening.FINDING:
        text = f"{moment.finding} {moment.finding_kind}: {text}"
    elif moment.pid:
        text = f"{moment.pid} {text}"
    return moment.time.replace("T", " "), short_id(moment.session or "-"), moment.kind, state, text
