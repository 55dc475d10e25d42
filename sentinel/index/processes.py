"""Answers questions about processes from the sealed host events. A pid means nothing without a time."""

import sqlite3
from collections.abc import Iterator
from functools import lru_cache

import msgspec

from sentinel.agents.fields import basename
from sentinel.index.schema import FOREVER
from sentinel.ledger.reader import Reader
from sentinel.model.clock import SECOND
from sentinel.model.host import Access, Actor, Exec, Exit, HostBatch, HostEvent, Process

decode_batch = msgspec.json.Decoder(HostBatch).decode
WRITTEN = "/"  # before a name in the table of programs: a file of that name was written, and may be run or sourced
_MAX_ANCESTORS = 64
_REMEMBERED = 100_000
_REMEMBERED_PASTS = 1024
_REMEMBERED_BATCHES = 24  # a full one takes about 0.8 MB
_NEXT_CHANGES = (
    "SELECT (SELECT min(time) FROM events WHERE what = 'exec' AND pid = ?1 AND time > ?2),"
    " (SELECT min(time) FROM events WHERE what = 'exit' AND pid = ?1 AND time >= ?2),"
    " (SELECT min(time) FROM events WHERE what = 'fork' AND value = ?1 AND time > ?2)"
)
_Step = tuple[int, int]  # a pid, and a time
_MAX_NAME = 40
_LOOKED_AT = 50


class Image(msgspec.Struct, frozen=True, gc=False):
    """A program that a process ran. A subshell's is the exec of the shell that it was forked from."""

    pid: int
    exec: Exec
    entry: int
    span: int

    @property
    def process(self) -> Process:
        return Process(self.pid, self.exec.argv, self.exec.exe, self.exec.time, self.exec.cwd)


class _Life(msgspec.Struct, frozen=True, gc=False):
    born: int
    parent: int


class _Past(msgspec.Struct, frozen=True, gc=False):
    """What a process had run by some time."""

    life: _Life
    execs: list[tuple[int, int, int]]  # the entry, position and span of each, newest first


