"""Copies some rows of a table from one index to another. A query takes a set of values, of any size, as `IN ?`."""

import sqlite3
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from sentinel.index import schema


def execute(db: sqlite3.Connection, query: str, values: Collection[object]) -> sqlite3.Cursor:
    db.execute("CREATE TEMP TABLE IF NOT EXISTS wanted (value)")
    db.execute("DELETE FROM wanted")
    db.executemany("INSERT INTO wanted VALUES (?)", zip(values))
    return db.execute(query.replace("?", "wanted"))


def column(db: sqlite3.Connection, query: str, values: Collection[object]) -> set[Any]:
    """What a query with one column finds, without NULL."""
    return {found for (found,) in execute(db, query, values)} - {None} if values else set()


def copy_rows(
    source: sqlite3.Connection, target: sqlite3.Connection, table: str, condition: str, values: Collection[object] = ()
) -> None:
    """Replaces the target's rows that meet the condition with the source's."""
    execute(target, f"DELETE FROM {table} WHERE {condition}", values)
    insert(target, table, execute(source, f"SELECT * FROM {table} WHERE {condition}", values))


def insert(db: sqlite3.Connection, table: str, rows: Iterable[tuple[Any, ...]]) -> None:
    db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(schema.TABLES[table][0]))})", rows)


def copy_renumbered(
    source: sqlite3.Connection, target: sqlite3.Connection, table: str, name: str, numbers: Mapping[int, int]
) -> None:
    """Adds all the source's rows, with other numbers in the column of that name."""
    at = list(schema.TABLES[table][0]).index(name)
    rows = source.execute(f"SELECT * FROM {table}")
    insert(target, table, ((*row[:at], numbers[row[at]], *row[at + 1 :]) for row in rows))
