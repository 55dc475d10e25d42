import os
from pathlib import Path

import click

from sentinel.api.requests import MemoryLog, Vaults
from sentinel.cli import output
from sentinel.cli.memory._items import origin, print_diff
from sentinel.cli.options import PATH, Target, json_option, on_store
from sentinel.memory.records import VersionView
from sentinel.model.text import text_of


@click.command()
@click.argument("path", type=PATH, required=False)
@click.option("--session", metavar="SESSION", help="Only what this session wrote.")
@click.option("-n", "--limit", type=click.IntRange(0, 2**31), default=50, metavar="N", help="Default: 50. For all, 0.")
@click.option("-p", "--patch", is_flag=True, help="Show the lines that changed.")
@json_option
@on_store
def log(target: Target, path: Path | None, session: str | None, limit: int, patch: bool, as_json: bool) -> None:
    """Show who changed which memory file, newest first. PATH is a file or a folder."""
    where = sealed_path(target, path) if path else None
    query = MemoryLog(where, session and text_of(session), None, limit or None, patch)
    versions: list[VersionView] = list(target.read(query))
    if as_json:
        output.print_json(versions)
    elif not versions:
        output.say("No such version of a memory file is sealed.")
    elif patch:
        for version in versions:
            output.say("  ".join(_row(version)))
            print_diff(version.diff or "")
    else:
        output.table(("VERSION", "TIME", "CHANGE", "BY", "FILE"), map(_row, versions))


def sealed_path(target: Target, given: Path) -> str:
    """Absolute. A relative one is tried from the current folder, and then from the home, as the log prints it."""
    home = next(target.read(Vaults())).home
    here = Path(os.path.abspath(given))
    spellings = (here, here.parent.resolve() / here.name, here.resolve())
    paths = [*map(text_of, map(str, spellings)), os.path.normpath(os.path.join(home, text_of(str(given))))]
    return next((path for path in dict.fromkeys(paths) if list(target.read(MemoryLog(path, limit=1)))), paths[0])


def _row(version: VersionView) -> tuple[str, ...]:
    who = f"`{version.program}`" if version.program else {"git": "git"}.get(version.who, "no agent seen")
    if version.who == "agent":
        who = origin(version.agent, (version.session,) if version.session else (), version.inferred)
    change = f"{version.what} +{version.added} -{version.removed}"
    review = f" ({'unreviewed' if version.review == 'pending' else version.review})" if version.review else ""
    return str(version.id), output.moment(version.time), change, who, version.path + review
