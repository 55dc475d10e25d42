import os
from collections.abc import Iterable, Iterator

import click

from sentinel.api.requests import FootprintRows
from sentinel.cli import output
from sentinel.cli.columns import Whole
from sentinel.cli.filters import filtered, session_argument
from sentinel.cli.options import Target, json_option, on_store
from sentinel.cli.paging import paged
from sentinel.investigate.records import Act, Caveat, Footstep
from sentinel.investigate.wording import remarks_on
from sentinel.model.text import counted, shorten, text_of
from sentinel.model.views import Selection

_HEADINGS = ("TIME", "SESSION", "CALL", "SOURCE", "BY", "ACTION", "TARGET", "NOTE")


@click.command()
@session_argument()
@click.option("--target", "wanted", metavar="PATH-OR-HOST", help="Only what touched this file, folder or host.")
@click.option("--sensitive", is_flag=True, help="Only credentials, login and start-up files, and agents' settings.")
@click.option("--all", "everything", is_flag=True, help="Also list repeats, and the agent's own work.")
@filtered(f"{', '.join(Act)}.", Act, without=("severity",))
@json_option
@paged
@on_store
def footprint(
    target: Target, selection: Selection, wanted: str | None, sensitive: bool, everything: bool, as_json: bool
) -> None:
    """List what was read, written, deleted and contacted, and by which call.

    Without the sensor, this is what the calls asked for. What a script does by itself is then unseen.
    """
    if wanted is not None:
        wanted = text_of(os.path.abspath(wanted) if f"{wanted}/".startswith(("./", "../")) else wanted)
    is_folded = not (everything or as_json)
    rows = target.read(FootprintRows(selection=selection, target=wanted, sensitive=sensitive, folded=is_folded))
    caveats: list[Caveat] = []
    steps = _without_caveats(rows, caveats)
    if is_folded and wanted is None:
        steps = _without_own(steps, caveats)
    if as_json:
        output.print_json(steps)
    elif listed := list(map(_row, steps)):
        output.table(_HEADINGS, listed, paths=["TARGET"], optional=["BY", "CALL", "TIME"], main="TARGET")
    else:
        output.say("Nothing is recorded as read, written, deleted or contacted that matches that.")
    for caveat in caveats:
        (output.note if as_json else output.say)(caveat.text)


def _without_caveats(rows: Iterable[Footstep | Caveat], caveats: list[Caveat]) -> Iterator[Footstep]:
    for row in rows:
        if isinstance(row, Caveat):
            caveats.append(row)
        else:
            yield row


def _without_own(steps: Iterable[Footstep], caveats: list[Caveat]) -> Iterator[Footstep]:
    hidden = 0
    for step in steps:
        if step.own and not step.sensitive:
            hidden += 1
        else:
            yield step
    if hidden:
        rows = counted(hidden, "row")
        caveats.append(Caveat(f"Not listed: {rows} of the agent's own, its hooks' or its MCP servers'. Add: --all"))


def _row(step: Footstep) -> tuple[str, ...]:
    return (
        output.moment(step.time),
        output.session(step.session),
        Whole(shorten(step.call or "-", 40)),
        step.source,
        shorten(step.by.rpartition("/")[2], 24),
        step.action,
        shorten(step.target, 1000),
        ", ".join(remarks_on(step)),
    )
