import hashlib
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TypeVar

import click

from sentinel.api.requests import Findings, Moments, Prove
from sentinel.cli import output
from sentinel.cli.destination import check_apart, is_standard, out_option, redact_option, writing
from sentinel.cli.filters import filtered, session_argument
from sentinel.cli.known_secrets import informed_redactor
from sentinel.cli.options import Target, json_option, on_store
from sentinel.investigate import exports
from sentinel.investigate.bundle_writer import write
from sentinel.model.bundle import Contents
from sentinel.model.findings import KINDS
from sentinel.model.investigation import Happening
from sentinel.model.selection import Selection
from sentinel.model.text import counted, text_of
from sentinel.redaction.redactor import Redactor, remark

_EXACT = "A bundle is exact. Nothing in it is redacted, so it holds any secret that these sessions held."
_BATCH = 50_000
_Row = TypeVar("_Row")


@click.command()
@session_argument(several=True)
@out_option
@click.option(
    "--format",
    "form",
    type=click.Choice(["bundle", "timesketch", "ocsf", "csv"], case_sensitive=False),
    help="Default: csv for a FILE.csv, else bundle.",
)
@redact_option
@filtered("As in `timeline`; for a bundle, as in `sessions`.", (*Happening, *KINDS))
@json_option
@on_store
def export(
    target: Target, selection: Selection, out: Path, form: str | None, redact: bool | None, as_json: bool
) -> None:
    """Write an evidence bundle, or another tool's format.

    \b
    bundle      whole sessions with their proofs, exact. Check one with: sentinel verify BUNDLE --key KEY
    timesketch  the timeline, as JSON lines
    ocsf        the findings, as OCSF Detection Findings
    csv         the timeline, for a spreadsheet
    """
    form = form or ("csv" if out.suffix.lower() == ".csv" else "bundle")
    check_apart(out, as_json)
    if form == "bundle" and redact:
        raise click.UsageError("A redacted bundle could not be verified. Use `sentinel report`, or another --format.")
    if form == "bundle":
        facts, lines = _bundle(target, selection, out)
    else:
        facts, lines = _other(target, selection, out, form, redact is not False)
    if as_json:
        output.print_json([{"out": text_of(str(out)), "format": form, **facts}])
    for line in () if as_json else lines:
        (output.note if is_standard(out) else output.say)(line)
    if form == "bundle":
        sys.stdout.flush()
        output.note(f"Warning: {_EXACT}")


def _bundle(target: Target, selection: Selection, out: Path) -> tuple[dict[str, object], list[str]]:
    if is_standard(out) and sys.stdout.isatty():
        raise click.UsageError("A bundle is a ZIP file, and not for a terminal.")
    rows = target.read(Prove(selection=selection))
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
    lines += [f"SHA-256: {digest}"] * bool(digest)
    if contents.left_out:
        ids = ", ".join(map(str, contents.left_out))
        lines.append(f"Left out, as they now stand, because they concern other sessions too: findings {ids}.")
    lines.append(f"Send this key by another way: {key}")
    facts = {"sessions": contents.sessions, "entries": entries, "sha256": digest, "key": key}
    return facts | {"left_out": contents.left_out, "redacted": False}, lines


def _other(
    target: Target, selection: Selection, out: Path, form: str, redacted: bool
) -> tuple[dict[str, object], list[str]]:
    redactor = informed_redactor(target, selection) if redacted else Redactor()
    query = Findings(selection=selection, everything=True) if form == "ocsf" else Moments(selection=selection)
    rows = _redacted(target.read(query), redactor) if redacted else target.read(query)
    lines = {"ocsf": exports.ocsf, "timesketch": exports.timesketch, "csv": exports.spreadsheet}[form]
    with writing(out, target.store.path) as file:
        count = sum(bool(file.write(line)) for line in lines(rows, redacted=redacted)) - (form == "csv")  # type: ignore[operator]
    said = [
        f"Wrote {counted(count, 'finding' if form == 'ocsf' else 'event')} to {_name(out)}.",
        remark(redactor if redacted else None),
    ]
    return {"rows": count, "redacted": redacted, "redactions": redactor.count}, said


def _redacted(rows: Iterable[_Row], redactor: Redactor) -> Iterator[_Row]:
    rows = iter(rows)
    while batch := list(islice(rows, _BATCH)):
        redactor.learn(batch)
        yield from redactor.all(batch)


def _name(out: Path) -> str:
    return "standard output" if is_standard(out) else str(out)
