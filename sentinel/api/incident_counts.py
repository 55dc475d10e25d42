"""Counts the open incidents for `status`, which must load no parser."""

import sqlite3
from collections import Counter
from contextlib import suppress
from pathlib import Path

import msgspec

from sentinel.index.listing import OPEN
from sentinel.model.clock import DAY
from sentinel.model.findings import Severity
from sentinel.system.safe_files import write_durably

_FILE_NAME = "incident-counts.json"
_COUNTED = (Severity.WARNING, Severity.CRITICAL)
_MANY = 200  # findings, which take about 10 ms to group
_VERSION = "SELECT count(*), max(entry), max(revised) FROM findings UNION ALL SELECT count(*), max(entry), 0 FROM acks"


class _Kept(msgspec.Struct):
    version: str
    counts: dict[str, int]


def count_open(db: sqlite3.Connection, store: Path) -> dict[str, int]:
    """Counts the open incidents by severity, caching a large count. The exit status never depends on this."""
    (since,) = db.execute(f"SELECT min(min(time, raised)) FROM findings WHERE {OPEN}").fetchone()
    if since is None:
        return dict.fromkeys(map(str, _COUNTED), 0)
    version = str(db.execute(_VERSION).fetchall())
    with suppress(OSError, msgspec.DecodeError):  # it is counted again
        if (kept := msgspec.json.decode((store / _FILE_NAME).read_bytes(), type=_Kept)).version == version:
            return kept.counts
    from sentinel.detect.incidents.grouping import group  # slow to import, and seldom needed
    from sentinel.index import clues

    # What was over a day before anything open began can join nothing.
    found = clues.select(db, f"{clues.ALARM} AND revised >= ?", since - DAY)
    severities = Counter(incident.severity for incident in group(found) if incident.is_open)
    counts = {str(severity): severities[severity] for severity in _COUNTED}
    if len(found) >= _MANY:
        with suppress(OSError):  # as in a read-only copy
            write_durably(store / _FILE_NAME, msgspec.json.encode(_Kept(version, counts)), 0o600)
    return counts
