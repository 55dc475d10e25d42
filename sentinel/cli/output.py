"""Printing, and progress bars. All text passes through `printable` here, since most of it was written by an agent."""

import os
import shutil
import sys
import textwrap
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from itertools import chain, islice

import click

from sentinel.cli.columns import GAP, Id, Whole, arrange, cut, width_of
from sentinel.model.calls import Verdict, confirmed_share
from sentinel.model.text import json_line, printable, short_id
from sentinel.model.views import AckView, FindingView, Remark

_COLOURS = {
    **dict.fromkeys(("critical", "fabricated", "misreported", "contradicted", "tampered"), "red"),
    **dict.fromkeys(("warning", "unknown", "unrecorded"), "yellow"),
    **dict.fromkeys(("ok", "confirmed", "witnessed", "corroborated", "intact"), "green"),
}
_MEASURED_ROWS = 5000
_LISTED_RECORDS = 5


def print_json(rows: Iterable[object]) -> None:
    for row in rows:
        sys.stdout.buffer.write(json_line(row))


def say(text: str = "", *, indent: int = 0, lead: str = "", fitted: bool = False) -> None:
    """Prints wrapped text. `lead` replaces the first line's indentation, and is not escaped.

    A word that is longer than a line is left whole, so that it can be copied. With `fitted` it is cut in the middle.
    A `sentinel` command that follows a colon and ends the text is never wrapped or cut.
    """
    text, columns, command = printable(text), width(), ""
    room = max(columns - indent, 20)
    if columns and (at := text.rfind(": sentinel ") + 1) and ". " not in text[at:]:
        text, command = text[:at], text[at + 1 :]
    if columns and fitted:
        text = " ".join(cut(word, room, in_middle=True) for word in text.split(" "))
    lines = textwrap.wrap(text, room, break_on_hyphens=False, break_long_words=False) if columns else [text]
    if command:
        joined = f"{lines[-1]} {command}"
        lines = [*lines[:-1], joined] if len(joined) <= room else [*lines, command]
    for number, line in enumerate(lines or [""]):
        own = lead if number == 0 else ""
        print(own + " " * (indent - len(click.unstyle(own))) + line)


def step(text: str) -> None:
    say(text, lead="-", indent=2)
    sys.stdout.flush()


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def coloured(word: str) -> str:
    colour = _COLOURS.get(word.strip().lower())
    return styled(word, colour, bold=colour == "red") if colour else word


def styled(text: str, colour: str | None = None, *, bold: bool = False, dim: bool = False) -> str:
    """Colours text for a terminal. It escapes nothing, so the text must be printable already."""
    wanted = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return click.style(text, fg=colour, bold=bold or None, dim=dim or None) if wanted and text else text


def table(
    headings: Sequence[str],
    rows: Iterable[Sequence[str]],
    *,
    paths: Collection[str] = (),
    optional: Sequence[str] = (),
    main: str | None = None,
) -> None:
    """Prints a table that fits the terminal or $COLUMNS. A pipe gets whole cells. A one-cell row is a wrapped remark.

    The options name headings. `paths` are cut in the middle, and `optional` ones are left out, in that order, until
    the `main` one is readable. That is the last by default. Cells from `moment`, `session` and `Whole` are never cut.
    """
    cells = ([printable(cell) for cell in row] for row in rows)
    first = [list(headings), *islice(cells, _MEASURED_ROWS)]
    room = shutil.get_terminal_size().columns if "COLUMNS" in os.environ else width()
    columns = arrange([row for row in first if len(row) == len(headings)], room, paths, optional, main)
    for row in chain(first, cells):
        if len(row) < len(headings):
            for line in textwrap.wrap(row[0], max(room - 4, 20)) if room else row:
                print(f"    {line}")
            continue
        texts = [column.fitted(row[column.position]) if room else row[column.position] for column in columns]
        padded = [
            coloured(text) + " " * (each.width - width_of(text)) for text, each in zip(texts, columns, strict=True)
        ]
        print((" " * GAP).join(padded).rstrip())


