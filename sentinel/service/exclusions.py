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
        self._dashed = {project: _dashed(project) for project in projects}

    def by_name(self, name: str, *, if_unsure: bool) -> bool:
        """Most agents name a project's folder after its path, with dashes for all other marks.

        So `/work/shop-front` is spelt like `/work/shop/front`, and only the folders that exist tell the two apart.
        """
        for folder in name.split("/")[:-1]:
            word = _dashed(folder)
            if folder in self._hashes or word in self._dashed.values():
                return True
            for project in (project for project, dashed in self._dashed.items() if _is_below(word, dashed)):
                if _leads_into(word, project, project) or (
                    if_unsure and not _leads_into(word, os.path.dirname(project), project)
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


def _leads_into(word: str, folder: str, project: str) -> bool:
    """Whether the word spells a path through something in the folder that is spelt like a part of the project."""
    try:
        inside = [_dashed(os.path.join(folder, name)) for name in os.listdir(folder)]
    except OSError:
        return False  # on a copied home the projects are not there to look at
    return any(each.startswith(_dashed(project) + "-") and _is_below(word, each) for each in inside)
