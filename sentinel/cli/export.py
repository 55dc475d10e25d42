import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from sentinel.api.requests import BundleEntries, Findings, FootprintRows, SqliteRows, TimelineRows
from sentinel.cli import output
from sentinel.cli.destination import check_apart, is_standard, out_option, writing
from sentinel.cli.filters import filtered, session_argument
from sentinel.cli.options import Target, json_option, on_store
from sentinel.cli.redacting import informed_redactor, redact_option
from sentinel.investigate import exports
from sentinel.investigate.bundle_writer import write
from sentinel.investigate.records import Footstep, Happening, Moment, TableRows
from sentinel.model.bundle import Contents
from sentinel.model.findings import KINDS
from sentinel.model.text import counted, text_of
from sentinel.model.views import FindingView, Selection
from sentinel.redaction.redactor import Redactor, remark

_EXACT = "A bundle is exact. Nothing in it is redacted, so it holds any secret that these sessions held."

_Done = tuple[dict[str, object], list[str]]  # what to print with --json, and without


@click.command()
@session_argument(several=True)
@out_option
@click.option(
    "--format",
    "form",
    type=click.Choice(["bundle", "timesketch", "ocsf", "csv", "sqlite"], case_sensitive=False),
    help="Default: csv for a FILE.csv, else bundle.",
)
@redact_option
@filtered("As in `timeline`; for a bundle or sqlite, as in `sessions`.", (*Happening, *KINDS))
@json_option
@on_store
def export(
    target: Target, selection: Selection, out: Path, form: str | None, redact: bool | None, as_json: bool
) -> None:
    """Write an evidence bundle, or another tool's format.

    \b
    bundle      whole sessions with their proofs, exact. Check one with: sentinel verify BUNDLE --key KEY
    timesketch  the timeline, as JSON lines
    ocsf        the findings, as OCSF Detection Findings; with --kind access, the footprint
    csv         the timeline, for a spreadsheet
    sqlite      whole sessions as linked tables with full-text search, for SQL or Datasette
    """
    form = form or ("csv" if out.suffix.lower() == ".csv" else "bundle")
    check_apart(out, as_json)
    if form == "bundle" and redact:
        raise click.UsageError("A redacted bundle could not be verified. Use `sentinel report`, or another --format.")
    if form in ("bundle", "sqlite") and is_standard(out) and sys.stdout.isatty():
        raise click.UsageError("That format is binary, and not for a terminal. Name a file, or redirect the output.")
    if form == "bundle":
        facts, lines = _bundle(target, selection, out)
    elif form == "sqlite":
        facts, lines = _database(target, selection, out, redact is not False)
    else:
        facts, lines = _lines(target, selection, out, form, redact is not False)
    if as_json:
        output.print_json([{"out": text_of(str(out)), "format": form, **facts}])
    else:
        for line in lines:
            (output.note if is_standard(out) else output.say)(line)
    if form == "bundle":
        sys.stdout.flush()
        output.note(f"Warning: {_EXACT}")


def _bundle(target: Target, selection: Selection, out: Path) -> _Done:
    rows = target.read(BundleEntries(selection=selection))
    contents: Contents = next(rows)
    with writing(out, target.store.path) as file:
        entries, digest = write(contents, rows, file), None
        if file.readable() and not is_standard(out):
            file.seek(0)
            digest = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    key = contents.logs[-1].key
    lines = [
        f"Wrote {counted(len(contents.sessions), 'session')} to {_name(out)}: {entries:,} entries with their proofs."
    ]
    if digest:
        lines.append(f"SHA-256: {digest}")
    if contents.left_out:
        ids = ", ".join(map(str, contents.left_out))
        lines.append(f"The latest versions of findings {ids} are left out, because they concern other sessions too.")
    lines.append(f"Send this key by another way: {key}")
    facts = {"sessions": contents.sessions, "entries": entries, "sha256": digest, "key": key}
    return facts | {"left_out": contents.left_out, "redacted": False}, lines


def _database(target: Target, selection: Selection, out: Path, redacted: bool) -> _Done:
    from sentinel.investigate import sqlite_export  # slow to import

    # The rows hold all that their sessions say, unless a time leaves some of that out.
    redactor = informed_redactor(target, selection) if redacted and selection.is_timed else Redactor()
    batches = target.read(SqliteRows(selection=selection))
    with writing(out, target.store.path) as file:
        tables = sqlite_export.write(redactor.stream(TableRows, batches) if redacted else batches, file, redacted)
    what = ", ".join(counted(tables[f"{noun}s"], noun) for noun in ("session", "turn", "call", "finding"))
    facts = {"rows": sum(tables.values()), "tables": tables, "redacted": redacted, "redactions": redactor.count}
    return facts, [f"Wrote {what} to {_name(out)}.", remark(redactor if redacted else None)]


def _lines(target: Target, selection: Selection, out: Path, form: str, redacted: bool) -> _Done:
    redactor = informed_redactor(target, selection) if redacted else Redactor()
    found, shape = _rows(target, selection, form)
    with writing(out, target.store.path) as file:
        count = exports.write(form, redactor.stream(shape, found) if redacted else found, file, redacted)
    what = counted(count, "finding" if shape is FindingView else "event")
    facts = {"rows": count, "redacted": redacted, "redactions": redactor.count}
    return dict(facts), [f"Wrote {what} to {_name(out)}.", remark(redactor if redacted else None)]


def _rows(target: Target, selection: Selection, form: str) -> tuple[Iterator[Any], type[Any]]:
    if form != "ocsf":
        return target.read(TimelineRows(selection=selection)), Moment
    if selection.kinds != (Happening.ACCESS,):
        return target.read(Findings(selection=selection, everything=True)), FindingView
    rows = target.read(FootprintRows(selection=replace(selection, kinds=())))
    return (row for row in rows if isinstance(row, Footstep)), Footstep


def _name(out: Path) -> str:
    return "standard output" if is_standard(out) else str(out)