def print_finding(finding: FindingView, *, records: bool = True) -> None:
    print(f"{finding.id}  {coloured(finding.severity.upper())}  {printable(finding.kind)}  {moment(finding.time)}")
    say(finding.summary, indent=4, fitted=records)
    if ack := finding.acknowledged:
        say(acknowledgement(ack), indent=4)
    elif records and finding.severity != "info":
        notable = sorted(finding.records, key=lambda record: not record.calls)[:_LISTED_RECORDS]
        for record in sorted(notable, key=lambda record: record.line):
            say(f"{record.fate}, line {record.line:,}: {record.label}", indent=6, fitted=True)
        if notable and (more := finding.lost_records + finding.changed_records - len(notable)) > 0:
            say(f"and {more:,} more", indent=6)


def acknowledgement(ack: AckView) -> str:
    what = "Ruled a false alarm" if ack.false_alarm else "Acknowledged"
    return f"{what} by {ack.by} at {moment(ack.time)}{f': {ack.note}' if ack.note else '.'}"


def print_remark(label: str, remark: Remark, indent: int) -> None:
    say(remark.text, lead=label, indent=indent)
    if remark.fix:
        print(" " * indent + f"Fix: {printable(remark.fix)}")


def moment(time: str | None, *, exact: bool = False) -> str:
    """Formats a time: local on a terminal, and else UTC with a Z. `--since` and `--until` accept every such form."""
    if not time:
        return "-"
    if not sys.stdout.isatty():
        return Whole(f"{time[:10]} {time[11:-1] if exact else time[11:19]}Z", f"{time[:10]} {time[11:19]}Z")
    try:
        local, today = datetime.fromisoformat(time).astimezone(), date.today()
    except (ValueError, OverflowError):  # a transcript can give a time at the calendar's end
        return Whole(time[:19])
    brief = "%H:%M:%S" if local.date() == today else "%b %d %H:%M" if local.year == today.year else "%Y-%m-%d"
    return Whole(local.isoformat(" ", "milliseconds")[: 23 if exact else 19], f"{local:{brief}}")


def session(id: str | None) -> Whole:
    """Shortens a session's id to a prefix that commands accept. Ids that begin with a time keep its milliseconds."""
    short = short_id(id) if id else "-"
    return Id(short.removesuffix("…"), short[: 13 if short[13:14] == "-" and len(id or "") == 36 else 16])


def counts(by_name: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in by_name.items() if count)


def verdicts(shell_calls: Mapping[str, int]) -> str:
    """Describes the counts of verdicts. The confirmed share is rounded down, so that 100% means all."""
    share = confirmed_share(shell_calls, Verdict.WITNESSED)
    backed = "confirmed or witnessed" if shell_calls.get(Verdict.WITNESSED) else "confirmed"
    return counts(shell_calls) + (
        "" if share is None else f" ({int(share * 100 + 1e-9)}% of those that ran are {backed})"
    )


def width() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else 0


@contextmanager
def reader_may_leave() -> Iterator[None]:
    """Ignores a closed pipe, so that a command keeps its own exit status when it is piped to `head`."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        with open(os.devnull, "wb") as nowhere:  # Python would fail on its own last flush
            for stream in (sys.stdout, sys.stderr):
                os.dup2(nowhere.fileno(), stream.fileno())


@contextmanager
def counting(what: str) -> Iterator[Callable[[int, int], None]]:
    """Shows a progress bar, and yields a function that takes the number done and the total."""
    with in_stages(what, in_bytes=False) as tell:
        yield lambda done, total: tell(what, done, total)


@contextmanager
def in_stages(first: str, *, in_bytes: bool) -> Iterator[Callable[[str, int, int], None]]:
    """Like `counting`, but the function first takes the name of the present stage."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich import progress
    from rich.console import Console

    amount = progress.DownloadColumn(binary_units=True) if in_bytes else progress.MofNCompleteColumn()
    columns = (progress.SpinnerColumn(), "{task.description}", progress.BarColumn(), amount)
    with progress.Progress(*columns, progress.TimeElapsedColumn(), console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(first, total=None)
        yield lambda what, done, total: bar.update(
            task, description=what, completed=done, total=max(done, total) or None
        )
