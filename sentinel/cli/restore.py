from pathlib import Path

import click

from sentinel.api.requests import Restore, RestorePlan
from sentinel.cli import output
from sentinel.cli.filters import filtered, session_argument
from sentinel.cli.options import PATH, Target, json_option, on_store
from sentinel.cli.replica_options import rebuild_options
from sentinel.investigate.records import Outcome
from sentinel.investigate.restore import write
from sentinel.model.errors import SentinelError
from sentinel.model.findings import KINDS
from sentinel.model.text import byte_size, counted
from sentinel.model.views import Selection

_DONE = {"created": "Put back", "replaced": "Rebuilt"}


@click.command()
@session_argument()
@click.option("--to", "folder", type=PATH, metavar="DIR", help="A new or empty folder.")
@click.option("--in-place", is_flag=True, help="Put the fullest history back, where the agent can resume it.")
@click.option("--missing", is_flag=True, help="With --in-place: every sealed file that is gone.")
@click.option("--dry-run", is_flag=True, help="With --in-place: only say what would be done.")
@filtered("With --missing: the sessions that have such a finding.", KINDS, without=("session", "verdict"))
@json_option
@on_store
@rebuild_options
def restore(
    target: Target,
    selection: Selection,
    folder: Path | None,
    in_place: bool,
    missing: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Give back what was sealed.

    With --to, every generation of every file, or of SESSION's, byte for byte. The last generation gets the file's own
    name, and each earlier one that name with `.generation-N` added.

    With --in-place, one file with all its records, where the agent looks for it. A file that is replaced is kept.
    """
    narrowed = selection != Selection(sessions=selection.sessions)
    if in_place == (folder is not None):
        raise click.UsageError("Give either --to DIR or --in-place.")
    if (folder and (missing or dry_run)) or (narrowed and not missing):
        raise click.UsageError("--missing and --dry-run go with --in-place, and the filters with --missing.")
    if folder:
        _write_out(target, next(iter(selection.sessions), None), folder, as_json)
        return
    if not (selection.sessions or missing):
        raise click.UsageError("Give a SESSION, or --missing for all that is gone.")
    from sentinel.daemon.scan import seal_home
    from sentinel.investigate.restore_in_place import put_back

    if not dry_run:
        seal_home(target.options())
    rows = target.read(RestorePlan(selection=selection, missing=missing, content=not dry_run))
    outcomes = list(put_back(rows, dry_run=dry_run))  # all before any is printed: a closed pipe must stop nothing
    if not dry_run:
        seal_home(target.options())
    if failed := _print_outcomes(outcomes, missing, dry_run, as_json):
        raise SentinelError(
            f"{counted(failed, 'file')} could not be put back. To have the bytes: sentinel restore --to DIR"
        )


def _write_out(target: Target, session: str | None, folder: Path, as_json: bool) -> None:
    done = write(target.read(Restore(session)), folder)
    if as_json:
        output.print_json([done])
    else:
        what = f"{counted(done.generations, 'generation')} of {counted(done.files, 'file')}"
        output.say(f"Restored {what} ({byte_size(done.bytes)}) to {folder}.")
        if done.missing_bytes:
            output.say(f"{byte_size(done.missing_bytes)} of that was erased or never kept, and is written as NULs.")


def _print_outcomes(done: list[Outcome], missing: bool, dry_run: bool, as_json: bool) -> int:
    """Prints what was done, and returns how many files failed. A skipped file counts unless --missing chose it."""
    written = [each for each in done if each.action in _DONE]
    left = [each for each in done if each.action in ("skipped", "failed")]
    if as_json:
        output.print_json(done)
    else:
        for each in written:
            _print(each, dry_run)
        for each in left:
            output.say(f"Left {each.path}: {each.remark}.")
        if not written and not left:
            whole = "Its files already hold every record." if done else "Sentinel holds no record of it to put back."
            output.say("No sealed file is missing." if missing else whole)
    return sum(each.action == "failed" or not missing for each in left)


def _print(outcome: Outcome, dry_run: bool) -> None:
    verb = f"Would have {_DONE[outcome.action].lower()}" if dry_run else _DONE[outcome.action]
    facts = [counted(outcome.records, "record")]
    if outcome.action == "replaced":
        facts.append(f"{outcome.regained:,} of them regained")
    if outcome.dropped:
        facts.append(f"{outcome.dropped:,} left out as altered or inserted")
    output.say(f"{verb} {outcome.path}: {', '.join(facts)}.")
    if outcome.kept:
        unsealed = f" That is its only copy, since {outcome.remark}." if outcome.remark else ""
        output.say(f"The file that was there is now {outcome.kept}.{unsealed}", indent=2)
