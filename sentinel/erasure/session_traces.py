"""What the record holds of one session, outside the session's own files."""

import posixpath
import re
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import msgspec

from sentinel.agents.registry import agent_named, agent_of_process
from sentinel.agents.tool_uses import parse_uses
from sentinel.index.host import key_of
from sentinel.index.processes import Lineage
from sentinel.index.rulings import decode_verdict
from sentinel.index.schema import FOREVER
from sentinel.ledger.reader import Reader
from sentinel.model.calls import Judgement
from sentinel.model.clock import DAY, HOUR, MINUTE, SECOND
from sentinel.model.entries import Kind
from sentinel.model.erasure import MARK
from sentinel.model.host import Access, Exec, HostEvent, Touch

_OWN = "SELECT id FROM files WHERE session = ?1"
_CALLS = f"(c.file IN ({_OWN}) OR c.number IN (SELECT call FROM copies WHERE file IN ({_OWN})))"
_SERVED_ANOTHER = (
    "SELECT 1 FROM verdicts v JOIN calls c ON c.number = v.call JOIN files f ON f.id = c.file"
    " WHERE v.process = ?1 AND f.session != ?2"
)
# What a process did with no call is the session's, unless that process served another session too.
_UNCLAIMED = f"SELECT launch FROM unclaimed WHERE process = ?1 AND NOT claimed AND NOT EXISTS ({_SERVED_ANOTHER})"
_ALONE = f"SELECT pid, time FROM launches WHERE key = ?1 AND NOT EXISTS ({_SERVED_ANOTHER})"
_QUOTING = re.compile(r"""[\s'"\\]""")
_SLACK = 2 * SECOND
_LEAST_ID = 12  # a shorter id or command, such as `call_0`, is another session's too


@dataclass(frozen=True)
class Traces:
    streams: set[bytes]
    calls: set[str]
    commands: set[str]
    execs: list[Exec]  # the shells of its calls, and all that ran beneath them
    agents: list[Exec]  # the processes that started those shells
    targets: set[tuple[int, str]]  # the files and addresses that those processes reached, each with the pid
    forks: list[str]  # other sessions that share calls with it


def of(db: sqlite3.Connection, ledger: Reader, session: str) -> Traces:
    lineage = Lineage(db, ledger)
    streams = {stream for (stream,) in db.execute("SELECT stream FROM files WHERE session = ?", (session,))}
    query = (
        "SELECT c.id, c.agent, c.command, c.replacement, c.time, c.ended, c.typed, v.launch, v.process FROM calls c"
        f" LEFT JOIN verdicts v ON v.call = c.number WHERE c.file IN ({_OWN})"
    )
    rows = db.execute(query, (session,)).fetchall()
    launches, processes = {row[7] for row in rows if row[7]}, {row[8] for row in rows}
    sealed = _verdicts(ledger, session)
    launches |= {launch for launch, _, _ in sealed if launch}
    processes |= {process for _, process, _ in sealed}
    for process in {process for _, process, tied in sealed if tied}:
        launches.update(key for (key,) in db.execute(_UNCLAIMED, (process, session)))
    for _, agent, command, replacement, time, ended, typed, launch, _ in rows:
        if command is not None and time is not None and launch is None:
            # It has no verdict yet, or none can be had. A shell that nobody else claims is then taken for its own.
            start, end = time - (HOUR if typed else _SLACK), min(ended, time + DAY) + _SLACK
            found = db.execute(
                "SELECT key FROM launches WHERE time BETWEEN ? AND ? AND agent = ? AND command = ?"
                " AND NOT EXISTS (SELECT 1 FROM verdicts WHERE launch = key)",
                (start, end, agent, agent_named(agent).as_run(replacement or command)),
            )
            launches.update(key for (key,) in found)
    where = "SELECT pid, time, entry, position FROM launches WHERE key = ?"
    shells = [row[:2] for key in launches for row in db.execute(where, (key,))]
    agents = [lineage.event(*row[2:]) for key in processes for row in db.execute(where, (key,))]
    for _, agent, command, _, time, ended, typed, launch, _ in rows:
        if command is not None and time is not None and launch is None and not typed:
            shells += _carrying(db, lineage, agent, command, (time - _SLACK, min(ended, time + DAY) + _SLACK))
    places = set(_beneath(db, shells))
    places |= set(_beneath(db, _in_sandboxes(db, lineage, shells, places)))
    launchers = [each for shell in shells for each in _launchers(lineage, *shell)]
    events = [lineage.event(*place) for place in sorted(places)]
    alone = [row for key in processes for row in db.execute(_ALONE, (key, session))]
    of_agents = [lineage.event(*place) for place in sorted(set(_beneath(db, alone)) - places)]
    of_agents += _of_tools(db, lineage, session)
    forks = db.execute(
        f"SELECT DISTINCT session FROM files WHERE session != ?1 AND id IN (SELECT c.file FROM calls c WHERE {_CALLS}"
        f" UNION SELECT file FROM copies WHERE call IN (SELECT number FROM calls c WHERE {_CALLS})) ORDER BY 1",
        (session,),
    )
    return Traces(
        streams,
        calls={row[0] for row in rows if len(row[0]) >= _LEAST_ID},
        commands={row[2] for row in rows if row[2]},
        execs=[*launchers, *(each for each in events if isinstance(each, Exec))],
        agents=[each for each in agents if isinstance(each, Exec)],
        targets=set(_targets(db, [*events, *of_agents])),
        forks=[other for (other,) in forks],
    )


