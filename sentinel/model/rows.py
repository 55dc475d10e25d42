"""Rows of an agent's database, as the mirror shows them to the code that knows that agent."""

from collections.abc import Callable, Hashable, Mapping, Sequence

Value = bytes | memoryview | int | float | None  # text is `bytes`, since it need not be UTF-8; a BLOB is a `memoryview`
Row = Mapping[str, Value]

# The group that a row is exported with, and what in the row is worth a new export when it changes.
RowSorter = Callable[[Row], tuple[str, Hashable]]
# Given a table's name and columns, in lower case. None: its rows are not to be read.
TableSorter = Callable[[str, Sequence[str]], RowSorter | None]


def in_one_group(table: str, columns: Sequence[str]) -> RowSorter | None:
    return lambda row: ("", tuple(row.values()))


def quoted(name: str) -> str:
    """A table's or a column's name, for SQL."""
    return '"' + name.replace('"', '""') + '"'
