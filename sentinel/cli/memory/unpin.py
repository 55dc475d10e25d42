import os
from pathlib import Path

import click

from sentinel.api.requests import Skills, Sources
from sentinel.cli import output
from sentinel.cli.memory._recipients import print_recipients
from sentinel.cli.options import Target, json_option, on_store
from sentinel.cli.passphrase import asker, passphrase_option
from sentinel.memory.records import SkillView, SourceView
from sentinel.model.errors import SentinelError
from sentinel.model.skills import Unpin
from sentinel.model.text import text_of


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
    from sentinel.cli.memory import _sources

    pinned: list[SourceView] = [each for each in target.read(Sources()) if each.pinned]
    chosen: dict[str, SourceView] = {}
    for name in names:
        one = _sources.by_digest(name, pinned)
        now = _sources.from_file(name).digest if not one and os.path.isfile(name) else None
        found = [one] if one else [e for e in pinned if e.name == text_of(os.path.abspath(name)) or e.digest == now]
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
        output.say(f"Unpinned {_sources.label(source)}.")
    for skill in suspended:
        print()
        output.say(f"Skill {skill.id} ({skill.summary}) is suspended.{' Nobody received it.' * (not skill.recipients)}")
        print_recipients(skill)
