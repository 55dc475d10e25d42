"""What rules run on: the calls and host events in a stretch of the ledger, and the rule sets that were in force."""

import sqlite3
from collections.abc import Collection, Iterator

import msgspec

from sentinel.index.processes import Lineage
from sentinel.index.schema import FOREVER
from sentinel.ledger.reader import Reader
from sentinel.model.entries import Kind
from sentinel.model.host import Access, Exec, Touch
from sentinel.model.rules import Compiled, RuleSet, decode_rules_record

_COLUMNS = (
    "SELECT first, number, coalesce(time, f.found) AS moment, c.agent, session, c.id, tool, command, cwd, paths, typed,"
    " c.file, uses, listed FROM {}"
)
_CALLS = _COLUMNS.format("calls c CROSS JOIN files f ON f.id = c.file")
_OF_SESSION = _COLUMNS.format("files f CROSS JOIN calls c ON f.id = c.file") + " WHERE session = ?"
_UNRECORDED = (
    "SELECT w.entry, w.number, w.time, w.agent, session, coalesce(w.id, 'report-' || w.entry), tool, command, cwd,"
    " paths, 0, 0, uses, f.id, 1 FROM findings f CROSS JOIN witnessed w"
    " WHERE f.kind = 'unrecorded-command' AND f.severity != 'info' AND f.entry >= ?1 AND f.id < ?2"
    " AND f.key = 'unrecorded:' || w.agent || ':' || session AND w.entry < f.entry AND owed AND NOT claimed"
    " AND w.time >= ?3 AND w.time < ?4 AND session = coalesce(?5, session) ORDER BY w.time"
)


class Stretch(msgspec.Struct, frozen=True):
    """The entries from `start` up to `end`, and of those what happened from `earliest` up to `latest`."""

    start: int
    end: int
    earliest: int = 0
    latest: int = FOREVER
    session: str | None = None  # if set, only this session's events


class Called(msgspec.Struct, frozen=True, gc=False):
    entry: int
    number: int
    time: int
    agent: str
    session: str | None
    id: str
    tool: str
    command: str | None
    cwd: str | None
    paths: str | None  # one a line
    typed: bool
    file: int = 0
    uses: str | None = None  # one a line, as `Call.uses` has them
    listed: int = 0  # the entry at which it was parsed, which is later than `entry` for a backlog
    reported: bool = False  # only a witness has it, at `entry`


class SealedSet(msgspec.Struct, frozen=True):
    entry: int
    time: int
    rules: RuleSet
    compiled: Compiled | None


class Activity:
    def __init__(self, db: sqlite3.Connection, ledger: Reader, lineage: Lineage) -> None:
        self._db, self._ledger, self._lineage = db, ledger, lineage

    @property
    def size(self) -> int:
        return int(self._db.execute("SELECT upto FROM progress").fetchone()[0])

    def calls(self, stretch: Stretch) -> Iterator[Called]:
        """Yields the calls that first appeared in the stretch. Calls are numbered in that order."""
        if stretch.session is not None:
            query = f"{_OF_SESSION} AND listed >= ? AND listed < ? AND moment >= ? AND moment < ? ORDER BY number"
            return (Called(*row) for row in self._db.execute(query, (stretch.session, *_bounds(stretch))))
        query = (
            f"{_CALLS}"
            " WHERE number > coalesce((SELECT number FROM calls WHERE listed < ?1 ORDER BY number DESC LIMIT 1), 0)"
            " AND listed >= ?1 AND listed < ?2 AND moment >= ?3 AND moment < ?4 ORDER BY number"
        )
        return (Called(*row) for row in self._db.execute(query, _bounds(stretch)))

    def unrecorded_calls(self, stretch: Stretch) -> Iterator[Called]:
        """Yields the calls that only a witness has, once a finding says so, since a report precedes its record."""
        return (Called(*row) for row in self._db.execute(_UNRECORDED, (*_bounds(stretch), stretch.session)))

    def times_of(self, session: str) -> tuple[int, int]:
        """Returns the times of the session's first and last calls."""
        first, last = self._db.execute(f"SELECT min(moment), max(moment) FROM ({_OF_SESSION})", (session,)).fetchone()
        return first or 0, last or 0

    def last_call(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(number), 0) FROM calls").fetchone()[0])

    def commands_with(self, texts: Collection[str], after: int) -> Iterator[Called]:
        """The calls past that number whose commands hold one of the texts."""
        query = f"{_CALLS} WHERE number > ? AND ({' OR '.join(['instr(command, ?)'] * len(texts))})"
        return (Called(*row) for row in self._db.execute(query, (after, *texts)))

    def host_events(self, stretch: Stretch, what: str) -> Iterator[tuple[int, int, Exec | Touch | Access]]:
        """Yields the stretch's host events of one kind, each with its entry and its position in that entry."""
        query = (
            "SELECT entry, position FROM events WHERE entry >= ? AND entry < ? AND +time >= ? AND +time < ?"
            " AND +what = ? ORDER BY entry, position"
        )
        for entry, position in self._db.execute(query, (*_bounds(stretch), what)):
            if isinstance(event := self._lineage.event(entry, position), Exec | Touch | Access):
                yield entry, position, event

    def was_typed(self, call: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM calls WHERE id = ? AND typed", (call,)).fetchone())

    def has_rules_since(self, entry: int) -> bool:
        return self._ledger.has_kind(Kind.RULES, entry)

    def rule_sets(self) -> Iterator[SealedSet]:
        """Yields the sealed rule sets, newest first."""
        size, compiled = self.size, dict[int, Compiled]()
        for entry in self._ledger.of_kind(Kind.RULES, newest_first=True):
            if entry.body and entry.number < size:
                record = decode_rules_record(entry.body)
                if isinstance(record, Compiled):
                    compiled[record.of] = record
                else:
                    yield SealedSet(entry.number, entry.time, record, compiled.pop(entry.number, None))


def _bounds(stretch: Stretch) -> tuple[int, int, int, int]:
    return stretch.start, stretch.end, stretch.earliest, stretch.latest
