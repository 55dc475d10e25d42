from collections.abc import Iterable

import click

from sentinel.api.requests import Findings, Sessions, Show
from sentinel.cli import output, transcript_text
from sentinel.cli.filters import filtered, session_argument
from sentinel.cli.options import Target, json_option, on_store
from sentinel.cli.paging import paged
from sentinel.investigate.records import Turn
from sentinel.model.calls import ACCUSED
from sentinel.model.investigation import Says
from sentinel.model.selection import Selection
from sentinel.model.text import counted, printable, shorten
from sentinel.model.views import SessionView

_SPEAKERS = {Says.PROMPT: "user", Says.REPLY: "agent"}
_LINES = {Says.PROMPT: 60, Says.REPLY: 60, Says.CALL: 20, Says.RESULT: 8}


@click.command()
@session_argument(required=True)
@click.option("--full", is_flag=True, help="Cut no text, and list the records that say nothing too.")
@filtered(f"{', '.join(Says)}.", Says, without=("agent", "project", "session", "severity"))
@json_option
@paged
@on_store
def show(target: Target, selection: Selection, full: bool, as_json: bool) -> None:
    """Read a session as a conversation, from the sealed record.

    Each call has its verdict. Records that were removed, altered or inserted are marked where they stood.
    """
    if as_json:
        output.print_json(target.read(Show(selection=selection, everything=full)))
        return
    whole = Selection(sessions=selection.sessions)
    sessions: list[SessionView] = list(target.read(Sessions(selection=whole)))
    for session in sessions:
        where = f" in {session.project}" if session.project else ""
        output.say(f"Session {session.id}: {session.agent}{where}, {session.trust}.")
    for finding in target.read(Findings(selection=whole)):
        output.print_finding(finding, records=False)
    if not _print(target.read(Show(selection=selection, everything=full)), full or Says.RECORD in selection.kinds):
        output.say("Nothing of it matches that." if selection != whole else "Sentinel holds no conversation of it.")


def _print(turns: Iterable[Turn], full: bool) -> bool:
    margin, path, day, unsaid = transcript_text.Margin(), None, None, 0
    for turn in turns:
        mute = turn.kind is Says.RECORD and not full and turn.fate in transcript_text.WHOLESALE
        if unsaid and (turn.path != path or margin.changes(turn.fate, turn.cause)):
            margin.line(output.styled(f"and {counted(unsaid, 'record')} of bookkeeping", dim=True), 10)
            unsaid = 0
        if turn.path != path:
            margin.enter(None, None)
            print(f"\n{output.styled(printable(path := turn.path), bold=True)}")
        margin.enter(turn.fate, turn.cause)
        if mute:
            unsaid += 1
            continue
        if turn.time and turn.time[:10] != day:
            margin.line(output.styled(f"{(day := turn.time[:10])}, times in UTC", dim=True))
        _turn(margin, turn, full)
    if unsaid:
        margin.line(output.styled(f"and {counted(unsaid, 'record')} of bookkeeping", dim=True), 10)
    margin.enter(None, None)
    return path is not None


def _turn(margin: transcript_text.Margin, turn: Turn, full: bool) -> None:
    quiet = turn.kind not in _LINES
    name = shorten(printable(turn.tool), 40) if turn.tool else _SPEAKERS.get(turn.kind, str(turn.kind))
    head = output.styled(turn.time[11:19] if turn.time else " " * 8, dim=True) + "  "
    head += output.styled(name, "cyan" if turn.kind is Says.PROMPT else None, bold=not quiet, dim=quiet)
    if turn.verdict:
        head += f"  [{output.coloured(turn.verdict)}]"
    if turn.call and turn.kind is Says.CALL:
        head += "  " + output.styled(shorten(printable(turn.call), 60), dim=True)
    margin.line(head)
    if turn.verdict in ACCUSED:
        margin.line(output.styled(f"^ {printable(turn.reason or '')}", "red"), 10)
    margin.text(turn.text, 12, None if full else _LINES.get(turn.kind, 2), dim=quiet)
