"""`memory log`, `memory restore`, `memory watch` and `agent-settings`."""

import os
from pathlib import Path

import click

from sentinel.api import client
from sentinel.api.requests import MemoryLog, Vaults
from sentinel.cli import output
from sentinel.cli.memory.printing import origin, print_diff
from sentinel.cli.options import PATH, Target, json_option, on_store
from sentinel.cli.passphrase import asker, passphrase_option
from sentinel.memory.records import Places, VaultView, VersionView, Watch
from sentinel.model.errors import SentinelError
from sentinel.model.memory import Unwatch
from sentinel.model.text import counted, revealed, shorten, text_of

_SHOWN_LINES = 20


def _log_command(name: str, summary: str, patch_help: str, *, settings: bool) -> click.Command:
    """Makes `memory log` or `agent-settings`, which differ only in the files that they list."""

    @click.command(name, help=f"{summary}\n\nThe newest change comes first. PATH is a file or a folder.")
    @click.argument("path", type=PATH, required=False)
    @click.option("--session", metavar="SESSION", help="Only what this session changed.")
    @click.option(
        "-n", "--limit", type=click.IntRange(0, 2**31), default=50, metavar="N", help="Default: 50. For all, 0."
    )
    @click.option("-p", "--patch", is_flag=True, help=patch_help)
    @json_option
    @on_store
    def command(target: Target, path: Path | None, session: str | None, limit: int, patch: bool, as_json: bool) -> None:
        where = _sealed_path(target, path, settings) if path else None
        _print_log(
            target, MemoryLog(where, session and text_of(session), None, limit or None, patch, settings), as_json
        )

    return command


log = _log_command("log", "Show who changed which memory file.", "Show the lines that changed.", settings=False)
agent_settings = _log_command(
    "agent-settings",
    "Show who changed the agents' settings, hooks and MCP servers.",
    "Show the settings that changed, with credentials masked.",
    settings=True,
)


def _print_log(target: Target, query: MemoryLog, as_json: bool) -> None:
    versions: list[VersionView] = list(target.read(query))
    if as_json:
        output.print_json(versions)
    elif not versions:
        output.say(f"No such version of {'the settings' if query.settings else 'a memory file'} is sealed.")
    elif query.diffs:
        for version in versions:
            output.say("  ".join(_version_row(version)))
            if query.settings and version.call:
                output.say(f"By call {version.call}" + (f", through `{version.program}`." if version.program else "."))
            print_diff(version.diff or "")
    else:
        output.table(("VERSION", "TIME", "CHANGE", "BY", "FILE"), map(_version_row, versions), paths=["FILE"])


def _sealed_path(target: Target, given: Path, settings: bool = False) -> str:
    """Returns the absolute path that was sealed. A relative path is tried from here, and then from the home."""
    home = next(target.read(Vaults())).home
    here = Path(os.path.abspath(given))
    spellings = (here, here.parent.resolve() / here.name, here.resolve())
    paths = [*map(text_of, map(str, spellings)), os.path.normpath(os.path.join(home, text_of(str(given))))]
    sealed = (path for path in dict.fromkeys(paths) if list(target.read(MemoryLog(path, limit=1, settings=settings))))
    return next(sealed, paths[0])


def _version_row(version: VersionView) -> tuple[str, ...]:
    if version.who == "agent":
        who = origin(version.agent, (version.session,) if version.session else (), version.inferred)
    elif version.program:
        who = f"`{version.program}`"
    else:
        who = "git" if version.who == "git" else "no agent seen"
    change = f"{version.what} +{version.added} -{version.removed}"
    review = f" ({'unreviewed' if version.review == 'pending' else version.review})" if version.review else ""
    return str(version.id), output.moment(version.time), change, who, version.path + review


