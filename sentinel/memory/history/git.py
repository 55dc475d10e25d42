"""Recognises the changes that git makes to a project's files when it switches branch, pulls or resets."""

import posixpath
import re
from functools import cache

from sentinel.index.memory_versions import Version
from sentinel.index.round import Round
from sentinel.model.clock import SECOND
from sentinel.model.memory import PROJECT, VAULT
from sentinel.model.text import to_text

# A commit changes no file, so it explains nothing.
_MOVE = re.compile(rb"> (\d{1,12}) [-+]\d{4}\t(?:checkout|pull|merge|reset|rebase|cherry-pick|revert|clone)\b")
_SLACK = 2 * SECOND


class Checkouts:
    def __init__(self, round: Round) -> None:
        self._round = round
        self._moves = cache(self._read)

    def explain(self, version: Version, start: int, end: int) -> bool:
        """Whether HEAD moved in that time, by the repository's reflog. Git writes that last, in whole seconds."""
        if version.agent not in (PROJECT, VAULT):
            return False
        return any(start - SECOND <= time <= end + _SLACK for time in self._moves(version.location.base))

    def _read(self, base: str) -> list[int]:
        while base.strip("/"):
            folder = f"{base}/.git"
            if link := self._round.setting(base, ".git"):  # a worktree or a submodule
                named = to_text(link[:4096]).removeprefix("gitdir:").strip()
                folder = (
                    self._round.record.versions.local(posixpath.join(self._round.record.versions.home, base, named))
                    or ""
                )
            if folder and "\0" not in folder and (log := self._round.setting(folder, "logs/HEAD")) is not None:
                return [int(seconds) * SECOND for seconds in _MOVE.findall(log)]
            base = posixpath.dirname(base)
        return []
