"""Parses the diff and patch formats in which agents record an edit."""

import re
from collections.abc import Iterable, Iterator

from sentinel.agents.fields import as_objects, as_texts
from sentinel.model.session_steps import Hunk, Swap

_HEADER = re.compile(r"^@@ -\d+(?:,\d+)? \+(\d{1,9})(?:,\d+)? @@.*\n", re.MULTILINE)
_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)\n?", re.MULTILINE)


def unified(diff: str) -> tuple[Hunk, ...]:
    parts = _HEADER.split(diff)[1:]
    return tuple(
        _hunk(int(start), body.removesuffix("\n").split("\n"))
        for start, body in zip(parts[::2], parts[1::2], strict=True)
    )


def structured(hunks: object) -> tuple[Hunk, ...]:
    """Parses hunks in the form that npm's `diff` package gives."""
    return tuple(
        _hunk(start, as_texts(hunk.get("lines")))
        for hunk in as_objects(hunks)
        if type(start := hunk.get("newStart")) is int
    )


def sections(patch: str) -> Iterator[tuple[str, str, str]]:
    """For each file of an `apply_patch` text: Add, Update or Delete, its path, and the lines that follow."""
    parts = _FILE.split(patch)[1:]
    return zip(parts[::3], parts[1::3], parts[2::3], strict=True)


def enveloped(patch: str) -> Iterator[tuple[str, str | None, tuple[Swap, ...]]]:
    """Each file of an `apply_patch` text: its path, then its content if it is new, else its changes."""
    for action, path, body in sections(patch.partition("*** End Patch")[0]):
        hunks = [_hunk(0, part.removesuffix("\n").split("\n")) for part in re.split(r"(?m)^@@.*\n", body) if part]
        if action == "Add":
            yield path, "".join(f"{line}\n" for hunk in hunks for line in hunk.new), ()
        else:
            sides = (("".join(f"{line}\n" for line in side) for side in (each.old, each.new)) for each in hunks)
            yield path, None, tuple(Swap(old, new, whole_lines=True) for old, new in sides)


def _hunk(start: int, lines: Iterable[str]) -> Hunk:
    marked = [(line[:1] or " ", line[1:].removesuffix("\r")) for line in lines]
    old, new = (tuple(text for mark, text in marked if mark in (" ", own)) for own in "-+")
    # A hunk that leaves no lines is numbered by the line before it.
    return Hunk(max(start - 1 if new else start, 0), old, new)
