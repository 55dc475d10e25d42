"""`verify BUNDLE`."""

from functools import partial
from pathlib import Path

from sentinel.api.bundle_extraction import extract
from sentinel.cli import output
from sentinel.cli.pipes import reader_may_leave
from sentinel.model.bundle import VerifiedBundle
from sentinel.model.text import byte_size, counted
from sentinel.verify.bundle.summary import verify_bundle
from sentinel.verify.logs import parse_key

_LISTED_FILES = 20


def check_bundle(path: Path, key: str | None, note: str | None, folder: Path | None, as_json: bool) -> int:
    found = verify_bundle(
        path, None if key is None else parse_key(key), note, partial(extract, folder) if folder else None
    )
    with reader_may_leave():
        if as_json:
            output.print_json([found])
        elif found.problem:
            output.say(found.problem, lead=output.coloured("TAMPERED"), indent=10)
        else:
            _print(found, folder)
    return 0 if found.state == "intact" else 2


def _print(found: VerifiedBundle, folder: Path | None) -> None:
    size = f"{found.entries:,} entries ({byte_size(found.bytes)})"
    lines = [f"{size} are in the signed log, the last sealed {output.moment(found.last_sealed)}."]
    lines += ["They are signed with the key that you gave."] if found.key_checked else [*found.warnings]
    if found.anchored_entries:
        lines.append("The checkpoint that you gave is theirs.")
    if found.erased:
        lines.append(f"{found.erased:,} of them were erased, on the record.")
    lines.append("Each file is unbroken up to its last entry here. A bundle cannot show that nothing followed.")
    for number, line in enumerate(lines):
        output.say(line, lead="" if number else output.coloured("INTACT"), indent=8)
    print()
    for file in found.files[:_LISTED_FILES]:
        state = f"{counted(file.generations, 'generation')}{'' if file.present else ', deleted'}"
        output.say(f"{file.path}: {state}, up to {output.moment(file.last_sealed)}", lead="File", indent=10)
    if len(found.files) > _LISTED_FILES:
        output.say(f"and {len(found.files) - _LISTED_FILES:,} more", indent=10)
    verdicts = f"{output.counts(found.verdicts)}, on {counted(found.host_events, 'host event')}"
    output.say(verdicts if found.verdicts else "none that rests on host evidence", lead="Verdicts", indent=10)
    for finding in found.findings:
        output.say(f"{finding.severity} {finding.kind}: {finding.summary}", lead="Finding", indent=10)
    if folder:
        output.say(f"Every generation of these files is now below {folder}.")
