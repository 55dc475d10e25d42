"""Follows the host's events in order of time, and says beneath which agent and call each process ran."""

import sqlite3
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from sentinel.model.clock import DAY, SECOND
from sentinel.system.spill import SpilledDict

SWEPT_BATCHES = 4  # the host batches to keep decoded while events are read in order of time


class Origin(Struct, frozen=True, array_like=True):
    agent: str
    sessions: tuple[str, ...]  # several, of an agent process that served more than one
    call: str | None
    call_number: int | None = None
    unrecorded: bool = False  # no call accounts for its shell
    own: bool = False  # the agent itself, or what it runs for ends of its own, such as a hook


class TracedEvent(Struct, array_like=True):
    """One event. An exit's `parent` is the exec that it ends, if that was the process's own."""

    entry: int
    position: int
    what: str
    time: int
    pid: int
    origin: Origin | None
    parent: str | None = None  # the exec that it descends from, in this process or an ancestor
    depth: int = 0  # how many of those lie between it and its agent
    status: int | None = None  # of an exit

    @property
    def key(self) -> str:
        return f"{self.entry}.{self.position}"


@dataclass(slots=True)
class _Life:
    parent: int
    origin: Origin | None
    born: int
    image: TracedEvent | None  # its last exec, or else its parent's


def launches(db: sqlite3.Connection) -> Mapping[tuple[int, int], Origin]:
    """Each exec of an agent, and of a shell that it started for a command, by its entry and position."""
    served: dict[str, tuple[str, ...]] = {}
    of_call = "verdicts v JOIN calls c ON c.number = v.call JOIN files f ON f.id = c.file"
    query = f"SELECT DISTINCT v.process, f.session FROM {of_call} WHERE v.tied AND f.session IS NOT NULL ORDER BY 2"
    for process, session in db.execute(query):
        served[process] = (*served.get(process, ()), session)
    found: SpilledDict[tuple[int, int], Origin] = SpilledDict()
    for entry, position, key, agent in db.execute(
        "SELECT entry, position, key, agent FROM launches WHERE command IS NULL"
    ):
        found[entry, position] = Origin(agent, served.get(key, ()), None, own=True)
    query = "SELECT entry, position, agent FROM launches WHERE command IS NOT NULL AND NOT plain"
    found.update(((entry, position), Origin(agent, (), None)) for entry, position, agent in db.execute(query))
    query = "SELECT l.entry, l.position, l.agent, u.process FROM unclaimed u JOIN launches l ON l.key = u.launch"
    for entry, position, agent, process in db.execute(f"{query} WHERE NOT claimed AND explanation IS NULL"):
        found[entry, position] = Origin(agent, served.get(process, ()), None, unrecorded=True)
    query = f"SELECT l.entry, l.position, l.agent, f.session, c.id, c.number FROM {of_call}"
    for entry, position, agent, session, call, number in db.execute(f"{query} JOIN launches l ON l.key = v.launch"):
        found[entry, position] = Origin(agent, (session,) if session else (), call, number)
    return found


def sweep(
    db: sqlite3.Connection, roots: Mapping[tuple[int, int], Origin], start: int, end: int
) -> Iterator[TracedEvent]:
    """Yields every event from `start` to `end` with its origin. Processes begun up to a day before are traced too."""
    lives: dict[int, _Life] = {}
    query = (
        "SELECT entry, position, what, time, pid, ppid, value FROM events WHERE time BETWEEN ? AND ?"
        " ORDER BY time, entry, position"
    )
    for entry, position, what, time, pid, ppid, value in db.execute(query, (start - DAY, end)):
        life = lives.get(pid)
        # An orphan gets a new parent. A pid whose parent lives on has been given out again, or is a namespace's.
        if life is None or (life.parent != ppid and life.parent in lives and ppid != 1):
            life = lives[pid] = _child(ppid, lives.get(ppid), time)
        seen = TracedEvent(entry, position, what, time, pid, life.origin)
        if what == "fork":
            # Audit reports a vfork once the child has made its exec.
            if not ((known := lives.get(value)) and known.parent == pid and time - known.born < SECOND):
                lives[value] = _child(pid, life, time)
        elif what == "exit":
            if life.image and life.image.pid == pid:
                seen.parent, seen.status = life.image.key, value
            del lives[pid]
        elif what == "exec":
            if life.image and life.origin:
                seen.parent, seen.depth = life.image.key, life.image.depth + 1
            if root := roots.get((entry, position)):
                life.origin = seen.origin = _origin(root, life.origin)
                if seen.origin.own:
                    seen.parent, seen.depth = None, 0
            life.image = seen
        if time >= start:
            yield seen


def _origin(root: Origin, inherited: Origin | None) -> Origin:
    """Returns an exec's origin. An agent that a call started belongs to that call, unless it has its own session."""
    if root.sessions or root.call or not inherited or (root.own and not inherited.sessions):
        return root
    return replace(inherited, own=inherited.own and root.own, unrecorded=inherited.unrecorded or root.unrecorded)


def _child(pid: int, parent: _Life | None, time: int) -> _Life:
    return _Life(pid, parent.origin, time, parent.image) if parent else _Life(pid, None, time, None)
