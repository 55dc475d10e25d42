"""How many sessions and files each agent has, kept up as files come, so that `status` need not read them all."""

import sqlite3

from sentinel.agents import drill
from sentinel.agents.shown_names import shown_name, shown_name_in_sql
from sentinel.index.sessions import drill_sessions
from sentinel.model.memory import GLOBAL, PROJECT, VAULT
from sentinel.model.views import AgentView

_Belonging = tuple[str | None, str | None, str | None]  # a file's agent, session and role


def update(db: sqlite3.Connection, file: int, new: _Belonging) -> None:
    """Updates the counts for a file's new agent, session and role. Call it before the file's row changes."""
    old = db.execute("SELECT agent, session, role FROM files WHERE id = ?", (file,)).fetchone()
    if old != new:
        _count(db, file, old, -1)
        _count(db, file, new, 1)


def agents(db: sqlite3.Connection) -> tuple[AgentView, ...]:
    """Returns each agent's counts of sessions and files, leaving out drills."""
    files = "SELECT count(*) FROM files WHERE session = ?"
    drills = [db.execute(files, (session,)).fetchone()[0] for session in drill_sessions(db)]
    query = (
        "SELECT agent, sessions - (agent = ?1) * ?2, files - (agent = ?1) * ?3 AS rest FROM census WHERE rest"
        " ORDER BY agent"
    )
    views: dict[str, AgentView] = {}
    for agent, sessions, count in db.execute(query, (drill.AGENT, len(drills), sum(drills))).fetchall():
        if other := views.get(name := shown_name(agent)):  # a session may be in both of its places
            distinct = f"SELECT count(DISTINCT session) FROM files WHERE {shown_name_in_sql('agent')} = ?"
            sessions, count = db.execute(distinct, (name,)).fetchone()[0], count + other.files
        views[name] = AgentView(name, sessions, count)
    return tuple(views.values())


def _count(db: sqlite3.Connection, file: int, belonging: _Belonging, change: int) -> None:
    agent, session, role = belonging
    if agent in (None, GLOBAL, PROJECT, VAULT) or role == "state":
        return
    others = "SELECT 1 FROM files WHERE agent = ? AND session = ? AND role != 'state' AND id != ? LIMIT 1"
    alone = session is not None and not db.execute(others, (agent, session, file)).fetchone()
    db.execute(
        "INSERT INTO census VALUES (?1, ?2, ?3) ON CONFLICT (agent) DO UPDATE SET sessions = sessions + ?2,"
        " files = files + ?3",
        (agent, change * alone, change),
    )
    db.execute("DELETE FROM census WHERE files = 0")