def _verdicts(ledger: Reader, session: str) -> list[tuple[str | None, str | None, bool]]:
    """Reads each call's shell, agent process and `tied` flag from the ledger, as the index forgets erased calls."""
    named = msgspec.json.encode(session)
    found = (decode_verdict(each.body) for each in ledger.of_kind(Kind.VERDICT) if each.body and named in each.body)
    last = {
        (each.call, each.launch if each.digest == MARK else each.digest): (each.launch, each.process, each.tied)
        for each in found
        if isinstance(each, Judgement) and each.session == session
    }
    return list(last.values())


def _targets(db: sqlite3.Connection, events: Iterable[HostEvent | None]) -> Iterator[tuple[int, str]]:
    """Yields each pid with a path or address that it reached. Changes in watched folders stay, as evidence."""
    watched = [f"/{base.strip('/')}/" for (base,) in db.execute("SELECT DISTINCT base FROM files")]
    for event in events:
        if isinstance(event, Access) and event.action != "incomplete":
            yield from ((event.pid, each) for each in (event.target, event.alias) if each)
        elif isinstance(event, Touch):
            paths = filter(None, (event.path, event.destination))
            yield from ((event.pid, each) for each in paths if not any(base in f"{each}/" for base in watched))


def _of_tools(db: sqlite3.Connection, lineage: Lineage, session: str) -> Iterator[Access]:
    """Yields the accesses that match a tool call by time and file name, since an MCP server serves many sessions."""
    query = (
        f"SELECT time, ended, paths, uses FROM calls WHERE file IN ({_OWN}) AND time IS NOT NULL"
        " AND coalesce(paths, uses) IS NOT NULL"
    )
    during = "SELECT entry, position FROM events WHERE what = 'access' AND time BETWEEN ? AND ?"
    for time, ended, paths, uses in db.execute(query, (session,)).fetchall():
        named = [*(paths or "").splitlines(), *(target for _, target in parse_uses(uses))]
        names = tuple(filter(None, map(posixpath.basename, named)))  # a temporary file's name begins with one
        for place in db.execute(during, (time - _SLACK, min(ended, time + MINUTE) + _SLACK)).fetchall():
            event = lineage.event(*place)
            if isinstance(event, Access) and posixpath.basename(event.target).startswith(names):
                yield event


def _carrying(
    db: sqlite3.Connection, lineage: Lineage, agent: str, command: str, during: tuple[int, int]
) -> Iterator[tuple[int, int]]:
    """The processes that were handed the command by a launcher that Sentinel does not know, and for no other call."""
    bare = _QUOTING.sub("", command)
    query = "SELECT entry, position FROM events WHERE what = 'exec' AND time BETWEEN ? AND ?"
    for place in db.execute(query, during).fetchall() if bare else ():
        event = lineage.event(*place)
        if isinstance(event, Exec) and any(bare in _QUOTING.sub("", word) for word in event.argv[1:]):
            above = [image.exec for image in lineage.images(event.pid, event.time)]
            claimed = any(db.execute("SELECT 1 FROM verdicts WHERE launch = ?", (key_of(x),)).fetchone() for x in above)
            own = any(agent_of_process(each.exe, each.argv) is agent_named(agent) for each in above[1:])
            if not claimed and not agent_of_process(event.exe, event.argv) and (own or len(bare) >= _LEAST_ID):
                yield event.pid, event.time


def _launchers(lineage: Lineage, pid: int, time: int) -> Iterator[Exec]:
    """The layers of a sandbox between the agent and a shell, each of which was handed the command."""
    for image in lineage.images(pid, time):
        if image.exec.time < time - _SLACK or agent_of_process(image.exec.exe, image.exec.argv):
            return
        yield image.exec


def _in_sandboxes(
    db: sqlite3.Connection, lineage: Lineage, shells: list[tuple[int, int]], known: set[tuple[int, int]]
) -> Iterator[tuple[int, int]]:
    """Finds the shells' descendants in pid namespaces by their ancestry, since a fork there names no host pid."""
    query = "SELECT entry, position, pid, time FROM events WHERE what = 'exec' AND time BETWEEN ? AND ?"
    for shell in shells:
        for entry, position, pid, time in db.execute(query, (shell[1], lineage.last_sign(*shell))).fetchall():
            if (entry, position) not in known:
                above = ((image.exec.pid, image.exec.time) for image in lineage.images(pid, time))
                if shell in above:
                    yield pid, time


def _beneath(db: sqlite3.Connection, roots: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """The entry and position of what these processes ran and reached from those times on, and their descendants."""
    followed = set(waiting := list(roots))
    while waiting:
        pid, start = waiting.pop()
        (end,) = db.execute(
            "SELECT min(time) FROM (SELECT time FROM events WHERE pid = ?1 AND time >= ?2 AND what = 'exit' UNION ALL"
            f" SELECT time FROM events WHERE what = 'fork' AND value = ?1 AND time > ?3 UNION ALL SELECT {FOREVER})",
            (pid, start, start + _SLACK),
        ).fetchone()
        life = (pid, start, end)
        own = "FROM events WHERE pid = ? AND time BETWEEN ? AND ? AND what"
        yield from db.execute(f"SELECT entry, position {own} IN ('exec', 'access', 'touch')", life).fetchall()
        born = "SELECT pid, time FROM events WHERE what = 'exec' AND ppid = ? AND time BETWEEN ? AND ?"
        children = {*db.execute(f"SELECT value, time {own} = 'fork'", life), *db.execute(born, life)} - followed
        followed |= children
        waiting += children
