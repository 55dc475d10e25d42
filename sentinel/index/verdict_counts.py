"""Counts of shell calls by verdict, kept for each block of calls, so that `status` need not read them all."""

import sqlite3

from sentinel.index.listing import NO_DRILL, verdict_of

_BITS = 9
_SHELL = (
    "calls c LEFT JOIN verdicts v ON v.call = c.number"
    f" WHERE c.number BETWEEN ?1 << {_BITS} AND (?1 + 1 << {_BITS}) - 1 AND c.command IS NOT NULL AND {NO_DRILL}"
)
_LOOSE = "iif(v.launch IS NULL, c.time, NULL)"  # the time of a call that is tied to no shell
_ADD = (
    "INSERT INTO tallies VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (block, verdict) DO UPDATE SET"
    " calls = calls + ?3, launched = launched + ?4, loose = loose + ?5,"
    " first = coalesce(min(first, ?6), first, ?6), last = coalesce(max(last, ?7), last, ?7)"
)


def update(db: sqlite3.Connection, since: int) -> None:
    """Counts again the blocks that entries from `since` on have changed."""
    changed = (
        "SELECT number FROM calls INDEXED BY acts_by_entry WHERE coalesce(command, paths) IS NOT NULL AND entry >= ?1"
        " UNION ALL SELECT call FROM verdicts WHERE entry >= ?1"
    )
    blocks = db.execute(f"SELECT DISTINCT number >> {_BITS} FROM ({changed})", (since,)).fetchall()
    db.executemany("DELETE FROM tallies WHERE block = ?", blocks)
    query = (
        f"SELECT v.verdict, c.outcome, c.typed, count(*), count(v.launch), count({_LOOSE}), min({_LOOSE}),"
        f" max({_LOOSE}) FROM {_SHELL} GROUP BY 1, 2, 3"
    )
    for (block,) in blocks:
        for sealed, outcome, typed, *counts in db.execute(query, (block,)).fetchall():
            db.execute(_ADD, (block, str(verdict_of(sealed, outcome, typed)), *counts))


def by_verdict(db: sqlite3.Connection) -> dict[str, int]:
    return dict(db.execute("SELECT verdict, sum(calls) FROM tallies GROUP BY 1"))


def covered(db: sqlite3.Connection) -> int:
    """How many fall at a time for which there is host evidence. Only a block at the edge of a span is read."""
    (count,) = db.execute("SELECT coalesce(sum(launched), 0) FROM tallies").fetchone()
    within = "EXISTS (SELECT 1 FROM spans WHERE end >= {} AND start <= {})"
    blocks = "SELECT block, sum(loose) AS loose, min(first) AS low, max(last) AS high FROM tallies GROUP BY 1"
    query = f"SELECT block, loose, {within.format('high', 'low')} FROM ({blocks}) WHERE {within.format('low', 'high')}"
    for block, loose, wholly in db.execute(query).fetchall():
        each = f"SELECT count(*) FROM {_SHELL} AND v.launch IS NULL AND {within.format('c.time', 'c.time')}"
        count += loose if wholly else db.execute(each, (block,)).fetchone()[0]
    return int(count)
