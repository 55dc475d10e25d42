"""Recognises the files of projects that the settings exclude, by their folder's name or their first records."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256

_WORKING_FOLDER = re.compile(rb'"(?:cwd|directory)"\s*:\s*("(?:[^"\\]|\\.)*")')
_FIRST_RECORD = 64 << 10


class Exclusions:
    def __init__(self, projects: Sequence[str]) -> None:
        self.projects = tuple(projects)
        self._hashes = [sha256(os.fsencode(project)).hexdigest() for project in projects]
        self._dashed = [(_dashed(project), _lookalikes(project)) for project in projects]

    def by_name(self, name: str) -> bool:
        """Most agents name a project's folder after its path, with dashes for all other marks."""
        for folder in name.split("/")[:-1]:
            word = _dashed(folder)
            if folder in self._hashes or any(
                _is_below(word, project) and not any(_is_below(word, other) for other in others)
                for project, others in self._dashed
            ):
                return True
        return False

    def admits(self, head: bytes) -> bool:
        if match := _WORKING_FOLDER.search(head):
            with suppress(ValueError):  # then it names no project
                return not any(f"{json.loads(match[1])}/".startswith(f"{project}/") for project in self.projects)
        if any(digest.encode() in head.partition(b"\n")[0] for digest in self._hashes):
            return False
        # A first record that is still being written may yet name an excluded project.
        return bool(head) and (b"\n" in head or head.endswith(b"}") or head[:1] != b"{" or len(head) > _FIRST_RECORD)


def _dashed(path: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "-", path).strip("-")


def _is_below(word: str, project: str) -> bool:
    return f"{word}-".startswith(f"{project}-")


def _lookalikes(project: str) -> list[str]:
    """`/work/shop-front` is spelt like a folder in `/work/shop`, and is not one."""
    parent = os.path.dirname(project)
    try:
        siblings = [_dashed(os.path.join(parent, name)) for name in os.listdir(parent)]
    except OSError:
        return []  # on a copied home the projects are not there to look at
    return [word for word in siblings if word.startswith(_dashed(project) + "-")]
