"""Which pages hold which group's rows, kept current at the cost of the pages that changed.

It keeps numbers and hashes, and no row. SQLite changes a page's parent whenever rows move between pages, and adds a
row at the right edge of its table. So the interior pages and the right edges show every new row, even where no WAL
names the pages that changed. A row that was changed in its place is found by the WAL, or else by comparing all pages.
"""

import sqlite3
from array import array
from collections import Counter, deque
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator

from sentinel.mirror.sqlite import cells, schema
from sentinel.mirror.sqlite.pages import Damaged, Pages
from sentinel.mirror.sqlite.schema import Table
from sentinel.model.rows import Link, Row, RowSorter, TableSorter

_ROOT = 0xFFFFFFFF  # as a parent
_RECENT_PAGES = 256
_MAX_TABLES = 4096  # ever seen, counting each change of a definition
_MAX_DEPTH = 20  # SQLite's own limit
_ROW_MAP = """
CREATE TABLE shares (page INTEGER, owner TEXT, digest INTEGER, size INTEGER);
CREATE INDEX shares_of_page ON shares (page);
CREATE INDEX shares_of_owner ON shares (owner);
"""


class Stale(Exception):
    """A page is no longer as the map has it."""


class RowMap:
    def __init__(self, pages: Pages, sorter: TableSorter) -> None:
        self.digests: Counter[str] = Counter()  # of each group: a sum, so that it ignores where the rows lie
        self.sizes: Counter[str] = Counter()
        self.touched: set[str] = set()  # the groups whose pages changed, until the caller takes them
        self.unmapped = 0  # bytes, at a guess, that the update under way has yet to read
        self.views: list[str] = []
        self.damaged: set[int] = set()  # the pages below which some could not be read
        self._pages, self._sorter = pages, sorter
        self._numbers: dict[str, int] = {}  # of the tables, by their definitions
        self._tables: list[tuple[Table, RowSorter] | None] = [None]
        self._roots: dict[int, int] = {}
        # By page number. A page that no followed table reaches has no parent. An overflow page has no table.
        self._hashes, self._parents, self._table_of = array("q"), array("I"), array("H")
        self._branches: dict[int, array[int]] = {}
        self._overflows: dict[int, bytes] = {}
        self._shares = sqlite3.connect(":memory:", check_same_thread=False)
        self._shares.executescript(_ROW_MAP)
        self._changed: set[int] = set()  # known to differ from the map
        self._orphans: set[int] = set()
        self._recent: deque[int] = deque(maxlen=_RECENT_PAGES)
        self._just_read = array("I")

    @property
    def tables(self) -> list[Table]:
        return [known[0] for number in self._roots.values() if (known := self._tables[number])]

    @property
    def page_count(self) -> int:
        return len(self._hashes)

    @property
    def is_behind(self) -> bool:
        return bool(self._changed)

    def suspect(self, numbers: Iterable[int]) -> Iterator[int]:
        """Compare these pages with the map. The next `update` reads those that differ."""
        hashes, parents, read = self._hashes, self._parents, self._pages.read
        for count, number in enumerate(numbers):
            if number < len(parents) and parents[number] and hash(read(number)) != hashes[number]:
                self._changed.add(number if self._table_of[number] or parents[number] == _ROOT else parents[number])
            if count % 64 == 0:
                yield 0

    def likely_pages(self) -> Iterator[int]:
        """Yields the pages most likely to have changed, for when no WAL names them."""
        yield from self._branches
        for number in (*self._roots, *self._recent):
            for _ in range(_MAX_DEPTH):
                number = self._branches[number][-1] if number in self._branches else number
            yield from (number, *self._overflow_of(number))

    def update(self) -> Generator[int, None, bool]:
        """Read the changed pages again. False if that must be repeated. Raises if a steady file's schema is damaged."""
        damaged = set(self.damaged)
        try:
            yield from self.suspect(self._just_read)
            self._just_read = array("I")
            yield from self._walk()
        except (Damaged, sqlite3.Error):
            if self._pages.is_steady:
                raise
        # Damage must be seen twice, since a file's times do not show a write within the same tick.
        if self._changed or self.damaged - damaged or not self._pages.is_steady:
            return False
        self._just_read = array("I")
        return True

    def rows(self, group: str) -> Iterator[tuple[Table, Row]]:
        """Yields a group's rows as of the last update, and the rows that they link to."""
        links = set()
        for table, row, content in self._rows_of(group):
            yield table, row
            if isinstance(content, Link):
                links.add(content)
        for link in links:
            yield from ((table, row) for table, row, _ in self._rows_of(link.group, link.table))

    def followed(self, sql: str) -> tuple[Table, RowSorter] | None:
        """The table that this statement made, unless its rows are not to be read."""
        return self._tables[self._number(sql)]

    def _rows_of(self, group: str, only: str | None = None) -> Iterator[tuple[Table, Row, Hashable]]:
        """Yields a group's rows, starting with the pages that changed last, since those may soon change again."""
        query = "SELECT page FROM shares WHERE owner = ? ORDER BY rowid DESC"
        for (number,) in self._shares.execute(query, (group,)).fetchall():
            table, sort = self._table(self._table_of[number])
            if only not in (None, table.name):
                continue

            def read(wanted: int, number: int = number) -> bytes:
                for source in (self._pages.read, self._pages.read_checkpointed):
                    if hash(page := source(wanted)) == self._hashes[wanted]:
                        return page
                self._changed.add(number)
                raise Stale

            for row, size in self._rows_in(number, read(number), table, read):
                owner, content = sort(row)
                if owner != group:
                    continue
                if size > cells.MAX_RECORD:
                    raise Damaged(f"a row of `{table.name}` is larger than the limit of {cells.MAX_RECORD >> 20} MiB")
                yield table, row, content

    def _walk(self) -> Iterator[int]:
        if (more := self._pages.count + 1 - len(self._hashes)) > 0:
            self.unmapped = 0 if self._hashes else more * self._pages.size
            for numbers in (self._hashes, self._parents, self._table_of):
                numbers.frombytes(bytes(more * numbers.itemsize))
        stored, self.views = schema.definitions(self._pages)
        roots = {root: table for root, sql in stored.items() if (table := self._number(sql))}
        self._disown(_ROOT, self._roots)
        self._roots = roots
        self._changed |= {number for number in self.damaged if number < _ROOT and self._table_of[number]}
        self.damaged = set()
        above: set[int] = set()
        for number in self._changed:
            while number not in above and 0 < number < _ROOT:
                above.add(number)
                number = self._parents[number]
        seen = bytearray(len(self._hashes))
        waiting = [(root, _ROOT, table) for root, table in roots.items()]
        while waiting:
            number, parent, table = waiting.pop()
            try:
                page = self._claim(number, parent, seen)
                if number in self._changed or (hash(page), table) != (self._hashes[number], self._table_of[number]):
                    self._learn(number, page, table, seen)
                    waiting += ((each, number, table) for each in self._branches.get(number, ()))
                elif number in above:
                    waiting += ((each, number, table) for each in above.intersection(self._branches.get(number, ())))
            except Damaged:
                self.damaged.add(parent)
            yield 0
        while self._orphans:
            self._forget(self._orphans.pop())
            yield 0
        self.unmapped = 0

    def _claim(self, number: int, parent: int, seen: bytearray) -> bytes:
        if not 0 < number < len(seen) or seen[number]:
            raise Damaged(cells.MALFORMED)
        seen[number] = True
        if self._parents[number] not in (0, _ROOT, parent):
            self._changed.add(self._parents[number])  # one of the two is out of date, or was read torn
        self._parents[number] = parent
        self._orphans.discard(number)
        self.unmapped = max(self.unmapped - self._pages.size, 0)
        return self._pages.read(number)

    def _learn(self, number: int, page: bytes, table_number: int, seen: bytearray) -> None:
        self._forget(number)
        table, sort = self._table(table_number)
        overflow = array("I")

        def read(wanted: int) -> bytes:
            content = self._claim(wanted, number, seen)
            self._forget(wanted)
            self._hashes[wanted] = hash(content)
            overflow.append(wanted)
            return content

        shares: dict[str, tuple[int, int]] = {}
        try:
            for row, size in self._rows_in(number, page, table, read):
                group, content = sort(row)
                digest, total = shares.get(group, (0, 0))
                shares[group] = digest + (hash((table_number, content)) >> 16), total + size
            if branches := cells.branches(number, page):
                self._branches[number] = array("I", branches)
        finally:
            if overflow:
                self._overflows[number] = overflow.tobytes()
        for group, (digest, size) in shares.items():
            self._shares.execute("INSERT INTO shares VALUES (?, ?, ?, ?)", (number, group, digest, size))
            self._count(group, digest, size)
        self._hashes[number], self._table_of[number] = hash(page), table_number
        self._recent.append(number)
        self._just_read.append(number)
        self._just_read.extend(overflow)

    def _forget(self, number: int) -> None:
        self._disown(number, (*self._branches.pop(number, ()), *self._overflow_of(number)))
        self._overflows.pop(number, None)
        if self._table_of[number]:
            query = "SELECT owner, digest, size FROM shares WHERE page = ?"
            for group, digest, size in self._shares.execute(query, (number,)).fetchall():
                self._count(group, -digest, -size)
            self._shares.execute("DELETE FROM shares WHERE page = ?", (number,))
        self._hashes[number] = self._table_of[number] = 0
        self._changed.discard(number)

    def _disown(self, parent: int, children: Iterable[int]) -> None:
        """Detaches child pages from their parent. They are forgotten unless the walk finds them another."""
        for number in children:
            if 0 < number < len(self._parents) and self._parents[number] == parent:
                self._parents[number] = 0
                self._orphans.add(number)

    def _count(self, group: str, digest: int, size: int) -> None:
        self.digests[group] += digest
        self.sizes[group] += size
        self.touched.add(group)
        if not self.sizes[group]:
            del self.digests[group], self.sizes[group]

    def _overflow_of(self, number: int) -> "array[int]":
        return array("I", self._overflows.get(number, b""))

    def _rows_in(
        self, number: int, page: bytes, table: Table, read: Callable[[int], bytes]
    ) -> Iterator[tuple[Row, int]]:
        for rowid, record, size in cells.payloads(number, page, self._pages.usable, read):
            yield table.row(rowid, cells.values(record, self._pages.encoding, size)), size

    def _table(self, number: int) -> tuple[Table, RowSorter]:
        known = self._tables[number]
        assert known
        return known

    def _number(self, sql: str) -> int:
        """Returns the number of the table that this statement creates, or 0 if that table is not followed."""
        if sql not in self._numbers:
            if len(self._numbers) >= _MAX_TABLES:
                raise Damaged(f"it has had more than {_MAX_TABLES} tables")
            table = schema.table(sql)
            sort = None if table.name.startswith("sqlite_") else self._sorter(table.name, table.columns)
            self._tables += [(table, sort)] if sort else []
            self._numbers[sql] = len(self._tables) - 1 if sort else 0
        return self._numbers[sql]
