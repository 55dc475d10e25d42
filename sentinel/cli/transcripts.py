"""`show` and `diff`: transcript text beside a margin that says what became of it.

The text is always indented, so it cannot pass for a line of Sentinel's own.
"""

import textwrap
from collections import Counter
from collections.abc import Iterable
from itertools import zip_longest

import click

from sentinel.api.requests import Diff, Findings, Sessions, Show
from sentinel.cli import output
from sentinel.cli.bundles import or_bundle
from sentinel.cli.filters import filtered, session_argument
from sentinel.cli.options import Target, json_option, on_store
from sentinel.cli.paging import paged
from sentinel.investigate.records import Compared, FieldChange, RecordChange, Turn
from sentinel.investigate.wording import fate_in_words
from sentinel.model.calls import ACCUSED, Cause, Fate, Says
from sentinel.model.text import counted, printable, printable_lines, shorten
from sentinel.model.views import Selection, SessionView

_WHOLESALE = (Fate.REMOVED, Fate.RESTORED)
_LONGEST_LINE = 400
_MARKS: dict[Fate | None, tuple[str, str | None]] = {
    None: (" ", None),
    **dict.fromkeys((Fate.REMOVED, Fate.ALTERED), ("-", "red")),
    **dict.fromkeys((Fate.INSERTED, Fate.REPLACEMENT), ("+", "yellow")),
    Fate.MOVED: (">", "yellow"),
    Fate.RESTORED: ("=", "green"),
    Fate.UNSEALED: ("?", "cyan"),
    **dict.fromkeys((Fate.CONTRADICTED, Fate.UNRECORDED), ("!", "red")),
}
_SPEAKERS = {Says.PROMPT: "user", Says.REPLY: "agent"}
_LINES = {Says.PROMPT: 60, Says.REPLY: 60, Says.CALL: 20, Says.RESULT: 8}
_AGAINST = {
    "disk": "against the file on disk",
    "nothing": "which is not on disk",
    "store": "against its last sealed state",
    "witness": "against what the agent's process reported",
}
_CHANGE_LINES, _CONTEXT = 4, 40


class _Margin:
    def __init__(self) -> None:
        self._fate: Fate | None = None
        self._cause: Cause | None = None

    def changes(self, fate: Fate | None, cause: Cause | None) -> bool:
        return (fate, cause) != (self._fate, self._cause)

    def enter(self, fate: Fate | None, cause: Cause | None) -> None:
        """Starts a run of records with the same fate, under a line that names the fate and its cause."""
        if not self.changes(fate, cause):
            return
        told = self._cause if self._fate is Fate.ALTERED else None
        self._fate, self._cause = fate, cause
        if fate:
            words = fate_in_words(fate, None if fate is Fate.REPLACEMENT and cause == told else cause)
            for line in _wrapped(printable(words), 2):
                self.line(output.styled(line, _MARKS[fate][1], bold=True))

    def line(self, text: str, indent: int = 0) -> None:
        mark, colour = _MARKS[self._fate]
        print(f"{output.styled(mark, colour, bold=True)} {' ' * indent}{text}".rstrip())

    def text(self, text: str, indent: int, most: int | None, *, dim: bool = False) -> None:
        lines = text.strip("\n").split("\n") if text.strip() else []
        for line in lines[:most]:
            shown = printable_lines((shorten(line, _LONGEST_LINE) if most else line).removesuffix("\r")).expandtabs(4)
            for piece in _wrapped(shown, indent + 2):
                self.line(output.styled(piece, dim=dim), indent)
        if most and len(lines) > most:
            self.line(output.styled(f"… {counted(len(lines) - most, 'more line')} (--full)", dim=True), indent - 2)


def _wrapped(text: str, indent: int) -> list[str]:
    room = max(output.width() - indent, 20)
    if not output.width() or len(text) <= room:
        return [text]
    if len(text) > 20 * _LONGEST_LINE:  # textwrap takes quadratic time over one long word
        return [text[start : start + room] for start in range(0, len(text), room)]
    return textwrap.wrap(text, room, break_on_hyphens=False) or [""]


