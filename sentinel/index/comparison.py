"""Compares the index with the ledger, since an altered index could hide a finding."""

import sqlite3
from collections.abc import Container, Iterable, Iterator
from contextlib import closing, contextmanager
from heapq import merge
from operator import ne
from pathlib import Path
from typing import Any, Literal

from sentinel.index import database, listing, notices, overview, rulings, schema
from sentinel.ledger.operators import Operators
from sentinel.ledger.reader import Reader
from sentinel.model.entries import Entry, Kind
from sentinel.model.errors import Tampered
from sentinel.system.sqlite_files import is_circumstance, read_only

_NAMES = {"calls": "digest", "spans": "source || ' ' || first || ' ' || start || ' ' || entry || ' ' || \"end\""}


class Comparison:
    """Checks the index for verify/store.py. Unless `deep`, only the findings and decisions are derived again."""

    def __init__(self, store: Path, ledger: Reader, *, deep: bool) -> None:
        self._ledger, self._deep, self._upto = ledger, deep, 0
        self._index: sqlite3.Connection | None = None
        self._failure: Exception | None = None  # kept for `compare`, since tampering with the ledger may be its cause
        self._derived, fit = database.temporary(), database.fit(store, ledger)
        if fit is database.Fit.DAMAGED:
            self._failure = Tampered(f"The index is damaged. {schema.ADVICE}")
        elif fit is database.Fit.FOREIGN:
            self._failure = Tampered(database.FOREIGN)
        elif fit in database.USABLE:
            self._open(store / schema.FILE_NAME)

    def close(self) -> None:
        self._derived.close()
        if self._index:
            self._index.close()

    def derive(self, entries: Iterator[Entry]) -> None:
        """Derives a second index from the ledger's entries, which must begin with the first. Only if `deep`."""
        if self._deep and self._index:
            from sentinel.index.builder import Builder  # the parsers are slow to import

            try:
                with closing(Builder(self._derived, self._ledger, _passed_over(self._index, self._ledger))) as builder:
                    builder.catch_up(self._upto, entries)
            except Exception as error:
                self._failure = error

    def compare(self) -> Literal["rederived", "findings compared", "absent"]:
        """Raises Tampered, or whatever kept `derive` from finishing."""
        if self._failure:
            raise self._failure
        index, derived = self._index, self._derived
        with _blaming_the_index():
            # If an erasure came between the two snapshots, nobody will read this index as it is.
            if not index or database.is_outdated(index, self._ledger):
                return "absent"
            definitions = "SELECT sql FROM sqlite_master ORDER BY name"
            if index.execute(definitions).fetchall() != derived.execute(definitions).fetchall():
                raise Tampered(f"The index's tables were redefined. {schema.ADVICE}")
            if not self._deep:
                _derive_findings(derived, self._ledger, self._upto, _passed_over(index, self._ledger))
            tables = schema.TABLES if self._deep else ("findings", "subjects", "operators", "acks")
            if table := differing(index, derived, tables, renumbered=self._deep and self._ledger.last_erasure() > 0):
                raise Tampered(f"The index's table `{table}` differs from what the ledger says. {schema.ADVICE}")
        return "rederived" if self._deep else "findings compared"

    def is_acknowledged(self, key: str) -> bool:
        with closing(database.temporary()) as derived:
            _derive_findings(derived, self._ledger, self._ledger.size(), ())
            return listing.is_acknowledged(derived, key)

    def _open(self, path: Path) -> None:
        try:
            self._index = read_only(path)
            self._index.execute("PRAGMA cache_size = -16384")  # checking a table looks up each row in each index
            self._index.execute("BEGIN")
            (self._upto,) = self._index.execute("SELECT upto FROM progress").fetchone()
        except sqlite3.OperationalError as error:
            if not is_circumstance(error):
                raise
            self._index = None  # an erasure has just discarded it


def _passed_over(index: sqlite3.Connection, ledger: Reader) -> dict[int, str]:
    """Returns the entries that the index failed on, and why, but only those that a sealed finding accounts for."""
    if not (noted := notices.select(index, "what = ? ORDER BY entry", key := str(notices.What.UNINDEXED))):
        return {}
    sealed = (rulings.decode_ruling(entry.body).finding for entry in ledger.of_kind(Kind.FINDING) if entry.body)
    told = [finding for finding in sealed if finding and finding.key == key]
    named = {number for finding in told for number in finding.evidence}
    # A finding names only its latest entries, and counts the rest.
    unnamed = max((finding.count for finding in told), default=0) - len(named)
    accepted = [each for each in noted if each.entry in named]
    accepted += [each for each in noted if each.entry not in named][: max(unnamed, 0)]
    return {each.entry: each.detail.text or key for each in accepted}


def _derive_findings(derived: sqlite3.Connection, ledger: Reader, upto: int, passed_over: Container[int]) -> None:
    derived.execute("BEGIN")
    operators = Operators(ledger)
    for entry in merge(ledger.of_kind(Kind.FINDING), ledger.of_kind(Kind.OPERATOR), key=lambda entry: entry.number):
        if entry.number >= upto or entry.body is None or entry.number in passed_over:
            continue
        if entry.kind == Kind.FINDING:
            rulings.add_ruling(derived, entry)
        else:
            rulings.add_operator_record(derived, entry, operators)


@contextmanager
def _blaming_the_index() -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise Tampered(f"The index is damaged: {error}. {schema.ADVICE}") from None


def differing(
    index: sqlite3.Connection, derived: sqlite3.Connection, tables: Iterable[str], *, renumbered: bool
) -> str | None:
    """The first table that is damaged or differs.

    An erasure may have `renumbered` the calls and spans. They are then compared by their names.
    """
    if renumbered:
        overview.counted_into(derived, index)
    for table in tables:
        if index.execute(f"PRAGMA integrity_check({table})").fetchone() != ("ok",):
            return table
        for query in _queries(table, renumbered):
            if any(map(ne, _pages(index, query), _pages(derived, query))):
                return table
    return None


def _queries(table: str, renumbered: bool) -> list[str]:
    columns, key = list(schema.TABLES[table][0]), schema.TABLES[table][1].split()
    terms = {name: f't."{name}"' for name in columns}
    for owner, holders in schema.NUMBERED.items() if renumbered else ():
        if name := holders.get(table):
            terms[name] = f"(SELECT {_NAMES[owner]} FROM {owner} WHERE {holders[owner]} = t.{name})"
    # The order of calls says something only among those of one file, and among those with one id.
    orders = (
        ["file, number", "id, number"] if renumbered and table == "calls" else [", ".join(map(terms.__getitem__, key))]
    )
    return [f"SELECT {', '.join(terms.values())} FROM {table} t ORDER BY {order}" for order in orders]


def _pages(db: sqlite3.Connection, query: str) -> Iterator[list[Any]]:
    """Yields the query's rows in pages, and then an empty page, so that tables of different lengths differ."""
    rows = db.execute(query)
    while page := rows.fetchmany(64):
        yield page
    yield []
