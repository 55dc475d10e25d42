import gc
import os
from collections import defaultdict
from itertools import filterfalse
from pathlib import Path

import click
import msgspec

from sentinel import config
from sentinel.agents.instructions import MEMORY_KINDS
from sentinel.api.requests import Vaults
from sentinel.cli import output
from sentinel.cli.options import PATH, Place, json_option, placed
from sentinel.cli.output import reader_may_leave
from sentinel.config import Settings
from sentinel.memory.check import check_targets, encode_baseline
from sentinel.memory.check.problems import Kind, Problem, Report
from sentinel.memory.check.targets import Finder, Target
from sentinel.memory.records import Places
from sentinel.model.errors import SentinelError
from sentinel.model.text import counted, path_of, printable, text_of

_TITLES = {
    "vault": "a vault",
    **{kind: f"{agent.title}'s memory" for kind, agent in MEMORY_KINDS.items()},
    "instructions": "instructions",
}


@click.command()
@click.argument("path", type=PATH, metavar="[DIR]", required=False)
@click.option("--as", "kind", type=click.Choice(list(_TITLES)), help="What DIR is. Default: judged by what it holds.")
@click.option("--accept", is_flag=True, help="Write today's problems to the baseline, so that only new ones count.")
@click.option("--all", "everything", is_flag=True, help="Count the problems in the baseline too.")
@json_option
@placed
def check(place: Place, path: Path | None, kind: Kind | None, accept: bool, everything: bool, as_json: bool) -> int:
    """Audit a vault, an agent's memory or instruction files.

    With no DIR: the vault that you are in, else every memory that Sentinel knows. Exits 0 if healthy, 1 if degraded.
    """
    gc.set_threshold(100_000)  # on a large vault, looking for cycles takes a tenth of the time and frees nothing
    settings = config.load(place.config)
    targets, base = _chosen(place, path or (Path() if kind else None), kind, settings)
    if accept:
        _accept(targets, settings)
    report = check_targets(targets, base, settings.memory, with_baseline=not everything)
    with reader_may_leave():
        if as_json:
            output.print_json([{"score": report.score, "state": report.verdict, **msgspec.structs.asdict(report)}])
        else:
            _print(report)
    return 1 if report.problems else 0


def _chosen(place: Place, path: Path | None, kind: Kind | None, settings: Settings) -> tuple[list[Target], str]:
    """Returns what to check, and the folder to which the report's paths are relative."""
    home = os.path.abspath(place.home or Path.home())
    finder = Finder(settings.memory, None, home, _agent_folders(home, settings, own=not place.home))
    if path:
        named = os.path.abspath(path)
        os.stat(named)
        whole_home = named == home and not kind and not finder.kind_of(home)
        if targets := finder.everywhere(home) if whole_home else finder.at(named, kind):
            return targets, named if os.path.isdir(named) else os.path.dirname(named)
        raise SentinelError(f"{text_of(named)} is no vault, memory or instruction file, and holds none.")
    here = home if place.home else os.getcwd()
    if targets := finder.around(here):
        return targets, targets[0].folder
    if targets := [*finder.everywhere(here), *_sealed(place, finder)]:
        return targets, home
    raise SentinelError("This folder is in no vault, and no agent has a memory here. Name a folder to check.")


def _sealed(place: Place, finder: Finder) -> list[Target]:
    """Returns the watched vaults and sealed instruction files, if there is a store."""
    try:
        target = place.target()
        if not (place.store or target.store.private or target.store.ledger.exists()):
            return []
        places: Places = next(target.read(Vaults(instructions=True)))
    except SentinelError as error:
        if place.store:
            raise
        output.note(f"The watched vaults are left out, since the store cannot be read. {error}")
        return []
    paths = [os.path.join(path_of(places.home), path_of(vault.path)) for vault in places.vaults]
    for path in filterfalse(os.path.isdir, paths):
        output.note(f"The watched vault {text_of(path)} is gone. See: sentinel memory log")
    projects = finder.of_files(os.path.join(path_of(places.home), path_of(path)) for path in places.instructions)
    return [*(each for path in filter(os.path.isdir, paths) for each in finder.watched(path)), *projects]


def _agent_folders(home: str, settings: Settings, *, own: bool) -> dict[str, str]:
    from sentinel.agents.registry import AGENTS
    from sentinel.scope.folders import Folders

    folders = Folders(home, settings)
    bases = [*folders.configured(), *folders.named_by(os.environ if own else {}, AGENTS.values(), os.getcwd())]
    return {folders.folder_of(base): base.agent for base in bases}


def _accept(targets: list[Target], settings: Settings) -> None:
    from sentinel.system.safe_files import write_durably

    sharing = defaultdict(list)
    for target in targets:
        sharing[os.path.normpath(target.baseline)].append(target)
    for path, group in sharing.items():
        problems = check_targets(group, group[0].folder, settings.memory, with_baseline=False).problems
        if problems or os.path.lexists(path):
            write_durably(Path(path), encode_baseline(problems), 0o644)
            output.note(f"Accepted {counted(len(problems), 'problem')} in {text_of(path)}.")


def _print(report: Report) -> None:
    print(f"{report.score}/100 ({report.verdict.upper()})")
    for problem in report.problems:
        print(_line(problem, problem.check))
    for note in report.notes:
        print(_line(note, "note"))
    if report.accepted:
        print(f"The baseline accepts {counted(len(report.accepted), 'problem')}. See them with --all.")
    for each in report.checked:
        print(printable(f"Checked {counted(each.files, 'file')} in {each.path} as {_TITLES[each.kind]}."))


def _line(problem: Problem, label: str) -> str:
    return printable(f"  {problem.file}{f':{problem.line}' if problem.line else ''}: [{label}] {problem.message}")