@click.command()
@session_argument(required=True)
@click.option("--full", is_flag=True, help="Cut no text, and also list the bookkeeping records.")
@filtered(f"{', '.join(Says)}.", Says, without=("agent", "project", "session", "severity"))
@json_option
@paged
@on_store
@or_bundle
def show(target: Target, selection: Selection, full: bool, as_json: bool) -> None:
    """Read a session as a conversation, from the sealed record.

    Each call has its verdict. Records that were removed, altered or inserted are marked where they stood. A
    misreported call has beside it what the agent's process reported.

    SESSION may be a bundle's file, with one of its sessions after it.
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
    if not _print_turns(
        target.read(Show(selection=selection, everything=full)), full or Says.RECORD in selection.kinds
    ):
        output.say(
            "Nothing in the session matches that."
            if selection != whole
            else "Sentinel holds no conversation of this session."
        )


def _print_turns(turns: Iterable[Turn], full: bool) -> bool:
    margin, path, day, unsaid = _Margin(), None, None, 0
    for turn in turns:
        mute = turn.kind is Says.RECORD and not full and turn.fate in _WHOLESALE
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
        if turn.gap:
            margin.line(output.styled(f"~ {turn.gap}", "yellow"))
        _print_turn(margin, turn, full)
    if unsaid:
        margin.line(output.styled(f"and {counted(unsaid, 'record')} of bookkeeping", dim=True), 10)
    margin.enter(None, None)
    return path is not None


def _print_turn(margin: _Margin, turn: Turn, full: bool) -> None:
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
    most = None if full else _LINES.get(turn.kind, 2)
    if turn.witness is None:
        margin.text(turn.text, 12, most, dim=quiet)
        return
    # Both versions are shown from a little before the first line that differs.
    both = {"The transcript has": turn.text.split("\n"), "The agent's process reported": turn.witness.split("\n")}
    first = next((n for n, (one, other) in enumerate(zip_longest(*both.values())) if one != other), 0)
    skipped = 0 if most is None or first < most else first - 2
    for heading, lines in both.items():
        margin.line(output.styled(f"{heading}{f', from line {skipped + 1:,}' if skipped else ''}:", "red"), 10)
        margin.text("\n".join(lines[skipped:]), 12, most)


@click.command()
@session_argument(required=True)
@click.option("--full", is_flag=True, help="Print each record whole, as it was written.")
@filtered(f"{', '.join(Fate)}.", Fate, without=("agent", "project", "session", "severity", "verdict"))
@json_option
@paged
@on_store
@or_bundle
def diff(target: Target, selection: Selection, full: bool, as_json: bool) -> None:
    """List the records that a session's files have lost or gained.

    It compares all that was ever sealed with the files on disk now, and with the agent's reports.

    SESSION may be a bundle's file, with one of its sessions after it.
    """
    rows = target.read(Diff(selection=selection))
    if as_json:
        output.print_json(row for row in rows if isinstance(row, RecordChange))
    else:
        _print_changes(rows, full)


def _print_changes(rows: Iterable[Compared | RecordChange], full: bool) -> None:
    margin, tally, remarks = _Margin(), Counter[str](), Counter[str]()
    heading: Compared | None = None
    files, compared = 0, False
    for row in rows:
        if isinstance(row, Compared):
            heading, files = row, files + 1
            remarks.update([row.remark] if row.remark else [])
            continue
        if heading:
            margin.enter(None, None)
            if tally:
                print()
            print(f"{output.styled(printable(heading.path), bold=True)}, {_AGAINST[heading.against]}")
            heading = None
        if row.fate is Fate.REPLACEMENT and compared and not full:
            continue  # its fields were shown with the record that it replaced
        margin.enter(row.fate, row.cause)
        tally[row.fate] += 0 if row.fate is Fate.REPLACEMENT else 1
        _print_record(margin, row, full)
        compared = bool(row.fields)
    if tally:
        print()
    found = f"Records: {output.counts(tally)}." if tally else "No record was lost, altered or inserted."
    output.say(found if files else "Sentinel holds no file of this session.")
    for remark, count in remarks.items():
        output.say(f"{counted(count, 'file')} could not be compared with the disk: {remark}.")


def _print_record(margin: _Margin, row: RecordChange, full: bool) -> None:
    when = f"  {output.moment(row.time)}" if row.time else ""
    line = f"line {row.line:,}  " if row.line else ""
    margin.line(f"{line}{output.styled(shorten(printable(row.label), 60), bold=True)}{when}", 2)
    if full and row.fate is not Fate.CONTRADICTED:
        margin.text(row.record, 6, None)
    elif row.fields:
        for field in row.fields:
            _print_field(margin, field, ("witness", "transcript") if row.fate is Fate.CONTRADICTED else ("was", "now"))
    else:
        margin.text(row.text, 6, _CHANGE_LINES)


def _print_field(margin: _Margin, change: FieldChange, words: tuple[str, str]) -> None:
    """Prints both values of a field, starting a little before their first difference."""
    before, after = change.before or "", change.after or ""
    shared = next((n for n, (old, new) in enumerate(zip(before, after, strict=False)) if old != new), None)
    start = max((min(len(before), len(after)) if shared is None else shared) - _CONTEXT, 0)
    margin.line(shorten(printable(change.field), 100), 4)
    for word, text in zip(words, (change.before, change.after), strict=True):
        shown = "(absent)" if text is None else ("…" if start else "") + shorten(text[start:], 300)
        margin.text(f"{word}: {printable(shown)}", 6, 1)
