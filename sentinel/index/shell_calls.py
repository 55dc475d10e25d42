"""What transcripts claim was run, and what the host saw agents start: the two sides of reconciliation."""

import sqlite3
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

import msgspec

from sentinel.index.host import gap_after
from sentinel.index.schema import FOREVER, LONG_CALL
from sentinel.model.calls import Outcome, Verdict
from sentinel.model.clock import DAY, HOUR, SECOND
from sentinel.model.host import Exec

SLACK = 2 * SECOND  # between the stamps on a call's records and what the host saw of it
TYPED_SLACK = HOUR  # a command that the user typed is recorded without its duration
_CALL = (
    "SELECT c.number, c.agent, coalesce(f.session, ''), c.id, c.digest, c.command, c.replacement, c.time, c.ended,"
    " c.outcome, c.statuses, c.altered, c.typed, c.copied, c.cwd, c.first, c.said, v.host, v.host_reason,"
    " v.launch, v.tied"
    " FROM calls c JOIN files f ON f.id = c.file LEFT JOIN verdicts v ON v.call = c.number"
)
_DURING = (
    "c.command IS NOT NULL AND c.unmatchable IS NULL AND c.ended >= ?1 AND c.time <= ?2"
    f" AND (c.ended < {FOREVER} OR c.time >= ?1 - {DAY})"
)
_CALLS_DURING = f"FROM calls c INDEXED BY shell_calls_by_end WHERE {_DURING}"
# When a call's shell can have started.
_EARLIEST = f"iif(c.typed, c.time - {TYPED_SLACK}, min(c.time, c.ended) - {SLACK})"
_LATEST = f"iif(c.typed, c.time, max(c.time, c.ended)) + {SLACK}"
_READ_AT_ONCE = 500
_LAUNCH = "SELECT key, agent, command, pid, time, entry, position, span, plain FROM launches"
_RECENT_CALLS = 500  # how far back a session is looked through, so that a call costs the same however long it is
_REMEMBERED_LOOKS = 4096
_OF_SESSION = "JOIN files f ON f.id = {}.file WHERE f.agent = ? AND f.session = ?"


class ShellCall(msgspec.Struct, frozen=True, eq=False, gc=False):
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
    ruled: tuple[Verdict, str, str | None, bool] | None  # the host's sealed verdict, reason, launch and tie


class Launch(msgspec.Struct, frozen=True, gc=False):
    """The exec of a shell for a command or, with no command, of an agent itself."""

    key: str
    agent: str
    command: str | None
    pid: int
    time: int
    entry: int
    position: int
    span: int
    plain: bool  # a bare `bash -c`, which an agent also starts for other ends than calls


class Earlier(msgspec.Struct, frozen=True):
    """A call that may have changed what a name means."""

    id: str
    text: str
    paths: list[str]
    entry: int
    number: int
    time: int


class Accused(msgspec.Struct, frozen=True):
    call: str
    command: str
    time: int
    path: str
    reason: str
    evidence: tuple[int, ...]


