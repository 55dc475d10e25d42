"""Folds a session's edits of one file into its text before and after, so that what was undone leaves no trace.

A transcript often shows only a few lines around each change. Each other line is unknown, and equals only itself.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from sentinel.model.session_steps import Edited, Hunk, Swap

MAX_LINES = 50_000
_MAX_COMPARED = 500


@dataclass(eq=False, slots=True)
class _Line:
    text: str | None = None


class _Misfit(Exception):
    """The edit does not fit the text as it is known, so something else has changed the file."""


class FileEdits:
    def __init__(self) -> None:
        self._before: list[_Line] = []
        self._after: list[_Line] = []
        self._view: tuple[int, str] | None = None
        self.edited = False
        self.created = False
        self.sure = True  # the record accounts for every change

    @property
    def before(self) -> list[str | None]:
        return [line.text for line in self._before]

    @property
    def after(self) -> list[str | None]:
        return [line.text for line in self._after]

    def view(self, line: int, text: str) -> None:
        """Notes what the session read of the file. It may be stale, so it is used only if the first edit fits it."""
        if not self.edited:
            self._view = (max(line - 1, 0), text)

    def apply(self, edit: Edited) -> None:
        first, self.edited = not self.edited, True
        self.created |= first and edit.before == ""
        if first and self._view and edit.before is None:
            start, seen = self._view[0], _lines(self._view[1])
            if self._attempt(Edited(0, "", "", hunks=(Hunk(start, seen, seen),))) and self._attempt(edit):
                return
            self._before, self._after = [], []
        self.sure = self.sure and self._attempt(edit)

    def changes(self, before: Sequence[str], after: Sequence[str]) -> Iterator[tuple[list[int], list[int]]]:
        """The lines that each net change takes out and puts in, given the code on each line of both sides."""
        (olds, old), (news, new) = _compared(self._before, before), _compared(self._after, after)
        shortest = min(len(old), len(new))
        head = next((n for n in range(shortest) if old[n] != new[n]), shortest)
        tail = next((n for n in range(shortest - head) if old[-1 - n] != new[-1 - n]), shortest - head)
        old, new = old[head : len(old) - tail], new[head : len(new) - tail]
        matcher = SequenceMatcher(None, old, new, autojunk=max(len(old), len(new)) > _MAX_COMPARED)
        for tag, a, b, c, d in matcher.get_opcodes():
            if tag != "equal":
                yield olds[head + a : head + b], news[head + c : head + d]

    def _attempt(self, edit: Edited) -> bool:
        try:
            if edit.before is not None:
                whole = _lines(edit.before)
                self._patch(Hunk(0, whole, whole))
                if any(line.text for line in self._after[len(whole) :]):
                    raise _Misfit
            if edit.after is not None:
                self._overwrite(edit)
            for hunk in edit.hunks:
                self._patch(hunk)
            for swap in edit.swaps:
                self._swap(swap)
        except _Misfit:
            return False
        return bool(edit.after is not None or edit.hunks or edit.swaps)

    def _overwrite(self, edit: Edited) -> None:
        known = edit.before is not None or self.created or (self._after and None not in self.after)
        if not known or len(lines := _lines(edit.after or "")) > MAX_LINES:
            raise _Misfit
        self._after = [_Line(text) for text in lines]

    def _patch(self, hunk: Hunk) -> None:
        end = hunk.start + len(hunk.old)
        if max(end, len(self._after)) + len(hunk.new) > 2 * MAX_LINES:
            raise _Misfit
        unseen = [_Line() for _ in range(end - len(self._after))]
        self._before += unseen
        self._after += unseen
        for line, text in zip(self._after[hunk.start : end], hunk.old, strict=True):
            if line.text is None:
                line.text = text
            elif line.text.split() != text.split():
                raise _Misfit
        # A patch may show tabs as spaces, which is no change to the lines that it keeps.
        kept = {text: line.text for line, text in zip(self._after[hunk.start : end], hunk.old, strict=True)}
        self._after[hunk.start : end] = [_Line(kept.get(text, text)) for text in hunk.new]

    def _swap(self, swap: Swap) -> None:
        old, new = swap.old.replace("\r\n", "\n"), swap.new.replace("\r\n", "\n")
        text = "".join("\0\n" if line is None else f"{line}\n" for line in self.after)
        if swap.whole_lines and (not old or f"\n{old}" not in f"\n{text}"):
            self._elsewhere(_lines(old), _lines(new))
            return
        if "\0" in old + new or old not in text:
            raise _Misfit
        unknown = (line for line in self._after if line.text is None)
        if len(text) + (text.count(old) if swap.everywhere else 1) * len(new) > 200 * MAX_LINES:
            raise _Misfit
        lead = "\n" if swap.whole_lines else ""
        swapped = _lines((lead + text).replace(lead + old, lead + new, -1 if swap.everywhere else 1)[len(lead) :])
        self._after = [next(unknown, _Line()) if line == "\0" else _Line(line) for line in swapped]

    def _elsewhere(self, old: tuple[str, ...], new: tuple[str, ...]) -> None:
        """Applies a change to lines that were not seen before, at a place that the record does not give."""
        own = {line for line in self.after if line and any(map(str.isalnum, line))} - set(self.before)
        if self.created or not own.isdisjoint(set(old) - set(new)):
            raise _Misfit
        self._patch(Hunk(len(self._after) + 1, old, new))


def _lines(text: str) -> tuple[str, ...]:
    plain = text.removeprefix("\ufeff").replace("\r\n", "\n")
    return tuple(plain.removesuffix("\n").split("\n")) if plain else ()


def _compared(lines: Sequence[_Line], code: Sequence[str]) -> tuple[list[int], list[object]]:
    kept = [number for number, line in enumerate(lines) if line.text is None or code[number].strip()]
    return kept, [lines[number] if lines[number].text is None else code[number].rstrip() for number in kept]
