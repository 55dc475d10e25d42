"""Runs a rule over the history, and narrows its hits by a selection."""

import sqlite3
from collections.abc import Iterator

from sentinel.detect.rules.events import FIELDS
from sentinel.detect.rules.hunt import hunt
from sentinel.index.record import Record
from sentinel.index.sessions import Scope
from sentinel.investigate import filters
from sentinel.ledger.reader import Reader
from sentinel.model.clock import parse_time
from sentinel.model.rules import Hit, RuleSet
from sentinel.model.views import Selection


def hits(db: sqlite3.Connection, ledger: Reader, rules: RuleSet, wanted: str, selection: Selection) -> Iterator[Hit]:
    """Yields the rule's hits. `kinds` are event categories, and a severity or verdict selects sessions."""
    filters.check_kinds(selection.kinds, FIELDS)
    scope, sessions = Scope(db, selection), filters.marked_sessions(db, selection)
    for hit in hunt(Record(db, ledger), rules, wanted):
        field = hit.event.get
        if (
            scope.has(field("Agent"), field("Session"))
            and (sessions is None or field("Session") in sessions)
            and (not selection.kinds or field("Category") in selection.kinds)
            and selection.covers(parse_time(field("Time")))
        ):
            yield hit