@click.command()
@click.argument("what", metavar="VERSION|PATH")
@click.option("--to", "copy", type=PATH, metavar="FILE", help="Write it to this new file, and not to its own place.")
@click.option("--with-rejected", is_flag=True, help="Also bring back the lines of it that a person has rejected.")
@json_option
@on_store
def restore(target: Target, what: str, copy: Path | None, with_rejected: bool, as_json: bool) -> None:
    """Bring back a version from `memory log`.

    Given a file, it brings back the last version that differs from it. Given a folder, every file that was deleted
    from it. Lines that a person has rejected are left out.
    """
    from sentinel.api.memory.reviewer import StoredVersions
    from sentinel.memory.history.restore import Restorer

    restorer = Restorer(StoredVersions(target.read), next(target.read(Vaults())))
    chosen: list[tuple[VersionView, list[VersionView]]]
    if what.isascii() and what.isdecimal() and len(what) < 19:
        chosen = [(version, []) for version in target.read(MemoryLog(version=int(what)))]
    else:
        chosen = restorer.choose(_sealed_path(target, Path(what)))
    if copy and len(chosen) > 1:
        raise SentinelError("--to takes one version. Name a file, or a version from: sentinel memory log")
    for version, history in chosen:
        if copy:
            content, path, kept = restorer.saved(version), copy, None
            with copy.open("xb") as file:
                file.write(content)
        else:
            rewrite = restorer.restore(version, history, with_rejected=with_rejected)
            content, path, kept = rewrite.wanted or b"", rewrite.path, rewrite.apply()
        left_out = version.rejected if version.rejected and content != restorer.saved(version) else ()
        if as_json:
            backup = text_of(str(kept)) if kept else None
            output.print_json([{"id": version.id, "path": text_of(str(path)), "kept": backup, "left_out": left_out}])
        else:
            said = f"Restored version {version.id}, of {output.moment(version.time)}, to {path}."
            output.say(said + (f" What was there had not been sealed, and is kept as {kept}." if kept else ""))
        if version.rejected:
            fate = (
                "Rejected lines were left out. To bring them back too, add: --with-rejected"
                if left_out
                else "The file now has what was rejected."
            )
            output.note(f"Version {version.id} holds {counted(len(version.rejected), 'line')} that a person rejected:")
            for line in version.rejected[:_SHOWN_LINES]:
                output.note(f"    {revealed(shorten(line, 200))}")
            output.note(fate)
        elif version.review in ("reverted", "pending"):
            fate = "a person reverted" if version.review == "reverted" else "nobody has reviewed yet"
            output.note(f"Version {version.id} is an agent's change that {fate}. See: sentinel memory list --all")


@click.command()
@click.argument("folder", metavar="[DIR]", type=PATH, required=False)
@click.option("--remove", is_flag=True, help="Stop watching DIR. This is an operator action. What is sealed stays.")
@passphrase_option
@json_option
@on_store
def watch(target: Target, folder: Path | None, remove: bool, passphrase_file: Path | None, as_json: bool) -> None:
    """Seal every version of a vault's notes, and check it daily. With no DIR, list the watched vaults."""
    from sentinel.api import actions
    from sentinel.api.memory import submissions

    if remove and not folder:
        raise click.UsageError("Name the vault to remove.")
    places: Places = next(target.read(Vaults()))
    path, said = text_of(os.path.realpath(folder or "/")), None
    if folder and remove:
        vault = next((each.path for each in places.vaults if os.path.join(places.home, each.path) == path), None)
        if vault is None:
            raise SentinelError(f"{path} is not watched. See: sentinel memory watch")
        actions.act(target.store, actions.unlock(target.store, asker(passphrase_file)), Unwatch(vault, actions.who()))
        said = f"{path} is no longer watched."
        if any(each.path == vault for each in next(target.read(Vaults())).vaults):
            raise SentinelError(f"{path} stays watched for as long as the setting `review.vault` names it.")
    elif folder:
        if reason := submissions.submit(target.store, target.settings, Watch(path)).reason:
            raise SentinelError(reason)
        said = f"Watching {path}."
        if client.probe(target.store) is None:
            said += " The next scan or run seals it."
    if as_json:
        output.print_json(next(target.read(Vaults())).vaults)
    elif said or not places.vaults:
        output.say(said or "No vault is watched. Add one with: sentinel memory watch DIR")
    else:
        output.table(("VAULT", "CHECKED", "RESULT"), map(_vault_row, places.vaults), paths=["VAULT"])


def _vault_row(vault: VaultView) -> tuple[str, ...]:
    result = f"{vault.score}/100, {counted(vault.problems, 'problem')}, {vault.new_problems:,} new"
    return vault.path, output.moment(vault.checked), vault.failure or (result if vault.checked else "not checked yet")
