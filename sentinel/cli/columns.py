"""Fits a table into a width. It prints nothing, and the text that it is given must be printable already."""

import unicodedata
from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

GAP = 2
_READABLE = 28  # what the main column keeps, before others are left out
_NARROWEST = 10
_WORD = 12  # the longest word that Sentinel itself puts in a cell, such as a verdict


class Whole(str):
    """A cell that is never cut, such as an id or a time. Where room is short, its `brief` form stands for it."""

    brief: str

    def __new__(cls, text: str, brief: str | None = None) -> Self:
        cell = super().__new__(cls, text)
        cell.brief = brief or text
        return cell


class Id(Whole):
    """An id, whose brief form is used only if that still tells the rows apart."""


class Location(str):
    """A path or URL among other text. It is cut in the middle."""


class Column(NamedTuple):
    position: int
    width: int
    brief: bool = False
    is_path: bool = False

    def fitted(self, cell: str) -> str:
        if isinstance(cell, Whole):
            return cell.brief if self.brief else cell
        return cut(cell, self.width, in_middle=self.is_path or isinstance(cell, Location))


def arrange(
    rows: Sequence[Sequence[str]], room: int, paths: Collection[str], optional: Sequence[str], main: str | None
) -> list[Column]:
    """Lays out the columns, whose headings are the first row. It tries brief forms, then fewer and narrower columns."""
    headings = list(rows[0])
    cells = list(zip(*rows, strict=True))
    columns = {
        name: Column(at, max(map(width_of, cells[at])), is_path=name in paths) for at, name in enumerate(headings)
    }
    if not room:
        return list(columns.values())
    main = main or headings[-1]

    def excess(main_width: int = room) -> int:
        widths = (min(each.width, main_width) if name == main else each.width for name, each in columns.items())
        return sum(widths) + GAP * (len(columns) - 1) - room

    def narrow(names: Collection[str], least: int, main_width: int = room) -> None:
        """Narrows these columns, the widest first, but not below `least`."""
        floors = {name: max(least, _uncut_width(cells[columns[name].position], columns[name].brief)) for name in names}
        for name in names:
            columns[name] = columns[name]._replace(width=min(columns[name].width, max(room, floors[name])))
        while excess(main_width) > 0 and (able := [name for name in names if columns[name].width > floors[name]]):
            widest = max(able, key=lambda name: columns[name].width)
            columns[widest] = columns[widest]._replace(width=columns[widest].width - 1)

    for name, column in columns.items():
        if excess(2 * _READABLE) > 0 and _stays_distinct(cells[column.position]):
            briefs = (cell.brief if isinstance(cell, Whole) else cell for cell in cells[column.position])
            columns[name] = column._replace(width=max(map(width_of, briefs)), brief=True)
    narrow(list(columns), _READABLE)
    for name in optional:
        if excess(_READABLE) > 0:
            del columns[name]
    narrow([name for name in columns if name != main], 2 * _NARROWEST, _READABLE)
    narrow([name for name in columns if name != main and name not in paths], _WORD, _READABLE)
    narrow(list(columns), _NARROWEST)
    narrow(list(columns), 4)
    if _is_cut(columns[main], cells):
        columns[main] = columns[main]._replace(width=columns[main].width + max(-excess(), 0))
    last = list(columns)[-1]  # rows that were not measured may need what is left
    columns[last] = columns[last]._replace(width=columns[last].width + max(-excess(), 0))
    return list(columns.values())


def _is_cut(column: Column, cells: Sequence[Sequence[str]]) -> bool:
    return any(column.fitted(cell) != cell for cell in cells[column.position] if not isinstance(cell, Whole))


def _uncut_width(cells: Sequence[str], brief: bool) -> int:
    wholes = (cell.brief if brief else cell for cell in cells if isinstance(cell, Whole))
    return max(map(width_of, (cells[0], *wholes)))


def _stays_distinct(cells: Sequence[str]) -> bool:
    ids = {str(cell): cell.brief for cell in cells if isinstance(cell, Id)}
    return len(ids) == len(set(ids.values()))


def width_of(text: str) -> int:
    """Returns how many of a terminal's cells the text takes."""
    return len(text) if text.isascii() else sum(map(_cells, text))


def cut(text: str, width: int, *, in_middle: bool = False) -> str:
    """Shortens text to `width` cells. With `in_middle` it keeps more of the end, where a path has the file's name."""
    if width_of(text) <= width:
        return text
    end = _beginning(text[::-1], (width - 1) * 2 // 3)[::-1] if in_middle else ""
    return f"{_beginning(text, width - 1 - width_of(end))}…{end}"


def _beginning(text: str, width: int) -> str:
    for at, character in enumerate(text):
        if (width := width - _cells(character)) < 0:
            return text[:at]
    return text


def _cells(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1
