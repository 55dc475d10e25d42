"""`memory pin` and `unpin`."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import click
import msgspec

from sentinel.api.requests import Skills, Sources
from sentinel.cli import output
from sentinel.cli.columns import Whole
from sentinel.cli.memory.printing import print_diff
from sentinel.cli.memory.skills import print_recipients
from sentinel.cli.options import Target, json_option, on_store
from sentinel.cli.passphrase import asker, passphrase_option
from sentinel.config import read_text
from sentinel.memory.records import SkillView, SourceView
from sentinel.memory.skills.pins import SHORT_DIGEST, form_of, pinned
from sentinel.model.errors import SentinelError
from sentinel.model.skills import Pin, Unpin
from sentinel.model.text import counted, shorten, text_of

_PER_ACTION = 40
_DIGEST = re.compile(r"[0-9a-f]{6,64}")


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

    if review and (names or show or as_json):
        raise click.UsageError("--review takes no sources, and neither --show nor --json.")
    known: list[SourceView] = list(target.read(Sources()))
    if not names and not review:
        _print_list(known, as_json)
        return
    chosen = [_source_by_digest(name, known) or _source_from_file(name) for name in names]
    for source in [each for each in known if not each.pinned] if review else chosen:
        if not as_json:
            output.say(f"{_label(source)}{' is pinned.' if source.pinned else ''}")
            print_diff((source.text or "").rstrip("\n"))
        if review and click.confirm("Pin it?", default=False):
            chosen.append(source)
    new = [] if show else [pinned(each.name, each.text) for each in chosen if each.text is not None]
    if new:
        signer = actions.unlock(target.store, asker(passphrase_file))
        for start in range(0, len(new), _PER_ACTION):
            actions.act(target.store, signer, Pin(tuple(new[start : start + _PER_ACTION]), actions.who()))
    if as_json:
        output.print_json(chosen if show else (msgspec.structs.replace(each, pinned=True) for each in chosen))
    elif not show:
        output.say(f"Pinned {counted(len(new), 'source')}.")


def _print_list(sources: list[SourceView], as_json: bool) -> None:
    if as_json:
        output.print_json(sources)
        return
    if not sources:
        output.say("Nothing is pinned, and no passing session has loaded any instructions.")
        return
    rows = (
        (
            Whole(each.digest[:SHORT_DIGEST]),
            "pinned" if each.pinned else "-",
            str(len(each.sessions)),
            str(each.lines),
            each.name,
        )
        for each in sources
    )
    output.table(("HASH", "STATE", "SESSIONS", "LINES", "SOURCE"), rows, paths=["SOURCE"])
    if not all(each.pinned for each in sources):
        output.note("To read and pin the others: sentinel memory pin --review")


@click.command()
@click.argument("names", metavar="FILE|HASH...", nargs=-1, required=True)
@passphrase_option
@json_option
@on_store
def unpin(target: Target, names: tuple[str, ...], passphrase_file: Path | None, as_json: bool) -> None:
    """Take back a pin, which suspends the skills that rest on it, and list who received those.

    A file stands for every version of it that was pinned.
    """
    from sentinel.api import actions

    known: list[SourceView] = [each for each in target.read(Sources()) if each.pinned]
    chosen: dict[str, SourceView] = {}
    for name in names:
        one = _source_by_digest(name, known)
        now = _source_from_file(name).digest if not one and os.path.isfile(name) else None
        found = [one] if one else [e for e in known if e.name == text_of(os.path.abspath(name)) or e.digest == now]
        if not found:
            raise SentinelError(f"{name} is not pinned. See: sentinel memory pin")
        chosen |= {each.digest: each for each in found}
    actions.act(target.store, actions.unlock(target.store, asker(passphrase_file)), Unpin(tuple(chosen), actions.who()))
    suspended: list[SkillView] = [
        each for each in target.read(Skills()) if each.state == "suspended" and chosen.keys() & each.pins
    ]
    if as_json:
        output.print_json([{"unpinned": list(chosen), "suspended": suspended}])
        return
    for source in chosen.values():
        output.say(f"Unpinned {_label(source)}.")
    for skill in suspended:
        print()
        unreceived = "" if skill.recipients else " Nobody received it."
        output.say(f"Skill {skill.id} ({skill.summary}) is suspended.{unreceived}")
        print_recipients(skill)


def _source_by_digest(wanted: str, sources: Sequence[SourceView]) -> SourceView | None:
    """Finds the source whose hash begins with `wanted`. Returns None if `wanted` is a file's name."""
    if not _DIGEST.fullmatch(wanted) or os.path.lexists(wanted):
        return None
    found = [each for each in sources if each.digest.startswith(wanted)]
    if len(found) != 1:
        how_many = counted(len(found), "source") if found else "no source"
        raise SentinelError(f"`{shorten(wanted, 70)}` is the hash of {how_many}. See: sentinel memory pin")
    return found[0]


def _source_from_file(name: str) -> SourceView:
    text = read_text(Path(name))
    form = form_of(text)
    return SourceView(
        digest=form.digest, name=text_of(os.path.abspath(name)), pinned=False, sessions=(), lines=form.lines, text=text
    )


def _label(source: SourceView) -> str:
    return f"{source.name} ({source.digest[:SHORT_DIGEST]})"
