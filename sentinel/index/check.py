"""Holds the index against the ledger, since an altered index could hide a finding."""

import sqlite3
from contextlib import closing
from heapq import merge
from itertools import zip_longest

from sentinel.index import actions, database, rulings, schema
from sentinel.index.builder import Builder
from sentinel.ledger.reader import Reader
from sentinel.model.entries import Kind
from sentinel.model.errors import Tampered


def check(index: sqlite3.Connection, ledger: Reader, *, deep: bool) -> None:
    """Raises Tampered. Without `deep`, only the findings and decisions are derived again."""
    try:
        (upto,) = index.execute("SELECT upto FROM progress").fetchone()
        if database.is_outdated(index, ledger):
            return  # an erasure came between the two snapshots, and nobody will read this index again
        with closing(database.temporary()) as derived:
            definitions = "SELECT sql FROM sqlite_master ORDER BY name"
            if index.execute(definitions).fetchall() != derived.execute(definitions).fetchall():
                raise Tampered(f"The index's tables were redefined. {schema.ADVICE}")
            if deep:
                Builder(derived, ledger).catch_up(upto)
            else:
                derived.execute("BEGIN")
                adders = {Kind.FINDING: rulings.add_ruling, Kind.OPERATOR: actions.add_operator_record}
                for entry in merge(*map(ledger.of_kind, adders), key=lambda entry: entry.number):
                    if entry.number < upto and entry.body is not None:
                        adders[Kind(entry.kind)](derived, entry)
            for table in schema.TABLES if deep else ("findings", "subjects", "operators", "acks"):
                _compare(index, derived, table)
    except sqlite3.DatabaseError as error:
        raise Tampered(f"The index is damaged: {error}. {schema.ADVICE}") from None


def _compare(index: sqlite3.Connection, derived: sqlite3.Connection, table: str) -> None:
    query = f"SELECT * FROM {table} ORDER BY {', '.join(schema.TABLES[table][1].split())}"
    sound = index.execute(f"PRAGMA integrity_check({table})").fetchone() == ("ok",)
    if not sound or any(found != wanted for found, wanted in zip_longest(index.execute(query), derived.execute(query))):
        raise Tampered(f"The index's table `{table}` differs from what the ledger says. {schema.ADVICE}")
