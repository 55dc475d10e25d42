from collections import Counter
from collections.abc import Iterable

import click

from sentinel.api.requests import Diff
from sentinel.cli import output, transcript_text
from sentinel.cli.filters import filtered, session_argument
from sentinel.cli.options import Target, json_option, on_store
from sentinel.cli.paging import paged
from sentinel.investigate.records import Compared, FieldChange, RecordChange
from sentinel.model.investigation import Fate
from sentinel.model.selection import Selection
from sentinel.model.text import counted, printable, shorten

_AGAINST = {
    "disk": "against the file on disk",
    "nothing": "which is not on disk",
    "store": "against its last sealed state",
}
_LINES, _CONTEXT = 4, 40


@click.command()
@session_argument(required=True)
@click.option("--full", is_flag=True, help="Print each record whole, as it was written.")
@filtered(f"{', '.join(Fate)}.", Fate, without=("agent", "project", "session", "severity", "verdict"))
@json_option
@paged
@on_store
def diff(target: Target, selection: Selection, full: bool, as_json: bool) -> None:
    """List the records that a session's files have lost or gained.

    It holds all that was ever sealed against the files as they are on disk now.
    """
    rows = target.read(Diff(selection=selection))
    if as_json:
        output.print_json(row for row in rows if isinstance(row, RecordChange))
    else:
        _print(rows, full)


def _print(rows: Iterable[Compared | RecordChange], full: bool) -> None:
    margin, tally, remarks = transcript_text.Margin(), Counter[str](), Counter[str]()
    heading: Compared | None = None
    files, compared = 0, False
    for row in rows:
        if isinstance(row, Compared):
            heading, files = row, files + 1
            remarks.update([row.remark] if row.remark else [])
            continue
        if heading:
            margin.enter(None, None)
            print(
                "\n" * bool(tally) + f"{output.styled(printable(heading.path), bold=True)}, {_AGAINST[heading.against]}"
            )
            heading = None
        if row.fate is Fate.REPLACEMENT and compared and not full:
            continue  # its fields were shown with the record that it replaced
        margin.enter(row.fate, row.cause)
        tally[row.fate] += row.fate is not Fate.REPLACEMENT
        _record(margin, row, full)
        compared = bool(row.fields)
    print(end="\n" * bool(tally))
    found = f"Records: {output.counts(tally)}." if tally else "No record was lost, altered or inserted."
    output.say(found if files else "Sentinel holds no file of this session.")
    for remark, count in remarks.items():
        output.say(f"{counted(count, 'file')} could not be held against the disk: {remark}.")


def _record(margin: transcript_text.Margin, row: RecordChange, full: bool) -> None:
    when = f"  {output.moment(row.time)}" if row.time else ""
    margin.line(f"line {row.line:,}  {output.styled(shorten(printable(row.label), 60), bold=True)}{when}", 2)
    if full:
        margin.text(row.record, 6, None)
    elif row.fields:
        for field in row.fields:
            _field(margin, field)
    else:
        margin.text(row.text, 6, _LINES)


def _field(margin: transcript_text.Margin, change: FieldChange) -> None:
    """From a little before the first difference."""
    before, after = change.before or "", change.after or ""
    shared = next((n for n, (old, new) in enumerate(zip(before, after, strict=False)) if old != new), None)
    start = max((min(len(before), len(after)) if shared is None else shared) - _CONTEXT, 0)
    margin.line(shorten(printable(change.field), 100), 4)
    for word, text in (("was", change.before), ("now", change.after)):
        shown = "(absent)" if text is None else "…" * bool(start) + shorten(text[start:], 300)
        margin.text(f"{word}: {printable(shown)}", 6, 1)
