"""`sessions`, `calls` and `timeline`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

import click
from msgspec.structs import replace

from sentinel.api.requests import Calls, Sessions, TimelineRows
from sentinel.cli import output
from sentinel.cli.bundles import or_bundle
from sentinel.cli.columns import Location, Whole
from sentinel.cli.filters import filtered, session_argument
from sentinel.cli.options import Target, json_option, on_store
from sentinel.cli.paging import paged
from sentinel.cli.redacting import redact_option, without_secrets
from sentinel.investigate.records import Happening, Moment
from sentinel.investigate.wording import state_of
from sentinel.model.calls import ACCUSED, Verdict
from sentinel.model.findings import KINDS
from sentinel.model.text import byte_size, counted, shorten
from sentinel.model.views import CallView, Selection, SessionView

_SESSION_HEADINGS = "SESSION,AGENT,LAST ACTIVE,PROJECT,FILE,SIZE,CALLS,TRUST,INCIDENTS,TITLE".split(",")
_DEEPEST, _LONGEST = 8, 1000


@click.command()
@filtered("Those with such a finding.", KINDS)
@redact_option
@json_option
@paged
@on_store
def sessions(target: Target, selection: Selection, redact: bool | None, as_json: bool) -> None:
    """List the sealed sessions, the least trustworthy first."""
    found: list[SessionView] = list(target.read(Sessions(selection=selection)))
    titles = without_secrets([each.title for each in found], redact)
    found = [replace(each, title=title) for each, title in zip(found, titles, strict=True)]
    if as_json:
        output.print_json(found)
    elif found:
        optional = ["SIZE", "CALLS", "FILE", "AGENT"]
        output.table(_SESSION_HEADINGS, map(_session_row, found), paths=["PROJECT"], optional=optional)
    else:
        output.say("No sessions." if selection == Selection() else "No sessions match that.")


def _session_row(session: SessionView) -> tuple[str, ...]:
    file = (
        "gone" if not session.present else f"generation {session.generations}" if session.generations > 1 else "present"
    )
    incidents = ",".join(map(str, session.incidents[:2])) + (",…" if session.incidents[2:] else "")
    return (
        output.session(session.id),
        session.agent,
        output.moment(session.last_active),
        (session.project or "-").rstrip("/").rpartition("/")[2] or "/",
        file,
        byte_size(session.bytes),
        output.counts(session.verdicts),
        Whole(session.trust),
        Whole(incidents or "-"),
        session.title or "",
    )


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
        headings = ("TIME", "SESSION", "VERDICT", "TOOL", "COMMAND OR TARGET")
        output.table(
            headings, _call_rows(chain([first], found), tally), optional=["SESSION"] if selection.sessions else []
        )
        if tally.total():
            output.say(f"Shell calls: {output.verdicts(tally)}.")
    else:
        output.say("No calls." if selection == Selection(sessions=selection.sessions) else "No calls match that.")


def _call_rows(found: Iterable[CallView], tally: Counter[str]) -> Iterator[tuple[str, ...]]:
    """Yields the rows. An accused call is followed by its reason, and so is an unverifiable one with a new reason."""
    last_doubt = None
    for call in found:
        if call.command is not None:
            tally[call.verdict] += 1
        yield (
            output.moment(call.time),
            output.session(call.session),
            call.verdict,
            shorten(call.tool, 24),
            call.command or Location(call.target or ""),
        )
        doubt = call.reason if call.verdict is Verdict.UNVERIFIABLE and call.command is not None else None
        if call.verdict in ACCUSED or doubt not in (None, last_doubt):
            yield (f"^ {call.reason}",)
        last_doubt = doubt or last_doubt


@click.command()
@session_argument()
@click.option("--processes", is_flag=True, help="Also list the processes beneath each call.")
@click.option("--all", "everything", is_flag=True, help="Also list all processes, even the agent's own, such as hooks.")
@filtered(f"{', '.join(Happening)}, or a finding's kind.", (*Happening, *KINDS))
@json_option
@paged
@on_store
@or_bundle
def timeline(target: Target, selection: Selection, processes: bool, everything: bool, as_json: bool) -> None:
    """List calls, processes, file changes, findings and gaps in one order.

    SESSION may be a bundle's file, with one of its sessions after it.
    """
    found = target.read(TimelineRows(selection=selection))
    if as_json:
        output.print_json(found)
        return
    hidden = folded = 0
    unfolded = processes or everything or Happening.PROCESS in selection.kinds

    def is_shown(moment: Moment) -> bool:
        nonlocal hidden, folded
        if moment.kind is Happening.PROCESS and moment.call and not moment.own and not unfolded:
            folded += 1
            return False
        if moment.own and not everything:
            hidden += 1
            return False
        return True

    shown = filter(is_shown, found)
    if first := next(shown, None):
        rows = map(_moment_row, chain([first], shown))
        output.table(
            ("TIME", "SESSION", "KIND", "STATE", "WHAT"), rows, optional=["SESSION"] if selection.sessions else []
        )
    elif not hidden and not folded:
        output.say("Nothing happened that matches that.")
    if folded:
        output.say(f"Not listed: {counted(folded, 'process')} beneath the calls. To see them, add: --processes")
    if hidden:
        output.say(
            f"Not listed: {counted(hidden, 'process')} of the agent's own, such as hooks. To see them, add: --all"
        )


def _moment_row(moment: Moment) -> tuple[str, ...]:
    text, state = shorten(moment.text, _LONGEST), state_of(moment)
    if moment.kind is Happening.CALL:
        text = f"{shorten(moment.tool or '', 40)}: {text}"
    elif moment.kind is Happening.PROCESS:
        text = f"{'  ' * min(moment.depth or 0, _DEEPEST)}{moment.pid} {text}"
    elif moment.kind is Happening.FINDING:
        text = f"{moment.finding} {moment.finding_kind}: {text}"
    elif moment.pid:
        text = f"{moment.pid} {text}"
    return output.moment(moment.time, exact=True), output.session(moment.session), moment.kind, state, text
