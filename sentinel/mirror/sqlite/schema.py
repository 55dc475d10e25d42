"""Which tables a database has, and their columns. No view, trigger, formula or virtual table of the agent's is run."""

import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass

from sentinel.mirror.sqlite import cells
from sentinel.mirror.sqlite.pages import Damaged, Pages
from sentinel.model.rows import Value, quoted
from sentinel.model.text import to_text

_MAX_BYTES = 4 << 20
_COMPUTED = 2  # what `table_xinfo` says of a column that is generated when it is read
_LITERAL = re.compile(
    r"[-+]?[0-9]{1,19}(\.[0-9]{1,18})?|'([^']|''){0,200}'|x'([0-9a-f]{2}){0,200}'|true|false", re.IGNORECASE
)
_UNDEFINED = re.compile(r"no such (collation sequence|function): (.+)")
_MAX_UNDEFINED = 16
_OPTIONS = re.compile(r"\)[\s,a-z]{0,40}$", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    name: str
    columns: tuple[str, ...]  # in the order of a record
    defaults: tuple[Value, ...]  # for a record that is older than some of the columns
    alias: str | None  # the column that stands for the rowid

    def row(self, rowid: int | None, values: list[Value]) -> dict[str, Value]:
        row = dict(zip(self.columns, (*values, *self.defaults[len(values) :]), strict=False))
        if self.alias and row[self.alias] is None:
            row[self.alias] = rowid
        return row


def definitions(pages: Pages) -> tuple[dict[int, str], list[str]]:
    """Returns each stored table's SQL by its root page, and the names of the views and virtual tables."""
    stored, computed = {}, []
    for record in _records(pages) if pages.count else ():
        match cells.values(record, pages.encoding):
            case [b"table", _, _, int(root), bytes(sql)] if root:
                stored[root] = to_text(sql)
            case [b"table" | b"view", bytes(name), *_]:
                computed.append(to_text(name.lower()))
    return stored, computed


def table(sql: str) -> Table:
    """SQLite parses the statement, in an empty database and with no right to run a query."""
    # STRICT says nothing of how rows are stored, and SQLite before 3.37 refuses it.
    sql = _OPTIONS.sub(lambda options: ") WITHOUT ROWID" if "rowid" in options[0].lower() else ")", sql)
    if not sql.upper().startswith("CREATE TABLE "):
        raise Damaged("malformed database schema")
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("PRAGMA writable_schema = ON")  # or SQLite's own tables, such as sqlite_stat1, would be refused
        db.set_authorizer(lambda action, *_: sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_SELECT else 0)
        _create(db, sql)
        db.set_authorizer(None)
        (name,) = db.execute("SELECT name FROM sqlite_master WHERE sql IS NOT NULL").fetchone()
        columns = [row for row in db.execute(f"PRAGMA table_xinfo({quoted(name)})") if row[6] != _COMPUTED]
        keys = [row for row in columns if row[5]]
        if sql.endswith("WITHOUT ROWID"):
            columns.sort(key=lambda row: (not row[5], row[5]))
        literals = (row[4] if _LITERAL.fullmatch(row[4] or "") else "NULL" for row in columns)
        db.text_factory = bytes
        defaults = db.execute(f"SELECT {', '.join(literals)}").fetchone()
    alias = _lower(keys[0][1]) if len(keys) == 1 and keys[0][2].lower() == "integer" else None
    return Table(_lower(name), tuple(_lower(row[1]) for row in columns), defaults, alias)


def _create(db: sqlite3.Connection, sql: str) -> None:
    """Creates the table, with dummies for collations and functions that this SQLite lacks. None is called."""
    for _ in range(_MAX_UNDEFINED):
        try:
            db.execute(sql)
            return
        except sqlite3.OperationalError as error:
            if not (undefined := _UNDEFINED.match(str(error))):
                raise
            if undefined[1] == "function":
                db.create_function(undefined[2], -1, lambda *_: None, deterministic=True)
            else:
                db.create_collation(undefined[2], lambda *_: 0)
    db.execute(sql)


def _lower(name: str) -> str:
    """Lowers only the ASCII letters, as SQLite does."""
    return name.encode().lower().decode()


def bounded_reader(pages: Pages, most: int) -> Callable[[int], bytes]:
    """Returns a page reader that raises Damaged on a repeated page or after `most` bytes, so that a walk ends."""
    seen: set[int] = set()

    def read(number: int) -> bytes:
        if number in seen or not 0 < number <= pages.count or len(seen) * pages.size > most:
            raise Damaged("malformed database schema")
        seen.add(number)
        return pages.read(number)

    return read


def _records(pages: Pages) -> Iterator[bytes]:
    read, waiting = bounded_reader(pages, _MAX_BYTES), [1]
    while waiting:
        page = read(number := waiting.pop())
        waiting += cells.branches(number, page)
        yield from (record for _, record, _ in cells.payloads(number, page, pages.usable, read))
