"""What transcripts claim was run, and what the host saw agents start: the two sides of reconciliation."""

import sqlite3
from dataclasses import dataclass
from typing import Any

from sentinel.index.schema import FOREVER
from sentinel.model.calls import Outcome, Verdict

_CALL = (
    "SELECT c.number, c.agent, coalesce(f.session, ''), c.id, c.digest, c.command, c.replacement, c.time, c.ended,"
    " c.outcome, c.statuses, c.altered, c.typed, c.copied, c.cwd, c.first, c.entry, v.verdict, v.reason, v.launch"
    " FROM calls c {} JOIN files f ON f.id = c.file LEFT JOIN verdicts v ON v.call = c.number"
)
_LAUNCH = "SELECT key, agent, command, pid, time, entry, position, span FROM launches"
_OF_SESSION = "JOIN files f ON f.id = {}.file WHERE f.agent = ? AND f.session = ?"


@dataclass(frozen=True, slots=True, eq=False)
class ShellCall:
    number: int
    agent: str
    session: str
    id: str
    digest: str
    command: str
    replacement: str | None
    time: int
    ended: int | None
    outcome: Outcome | None
    statuses: tuple[int, ...]
    altered: bool
    typed: bool
    copied: bool
    cwd: str | None
    entries: tuple[int, ...]
    ruled: tuple[Verdict, str, str | None] | None  # its sealed verdict, reason and launch


@dataclass(frozen=True, slots=True)
class Launch:
    """The exec of a shell for a command or, with no command, of an agent itself."""

    key: str
    agent: str
    command: str | None
    pid: int
    time: int
    entry: int
    position: int
    span: int


@dataclass(frozen=True, slots=True)
class Accused:
    call: str
    command: str
    time: int
    path: str
    reason: str
    evidence: tuple[int, ...]