class Lineage:
    def __init__(self, db: sqlite3.Connection, ledger: Reader, batches: int = _REMEMBERED_BATCHES) -> None:
        """`batches` is how many batches of events are kept decoded."""
        self._db = db
        self._above: dict[_Step, _Step] = {}  # where a long run of subshells ends
        self._pasts: dict[int, tuple[range, _Past]] = {}  # of ancestors, each with the times for which it holds

        @lru_cache(batches)
        def events_of(entry: int) -> tuple[HostEvent, ...]:
            body = ledger.body(entry)
            return decode_batch(body).events if body else ()

        self._events_of = events_of

    def event(self, entry: int, position: int) -> HostEvent | None:
        """Returns the event at that place, or None once it is erased."""
        events = self._events_of(entry)
        return events[position] if position < len(events) else None

    def span(self, entry: int, position: int) -> int | None:
        """Returns the id of the event's span. No gap in the evidence lies between two events of one span."""
        row = self._db.execute("SELECT span FROM events WHERE entry = ? AND position = ?", (entry, position)).fetchone()
        return int(row[0]) if row else None

    def images(self, pid: int, at: int, *, to_the_root: bool = False) -> Iterator[Image]:
        """What the process ran, newest first, then what its parent had run when it forked, and so on upward."""
        heirs: list[int] = []
        passed: set[_Step] = set()  # a log can make a process its own ancestor
        bare: list[_Step] = []  # the last ones passed, which ran no program
        while (pid, at) not in passed and (to_the_root or len(passed) < _MAX_ANCESTORS):
            passed.add((pid, at))
            if len(passed) > _MAX_ANCESTORS and (pid, at) in self._above:
                bare.append((pid, at))
                pid, at = self._above[pid, at]
                continue
            if not (past := self._past(pid, at) if len(passed) == 1 else self._ancestors_past(pid, at)):
                break
            heirs.append(pid)
            if past.execs:
                self._note_run(bare, (pid, at))
                bare = []
            else:
                bare.append((pid, at))
            for entry, position, span in past.execs:
                if isinstance(event := self.event(entry, position), Exec):
                    yield from (Image(heir, event, entry, span) for heir in heirs or [pid])
                    heirs = []
            pid, at = past.life.parent, past.life.born
        self._note_run(bare, (pid, at))

    def _past(self, pid: int, at: int) -> _Past | None:
        if not (life := self._life(pid, at)):
            return None
        query = (
            "SELECT entry, position, span FROM events WHERE pid = ? AND time BETWEEN ? AND ? AND what = 'exec'"
            " ORDER BY time DESC, entry DESC, position DESC"
        )
        return _Past(life, self._db.execute(query, (pid, life.born, at)).fetchall())

    def _ancestors_past(self, pid: int, at: int) -> _Past | None:
        """Like `_past`, but cached until the pid next execs, exits or is reused, since each shell asks of its agent."""
        if (known := self._pasts.get(pid)) and at in known[0]:
            return known[1]
        if (past := self._past(pid, at)) and past.execs:
            if len(self._pasts) >= _REMEMBERED_PASTS:
                self._pasts.clear()
            until = min(time or FOREVER for time in self._db.execute(_NEXT_CHANGES, (pid, at)).fetchone())
            self._pasts[pid] = range(at, until), past
        return past

    def _note_run(self, subshells: list[_Step], above: _Step) -> None:
        """Remembers where a long chain of subshells ends, so that each program of a forking loop need not walk it."""
        if len(subshells) >= _MAX_ANCESTORS:
            if len(self._above) > _REMEMBERED:
                self._above.clear()
            self._above |= dict.fromkeys(subshells, above)

    def actor(self, pid: int, at: int) -> Actor:
        """Returns the process with all earlier images as ancestors, since a shell often execs its last program."""
        processes = [image.process for image in self.images(pid, at)]
        if not processes or processes[0].pid != pid:
            processes.insert(0, Process(pid, ()))
        return Actor(processes[0], tuple(processes[1:]))

    def exit(self, pid: int, after: int) -> tuple[Exit, int] | None:
        """The process's exit and its entry. One that was killed has none."""
        query = (
            "SELECT entry, position FROM events WHERE pid = ? AND time BETWEEN ? AND ? AND what = 'exit'"
            " ORDER BY time LIMIT 1"
        )
        row = self._db.execute(query, (pid, after, self._reborn(pid, after))).fetchone()
        event = self.event(*row) if row else None
        return (event, row[0]) if isinstance(event, Exit) else None

    def last_sign(self, pid: int, after: int) -> int:
        """The latest time at which the process is known to have lived."""
        if ended := self.exit(pid, after):
            return ended[0].time
        values = (pid, after, self._reborn(pid, after))
        own = self._db.execute("SELECT max(time) FROM events WHERE pid = ? AND time BETWEEN ? AND ?", values)
        query = "SELECT max(time) FROM events WHERE what = 'exec' AND ppid = ? AND time BETWEEN ? AND ?"
        return int(max(after, own.fetchone()[0] or 0, self._db.execute(query, values).fetchone()[0] or 0))

    def children(self, pid: int, start: int, end: int) -> Iterator[Exec]:
        query = "SELECT entry, position FROM events WHERE what = 'exec' AND ppid = ? AND time BETWEEN ? AND ?"
        for row in self._db.execute(query, (pid, start, end)).fetchall():
            if isinstance(event := self.event(*row), Exec):
                yield event

    def _left_orphan(self, parent: int, forked: int, seen: int) -> bool:
        query = "SELECT 1 FROM events WHERE pid = ? AND time BETWEEN ? AND ? AND what = 'exit'"
        return bool(self._db.execute(query, (parent, forked, seen + SECOND)).fetchone())

    def _reborn(self, pid: int, after: int) -> int:
        """When the pid was next given out. A fork in a pid namespace names a pid that is not the host's."""
        query = (
            "SELECT f.time FROM events f WHERE f.what = 'fork' AND f.value = ?1 AND f.time > ?2 AND f.pid ="
            " (SELECT ppid FROM events WHERE pid = ?1 AND time >= f.time ORDER BY time LIMIT 1) ORDER BY f.time LIMIT 1"
        )
        return int((self._db.execute(query, (pid, after)).fetchone() or (FOREVER,))[0])

    def _life(self, pid: int, at: int) -> _Life | None:
        query = (
            "SELECT time, pid FROM events WHERE what = 'fork' AND value = ? AND time <= ? ORDER BY time DESC LIMIT 1"
        )
        forked, forker = self._db.execute(query, (pid, at)).fetchone() or (0, None)
        query = (
            "SELECT time FROM events WHERE pid = ? AND time >= ? AND time < ? AND what = 'exit'"
            " ORDER BY time DESC LIMIT 1"
        )
        if died := self._db.execute(query, (pid, forked, at)).fetchone():
            forked, forker = died[0] + 1, None
        query = "SELECT time, ppid FROM events WHERE pid = ? AND time BETWEEN ? AND ? ORDER BY time LIMIT 1"
        first = self._db.execute(query, (pid, forked, at)).fetchone()
        # The fork names an orphan's real parent. But its number may be a thread's, or that of another pid namespace.
        if forker is not None and (first is None or first[1] == forker or self._left_orphan(forker, forked, first[0])):
            return _Life(forked, forker)
        return _Life(*first) if first else None


