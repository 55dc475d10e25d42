"""The host's record of who changed which watched file."""

import posixpath
import re
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass

from sentinel.agents.registry import agent_named
from sentinel.model.clock import MINUTE
from sentinel.model.files import Location
from sentinel.model.runs import Started
from sentinel.model.text import UUID

_COLUMNS = "t.entry, t.position, t.time, t.action, t.pid, t.path"
ANY_HOME = re.compile(r"/(root|(home|Users|var/home)/[^/]+)/")
DESTRUCTIVE = ("unlink", "rename", "truncate", "replace")


@dataclass(frozen=True, slots=True)
class Touched:
    entry: int
    position: int
    time: int
    action: str  # those of `Touch`, and "replace" for a rename's destination
    pid: int
    path: str


class Touches:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def of(self, path: str, start: int, end: int, session: str | None = None) -> list[Touched]:
        """Returns the events on that file in that time, oldest first."""
        return _at(path, session, self.named(posixpath.basename(path), start, end))

    def named(self, leaf: str, start: int, end: int) -> list[Touched]:
        query = (
            f"SELECT {_COLUMNS} FROM touches t WHERE leaf = ? AND time BETWEEN ? AND ? ORDER BY time, entry, position"
        )
        return [Touched(*row) for row in self._db.execute(query, (leaf, start, end))]

    def near(self, path: str, time: int, session: str) -> list[Touched]:
        """The last few writes before that time, and the first few soon after it."""
        query = f"SELECT {_COLUMNS} FROM touches t WHERE leaf = ? AND time BETWEEN ? AND ? ORDER BY time {{}} LIMIT 4"
        leaf, sides = posixpath.basename(path), (("DESC", 0, time), ("ASC", time, time + MINUTE))
        found = [Touched(*row) for way, *span in sides for row in self._db.execute(query.format(way), (leaf, *span))]
        return [touch for touch in _at(path, session, found) if touch.action == "write"]

    def exist(self, start: int, end: int) -> bool:
        """Whether the host evidence of that time has file events at all."""
        return bool(self._db.execute("SELECT 1 FROM touches WHERE time BETWEEN ? AND ?", (start, end)).fetchone())

    def destructive(self, start: int, end: int, limit: int) -> list[Touched]:
        """Returns the latest `limit` writes and the latest `limit` other file events, oldest first."""
        query = (
            f"SELECT {_COLUMNS} FROM touches t WHERE time BETWEEN ? AND ? AND (action = 'write') = ?"
            " ORDER BY time DESC LIMIT ?"
        )
        rows = [row for writes in (False, True) for row in self._db.execute(query, (start, end, writes, limit))]
        return sorted((Touched(*row) for row in rows), key=lambda touch: touch.time)

    def since(self, entry: int) -> list[Touched]:
        query = f"SELECT {_COLUMNS} FROM touches t WHERE entry >= ? ORDER BY entry, position"
        return [Touched(*row) for row in self._db.execute(query, (entry,))]

    def paths_written_by(self, pid: int, start: int, end: int) -> list[str]:
        query = (
            "SELECT DISTINCT t.path FROM events e JOIN touches t USING (entry, position)"
            " WHERE e.pid = ? AND e.time BETWEEN ? AND ? AND t.action = 'write'"
        )
        return [path for (path,) in self._db.execute(query, (pid, start, end))]


def tail(path: str, fewest: int, session: str | None = None) -> str:
    """Returns the end of a path, which still matches in a copy of the home.

    It has at least `fewest` parts. It reaches up to the session's id, since all sessions may share the names below it.
    """
    parts = path.split("/")[::-1]
    reach = next((count for count, part in enumerate(parts, 1) if part == session or UUID.search(part)), 0)
    return "/" + "/".join(reversed(parts[: max(fewest, reach)])).lstrip("/")


def _at(path: str, session: str | None, found: list[Touched]) -> list[Touched]:
    """Keeps the events at that path, or else those on a name with the session's id, since folders may differ."""
    end = tail(path, 3, session)
    exact = [touch for touch in found if touch.path.endswith(end)]
    return exact or (found if session and session[:8] in posixpath.basename(path) else [])


def locations(path: str, started: Started) -> Iterator[tuple[Location, bool]]:
    """The watched files that a path in a host log may mean, each with whether it does so even if no such file exists.

    A scanned copy of a home lay elsewhere when it was in use, and a container has its own name for a folder.
    """
    relative = path.removeprefix(started.home.rstrip("/") + "/")
    if relative == path and started.mode == "scan" and (home := ANY_HOME.match(path)):
        relative = path[home.end() :]
    for exact in (True, False):
        for base in started.bases:
            agent = agent_named(base.agent)
            before, found, name = relative.partition(f"{base.path}/" if exact else f"{agent.folder}/")
            if found and (not before if exact else agent.folder) and agent.place(name):
                yield Location(base.agent, base.path, name), exact or (bool(started.homes) and not before)
