from functools import partial
from pathlib import Path

import click

from sentinel.api.requests import Verify
from sentinel.cli import output
from sentinel.cli.options import PATH, Target, json_option, on_store, read_checkpoint
from sentinel.cli.output import reader_may_leave
from sentinel.cli.replica_options import Verified, anchor_options
from sentinel.model.bundle import VerifiedBundle
from sentinel.model.erasure import ErasureView, Reason
from sentinel.model.text import byte_size, counted, short_id, text_of
from sentinel.model.views import VerifiedView

_UNASKED: dict[str, str] = {
    Reason.RETENTION: "expired",
    Reason.QUOTA: "not kept, at the quota",
    Reason.RECOVERED: "kept after all, once there was room",
}
_INDEX = {
    "rederived": "The whole index was derived again, and is the same.",
    "findings compared": "The index's findings are those of the ledger. To check all of it, add --deep.",
    "absent": "There is no index of this version to check. It is built when it is next needed.",
}
_LISTED_FILES = 20


@click.command()
@click.argument("bundle", type=PATH, metavar="[BUNDLE]", required=False)
@click.option("--deep", is_flag=True, help="Also derive the whole index again, and compare it.")
@click.option("--key", metavar="VKEY", help="The key that `sentinel key` printed earlier.")
@click.option("--checkpoint", type=PATH, metavar="FILE", help="What `sentinel checkpoint` printed earlier.")
@click.option("--extract", type=PATH, metavar="DIR", help="With BUNDLE: write its files to this new folder.")
@json_option
@on_store
@anchor_options
def verify(
    target: Target,
    verified: Verified,
    bundle: Path | None,
    deep: bool,
    key: str | None,
    checkpoint: Path | None,
    extract: Path | None,
    as_json: bool,
) -> int:
    """Check that the store, or a bundle, was not altered.

    Exits 0 if it is intact, 2 if it was tampered with or is damaged, and 3 if it could not tell.
    A bundle needs no store.
    """
    note = read_checkpoint(checkpoint)
    if extract and not bundle:
        raise click.UsageError("--extract goes with a BUNDLE. For a store, use: sentinel restore --to DIR.")
    found = _verify_bundle(bundle, key, note, extract) if bundle else verified(Verify(deep, key and text_of(key), note))
    with reader_may_leave():
        if as_json:
            output.print_json([found])
        elif found.problem:
            output.say(found.problem, lead=output.coloured("TAMPERED"), indent=10)
        elif isinstance(found, VerifiedBundle):
            _print_bundle(found, extract)
        else:
            _print_store(found)
    return 0 if found.state == "intact" else 2


def _print_store(found: VerifiedView) -> None:
    lines = [f"{found.entries:,} entries ({byte_size(found.bytes)}), up to {output.moment(found.last_sealed)}."]
    if found.erased:
        lines.append(f"{found.erased:,} of them were erased or not kept, on the record:")
    lines += map(_described, found.erasures)
    if found.key_checked:
        lines.append("They are signed with the key that you gave.")
    if found.anchored_entries:
        lines.append(f"The first {found.anchored_entries:,} are anchored by a checkpoint kept outside the store.")
    else:
        lines.append(
            "Unanchored: a store that was rolled back or rebuilt would pass too. Use --checkpoint to rule that out."
        )
    if found.replica:
        lines.append(f"It agrees with the replica in {found.replica}.")
    lines += [_INDEX[found.index or "absent"], *found.warnings]
    for number, line in enumerate(lines):
        output.say(line, lead="" if number else output.coloured("INTACT"), indent=8)


def _described(erasure: ErasureView) -> str:
    what = f"session {short_id(erasure.session)}" if erasure.session else "a secret"
    if erasure.by is not None:
        how = f"{erasure.by} erased {what}"
    else:
        how = "up to then, " + _UNASKED.get(erasure.reason, f"dropped with no operator's order, for: {erasure.reason}")
    size = f"{erasure.entries:,} {'entry' if erasure.entries == 1 else 'entries'}, {byte_size(erasure.bytes)}"
    return f"- {output.moment(erasure.time)}: {how} ({size}){f': {erasure.note}' if erasure.note else '.'}"


def _verify_bundle(path: Path, key: str | None, note: str | None, folder: Path | None) -> VerifiedBundle:
    from sentinel.api.bundle_extraction import extract
    from sentinel.verify.bundle.summary import verify_bundle
    from sentinel.verify.logs import parse_key

    return verify_bundle(
        path, None if key is None else parse_key(key), note, partial(extract, folder) if folder else None
    )


def _print_bundle(found: VerifiedBundle, folder: Path | None) -> None:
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
