from pathlib import Path

import click
import msgspec

from sentinel.api.requests import Sources
from sentinel.cli import output
from sentinel.cli.memory._items import print_diff
from sentinel.cli.options import Target, json_option, on_store
from sentinel.cli.passphrase import asker, passphrase_option
from sentinel.memory.records import SourceView
from sentinel.model.skills import Pin
from sentinel.model.text import counted

_PER_ACTION = 40


@click.command()
@click.argument("names", metavar="[FILE|HASH]...", nargs=-1)
@click.option("--review", is_flag=True, help="Show each source that is not pinned, and ask whether to pin it.")
@click.option("--show", is_flag=True, help="Print the named sources, and pin nothing.")
@passphrase_option
@json_option
@on_store
def pin(
    target: Target, names: tuple[str, ...], review: bool, show: bool, passphrase_file: Path | None, as_json: bool
) -> None:
    """Vouch for the exact text of instructions, so that the sessions which loaded them may witness skills.

    With no argument, list what is pinned and what passing sessions loaded.
    """
    from sentinel.api import actions
    from sentinel.cli.memory import _sources
    from sentinel.memory.skills.pins import pinned

    if review and (names or show or as_json):
        raise click.UsageError("--review takes no sources, and neither --show nor --json.")
    known: list[SourceView] = list(target.read(Sources()))
    if not names and not review:
        _print_list(known, as_json)
        return
    chosen = [_sources.by_digest(name, known) or _sources.from_file(name) for name in names]
    for source in [each for each in known if not each.pinned] if review else chosen:
        if not as_json:
            output.say(f"{_sources.label(source)}{' is pinned.' * source.pinned}")
            print_diff((source.text or "").rstrip("\n"))
        if review and click.confirm("Pin it?", default=False):
            chosen.append(source)
    new = [] if show else [pinned(each.name, each.text) for each in chosen if each.text is not None]
    signer = actions.unlock(target.store, asker(passphrase_file)) if new else None
    for start in range(0, len(new), _PER_ACTION):
        assert signer
        actions.act(target.store, signer, Pin(tuple(new[start : start + _PER_ACTION]), actions.who()))
    if as_json:
        output.print_json(chosen if show else (msgspec.structs.replace(each, pinned=True) for each in chosen))
    elif not show:
        output.say(f"Pinned {counted(len(new), 'source')}.")


def _print_list(sources: list[SourceView], as_json: bool) -> None:
    from sentinel.memory.skills.eligibility import SHORT_DIGEST

    if as_json:
        output.print_json(sources)
        return
    if not sources:
        output.say("Nothing is pinned, and no passing session has loaded any instructions.")
        return
    rows = (
        (
            each.digest[:SHORT_DIGEST],
            "pinned" if each.pinned else "-",
            str(len(each.sessions)),
            str(each.lines),
            each.name,
        )
        for each in sources
    )
    output.table(("HASH", "STATE", "SESSIONS", "LINES", "SOURCE"), rows)
    if not all(each.pinned for each in sources):
        output.note("To read and pin the others: sentinel memory pin --review")
