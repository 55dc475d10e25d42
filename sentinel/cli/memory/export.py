from pathlib import Path

import click

from sentinel.api.requests import Vaults
from sentinel.cli import output
from sentinel.cli.options import PATH, Target, json_option, on_store
from sentinel.memory.records import Places
from sentinel.model.errors import SentinelError
from sentinel.model.text import counted, path_of, text_of


@click.command()
@click.argument("folder", metavar="[DIR]", type=PATH, default=".")
@click.option("--check", is_flag=True, help="Write nothing. Exit 1 if a file is missing, altered or stale.")
@json_option
@on_store
def export(target: Target, folder: Path, check: bool, as_json: bool) -> int:
    """Write a repository's approved skills into it as SKILL.md files, and remove those that are no longer served."""
    from sentinel.api.memory import delivery
    from sentinel.memory.skills import export as exporting
    from sentinel.memory.skills.repositories import locate
    from sentinel.system.accounts import as_user

    if not folder.is_dir():
        raise SentinelError(f"{folder} is not a folder.")
    places: Places = next(target.read(Vaults()))
    top, settings = Path(path_of(locate(text_of(str(folder.resolve())), places.owner)[0])), target.settings()
    offers = delivery.offers(target.store, settings, top, None)
    with as_user(places.owner):
        changes = list(exporting.differences(top, offers))
    if not check:
        written = {skill for skill, _, content in changes if content}
        list(delivery.sealed(target.store, settings, (each for each in offers if each.id in written), "export", top))
        with as_user(places.owner):
            for _, path, content in changes:
                exporting.put(path, content)
    words = ("stale", "missing or altered") if check else ("removed", "written")
    rows = [
        {"id": skill, "path": text_of(str(path)), "state": words[bool(content)]} for skill, path, content in changes
    ]
    if as_json:
        output.print_json(rows)
    else:
        for row in rows:
            output.say(f"{row['path']}: {row['state']}")
        if not (check and changes):
            output.say(f"{top} has {counted(len(offers), 'approved skill')}, and its files are up to date.")
    return int(check and bool(changes))
