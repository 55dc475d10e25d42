"""Audits a vault, an agent's own memory, or instruction files. It never writes."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from sentinel.config.memory import MemorySettings
from sentinel.memory.check import baseline
from sentinel.memory.check.agent_memory import check_native
from sentinel.memory.check.files import Files, raw_name
from sentinel.memory.check.instructions import check_instructions
from sentinel.memory.check.problems import Checked, Problem, Report, in_order
from sentinel.memory.check.targets import Finder, Target
from sentinel.memory.check.vault import check_vault
from sentinel.model.text import path_of, text_of, to_text

__all__ = ["Problem", "Report", "check_folder", "check_targets"]


def check_folder(folder: Path, settings: MemorySettings, owner: int | None = None) -> Report:
    """With `owner`, nothing that belongs to another user is listed or read."""
    path = os.path.abspath(folder)
    return check_targets(Finder(settings, owner).watched(path), path, settings, owner)


def check_targets(
    targets: Sequence[Target],
    base: str,
    settings: MemorySettings,
    owner: int | None = None,
    *,
    with_baseline: bool = True,
) -> Report:
    """Paths are given relative to `base` where they lie below it. Unless `with_baseline`, no baseline applies."""
    problems, notes, accepted, checked = [], [], [], []
    for target in dict.fromkeys(targets):
        files = Files(target.folder, owner)
        found = in_order(map(_as_text, [*_examine(files, target, settings), *files.faults]))
        allowance = baseline.load(files, target.baseline) if with_baseline else Counter()
        new, old = baseline.sift((each for each in found if not each.advisory), allowance)
        problems += _rebased(new, target.folder, base)
        accepted += _rebased(old, target.folder, base)
        notes += _rebased([each for each in found if each.advisory], target.folder, base)
        checked.append(Checked(target.kind, text_of(target.folder), len(files.notes_read)))
    return Report(in_order(problems), in_order(notes), in_order(accepted), tuple(checked))


def _examine(files: Files, target: Target, settings: MemorySettings) -> Iterable[Problem]:
    if target.kind == "vault":
        return check_vault(files, settings)
    if target.kind == "instructions":
        return check_instructions(files, target)
    return check_native(files, target.kind, settings)


def _as_text(problem: Problem) -> Problem:
    """A file's name need not be UTF-8."""
    return replace(problem, file=to_text(raw_name(problem.file)), message=to_text(raw_name(problem.message)))


def _rebased(problems: list[Problem], folder: str, base: str) -> list[Problem]:
    if folder == base:
        return problems
    paths = (os.path.normpath(os.path.join(folder, path_of(each.file))) for each in problems)
    names = (text_of(path.removeprefix(os.path.join(base, ""))) for path in paths)
    return [replace(each, file=name) for each, name in zip(problems, names, strict=True)]
