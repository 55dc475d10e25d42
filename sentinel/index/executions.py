"""Finds the programs that the host saw start, by name and by time."""

import sqlite3

import msgspec

from sentinel.agents.fields import basename
from sentinel.index.processes import Lineage
from sentinel.model.host import Exec

_MAX_NAME = 40
_LOOKED_AT = 50


class Execution(msgspec.Struct, frozen=True, gc=False):
    exec: Exec
    entry: int


def names_of(event: Exec) -> set[str]:
    """Every name by which a shell may have found it. A script's comes after its interpreter and that one's options."""
    script = [word for word in event.argv[1:4] if "/" in word and " " not in word][:1]
    module = event.argv[2:3] if event.argv[1:2] == ("-m",) else ()
    names = map(basename, (event.exe, *event.argv[:1], *script, *module))
    return {name for name in names if 0 < len(name) <= _MAX_NAME}


class Executions:
    def __init__(self, db: sqlite3.Connection, lineage: Lineage) -> None:
        self._db, self._lineage = db, lineage

    def named(self, name: str, start: int, end: int, limit: int) -> list[Execution]:
        return self._select(
            "FROM programs WHERE name = ? AND time BETWEEN ? AND ? ORDER BY time LIMIT ?", name, start, end, limit
        )

    def last_named(self, name: str, before: int) -> Execution | None:
        return next(iter(self._latest(name, before, 1)), None)

    def named_elsewhere(self, name: str, path: str, before: int) -> bool:
        """Whether a program of that name ran earlier from another path."""
        return any(
            path not in (run.exec.exe, *run.exec.argv[:4])
            and basename(run.exec.argv[0] if run.exec.argv else "") == name
            for run in self._latest(name, before, _LOOKED_AT)
        )

    def during(self, start: int, end: int, limit: int) -> list[Execution]:
        return self._select("FROM events WHERE what = 'exec' AND time BETWEEN ? AND ? LIMIT ?", start, end, limit)

    def _latest(self, name: str, before: int, limit: int) -> list[Execution]:
        return self._select("FROM programs WHERE name = ? AND time < ? ORDER BY time DESC LIMIT ?", name, before, limit)

    def _select(self, query: str, *values: object) -> list[Execution]:
        rows = self._db.execute(f"SELECT entry, position {query}", values).fetchall()
        return [Execution(event, row[0]) for row in rows if isinstance(event := self._lineage.event(*row), Exec)]
