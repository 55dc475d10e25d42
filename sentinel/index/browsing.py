"""The viewer's questions to the index. Each stays quick with many sessions, and with a long one."""

import sqlite3
from collections import Counter, defaultdict
from typing import NamedTuple

from sentinel.index.listing import CALLS, verdict_of
from sentinel.index.memory_versions import PATH
from sentinel.index.sessions import LAST_ACTIVE, NO_DRILL, drill_sessions, projects
from sentinel.model.clock import DAY, LAST_MOMENT

ACCUSED = "c.number IN (SELECT call FROM verdicts WHERE verdict IN ('fabricated', 'misreported'))"
_OWN_CALLS = "calls WHERE time IS NOT NULL AND file IN (SELECT id FROM files WHERE session = ?)"


class Listed(NamedTuple):
    id: str
    agent: str
    project: str | None


def latest_sessions(db: sqlite3.Connection) -> list[Listed]:
    query = (
        "SELECT session, min(agent) FROM files WHERE session IS NOT NULL GROUP BY session"
        f" HAVING max(role != 'state') ORDER BY {LAST_ACTIVE} DESC, session"
    )
    folders, drills = projects(db), drill_sessions(db)
    return [Listed(each, agent, folders.get(each)) for each, agent in db.execute(query) if each not in drills]


def calls_by_day(db: sqlite3.Connection, start: int) -> defaultdict[int, Counter[str]]:
    """Counts the calls by verdict, for each day after `start`."""
    query = (
        f"SELECT (c.time - ?1) / {DAY}, v.verdict, c.outcome, c.typed, count(*) FROM calls c"
        f" LEFT JOIN verdicts v ON v.call = c.number WHERE c.time >= ?1 AND {NO_DRILL} GROUP BY 1, 2, 3, 4"
    )
    days: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for day, sealed, outcome, typed, count in db.execute(query, (start,)):
        days[day][str(verdict_of(sealed, outcome, typed))] += count
    return days


def alarms_by_day(db: sqlite3.Connection, start: int) -> dict[int, int]:
    query = f"SELECT (time - ?1) / {DAY}, count(*) FROM findings WHERE time >= ?1 AND severity != 'info' GROUP BY 1"
    return dict(db.execute(query, (start,)))


def last_call(db: sqlite3.Connection, now: int) -> int:
    query = f"SELECT coalesce(max(c.time), ?1) FROM {CALLS} WHERE c.time <= ?1 AND {NO_DRILL}"
    return int(db.execute(query, (now,)).fetchone()[0])


def call_times(db: sqlite3.Connection, session: str) -> list[int]:
    query = f"SELECT max(min(time, {LAST_MOMENT}), 0) FROM {_OWN_CALLS} ORDER BY 1"
    return [time for (time,) in db.execute(query, (session,))]


def suspected_sessions(db: sqlite3.Connection) -> list[str]:
    """Returns the sessions that may be tampered with or contradicted: those with a finding or an accused call."""
    query = f"SELECT session FROM subjects UNION SELECT f.session FROM {CALLS} WHERE {ACCUSED} AND f.session NOT NULL"
    return [session for (session,) in db.execute(query)]


def memory_files(db: sqlite3.Connection, most: int) -> list[str]:
    """Returns the paths of the memory files that changed most recently."""
    query = f"SELECT {PATH} FROM versions v JOIN files f ON f.id = v.file GROUP BY 1 ORDER BY max(v.entry) DESC LIMIT ?"
    return [path for (path,) in db.execute(query, (most,))]