class Execution(msgspec.Struct, frozen=True, gc=False):
    exec: Exec
    entry: int


def names_of(event: Exec) -> set[str]:
    """Returns every name by which a shell may have found the program, including an interpreter's script."""
    argv = event.argv
    paths = {event.exe, *argv[:1]}
    for word in argv[1:4]:
        if "/" in word and " " not in word:
            paths.add(word)
            break
    if argv[1:2] == ("-m",):
        paths.update(argv[2:3])
    return {name for path in paths if 0 < len(name := path.rpartition("/")[2]) <= _MAX_NAME}


class Executions:
    def __init__(self, db: sqlite3.Connection, lineage: Lineage) -> None:
        self._db, self._lineage = db, lineage

    def named(self, name: str, start: int, end: int, limit: int) -> list[Execution]:
        return self._select(
            "FROM programs WHERE name = ? AND time BETWEEN ? AND ? ORDER BY time LIMIT ?", name, start, end, limit
        )

    def last_named(self, name: str, before: int) -> Execution | None:
        return next(iter(self._latest(name, before, 1)), None)

    def named_elsewhere(self, name: str, path: str, before: int) -> bool:
        """Whether a program of that name ran earlier from another path."""
        return any(
            path not in (run.exec.exe, *run.exec.argv[:4])
            and basename(run.exec.argv[0] if run.exec.argv else "") == name
            for run in self._latest(name, before, _LOOKED_AT)
        )

    def writes(self, name: str, start: int, end: int, limit: int) -> list[tuple[Access, int]]:
        """The latest writes to files of that name by agents' descendants, each with its entry."""
        query = (
            "SELECT entry, position FROM programs WHERE name = ? AND time BETWEEN ? AND ? ORDER BY time DESC LIMIT ?"
        )
        rows = self._db.execute(query, (WRITTEN + name, start, end, limit)).fetchall()
        return [(event, row[0]) for row in rows if isinstance(event := self._lineage.event(*row), Access)]

    def during(self, start: int, end: int, limit: int) -> list[Execution]:
        return self._select("FROM events WHERE what = 'exec' AND time BETWEEN ? AND ? LIMIT ?", start, end, limit)

    def _latest(self, name: str, before: int, limit: int) -> list[Execution]:
        return self._select("FROM programs WHERE name = ? AND time < ? ORDER BY time DESC LIMIT ?", name, before, limit)

    def _select(self, query: str, *values: object) -> list[Execution]:
        rows = self._db.execute(f"SELECT entry, position {query}", values).fetchall()
        return [Execution(event, row[0]) for row in rows if isinstance(event := self._lineage.event(*row), Exec)]
