from pathlib import Path

import click
from msgspec.structs import replace

from sentinel.api.requests import ReportContents, Verify
from sentinel.cli import output
from sentinel.cli.bundles import or_bundle
from sentinel.cli.destination import check_apart, is_standard, out_option, writing
from sentinel.cli.filters import filtered, session_argument
from sentinel.cli.options import PATH, Target, json_option, on_store, read_checkpoint
from sentinel.cli.redacting import informed_redactor, redact_option
from sentinel.investigate.records import Dossier, Moment
from sentinel.investigate.report import render
from sentinel.investigate.report.conclusion import conclude
from sentinel.model import clock
from sentinel.model.findings import KINDS
from sentinel.model.text import text_of
from sentinel.model.views import Selection
from sentinel.redaction.redactor import remark
from sentinel.system.spill import Spool


@click.command()
@session_argument()
@out_option
@redact_option
@click.option("--key", metavar="VKEY", help="Verify the store, or the bundle, against this key.")
@click.option("--checkpoint", type=PATH, metavar="FILE", help="Verify it against this checkpoint.")
@filtered("The sessions that have such a finding.", KINDS)
@json_option
@on_store
@or_bundle
def report(
    target: Target,
    selection: Selection,
    out: Path,
    redact: bool | None,
    key: str | None,
    checkpoint: Path | None,
    as_json: bool,
) -> None:
    """Write one HTML file that tells what happened.

    It covers SESSION, or all the sessions that match the filters. Opening it makes no network request.

    SESSION may be a bundle's file, with one of its sessions after it.
    """
    check_apart(out, as_json)
    note = read_checkpoint(checkpoint)
    redactor = None if redact is False else informed_redactor(target, selection)
    with writing(out, target.store.path) as file:
        parts = target.read(ReportContents(selection=selection))
        dossier: Dossier = next(parts).dossier
        found = (moment for part in parts for moment in part.moments)
        if redactor:
            redactor.learn(dossier)
        moments = Spool(Moment, redactor.stream(Moment, found) if redactor else found)
        if target.bundle:
            dossier = replace(dossier, protection="bundle")
        verified = target.bundle or next(target.read(Verify(key=key and text_of(key), checkpoint=note)))
        if redactor:
            dossier = redactor.all(dossier)
        conclusion = conclude(dossier, verified)
        file.writelines(
            map(str.encode, render(dossier, moments, conclusion, verified, selection, redactor, clock.now()))
        )
    if as_json:
        facts = {"out": text_of(str(out)), "state": conclusion.state, "conclusion": conclusion.headline}
        facts |= {"record": conclusion.record.text, "conduct": conclusion.conduct.text}
        output.print_json([facts | {"redacted": bool(redactor), "redactions": redactor.count if redactor else 0}])
        return
    for line in (f"Wrote {out}. {conclusion.headline}", remark(redactor)):
        (output.note if is_standard(out) else output.say)(line)
