"""Resolves the session ids and filters that a user gives."""

import json
import sqlite3
from collections.abc import Sequence
from typing import Any

from sentinel.agents import drill
from sentinel.agents.shown_names import shown_name
from sentinel.index.findings import decode_finding
from sentinel.model.clock import readable
from sentinel.model.errors import SentinelError
from sentinel.model.text import counted, shorten
from sentinel.model.views import FindingView, Selection

LAST = "last"
NO_DRILL = f"NOT (c.id GLOB 'drill-*' AND coalesce(c.command, '') IN ('{drill.FORGED}', '{drill.HONEST}'))"
_CANDIDATES = 8
# Over a session's files. Copying a home gives each a new mtime, so that counts only where no record has a time.
LAST_ACTIVE = "coalesce(max(active), max(iif(role = 'state', 0, grown)))"
_KNOWN = (
    f"SELECT session, min(agent) AS agent, {LAST_ACTIVE} AS grown FROM"
    " (SELECT session, agent, role, active, grown FROM files WHERE session IS NOT NULL"
    " UNION ALL SELECT session, agent, NULL, NULL, 0 FROM subjects) GROUP BY session"
)
_LATEST = (
    "SELECT session FROM files WHERE role = 'transcript' AND session NOT GLOB 'drill-*' GROUP BY session"
    f" ORDER BY {LAST_ACTIVE} DESC, max(id) DESC LIMIT 1"
)
_MAIN_FILE_LAST = "WHERE {} ORDER BY length(name) DESC, id DESC"

_Known = tuple[str, str, int]


def resolve_session(db: sqlite3.Connection, wanted: str) -> str:
    """The session with that id, the only one whose id begins so, or for `last` the one that was last active."""
    if wanted and db.execute("SELECT 1 FROM files WHERE session = ?", (wanted,)).fetchone():
        return wanted
    found = _select(db, "substr(session, 1, ?) = ?", len(wanted), wanted) if wanted else []
    if any(session == wanted for session, _, _ in found):
        return wanted
    if wanted == LAST and (latest := db.execute(_LATEST).fetchone()):
        return str(latest[0])
    if len(found) == 1:
        return found[0][0]
    shown = shorten(wanted, 80)
    if found:
        raise SentinelError(f"The ids of {counted(len(found), 'session')} begin with `{shown}`: {_listed(found)}.")
    near = _select(db, "instr(lower(session), lower(?))", wanted) if wanted else []
    if candidates := near or _select(db, "1"):
        which = "These hold it" if near else "The latest are"
        raise SentinelError(
            f"No session's id begins with `{shown}`. {which}: {_listed(candidates)}. See: sentinel sessions"
        )
    raise SentinelError(f"There is no session `{shown}`: the store holds none yet. See: sentinel status")


def last_active(db: sqlite3.Connection, only: Sequence[str] | None = None) -> dict[str | None, int]:
    return _by_session(db, f"SELECT session, {LAST_ACTIVE} FROM files WHERE {{}} GROUP BY session", only)


def projects(db: sqlite3.Connection, only: Sequence[str] | None = None) -> dict[str, str]:
    """The folder that each session worked in, where its transcript says."""
    return _by_session(db, f"SELECT session, path FROM workplaces JOIN files ON id = file {_MAIN_FILE_LAST}", only)


def titles(db: sqlite3.Connection, only: Sequence[str] | None = None) -> dict[str, str]:
    return _by_session(db, f"SELECT session, text FROM titles JOIN files ON id = file {_MAIN_FILE_LAST}", only)


def _by_session(db: sqlite3.Connection, query: str, only: Sequence[str] | None) -> dict[Any, Any]:
    if only is None:
        return dict(db.execute(query.format("1")))
    return dict(db.execute(query.format("session IN (SELECT value FROM json_each(?))"), (json.dumps(only),)))


def drill_sessions(db: sqlite3.Connection) -> set[str]:
    """Returns the sessions proved to be drills, with no other file, call or alarm. A name alone hides nothing."""
    query = (
        "SELECT session, base || '/' || name FROM files f WHERE session GLOB 'drill-*' AND size <= ?"
        " AND NOT EXISTS (SELECT 1 FROM files WHERE session = f.session AND name != f.name)"
        " AND NOT EXISTS (SELECT 1 FROM files g JOIN calls c ON c.file = g.id WHERE g.session = f.session"
        f" AND {NO_DRILL})"
    )
    marks = "SELECT body FROM findings WHERE id IN (SELECT finding FROM subjects WHERE agent = ? AND session = ?)"
    named = {session for session, path in db.execute(query, (drill.MAX_SIZE,)) if drill.session_at(path) == session}
    found = {each: [decode_finding(body).drill for (body,) in db.execute(marks, (drill.AGENT, each))] for each in named}
    return {session for session, drills in found.items() if drills and all(drills)}


class Scope:
    """The agents and sessions that a selection lets through. A drill's session has to be asked for."""

    def __init__(self, db: sqlite3.Connection, selection: Selection) -> None:
        self.agents, self._findings = set(map(shown_name, selection.agents)), set(selection.findings)
        self.sessions: set[str] | None = {resolve_session(db, each) for each in selection.sessions} or None
        self.sessions = set(selection.concerned) if selection.findings else self.sessions
        self.period = selection.since, selection.until
        self._drills = set() if self.sessions else drill_sessions(db)
        if selection.projects:
            known = projects(db).items()
            there = {session for session, folder in known if any(_is_in(folder, each) for each in selection.projects)}
            self.sessions = there if self.sessions is None else self.sessions & there

    @property
    def is_everything(self) -> bool:
        return self.sessions is None and not self.agents

    @property
    def files(self) -> tuple[str, str | None]:
        """A query for the ids of the files that may be in this scope, and its one parameter."""
        if self.sessions is None:
            return "SELECT id FROM files WHERE ?1 IS NULL", None
        return "SELECT id FROM files WHERE session IN (SELECT value FROM json_each(?1))", json.dumps([*self.sessions])

    def has_finding(self, finding: FindingView) -> bool:
        """Whether the finding is in scope. An incident's may have no session, and a drill's session is hidden."""
        own = finding.id in self._findings or (finding.drill and self.is_everything)
        return own or self.has(finding.agent, *finding.sessions)

    def has(self, agent: str | None, *sessions: str | None) -> bool:
        if sessions and self._drills.issuperset(sessions):
            return False
        in_sessions = self.sessions is None or not self.sessions.isdisjoint(sessions)
        return in_sessions and (not self.agents or shown_name(agent or "") in self.agents)


def _is_in(folder: str, wanted: str) -> bool:
    """Whether the folder is at or below an absolute `wanted`, or has a relative one as whole parts of its path."""
    return (
        f"{folder}/".startswith(f"{wanted.rstrip('/')}/")
        if wanted[:1] == "/"
        else f"/{wanted.strip('/')}/" in f"{folder}/"
    )


def _select(db: sqlite3.Connection, condition: str, *values: object) -> list[_Known]:
    return db.execute(f"SELECT * FROM ({_KNOWN}) WHERE {condition} ORDER BY grown DESC, session", values).fetchall()


def _listed(found: Sequence[_Known]) -> str:
    some = [
        f"{shorten(session, 60)} ({agent}{f', {readable(grown)}' if grown else ''})"
        for session, agent, grown in found[:_CANDIDATES]
    ]
    if len(found) > len(some):
        some.append(f"and {len(found) - len(some):,} more")
    return ", ".join(some)
