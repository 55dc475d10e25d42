"""What a check finds."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from sentinel.model.text import shorten

Check = Literal["protocol", "links", "inbox", "bloat"]
Kind = str  # "vault", "instructions", or an agent's `OwnMemory.kind`


class Problem(msgspec.Struct, frozen=True):
    check: Check
    file: str
    line: int | None  # None if it concerns a whole file or folder
    message: str
    subject: str  # what it is about, in words that stay when lines move
    size: int = 1  # how far past a limit it is
    advisory: bool = False  # worth knowing, and not counted
    mendable: bool = False  # a dead link whose note seems to have been renamed or moved

    @property
    def key(self) -> str:
        return f"{self.check}:{self.file}:{self.subject}"


class Checked(msgspec.Struct, frozen=True):
    kind: Kind
    path: str
    files: int


class Report(msgspec.Struct, frozen=True):
    problems: tuple[Problem, ...]
    notes: tuple[Problem, ...]
    accepted: tuple[Problem, ...]  # by a baseline
    checked: tuple[Checked, ...]

    @property
    def score(self) -> int:
        return max(0, 100 - 10 * len(self.problems))

    @property
    def verdict(self) -> str:
        return "degraded" if self.problems else "healthy"


def in_order(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    return tuple(
        sorted(dict.fromkeys(problems), key=lambda each: (not each.mendable, each.file, each.line or 0, each.check))
    )


def quoted(text: str) -> str:
    return f'"{shorten(" ".join(text.split()), 60)}"'
