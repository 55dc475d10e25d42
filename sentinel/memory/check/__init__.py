"""Audits a vault, an agent's own memory, or instruction files. It never writes."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sentinel.config.memory import MemorySettings
from sentinel.memory.check.agent_memory import check_native
from sentinel.memory.check.files import Files, raw_name
from sentinel.memory.check.instructions import check_instructions
from sentinel.memory.check.problems import Checked, Problem, Report, in_order
from sentinel.memory.check.targets import Finder, Target
from sentinel.memory.check.vault import check_vault
from sentinel.memory.entries import decode
from sentinel.model.errors import SentinelError
from sentinel.model.text import path_of, text_of, to_text


def check_folder(folder: Path, settings: MemorySettings, owner: int | None = None) -> Report:
    """Checks the memory in a folder. With `owner`, nothing that belongs to another user is listed or read."""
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
        allowance = _load_baseline(files, target.baseline) if with_baseline else Counter()
        new, old = _split_by_baseline((each for each in found if not each.advisory), allowance)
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
    """Escapes the bytes of a file name that are not UTF-8."""
    return replace(problem, file=to_text(raw_name(problem.file)), message=to_text(raw_name(problem.message)))


def _rebased(problems: list[Problem], folder: str, base: str) -> list[Problem]:
    if folder == base:
        return problems
    paths = (os.path.normpath(os.path.join(folder, path_of(each.file))) for each in problems)
    names = (text_of(path.removeprefix(os.path.join(base, ""))) for path in paths)
    return [replace(each, file=name) for each, name in zip(problems, names, strict=True)]


class _Baseline(msgspec.Struct):
    """Old problems that their owner has accepted, so that only new ones count."""

    accepted: dict[str, int]  # how much of each, by `Problem.key`


def encode_baseline(problems: Iterable[Problem]) -> bytes:
    sizes: Counter[str] = Counter()
    for problem in problems:
        sizes[problem.key] += problem.size
    return msgspec.json.format(msgspec.json.encode(_Baseline(dict(sizes)), order="sorted")) + b"\n"


def _load_baseline(files: Files, path: str) -> Counter[str]:
    try:
        return Counter(msgspec.json.decode(decode(files.read(path)), type=_Baseline).accepted)
    except FileNotFoundError:
        return Counter()
    except OSError as error:
        raise SentinelError(f"Cannot read {text_of(path)}: {error.strerror}.") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise SentinelError(f"{text_of(path)} is not a baseline ({error}). Write it again with --accept.") from None


def _split_by_baseline(problems: Iterable[Problem], allowance: Counter[str]) -> tuple[list[Problem], list[Problem]]:
    """Splits problems into new and accepted. A problem that has grown, or occurs once more, is new."""
    new, accepted = [], []
    for problem in problems:
        if allowance[problem.key] >= problem.size:
            allowance[problem.key] -= problem.size
            accepted.append(problem)
        else:
            new.append(problem)
    return new, accepted
