"""Holds the index against the ledger, since an altered index could hide a finding."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from heapq import merge
from operator import ne
from typing import Any

from sentinel.index import acknowledgements, database, rulings, schema
from sentinel.ledger.operators import Operators
from sentinel.ledger.reader import Reader
from sentinel.model.entries import Entry, Kind
from sentinel.model.errors import Tampered


class Check:
    """Unless `derive` is called first, only the findings and decisions are derived again."""

    def __init__(self, index: sqlite3.Connection, ledger: Reader) -> None:
        self._index, self._ledger = index, ledger
        self._derived, self._whole = database.temporary(), False
        self._failure: Exception | None = None
        with _blaming_the_index():
            (self._upto,) = index.execute("SELECT upto FROM progress").fetchone()

    def close(self) -> None:
        self._derived.close()

    def derive(self, entries: Iterator[Entry]) -> None:
        """Given the ledger's, from the first."""
        from sentinel.index.builder import Builder  # the parsers are slow to import

        try:
            Builder(self._derived, self._ledger).catch_up(self._upto, entries)
        except Exception as error:  # The ledger's own checks come first: its tampering may be the cause.
            self._failure = error
        self._whole = True

    def compare(self) -> None:
        """Raises Tampered, or whatever kept `derive` from finishing."""
        if self._failure:
            raise self._failure
        index, derived = self._index, self._derived
        with _blaming_the_index():
            if database.is_outdated(index, self._ledger):
                return  # an erasure came between the two snapshots, and nobody will read this index again
            definitions = "SELECT sql FROM sqlite_master ORDER BY name"
            if index.execute(definitions).fetchall() != derived.execute(definitions).fetchall():
                raise Tampered(f"The index's tables were redefined. {schema.ADVICE}")
            if not self._whole:
                derived.execute("BEGIN")
                operators, kinds = Operators(self._ledger), (Kind.FINDING, Kind.OPERATOR)
                for entry in merge(*map(self._ledger.of_kind, kinds), key=lambda entry: entry.number):
                    if entry.number >= self._upto or entry.body is None:
                        continue
                    if entry.kind == Kind.FINDING:
                        rulings.add_ruling(derived, entry)
                    else:
                        acknowledgements.add_operator_record(derived, entry, operators)
            for table in schema.TABLES if self._whole else ("findings", "subjects", "operators", "acks"):
                _compare(index, derived, table)


@contextmanager
def _blaming_the_index() -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise Tampered(f"The index is damaged: {error}. {schema.ADVICE}") from None


def _compare(index: sqlite3.Connection, derived: sqlite3.Connection, table: str) -> None:
    query = f"SELECT * FROM {table} ORDER BY {', '.join(schema.TABLES[table][1].split())}"
    sound = index.execute(f"PRAGMA integrity_check({table})").fetchone() == ("ok",)
    if not sound or any(map(ne, _pages(index, query), _pages(derived, query))):
        raise Tampered(f"The index's table `{table}` differs from what the ledger says. {schema.ADVICE}")


def _pages(db: sqlite3.Connection, query: str) -> Iterator[list[Any]]:
    """The last is empty, so that of two tables the shorter differs."""
    rows = db.execute(query)
    while page := rows.fetchmany(64):
        yield page
    yield []
