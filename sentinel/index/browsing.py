"""The viewer's questions to the index. Each stays quick with many sessions, and with a long one."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from sentinel.index.listing import CALLS, verdict_of
from sentinel.index.memory_versions import PATH
from sentinel.index.sessions import LAST_ACTIVE, NO_DRILL, drill_sessions, projects
from sentinel.model.clock import DAY, LAST_MOMENT

ACCUSED = "c.number IN (SELECT call FROM verdicts WHERE verdict IN ('fabricated', 'misreported'))"
_SLOW_TO_OPEN, _PREPARED = 16 << 20, 128 << 20  # bytes
_OWN_CALLS = "calls WHERE time IS NOT NULL AND file IN (SELECT id FROM files WHERE session = ?)"


class Listed(NamedTuple):
    id: str
    agent: str
    project: str | None


def latest_sessions(db: sqlite3.Connection, most: int | None = None) -> list[Listed]:
    query = (
        "SELECT session, min(agent) FROM files WHERE session IS NOT NULL GROUP BY session"
        f" HAVING max(role != 'state') ORDER BY {LAST_ACTIVE} DESC, session"
    )
    drills = drill_sessions(db)
    found = list(islice((row for row in db.execute(query) if row[0] not in drills), most))
    folders = projects(db, None if most is None else [session for session, _ in found])
    return [Listed(session, agent, folders.get(session)) for session, agent in found]


def latest_long_files(db: sqlite3.Connection) -> Iterator[int]:
    """The latest transcripts that are slow to open, as far as they fit in about half a second's reading."""
    query = (
        "SELECT id, sealed FROM files WHERE role = 'transcript' AND sealed > ? ORDER BY coalesce(active, grown) DESC"
    )
    room = _PREPARED
    for file, size in db.execute(query, (_SLOW_TO_OPEN,)).fetchall():
        if size <= room:
            room -= size
            yield file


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


def memory_files(db: sqlite3.Connection, most: int) -> list[str]:
    """Returns the paths of the memory files that changed most recently."""
    query = f"SELECT {PATH} FROM versions v JOIN files f ON f.id = v.file GROUP BY 1 ORDER BY max(v.entry) DESC LIMIT ?"
    return [path for (path,) in db.execute(query, (most,))]