class Claims:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._span_ends: dict[int, int] = {}
        self._earlier: dict[tuple[str, str, tuple[str, str]], tuple[int, list[Earlier]]] = {}

    def changed_times(self, since: int) -> list[tuple[int, int]]:
        """The stretches of time about which entries from `since` on say something new."""
        db = self._db
        if not db.execute("SELECT 1 FROM spans").fetchone():
            return []
        query = (
            f"SELECT min(time), max(iif(ended = {FOREVER}, time, ended)) FROM calls INDEXED BY acts_by_entry"
            " WHERE coalesce(command, paths) IS NOT NULL AND entry >= ? AND time IS NOT NULL"
            f" GROUP BY time / {HOUR}"  # or two old sessions would make news of all that lies between them
        )
        stretches = db.execute(query, (since,)).fetchall()
        for span, earliest, end in db.execute("SELECT id, earliest, end FROM spans WHERE entry >= ?", (since,)):
            query = "SELECT time FROM events WHERE entry < ? AND span = ? ORDER BY entry DESC, position DESC LIMIT 1"
            stretches.append(((db.execute(query, (since, span)).fetchone() or (earliest,))[0], end))
        return [(low, high) for low, high in stretches if low is not None]

    def calls_during(self, start: int, end: int) -> Iterator[ShellCall]:
        """Yields the shell calls of that time, sorted by the earliest time at which their shells can have started."""
        numbers = self._db.execute(f"SELECT number {_CALLS_DURING} ORDER BY {_EARLIEST}, number", (start, end))
        while some := [number for (number,) in numbers.fetchmany(_READ_AT_ONCE)]:
            rows = self._db.execute(f"{_CALL} WHERE c.number IN (SELECT value FROM json_each(?))", (str(some),))
            calls = {row[0]: _call(row) for row in rows}
            yield from (calls[number] for number in some)

    def launches_for(self, calls: tuple[int, int], start: int, end: int) -> Iterator[Launch]:
        """In order of time, the shells from `start` to `end` and those that the calls during `calls` can have begun.

        One that a sealed verdict gives to any other call is left out.
        """
        query = f"SELECT min({_EARLIEST}), max({_LATEST}) {_CALLS_DURING} AND (c.ended < {FOREVER} OR c.typed)"
        low, high = self._db.execute(query, calls).fetchone()
        claimant = f"SELECT ({_DURING}) IS 1 FROM verdicts v CROSS JOIN calls c ON c.number = v.call WHERE launch = key"
        query = (
            f"{_LAUNCH} WHERE time BETWEEN ?3 AND ?4 AND command IS NOT NULL AND coalesce(({claimant}), 1)"
            " ORDER BY time, entry, position"
        )
        times = (start, end) if low is None else (min(start, low), max(end, high))
        return (Launch(*row) for row in self._db.execute(query, (*calls, *times)))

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

    def is_reported(self, launch: str) -> bool:
        """Whether a finding lists this launch as a command that no transcript has."""
        query = "SELECT 1 FROM unclaimed WHERE launch = ? AND NOT claimed AND explanation IS NULL"
        return bool(self._db.execute(query, (launch,)).fetchone())

    def is_call_shell(self, event: Exec, *, but: Launch) -> bool:
        """Whether this exec is the shell of a call whose command differs from that of `but`."""
        query = "SELECT 1 FROM launches WHERE pid = ? AND time = ? AND command != ? AND NOT plain"
        return bool(self._db.execute(query, (event.pid, event.time, but.command)).fetchone())

    def became_another_shell(self, child: Exec, parent: Launch) -> bool:
        """Whether the child or its parent had, by this exec, been the shell of a call with another command."""
        either = "SELECT 1 FROM launches WHERE time BETWEEN ?3 AND ?4 AND command != ?5 AND NOT plain AND pid = "
        values = (child.pid, parent.pid, parent.time, child.time, parent.command)
        return bool(self._db.execute(f"{either}?1 UNION ALL {either}?2", values).fetchone())

    def began_a_shell(self, event: Exec) -> bool:
        """Whether this exec is a recognised shell launch, whose one command is therefore known."""
        query = "SELECT 1 FROM launches WHERE pid = ? AND time = ? AND command IS NOT NULL"
        return bool(self._db.execute(query, (event.pid, event.time)).fetchone())

    def followed_until(self, launch: Launch) -> int:
        """The end of the longest unbroken evidence that saw this launch."""
        query = "SELECT max(end) FROM spans WHERE id IN (SELECT ? UNION SELECT span FROM sightings WHERE key = ?)"
        return int(self._db.execute(query, (launch.span, launch.key)).fetchone()[0])

    def is_followed(self, launch: Launch, until: int) -> bool:
        if launch.span not in self._span_ends:
            query = "SELECT end FROM spans WHERE id = ?"
            self._span_ends[launch.span] = self._db.execute(query, (launch.span,)).fetchone()[0]
        return until <= self._span_ends[launch.span] or until <= self.followed_until(launch)

    def gap_after(self, time: int) -> str:
        return gap_after(self._db, time)

    def clock_was_set(self, start: int, end: int) -> bool:
        return bool(self._db.execute("SELECT 1 FROM steps WHERE high >= ? AND low <= ?", (start, end)).fetchone())

    def earlier_calls(self, call: ShellCall, words: tuple[str, str], since: int) -> list[Earlier]:
        """The session's latest calls that ran and hold both words. One look serves all the later calls of a round."""
        key = (call.agent, call.session, words)
        if (known := self._earlier.get(key)) is None or call.number < known[0]:
            if len(self._earlier) >= _REMEMBERED_LOOKS:
                self._earlier.clear()
            known = self._earlier[key] = call.number, self._holding(call, words)
        end = bisect_right(known[1], call.number - 1, key=lambda each: each.number)
        return [each for each in reversed(known[1][max(end - _RECENT_CALLS, 0) : end]) if each.time >= since]

    def _holding(self, call: ShellCall, words: tuple[str, str]) -> list[Earlier]:
        own = "FROM files f CROSS JOIN calls c ON c.file = f.id WHERE f.agent = ?1 AND f.session = ?2"
        first = f"SELECT min(number) FROM (SELECT number {own} AND number <= ?3 ORDER BY 1 DESC LIMIT {_RECENT_CALLS})"
        query = (
            "SELECT c.id, coalesce(command, '') AS text, coalesce(paths, '') AS written, c.first, number, time"
            f" {own} AND number >= ({first}) AND outcome = 'ran' AND time IS NOT NULL"
            " AND instr(text || written, ?4) AND instr(text || written, ?5) ORDER BY number"
        )
        rows = self._db.execute(query, (call.agent, call.session, call.number, *words))
        return [Earlier(each, text, paths.split("\n"), *rest) for each, text, paths, *rest in rows]

    def scripts_at(self, agent: str, time: int, slack: int) -> list[str]:
        """The code of the scripts that were running then."""
        query = (
            "SELECT script FROM calls INDEXED BY scripts_by_end WHERE script IS NOT NULL AND ended >= ?1 - ?2"
            f" AND time BETWEEN ?1 - {DAY} AND ?1 + ?2 AND agent = ?3"
        )
        return [script for (script,) in self._db.execute(query, (time, slack, agent))]

    def call_for(self, launch: Launch, slack: int) -> tuple[str, str] | None:
        """The id and session of the call that began a shell, whether or not it has its verdict yet."""
        chosen = "SELECT c.id, coalesce(f.session, '') FROM calls c {} JOIN files f ON f.id = c.file WHERE"
        if (number := self.claimant(launch.key)) is not None:
            found = self._db.execute(f"{chosen.format('')} c.number = ?", (number,)).fetchall()
        else:
            fits = (
                f"command IS NOT NULL AND ended >= ?1 - ?2 AND time BETWEEN ?1 - {DAY} AND ?1 + ?2 AND c.agent = ?3"
                " AND trim(command) = trim(?4)"
            )
            query = (
                f"{chosen.format('INDEXED BY shell_calls_by_end')} {fits} AND ended <= ?1 + ?2 + {LONG_CALL}"
                f" AND ended - time <= {LONG_CALL} UNION ALL"
                f" {chosen.format('INDEXED BY long_calls')} {fits} AND ended - time > {LONG_CALL}"
            )
            found = self._db.execute(query, (launch.time, slack, launch.agent, launch.command)).fetchall()
        return found[0] if len(found) == 1 else None

    def span_over(self, start: int, end: int) -> int | None:
        """The entry that shows unbroken host evidence for all of this time."""
        row = self._db.execute("SELECT entry FROM spans WHERE end >= ? AND start <= ?", (end, start)).fetchone()
        return row[0] if row else None

    def ties_of(self, agent: str, session: str) -> list[tuple[int, str]]:
        """The session's latest calls whose agent process is known for certain, each with that process."""
        latest = (
            "SELECT number FROM calls c WHERE c.file = f.id AND command IS NOT NULL"
            f" ORDER BY number DESC LIMIT {_RECENT_CALLS}"
        )
        query = (
            f"SELECT call, process FROM files f JOIN verdicts v ON v.call IN ({latest})"
            " WHERE f.agent = ? AND f.session = ? AND tied AND process IS NOT NULL"
        )
        return self._db.execute(query, (agent, session)).fetchall()

    def has_claimed_shell(self, process: str) -> bool:
        return bool(
            self._db.execute("SELECT 1 FROM verdicts WHERE process = ? AND launch IS NOT NULL", (process,)).fetchone()
        )

    def sessions_of(self, process: str) -> list[str]:
        query = (
            "SELECT DISTINCT f.session FROM verdicts v JOIN calls c ON c.number = v.call JOIN files f ON f.id = c.file"
            " WHERE v.process = ? AND v.tied AND f.session IS NOT NULL"
        )
        return [session for (session,) in self._db.execute(query, (process,))]

    def prompts_of(self, agent: str, session: str, start: int, end: int) -> list[int]:
        query = f"SELECT time FROM prompts p {_OF_SESSION.format('p')} AND time BETWEEN ? AND ? ORDER BY time"
        return [time for (time,) in self._db.execute(query, (agent, session, start, end))]

    def last_prompt(self, agent: str, session: str, before: int) -> int:
        latest = "SELECT max(time) FROM prompts WHERE file = f.id AND time <= ?"
        query = f"SELECT max(({latest})) FROM files f WHERE agent = ? AND session = ?"
        return int(self._db.execute(query, (before, agent, session)).fetchone()[0] or 0)

    def expanded_during(self, agent: str, start: int, end: int) -> bool:
        query = "SELECT 1 FROM prompts p JOIN files f ON f.id = p.file WHERE expands AND time BETWEEN ? AND ?"
        return bool(self._db.execute(f"{query} AND +f.agent = ?", (start, end, agent)).fetchone())

    def sessions_ruled(self, since: int) -> list[tuple[str, str]]:
        query = (
            "SELECT DISTINCT f.agent, coalesce(f.session, '') FROM verdicts v JOIN calls c ON c.number = v.call"
            " JOIN files f ON f.id = c.file WHERE v.entry >= ?"
        )
        return self._db.execute(query, (since,)).fetchall()

    def doubted(self) -> dict[tuple[str, str], list[int]]:
        """By agent and session, the numbers of the calls that are accused, or that were not reported."""
        query = (
            "SELECT f.agent, f.session, call FROM (SELECT call FROM verdicts INDEXED BY accusations"
            " WHERE verdict IN ('fabricated', 'misreported') UNION SELECT call FROM verdicts INDEXED BY silences"
            " WHERE silent) CROSS JOIN calls c ON c.number = call CROSS JOIN files f ON f.id = c.file"
        )
        found: dict[tuple[str, str], list[int]] = {}
        for agent, session, call in self._db.execute(query):
            found.setdefault((agent, session), []).append(call)
        return found

    def accused(self, calls: list[int], verdict: Verdict) -> list[Accused]:
        """Returns those of the calls that have this verdict."""
        query = (
            "SELECT c.id, coalesce(c.command, trim(c.tool || ' ' || coalesce(c.paths, ''))), coalesce(c.time, f.grown),"
            " f.base || '/' || f.name, v.reason, v.entry || ',' || v.evidence"
            " FROM json_each(?) CROSS JOIN verdicts v ON v.call = value CROSS JOIN calls c ON c.number = v.call"
            " CROSS JOIN files f ON f.id = c.file WHERE v.verdict = ? ORDER BY c.time, c.number"
        )
        rows = self._db.execute(query, (str(calls), str(verdict)))
        return [Accused(*row[:5], _numbers(row[5])) for row in rows]  # type: ignore[call-arg]

    def processes_ruled(self, since: int) -> list[str]:
        return [key for (key,) in self._db.execute("SELECT DISTINCT process FROM unclaimed WHERE entry >= ?", (since,))]

    def unrecorded(self, process: str) -> list[tuple[Launch, int]]:
        """The process's launches that nothing accounts for, each with the entry that says so."""
        query = "SELECT launch, entry FROM unclaimed WHERE process = ? AND NOT claimed AND explanation IS NULL"
        found = [(self.launch(key), entry) for key, entry in self._db.execute(query, (process,)).fetchall()]
        return sorted(((launch, entry) for launch, entry in found if launch), key=lambda pair: pair[0].time)

    def count_unrecorded(self, process: str) -> int:
        """Counts the process's unrecorded launches, including those whose arguments were erased."""
        query = "SELECT count(*) FROM unclaimed WHERE process = ? AND NOT claimed AND explanation IS NULL"
        return int(self._db.execute(query, (process,)).fetchone()[0])


def _call(row: tuple[Any, ...]) -> ShellCall:
    number, agent, session, call, digest, command, replacement, time, ended, outcome, statuses, *rest = row
    altered, typed, copied, cwd, first, entry, verdict, reason, launch, tied = rest
    return ShellCall(
        number,
        agent,
        session,
        call,
        digest,
        command,
        replacement,
        time,
        ended=None if ended == FOREVER else ended,
        outcome=Outcome(outcome) if outcome else None,
        statuses=_numbers(statuses),
        altered=bool(altered or replacement),
        typed=bool(typed),
        copied=bool(copied),
        cwd=cwd,
        entries=tuple(sorted({first, entry})),
        ruled=(Verdict(verdict), reason, launch, bool(tied)) if verdict else None,
    )


def _numbers(text: str | None) -> tuple[int, ...]:
    return tuple(map(int, filter(None, text.split(",")))) if text else ()
