from pathlib import Path

import click

from sentinel.api.requests import Verify
from sentinel.cli import output
from sentinel.cli.options import PATH, Target, json_option, on_store
from sentinel.cli.pipes import reader_may_leave
from sentinel.cli.replica_options import Verified, anchor_options
from sentinel.config import read_text
from sentinel.model.erasure import ErasureView, Reason
from sentinel.model.text import byte_size, short_id, text_of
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
    note = read_text(checkpoint).strip() + "\n" if checkpoint else None
    if bundle:
        from sentinel.cli.bundles import check_bundle

        return check_bundle(bundle, key, note, extract, as_json)
    if extract:
        raise click.UsageError("--extract goes with a BUNDLE. For a store, use: sentinel restore --to DIR.")
    found = verified(Verify(deep, key and text_of(key), note))
    with reader_may_leave():
        if as_json:
            output.print_json([found])
        else:
            _print(found)
    return 0 if found.state == "intact" else 2


def _print(found: VerifiedView) -> None:
    lead = output.coloured(found.state.upper())
    if found.problem:
        output.say(found.problem, lead=lead, indent=10)
        return
    lines = [f"{found.entries:,} entries ({byte_size(found.bytes)}), up to {output.moment(found.last_sealed)}."]
    lines += [f"{found.erased:,} of them were erased or not kept, on the record:"] * bool(found.erased)
    lines += map(_described, found.erasures)
    lines += ["They are signed with the key that you gave."] * found.key_checked
    if found.anchored_entries:
        lines.append(f"The first {found.anchored_entries:,} are anchored by a checkpoint kept outside the store.")
    else:
        lines.append(
            "Unanchored: a store that was rolled back or rebuilt would pass too. Use --checkpoint to rule that out."
        )
    lines += [f"It agrees with the replica in {found.replica}."] * bool(found.replica)
    lines += [_INDEX[found.index or "absent"], *found.warnings]
    for number, line in enumerate(lines):
        output.say(line, lead="" if number else lead, indent=8)


def _described(erasure: ErasureView) -> str:
    what = f"session {short_id(erasure.session)}" if erasure.session else "a secret"
    if erasure.by is not None:
        how = f"{erasure.by} erased {what}"
    else:
        how = "up to then, " + _UNASKED.get(erasure.reason, f"dropped with no operator's order, for: {erasure.reason}")
    size = f"{erasure.entries:,} {'entry' if erasure.entries == 1 else 'entries'}, {byte_size(erasure.bytes)}"
    return f"- {output.moment(erasure.time)}: {how} ({size}){f': {erasure.note}' if erasure.note else '.'}"
