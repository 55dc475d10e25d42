"""Agents' instruction files: what they import, and how much of them loads."""

import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from sentinel.agents.base import Agent
from sentinel.agents.instructions import DEFAULT_LOADER, loader_of
from sentinel.agents.loading import Imports
from sentinel.agents.registry import AGENTS
from sentinel.memory.check import limits
from sentinel.memory.check.duplicates import duplicates
from sentinel.memory.check.files import Files, is_markdown, name_of
from sentinel.memory.check.links import problem_with
from sentinel.memory.check.notes import Note
from sentinel.memory.check.problems import Problem
from sentinel.memory.check.suggestions import Suggestions
from sentinel.memory.check.targets import Target

# Anything else after an @ may be a person, a package or a decorator.
_MEANT_AS_FILE = re.compile(r"^(?:\.\.?|~)/|\.(?:mdx?|markdown|txt|rst|json|ya?ml|toml)\W*$", re.IGNORECASE)


def check_instructions(files: Files, target: Target) -> Iterator[Problem]:
    for name in target.files:
        if not (note := files.note(name)):
            continue
        yield from duplicates(note)
        if not target.personal:  # a path in personal instructions is meant for any project
            yield from _dead_links(files, note)
        agent = AGENTS.get(loader_of(files.path(name)) or "", DEFAULT_LOADER)
        if largest := agent.instructions.largest_file:
            yield from limits.of_file(note, agent.title, largest)
        if agent.instructions.budget:
            yield from _shared_budget(files, note, agent, target)
        if imports := agent.instructions.imports:
            yield from _imports(files, note, agent.title, imports, target.home)
        elif agent.instructions.files:
            yield from _ignored_imports(note, agent.title)


def imported_notes(text: str, raw: bytes) -> list[str]:
    """The Markdown files that an instruction file imports, as it spells them."""
    return [written for _, written in _written_imports(Note("", text, raw)) if is_markdown(written)]


def _dead_links(files: Files, note: Note) -> Iterator[Problem]:
    """Yields dead links. A path may be relative to the file, or to any folder above it in its project."""
    folders = Path(name_of(files.root), note.name).parents
    for link in note.links():
        path = re.sub(r":\d+(-\d+)?$", "", link.path)
        if link.wiki or not path or path.startswith("~") or (path.startswith("/") and files.exists(path)):
            continue
        if not any(files.exists(str(folder / path.lstrip("/"))) for folder in folders[: _depth(files, folders)]):
            yield problem_with(note.name, link, _advice(files, str(folders[0] / path)))


def _depth(files: Files, folders: Sequence[Path]) -> int | None:
    """Returns how many folders up to search: to the repository's root or, with an owner, to the checked folder."""
    tops = (
        depth
        for depth, folder in enumerate(folders, 1)
        if files.exists(str(folder / ".git")) or (files.owner is not None and str(folder) == name_of(files.root))
    )
    return next(tops, None)


def _imports(files: Files, first: Note, title: str, imports: Imports, home: str | None) -> Iterator[Problem]:
    seen, waiting = {first.name}, deque([(first, 1)])
    while waiting:
        note, hop = waiting.popleft()
        for line, written in _written_imports(note, imports):
            if written.startswith("~/") and not home:
                continue
            path = os.path.join(home or "", written[2:]) if written.startswith("~/") else written
            name = _beside(files, note.name, path)
            fault = None
            if not files.exists(name):
                advice = _advice(files, name)
                fault = _MEANT_AS_FILE.search(written) and f"dead import @{written}{advice and ': '}{advice}"
            elif name not in seen and hop > imports.hops:
                fault = f"@{written} is not loaded: {title} follows only {imports.hops} imports in a row"
            elif name not in seen:
                seen.add(name)
                if is_markdown(name) and (imported := files.note(name)):
                    waiting.append((imported, hop + 1))
            if fault:
                yield Problem("links", note.name, line, fault, f"@{written}")


def _beside(files: Files, source: str, path: str) -> str:
    """Resolves an import's path. If the source is a link, both its folder and its target's folder are tried."""
    folders = (os.path.dirname(files.path(source)), os.path.dirname(os.path.realpath(files.path(source))))
    names = [os.path.relpath(os.path.join(name_of(folder), path), name_of(files.root)) for folder in folders]
    return next(filter(files.exists, names), names[0])


def _written_imports(
    note: Note, imports: Imports | None = DEFAULT_LOADER.instructions.imports
) -> Iterator[tuple[int, str]]:
    if not imports:
        return
    prose = note.prose if imports.in_comments else note.uncommented_prose
    for number, line in enumerate(prose.split("\n"), 1):
        for path in map(imports.path, imports.pattern.findall(line)):
            if path and "://" not in path:
                yield number, path


def _advice(files: Files, name: str) -> str:
    folder, wanted = os.path.split(name)
    likely = Suggestions({child: child for child in files.children(folder)})(wanted)
    return f"did you mean {likely}?" if likely else ""


def _shared_budget(files: Files, note: Note, agent: Agent, target: Target) -> Iterator[Problem]:
    def loaded_in(folder: Path) -> Path:
        paths = [folder / name for name in agent.instructions.files]
        return next((each for each in paths if each == path or _size(files, each)), paths[0])

    path = Path(files.path(note.name))
    if (loaded := loaded_in(path.parent)) != path:
        yield Problem(
            "protocol", note.name, None, f"{agent.title} loads {loaded.name} instead", "hidden", advisory=True
        )
    elif not target.personal:
        top = next((folder for folder in path.parents if os.path.lexists(folder / ".git")), path.parent)
        spent = sum(_size(files, loaded_in(folder)) for folder in path.parent.parents if folder.is_relative_to(top))
        yield from limits.of_budget(note, agent.title, spent, dict(target.budgets)[agent.name])


def _ignored_imports(note: Note, title: str) -> Iterator[Problem]:
    for line, written in _written_imports(note):
        if is_markdown(written):
            message = f"{title} has no imports, and does not load @{written}"
            yield Problem("links", note.name, line, message, f"@{written}", advisory=True)


def _size(files: Files, path: Path) -> int:
    with suppress(OSError):  # then the agent has no such file to load either
        return len(files.read(str(path)))
    return 0