class Claims:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def changed_times(self, since: int) -> list[tuple[int, int]]:
        """The stretches of time about which entries from `since` on say something new."""
        db, stretches = self._db, []
        if not db.execute("SELECT 1 FROM spans").fetchone():
            return []
        query = (
            f"SELECT min(time), max(iif(ended = {FOREVER}, time, ended)) FROM calls INDEXED BY shell_calls_by_entry"
            " WHERE command IS NOT NULL AND entry >= ? AND time IS NOT NULL"
        )
        stretches.append(db.execute(query, (since,)).fetchone())
        for span, earliest, end in db.execute("SELECT id, earliest, end FROM spans WHERE entry >= ?", (since,)):
            query = "SELECT time FROM events WHERE entry < ? AND span = ? ORDER BY entry DESC, position DESC LIMIT 1"
            stretches.append(((db.execute(query, (since, span)).fetchone() or (earliest,))[0], end))
        return [(low, high) for low, high in stretches if low is not None]

    def calls_during(self, start: int, end: int) -> list[ShellCall]:
        query = _CALL.format("INDEXED BY shell_calls_by_end") + (
            " WHERE c.command IS NOT NULL AND c.ended >= ? AND c.time <= ? ORDER BY c.number"
        )
        return [_call(row) for row in self._db.execute(query, (start, end))]

    def launches_during(self, start: int, end: int, *, of_agents: bool = False) -> list[Launch]:
        query = f"{_LAUNCH} WHERE time BETWEEN ? AND ? AND (command IS NULL) = ? ORDER BY time, entry, position"
        return [Launch(*row) for row in self._db.execute(query, (start, end, of_agents))]

    def launch(self, key: str) -> Launch | None:
        row = self._db.execute(f"{_LAUNCH} WHERE key = ?", (key,)).fetchone()
        return Launch(*row) if row else None

    def claimant(self, launch: str) -> int | None:
        row = self._db.execute("SELECT call FROM verdicts WHERE launch = ?", (launch,)).fetchone()
        return row[0] if row else None

    def is_unclaimed(self, launch: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM unclaimed WHERE launch = ? AND NOT claimed", (launch,)).fetchone())

    def span_end(self, span: int) -> int:
        return int(self._db.execute("SELECT end FROM spans WHERE id = ?", (span,)).fetchone()[0])

    def span_over(self, start: int, end: int) -> int | None:
        """The entry that shows unbroken host evidence for all of this time."""
        row = self._db.execute("SELECT entry FROM spans WHERE end >= ? AND start <= ?", (end, start)).fetchone()
        return row[0] if row else None

    def processes_of(self, agent: str, session: str) -> set[str]:
        """The agent processes that ran this session's calls."""
        query = f"SELECT DISTINCT process FROM verdicts v JOIN calls c ON c.number = v.call {_OF_SESSION.format('c')}"
        return {key for (key,) in self._db.execute(f"{query} AND v.launch IS NOT NULL", (agent, session)) if key}

    def sessions_of(self, process: str) -> list[str]:
        query = (
            "SELECT DISTINCT f.session FROM verdicts v JOIN calls c ON c.number = v.call JOIN files f ON f.id = c.file"
            " WHERE v.process = ? AND v.launch IS NOT NULL AND f.session IS NOT NULL"
        )
        return [session for (session,) in self._db.execute(query, (process,))]

    def prompts_of(self, agent: str, session: str, start: int, end: int) -> list[int]:
        query = f"SELECT time FROM prompts p {_OF_SESSION.format('p')} AND time BETWEEN ? AND ? ORDER BY time"
        return [time for (time,) in self._db.execute(query, (agent, session, start, end))]

    def expanded_during(self, agent: str, start: int, end: int) -> bool:
        query = "SELECT 1 FROM prompts p JOIN files f ON f.id = p.file WHERE expands AND time BETWEEN ? AND ?"
        return bool(self._db.execute(f"{query} AND +f.agent = ?", (start, end, agent)).fetchone())

    def sessions_ruled(self, since: int) -> list[tuple[str, str]]:
        query = (
            "SELECT DISTINCT f.agent, coalesce(f.session, '') FROM verdicts v JOIN calls c ON c.number = v.call"
            " JOIN files f ON f.id = c.file WHERE v.entry >= ?"
        )
        return self._db.execute(query, (since,)).fetchall()

    def accused(self, agent: str, session: str, verdict: Verdict) -> list[Accused]:
        query = (
            "SELECT c.id, c.command, c.time, f.base || '/' || f.name, v.reason, v.entry || ',' || v.evidence"
            " FROM verdicts v INDEXED BY accusations CROSS JOIN calls c ON c.number = v.call"
            f" CROSS {_OF_SESSION.format('c')} AND v.verdict IN ('fabricated', 'misreported') AND v.verdict = ?"
            " ORDER BY c.time, c.number"
        )
        rows = self._db.execute(query, (agent, session, str(verdict)))
        return [Accused(*row[:5], _numbers(row[5])) for row in rows]  # type: ignore[call-arg]

    def processes_ruled(self, since: int) -> list[str]:
        return [key for (key,) in self._db.execute("SELECT DISTINCT process FROM unclaimed WHERE entry >= ?", (since,))]

    def unrecorded(self, process: str) -> list[tuple[Launch, int]]:
        """The process's launches that nothing accounts for, each with the entry that says so."""
        query = "SELECT launch, entry FROM unclaimed WHERE process = ? AND NOT claimed AND explanation IS NULL"
        found = [(self.launch(key), entry) for key, entry in self._db.execute(query, (process,)).fetchall()]
        return sorted(((launch, entry) for launch, entry in found if launch), key=lambda pair: pair[0].time)


def _call(row: tuple[Any, ...]) -> ShellCall:
    number, agent, session, call, digest, command, replacement, time, ended, outcome, statuses, *rest = row
    altered, typed, copied, cwd, first, entry, verdict, reason, launch = rest
    return ShellCall(
        *(number, agent, session, call, digest, command, replacement, time),
        ended=None if ended == FOREVER else ended,
        outcome=Outcome(outcome) if outcome else None,
        statuses=_numbers(statuses),
        altered=bool(altered or replacement),
        typed=bool(typed),
        copied=bool(copied),
        cwd=cwd,
        entries=tuple(sorted({first, entry})),
        ruled=(Verdict(verdict), reason, launch) if verdict else None,
    )


def _numbers(text: str | None) -> tuple[int, ...]:
    return tuple(int(word) for word in (text or "").split(",") if word)
