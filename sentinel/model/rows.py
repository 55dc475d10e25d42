"""Rows of an agent's database, as the mirror shows them to the code that knows that agent."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

Value = bytes | memoryview | int | float | None  # text is `bytes`, since it need not be UTF-8; a BLOB is a `memoryview`
Row = Mapping[str, Value]

# The group that a row is exported with, and what in the row is worth a new export when it changes.
# That may be a `Link`.
RowSorter = Callable[[Row], tuple[str, Hashable]]
# Given a table's name and columns, in lower case. None: its rows are not to be read.
TableSorter = Callable[[str, Sequence[str]], RowSorter | None]
LEFT_OUT = "\0"  # the group of rows that share a table with sessions, and are never exported


class Link(NamedTuple):
    """The row's group is exported with the rows that another group has in this table."""

    group: str
    table: str


def in_one_group(table: str, columns: Sequence[str]) -> RowSorter | None:
    return lambda row: ("", tuple(row.values()))


def quoted(name: str) -> str:
    """Quotes a table's or a column's name for SQL."""
    return '"' + name.replace('"', '""') + '"'
