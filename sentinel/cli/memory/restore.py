from pathlib import Path

import click

from sentinel.api.requests import MemoryLog, Vaults
from sentinel.cli import output
from sentinel.cli.memory.log import sealed_path
from sentinel.cli.options import PATH, Target, json_option, on_store
from sentinel.memory.records import VersionView
from sentinel.model.errors import SentinelError
from sentinel.model.text import text_of


@click.command()
@click.argument("what", metavar="VERSION|PATH")
@click.option("--to", "copy", type=PATH, metavar="FILE", help="Write it to this new file, and not to its own place.")
@json_option
@on_store
def restore(target: Target, what: str, copy: Path | None, as_json: bool) -> None:
    """Bring back a version from `memory log`.

    Given a file, it brings back the last version that differs from it. Given a folder, every file that was deleted
    from it.
    """
    from sentinel.api.memory.reviewer import StoredVersions
    from sentinel.memory.history.restore import Restorer

    restorer = Restorer(StoredVersions(target.read), next(target.read(Vaults())))
    chosen: list[tuple[VersionView, list[VersionView]]]
    if what.isascii() and what.isdecimal() and len(what) < 19:
        chosen = [(version, []) for version in target.read(MemoryLog(version=int(what)))]
    else:
        chosen = restorer.choose(sealed_path(target, Path(what)))
    if copy and len(chosen) > 1:
        raise SentinelError("--to takes one version. Name a file, or a version from: sentinel memory log")
    for version, history in chosen:
        if copy:
            content, path, kept = restorer.saved(version), copy, None
            with copy.open("xb") as file:
                file.write(content)
        else:
            rewrite = restorer.restore(version, history)
            path, kept = rewrite.path, rewrite.apply()
        if as_json:
            output.print_json([{"id": version.id, "path": text_of(str(path)), "kept": kept and text_of(str(kept))}])
        else:
            said = f"Restored version {version.id}, of {output.moment(version.time)}, to {path}."
            output.say(said + (f" What was there had not been sealed, and is kept as {kept}." if kept else ""))
