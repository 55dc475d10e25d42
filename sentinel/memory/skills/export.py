"""Writes skills where agents look for them. A file cannot expire by itself, so an export also removes stale ones."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from sentinel.agents.instructions import EXPORTED_SKILLS
from sentinel.memory import home_files
from sentinel.memory.records import Offer
from sentinel.memory.skills import guidance
from sentinel.model.errors import SentinelError

_OURS = re.compile(guidance.folder_name("(s-[0-9a-frv][0-9a-f]{9})"))


def differences(top: Path, offers: Sequence[Offer]) -> Iterator[tuple[str, Path, bytes | None]]:
    """Yields the skill, path and wanted content of each outdated file. None means that it should be removed."""
    for folder in (top / each for each in EXPORTED_SKILLS):
        wanted = {each.id: guidance.skill_file(each.id, each.guidance, each.paths).encode() for each in offers}
        found = (_OURS.fullmatch(path.name) for path in (folder.iterdir() if folder.is_dir() else ()))
        for skill in sorted({*wanted, *(each[1] for each in found if each)}):
            path = folder / guidance.folder_name(skill) / "SKILL.md"
            if path.parent.is_symlink():
                raise SentinelError(f"{path.parent} is a link, which Sentinel did not make. Remove it.")
            if home_files.read(path) != wanted.get(skill):
                yield skill, path, wanted.get(skill)


def put(path: Path, content: bytes | None) -> None:
    if content is not None:
        home_files.write(path, content)
        return
    path.unlink()
    with suppress(OSError):  # somebody has put other files there
        path.parent.rmdir()
