"""A cheap test that rules out the actions which no rule can match. That is nearly all of them.

The rules' own SQL is run on one row that holds the `_OUTLINE` columns. Reading any other column raises an error.
SQL that turns the row down without reading any of those would turn it down whatever they held.
`screen.py` builds on that, to rule out most commands before they are parsed.
"""

import sqlite3
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple, get_args

from sentinel.detect.rules.sql_runner import column
from sentinel.model.rules import Event, Origin, Rule

_OUTLINE = ("Category", "Origin", "Effect", "Program", "TargetKind", "Variable", "Cut")
CATEGORY_OF = {
    **dict.fromkeys("run set script create delete move overwrite append edit link permit retime".split(), "action"),
    **dict.fromkeys(("read", "upload"), "file_access"),
    **dict.fromkeys(("contact", "send"), "network_connection"),
}
_REMEMBERED = 4096
_LONGEST_NAME = 100


class Action(NamedTuple):
    """The fields that an event which was read from a command has beyond those of its call or process."""

    effect: str
    program: str | None = None
    arguments: str | None = None
    target: str | None = None
    target_kind: str | None = None
    variable: str | None = None
    value: str | None = None
    removed: str | None = None


class Prefilter:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = rules
        self.categories = {category for rule in rules for category in rule.categories}
        reading = [rule for rule in rules if set(CATEGORY_OF.values()).intersection(rule.categories)]
        self._selects = dict.fromkeys(sql for rule in rules for sql in rule.selects)
        self.reads_commands = bool(reading)
        self.names = {name for rule in reading for name in (("*",) if rule.names is None else rule.names)}
        self._answer = lru_cache(_REMEMBERED)(self._ask)

    def passes(self, action: Action, cut: bool, category: str | None = None) -> bool:
        """False only if no rule selects any action like this, of whatever origin."""
        name = action.program or action.variable or ""
        if len(name) > _LONGEST_NAME or "\0" in name:  # of which the rules see another text
            return True
        category = category or CATEGORY_OF[action.effect]
        return self._answer(category, action.effect, action.program, action.target_kind, action.variable, cut)

    def _ask(self, category: str, *outline: object) -> bool:
        try:
            self._db.execute("DELETE FROM outlines")
            rows = [(category, origin, *outline) for origin in get_args(Origin)]
            self._db.executemany(f"INSERT INTO outlines VALUES ({', '.join('?' * len(_OUTLINE))})", rows)
            return any(self._db.execute(f"SELECT 1 FROM ({sql})").fetchone() for sql in self._selects)
        except sqlite3.Error:
            return True  # it read another column, or it fails, which the search then reports

    @cached_property
    def _db(self) -> sqlite3.Connection:
        db = sqlite3.connect(":memory:", isolation_level=None)
        db.create_function("unknown", 0, _refuse)
        db.create_function("regexp", 2, _refuse)
        db.execute(f"CREATE TABLE outlines ({', '.join(map(column, _OUTLINE))})")
        others = (f"unknown() AS `{name}`" for name in Event.__struct_encode_fields__ if name not in _OUTLINE)
        db.execute(f"CREATE TEMP VIEW logs AS SELECT *, {', '.join(others)} FROM outlines")
        return db


def _refuse(*_: object) -> None:
    raise LookupError
