"""Keeps the rows that are added while the map is being made, since they may be gone before it is ready.

It needs no map: SQLite gives a new row a higher rowid than any other, which puts it at the right edge of its table.
"""

import sqlite3
from collections.abc import Generator, Hashable, Iterator
from contextlib import closing

from sentinel.mirror.sqlite import cells, schema
from sentinel.mirror.sqlite.pages import Damaged, Pages
from sentinel.mirror.sqlite.row_map import RowMap
from sentinel.mirror.sqlite.schema import Table
from sentinel.model.rows import LEFT_OUT, Row

_MAX_BYTES = 16 << 20


class NewestRows:
    def __init__(self, pages: Pages, row_map: RowMap) -> None:
        """`pages` must not be the row map's own, which has to stay at one commit."""
        self.rows: dict[str, dict[Hashable, tuple[Table, Row]]] = {}  # by group and key
        self.size = 0
        self._pages, self._map = pages, row_map
        self._marks: dict[Table, int] = {}  # each table's last rowid at the first reading

    def read(self) -> Generator[int, None, bool]:
        """Saves the rows that were added since the first reading, and returns whether any is new."""
        before = self.size
        if before > _MAX_BYTES:
            return False
        try:
            with closing(self._pages):
                yield from self._pages.advance()
                found = [each for each in self._past_marks() if each[0] != LEFT_OUT]
                if not self._pages.is_steady:
                    return False
        except (Damaged, sqlite3.Error):
            return False  # it was read torn, or else the map reports it
        for group, table, row, size in found:
            kept, key = self.rows.setdefault(group, {}), key_of(table, row)
            self.size += 0 if key in kept else size
            kept[key] = table, row
            self._map.touched.add(group)
        return self.size > before

    def restart(self) -> None:
        self._marks.clear()

    def drop(self, group: str) -> None:
        self.rows.pop(group, None)
        if not self.rows:
            self.size = 0

    def _past_marks(self) -> Iterator[tuple[str, Table, Row, int]]:
        pages = self._pages
        read = schema.bounded_reader(pages, _MAX_BYTES)
        for root, sql in schema.definitions(pages)[0].items():
            if not (followed := self._map.followed(sql)):
                continue
            (table, sort), waiting = followed, [root]
            while waiting:
                page = read(number := waiting.pop())
                if branches := cells.branches(number, page):
                    waiting += branches
                    continue
                found = list(cells.payloads(number, page, pages.usable, read))
                rowids = [rowid or 0 for rowid, _, _ in found] or [0]
                mark = self._marks.setdefault(table, rowids[-1])
                for rowid, record, size in found:
                    if (rowid or 0) > mark:
                        row = table.row(rowid, cells.values(record, pages.encoding))
                        yield sort(row)[0], table, row, size
                if rowids[0] <= max(mark, 0):
                    break


def key_of(table: Table, row: Row) -> Hashable:
    return table.name, row.get("id", row[table.columns[0]])
