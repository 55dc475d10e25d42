"""Counts the open incidents for `status`, which must load no parser."""

import sqlite3
from collections import Counter

from sentinel.detect.incidents.grouping import group
from sentinel.index import clues
from sentinel.index.listing import OPEN
from sentinel.model.clock import DAY
from sentinel.model.findings import Severity


def count_open(db: sqlite3.Connection) -> dict[str, int]:
    """By severity. What was closed and over a day before anything open began can join nothing, and is not read."""
    (since,) = db.execute(f"SELECT min(min(time, raised)) FROM findings WHERE {OPEN}").fetchone()
    found = [] if since is None else clues.select(db, f"{clues.ALARM} AND revised >= ?", since - DAY)
    counts = Counter(incident.severity for incident in group(found) if incident.is_open)
    return {str(severity): counts[severity] for severity in (Severity.WARNING, Severity.CRITICAL)}
