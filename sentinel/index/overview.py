"""The figures behind `status`. Verdicts are counted for each block of calls, so that it need not read them all."""

import sqlite3
from collections.abc import Iterable

import msgspec

from sentinel.index import file_counts, unknown
from sentinel.index.listing import OPEN, verdict_of
from sentinel.index.sessions import NO_DRILL
from sentinel.model.calls import Verdict
from sentinel.model.findings import Severity
from sentinel.model.views import AgentView

_EXAMPLES = 3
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


class Overview(msgspec.Struct, frozen=True):
    findings: dict[str, int]
    agents: tuple[AgentView, ...]
    shell_calls: dict[str, int]
    sources: tuple[str, ...]
    covered_calls: int  # shell calls at a time for which there is host evidence
    unknown: tuple[str, ...]  # remarks on what is sealed and not understood
    skipped: int
    skips: tuple[tuple[str, str], ...]  # the first few: path and reason


def overview(db: sqlite3.Connection) -> Overview:
    open_findings = dict(db.execute(f"SELECT severity, count(*) FROM findings WHERE {OPEN} GROUP BY 1"))
    verdicts = count_by_verdict(db)
    sources = tuple(source for (source,) in db.execute("SELECT DISTINCT source FROM spans ORDER BY 1"))
    return Overview(
        findings={str(each): open_findings.get(each, 0) for each in Severity},
        agents=file_counts.agents(db),
        shell_calls={str(each): verdicts.get(each, 0) for each in Verdict},
        sources=sources,
        covered_calls=count_covered(db) if sources else 0,
        unknown=tuple(unknown.remarks(db)),
        skipped=db.execute("SELECT count(*) FROM skips").fetchone()[0],
        skips=tuple(db.execute("SELECT path, reason FROM skips ORDER BY blinding DESC, path LIMIT ?", (_EXAMPLES,))),
    )


def update_verdict_counts(db: sqlite3.Connection, since: int) -> None:
    """Counts again the blocks that entries from `since` on have changed."""
    changed = (
        "SELECT number FROM calls INDEXED BY acts_by_entry WHERE coalesce(command, paths) IS NOT NULL AND entry >= ?1"
        " UNION ALL SELECT call FROM verdicts WHERE entry >= ?1"
    )
    _count_blocks(db, db.execute(f"SELECT DISTINCT number >> {_BITS} FROM ({changed})", (since,)).fetchall())


def count_again(db: sqlite3.Connection, calls: Iterable[int]) -> None:
    _count_blocks(db, list({(number >> _BITS,) for number in calls}))


def _count_blocks(db: sqlite3.Connection, blocks: list[tuple[int]]) -> None:
    db.executemany("DELETE FROM tallies WHERE block = ?", blocks)
    _add_counts(db, db, blocks)


def counted_into(other: sqlite3.Connection, db: sqlite3.Connection) -> None:
    """Writes into `other` the verdict counts that `db` ought to have."""
    other.execute("DELETE FROM tallies")
    _add_counts(other, db, db.execute(f"SELECT DISTINCT number >> {_BITS} FROM calls").fetchall())


def _add_counts(target: sqlite3.Connection, db: sqlite3.Connection, blocks: list[tuple[int]]) -> None:
    query = (
        f"SELECT v.verdict, c.outcome, c.typed, count(*), count(v.launch), count({_LOOSE}), min({_LOOSE}),"
        f" max({_LOOSE}) FROM {_SHELL} GROUP BY 1, 2, 3"
    )
    for (block,) in blocks:
        for sealed, outcome, typed, *counts in db.execute(query, (block,)).fetchall():
            target.execute(_ADD, (block, str(verdict_of(sealed, outcome, typed)), *counts))


def count_by_verdict(db: sqlite3.Connection) -> dict[str, int]:
    return dict(db.execute("SELECT verdict, sum(calls) FROM tallies GROUP BY 1"))


def count_covered(db: sqlite3.Connection) -> int:
    """Counts the shell calls at times that have host evidence. Only a block at the edge of a span is read."""
    (count,) = db.execute("SELECT coalesce(sum(launched), 0) FROM tallies").fetchone()
    within = "EXISTS (SELECT 1 FROM spans WHERE end >= {} AND start <= {})"
    blocks = "SELECT block, sum(loose) AS loose, min(first) AS low, max(last) AS high FROM tallies GROUP BY 1"
    query = f"SELECT block, loose, {within.format('high', 'low')} FROM ({blocks}) WHERE {within.format('low', 'high')}"
    for block, loose, wholly in db.execute(query).fetchall():
        each = f"SELECT count(*) FROM {_SHELL} AND v.launch IS NULL AND {within.format('c.time', 'c.time')}"
        count += loose if wholly else db.execute(each, (block,)).fetchone()[0]
    return int(count)
