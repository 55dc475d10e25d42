from contextlib import closing

import click

from sentinel import config
from sentinel.cli import output
from sentinel.cli.options import Place, json_option, placed
from sentinel.cli.output import reader_may_leave
from sentinel.memory.guard import excuse, git_hooks, judge, reasons
from sentinel.memory.guard.commit import Refusal
from sentinel.memory.guard.repository import Repository
from sentinel.model.text import shorten, text_of


@click.command()
@click.option("--install", is_flag=True, help="Run before each commit in this repository. Existing hooks are kept.")
@click.option("--uninstall", is_flag=True, help="Take the guard out of the hooks again.")
@click.option("--reason", metavar="TEXT", help="Record why the removal is deliberate, so that the commit passes.")
@json_option
@placed
def guard(place: Place, install: bool, uninstall: bool, reason: str | None, as_json: bool) -> int:
    """Refuse a git commit that loses memory.

    With no option, it judges what is staged. Exits 0 if that is allowed, 1 if it is refused.
    """
    if [install, uninstall, reason is not None].count(True) > 1 or (as_json and (install or uninstall)):
        raise click.UsageError("--install and --uninstall cannot be combined with each other, --reason or --json.")
    if reason is not None and not any(map(str.isalnum, reason)):
        raise click.UsageError("--reason needs some words.")
    with closing(Repository()) as repository:
        if uninstall:
            output.say(
                "The guard is removed." if git_hooks.uninstall(repository) else "The guard was not installed here."
            )
            return 0
        settings = config.load(place.config).memory
        if install:
            _install(repository, place)
            return 0
        refused, excused = ([], excuse(repository, settings, reason)) if reason else judge(repository, settings)
    with reader_may_leave():
        if as_json:
            output.print_json([{"allowed": not refused, "refused": _rows(refused), "excused": _rows(excused)}])
        else:
            _print(refused, excused)
    return 1 if refused else 0


def _install(repository: Repository, place: Place) -> None:
    folder = git_hooks.install(repository, [f"--config={place.config.absolute()}"] if place.config else [])
    output.say(f"The guard now runs before each commit and merge, from {text_of(str(folder))}.")
    if (repository.top / ".pre-commit-config.yaml").exists():
        output.say(
            "`pre-commit install` would overwrite it. List sentinel-memory-guard in .pre-commit-config.yaml too."
        )
    elif folder.parts[-2:] == (".husky", "_"):
        output.say("Husky overwrites it at each `npm install`. Add `sentinel memory guard` to .husky/pre-commit too.")
    elif any(repository.top.glob("*lefthook.*")):
        output.say("`lefthook install` would replace it. Add `sentinel memory guard` to lefthook's pre-commit too.")


def _rows(refusals: list[Refusal]) -> list[dict[str, str]]:
    return [{"file": text_of(each.file), "message": text_of(each.message)} for each in refusals]


def _print(refused: list[Refusal], excused: list[Refusal]) -> None:
    for each in excused:
        output.note(text_of(f"{each.file}: {each.message}. Allowed by the reason staged in {reasons.RECORD}."))
    for each in refused:
        output.note(text_of(f"{each.file}: {each.message}"))
        for example in each.examples:
            output.note(f"    {shorten(example, 100)}")
    if refused:
        output.note("Sentinel refused this commit. Put back what was lost, or move it to the archive.")
        output.note(
            f'If the removal is deliberate: sentinel memory guard --reason "WHY", and commit {reasons.RECORD} too.'
        )
