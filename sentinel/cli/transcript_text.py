"""Prints transcript text beside a margin that says what became of it.

The text is always indented, so it cannot pass for a line of Sentinel's own.
"""

import textwrap

from sentinel.cli import output
from sentinel.investigate.wording import fate_in_words
from sentinel.model.investigation import Cause, Fate
from sentinel.model.text import counted, printable, printable_lines, shorten

WHOLESALE = (Fate.REMOVED, Fate.RESTORED)
_LONGEST_LINE = 400
_MARKS: dict[Fate | None, tuple[str, str | None]] = {
    None: (" ", None),
    **dict.fromkeys((Fate.REMOVED, Fate.ALTERED), ("-", "red")),
    **dict.fromkeys((Fate.INSERTED, Fate.REPLACEMENT), ("+", "yellow")),
    Fate.MOVED: (">", "yellow"),
    Fate.RESTORED: ("=", "green"),
    Fate.UNSEALED: ("?", "cyan"),
}


class Margin:
    def __init__(self) -> None:
        self._fate: Fate | None = None
        self._cause: Cause | None = None

    def changes(self, fate: Fate | None, cause: Cause | None) -> bool:
        return (fate, cause) != (self._fate, self._cause)

    def enter(self, fate: Fate | None, cause: Cause | None) -> None:
        """A run of records with one fate begins with a line that tells it."""
        if not self.changes(fate, cause):
            return
        told, self._fate, self._cause = self._cause if self._fate is Fate.ALTERED else None, fate, cause
        if fate:
            words = fate_in_words(fate, None if fate is Fate.REPLACEMENT and cause == told else cause)
            for line in _wrapped(printable(words), 2):
                self.line(output.styled(line, _MARKS[fate][1], bold=True))

    def line(self, text: str, indent: int = 0) -> None:
        mark, colour = _MARKS[self._fate]
        print(f"{output.styled(mark, colour, bold=True)} {' ' * indent}{text}".rstrip())

    def text(self, text: str, indent: int, most: int | None, *, dim: bool = False) -> None:
        lines = text.strip("\n").split("\n") if text.strip() else []
        for line in lines[:most]:
            shown = printable_lines((shorten(line, _LONGEST_LINE) if most else line).removesuffix("\r")).expandtabs(4)
            for piece in _wrapped(shown, indent + 2):
                self.line(output.styled(piece, dim=dim), indent)
        if most and len(lines) > most:
            self.line(output.styled(f"… {counted(len(lines) - most, 'more line')} (--full)", dim=True), indent - 2)


def _wrapped(text: str, indent: int) -> list[str]:
    room = max(output.width() - indent, 20)
    if not output.width() or len(text) <= room:
        return [text]
    if len(text) > 20 * _LONGEST_LINE:  # textwrap takes quadratic time over one long word
        return [text[start : start + room] for start in range(0, len(text), room)]
    return textwrap.wrap(text, room, break_on_hyphens=False) or [""]
