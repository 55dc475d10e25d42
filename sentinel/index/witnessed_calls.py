"""What agents' own processes reported, and for which times that account is complete."""

import sqlite3
from array import array
from bisect import insort
from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from sentinel.agents.registry import agent_named
from sentinel.agents.witnessing import Part, ReportedCall, Signal
from sentinel.index.call_identity import looks_random
from sentinel.index.rulings import decode_verdict
from sentinel.index.schema import FOREVER, LONG_CALL
from sentinel.index.witnesses import POSITIONS
from sentinel.index.workplaces import Act
from sentinel.ledger.reader import Reader
from sentinel.model.calls import Account, Judgement, Outcome
from sentinel.model.clock import DAY, MINUTE, SECOND
from sentinel.model.witness import Report, decode_witness_record, stream_of
from sentinel.system.number_set import NumberSet

_SHORT_ID = 8  # a file that has lost its header may be known by this much of its session's id
_RECENT_CALLS = 200  # of a file: how far back its calls are judged again when another report comes
_UNFINISHED = 10 * MINUTE  # a call with no result is taken to run for so long
_SLOW_LOOK = 10 * SECOND  # from a reading of files to the look at processes, on a busy machine
_SLOW_HOOKS = 2 * SECOND  # between a prompt's record and its report
_FILES = f"SELECT id FROM files WHERE agent = :agent AND session IN (:session, substr(:session, 1, {_SHORT_ID}))"
_WITNESSED = (
    "SELECT number, agent, session, id, tool, command, paths, cwd, input, output, statuses, time, ended, entry,"
    " position, channel, sender, doubt, scripted, suspect FROM witnessed"
)
_RECORDED = (
    "SELECT c.number, c.agent, f.session, c.id, digest, tool, command, time, ended, outcome, statuses, copied,"
    " c.position < 0, c.file, first, c.said,"
    " max(c.entry, coalesce((SELECT max(entry) FROM tellings WHERE call = c.number), 0)), v.report"
    " FROM calls c JOIN files f ON f.id = c.file LEFT JOIN verdicts v ON v.call = c.number WHERE NOT typed AND"
)
_SIGNAL = "SELECT entry, time, what, channel, sender FROM signals WHERE session = ? AND"


class Witnessed(msgspec.Struct, frozen=True, eq=False):
    """A call as it was reported. `input` and `output` are fingerprints."""

    number: int
    agent: str
    session: str
    id: str | None
    tool: str
    command: str | None
    paths: str | None
    cwd: str | None
    input: str | None
    output: str | None
    statuses: str
    time: int
    ended: int  # FOREVER if no result was reported
    entry: int  # of its last report
    position: int
    channel: str
    sender: str
    doubt: str
    scripted: bool
    suspect: bool  # the call names an agent's folder, or may have left something running

    @property
    def entries(self) -> set[int]:
        return {self.number // POSITIONS, self.entry}

    @property
    def act(self) -> Act:
        finished, paths = self.ended != FOREVER, tuple(self.paths.split("\n")) if self.paths else ()
        end = self.ended if finished else self.time + _UNFINISHED
        name = self.id or f"report-{self.number // POSITIONS}"
        asked = (self.tool, self.command, paths, self.cwd)
        return Act(self.agent, self.session, name, *asked, self.time, end, self.entry, finished)


class Recorded(msgspec.Struct, frozen=True, eq=False):
    """A call as its transcript has it."""

    number: int
    agent: str
    session: str
    id: str
    digest: str
    tool: str
    command: str | None
    time: int | None
    ended: int
    outcome: Outcome | None
    statuses: str | None
    copied: bool
    retold: bool
    file: int
    first: int
    said: int
    entry: int  # at which the index last learned something of it
    report: int | None  # the reported call that its sealed verdict rests on
    tellings: tuple[tuple[Part, str, bool, int], ...]  # the part, its fingerprint, whether it is loose, and the entry

    @property
    def entries(self) -> set[int]:
        return {self.first, self.said, *(each[3] for each in self.tellings)}


class Heard(msgspec.Struct, frozen=True):
    """A report that is trusted enough to support an accusation."""

    entry: int
    time: int
    signal: str
    channel: str
    sender: str


class Gap(msgspec.Struct, frozen=True):
    entry: int
    start: int
    end: int
    what: str  # lost, refused or erased
    why: str


class Configuration(msgspec.Struct, frozen=True):
    entry: int
    time: int
    agent: str
    base: str
    state: str
    channel: str
    why: str
    since: int


class Witnesses:
    def __init__(self, db: sqlite3.Connection, ledger: Reader) -> None:
        self._db, self._ledger = db, ledger

    def first_listening(self) -> int | None:
        time: int | None = self._db.execute("SELECT min(time) FROM listening WHERE channels != ''").fetchone()[0]
        return time

    def sessions_changed(self, since: int) -> list[tuple[str, str]]:
        """Returns the sessions with a new report, or whose transcript may have changed while there were witnesses."""
        files = (
            "SELECT file FROM tellings t JOIN calls ON number = call WHERE t.entry >= ?1"
            " UNION SELECT file FROM turn_ends WHERE entry >= ?1 UNION SELECT file FROM calls INDEXED BY acts_by_entry"
            " WHERE coalesce(command, paths) IS NOT NULL AND entry >= ?1 AND ended >= ?2"
        )
        query = (
            "SELECT agent, session FROM signals WHERE entry >= ?1 UNION ALL SELECT agent, session FROM witnessed"
            f" WHERE entry >= ?1 UNION ALL SELECT agent, session FROM files WHERE id IN ({files}) AND +session NOT NULL"
        )
        found = set(self._db.execute(query, (since, self.first_listening())))
        return sorted({(agent, self.whole_id(session)) for agent, session in found})

    def whole_id(self, session: str) -> str:
        query = "SELECT session FROM signals WHERE session BETWEEN ?1 AND ?1 || '~' LIMIT 1"
        row = self._db.execute(query, (session,)).fetchone() if len(session) == _SHORT_ID else None
        return str(row[0]) if row else session

    def to_judge(self, agent: str, session: str, since: int) -> Sequence[int]:
        """The numbers of the session's calls about which entries from `since` on may say something new."""
        query = "SELECT time FROM signals WHERE session = ? AND +entry < ? ORDER BY time DESC LIMIT 1"
        (last_heard,) = self._db.execute(query, (session, since)).fetchone() or (0,)
        named = {"agent": agent, "session": session, "since": since, "heard": last_heard}
        named["looked"] = min(last_heard, self.sealed_at(since)) - MINUTE
        recent = f"SELECT number FROM calls WHERE file = f.id ORDER BY number DESC LIMIT {_RECENT_CALLS}"
        news = "witnessed w INDEXED BY idx_witnessed_session_entry"
        numbers = (
            f"SELECT c.number FROM files f CROSS JOIN calls c ON c.number IN ({recent})"
            f" WHERE f.id IN ({_FILES}) AND f.looked >= :looked AND (c.entry >= :since OR c.ended >= :heard)"
            " UNION SELECT call FROM tellings WHERE session = :session AND entry >= :since"
            f" UNION SELECT call FROM {news} JOIN verdicts ON report = number"
            " WHERE w.session = :session AND w.entry >= :since"
        )
        found, known = (
            array("q", (number for (number,) in self._db.execute(f"{numbers} ORDER BY 1", named))),
            NumberSet(),
        )
        for number in found:
            known.add(number)
        latest = "SELECT number FROM calls WHERE id = w.id AND agent = :agent AND NOT typed ORDER BY time DESC LIMIT 1"
        query = f"SELECT id, ({latest}) FROM {news} WHERE session = :session AND entry >= :since AND NOT claimed"
        for name, number in self._db.execute(query, named):
            if number is not None and number not in known and looks_random(name) and not self.of_call(number):
                known.add(number)
                insort(found, number)
        return found

    def recorded(self, numbers: Sequence[int]) -> list[Recorded]:
        """Returns the calls with these numbers, in order, except those that the user typed."""
        listed, chosen = (str(list(numbers)),), "IN (SELECT value FROM json_each(?))"
        told: defaultdict[int, list[tuple[Part, str, bool, int]]] = defaultdict(list)
        query = f"SELECT call, part, print, loose, said FROM tellings WHERE call {chosen} ORDER BY call, part, print"
        for call, part, mark, loose, said in self._db.execute(query, listed):
            told[call].append((Part(part), mark, loose, said))
        return [
            Recorded(*row[:9], row[9] and Outcome(row[9]), *row[10:], tuple(told[row[0]]))  # type: ignore[call-arg]
            for row in self._db.execute(f"{_RECORDED} c.number {chosen} ORDER BY c.number", listed)
        ]

    def free_for(self, session: str, calls: Sequence[Recorded], until: int) -> list[Witnessed]:
        """The reported calls that these may be paired with: their own so far, and those that no other call has.

        Of those that began after `until`, only the ones with their ids are given.
        """
        start = min((call.time or 0 for call in calls), default=FOREVER) - MINUTE
        free = self._select("session = ? AND time BETWEEN ? AND ? AND NOT claimed", session, start, until)
        found = {each.number: each for each in free}
        for call in calls:
            if call.report is not None:
                found |= {each.number: each for each in self._select("number = ?", call.report)}
            elif looks_random(call.id):  # it may have been reported under another session's id
                named = self._select("id = ? AND NOT +claimed AND +agent = ? LIMIT 8", call.id, call.agent)
                found |= {each.number: each for each in named}
        return sorted(found.values(), key=lambda each: (each.time, each.number))

    def of_call(self, number: int) -> Witnessed | None:
        """Returns the reported call on which the verdict on that transcript call rests."""
        return next(iter(self._select("number = (SELECT report FROM verdicts WHERE call = ?)", number)), None)

    def of_namesake(self, call: Recorded) -> Witnessed | None:
        """The report of another call of its file that has its id, as when a rewrite has changed its command."""
        other = "SELECT report FROM calls c JOIN verdicts ON call = c.number WHERE c.id = ? AND +file = ? AND call != ?"
        return next(
            iter(self._select(f"number = ({other} AND report NOT NULL)", call.id, call.file, call.number)), None
        )

    def named(self, session: str, call: str) -> list[Witnessed]:
        """Returns at most two of the session's reported calls with that id."""
        return self._select("id = ? AND +session = ? LIMIT 2", call, session)

    def unclaimed(self, session: str) -> Iterator[Witnessed]:
        """The results that an honest transcript would hold, and on which no verdict rests."""
        query = f"{_WITNESSED} INDEXED BY owed_calls WHERE session = ? AND owed AND NOT claimed ORDER BY number"
        return (Witnessed(*row) for row in self._db.execute(query, (session,)))

    def awaits_verdict(self, reported: Witnessed) -> bool:
        """Whether the transcript has a call that matches this report, and has no result or no verdict yet."""
        like = "c.id = :id" if reported.id else "c.number IN (SELECT call FROM tellings WHERE print = :input)"
        query = (
            f"SELECT 1 FROM calls c WHERE {like} AND (:random OR +c.file IN ({_FILES}))"
            " AND (outcome IS NULL OR :random)"
            " AND NOT EXISTS (SELECT 1 FROM verdicts WHERE call = c.number AND report IS NOT NULL)"
        )
        values = msgspec.structs.asdict(reported) | {"random": looks_random(reported.id)}
        return bool(self._db.execute(query, values).fetchone())

    def during(self, start: int, end: int) -> list[Witnessed]:
        """The calls that were running at some moment of that time. One with no result ended with its turn."""
        over = (
            "SELECT 1 FROM signals s WHERE s.session = witnessed.session AND s.time BETWEEN witnessed.time AND ?1"
            " AND what IN ('prompt', 'idle', 'end')"
        )
        query = (
            f"{_WITNESSED} WHERE ended BETWEEN ?1 AND ?2 + {LONG_CALL} AND +time <= ?2 AND ended - time <= {LONG_CALL}"
            f" UNION ALL {_WITNESSED} INDEXED BY long_reports WHERE ended - time > {LONG_CALL}"
            f" AND ended BETWEEN ?1 AND {FOREVER - 1} AND time <= ?2 UNION ALL {_WITNESSED}"
            f" WHERE ended = {FOREVER} AND time BETWEEN ?1 - {DAY} AND ?2 AND NOT EXISTS ({over})"
        )
        return [Witnessed(*row) for row in self._db.execute(query, (start, end))]

    def id_of(self, reported: Witnessed) -> str:
        """Returns the reported call's id in the transcript, or else the id that the report gives it."""
        query = (
            "SELECT c.id FROM verdicts JOIN calls c ON number = call WHERE report = :number UNION ALL SELECT * FROM"
            f" (SELECT c.id FROM tellings JOIN calls c ON number = call WHERE print = :input AND +c.file IN ({_FILES})"
            " AND c.ended >= :time ORDER BY number LIMIT 1)"
        )
        row = None if reported.id else self._db.execute(query, msgspec.structs.asdict(reported)).fetchone()
        return str(row[0]) if row else reported.act.id

    def has_heard(self, agent: str, start: int, end: int) -> bool:
        query = "SELECT 1 FROM signals WHERE agent = ? AND time BETWEEN ? AND ?"
        return bool(self._db.execute(query, (agent, start, end)).fetchone())

    def has_exported(self, since: int) -> bool:
        query = "SELECT 1 FROM signals INDEXED BY exported_signals WHERE channel = 'otlp' AND time >= ?"
        return bool(self._db.execute(query, (since,)).fetchone())

    def has_doubted(self, session: str) -> bool:
        return bool(self._select("session = ? AND doubt != '' LIMIT 1", session))

    def silences(self, calls: list[int]) -> list[tuple[str, int, int]]:
        """The id, time and verdict's entry of each of these that its agent should have reported, and did not."""
        query = (
            "SELECT c.id, coalesce(c.time, f.grown), v.entry FROM json_each(?) CROSS JOIN verdicts v ON v.call = value"
            " CROSS JOIN calls c ON c.number = v.call CROSS JOIN files f ON f.id = c.file WHERE silent"
        )
        return self._db.execute(f"{query} ORDER BY c.number", (str(calls),)).fetchall()

    def has_suspects(self, start: int, end: int) -> bool:
        query = "SELECT 1 FROM witnessed INDEXED BY suspect_calls WHERE suspect AND time BETWEEN ? AND ?"
        return bool(self._db.execute(query, (start, end)).fetchone())

    def report(self, entry: int) -> Report | None:
        record = decode_witness_record(body) if (body := self._ledger.body(entry)) else None
        return record if isinstance(record, Report) else None

    def account_in(self, entry: int) -> Account | None:
        """The witness's part of the verdict in that entry."""
        ruled = decode_verdict(body) if (body := self._ledger.body(entry)) else None
        return ruled.witness if isinstance(ruled, Judgement) else None

    def in_full(self, reported: Witnessed) -> ReportedCall | None:
        report = self.report(reported.entry)
        read = report and agent_named(report.agent).read_report(report.payload)
        return read.calls[reported.position] if read else None

    def heard_before(self, session: str, time: int, *signals: Signal) -> Heard | None:
        return self._heard(f"time <= ? {_among(signals)} ORDER BY time DESC, entry DESC", session, time)

    def heard_after(self, session: str, time: int, *signals: Signal) -> Heard | None:
        return self._heard(f"time >= ? {_among(signals)} ORDER BY time, entry", session, time)

    def settings_changed(self, session: str, start: int, end: int) -> bool:
        return bool(self._heard(f"time BETWEEN ? AND ? {_among([Signal.SETTINGS])}", session, start, end))

    def serves_a_recorded_session(self, sender: str) -> bool:
        query = (
            "SELECT 1 FROM signals s INDEXED BY session_starts CROSS JOIN files f"
            " ON f.agent = s.agent AND f.session = s.session WHERE sender = ? AND what = 'start'"
        )
        return bool(self._db.execute(query, (sender,)).fetchone())

    def last_witnessed_before(self, call: Recorded) -> int:
        """Returns the latest start among the witnessed calls that come before this call in its file."""
        earlier = "SELECT number FROM calls WHERE file = ?1 AND number < ?2 ORDER BY number DESC LIMIT 20"
        query = f"SELECT max(time) FROM verdicts JOIN witnessed ON number = report WHERE call IN ({earlier})"
        return int(self._db.execute(query, (call.file, call.number)).fetchone()[0] or 0)

    def prompt_before(self, session: str, call: Recorded, start: int) -> Heard | None:
        """Returns the first reported prompt, for a call that is dated before all reports and yet came after it.

        That is so if the prompt was sealed before the call, and is in the call's file or is the session's first.
        """
        heard = self.heard_after(session, start + _SLOW_HOOKS, Signal.PROMPT)
        if not heard or self.heard_before(session, start):
            return None
        query = (
            f"SELECT 1 FROM prompts p WHERE file IN ({_FILES}) AND time BETWEEN :time - :slack AND :time + :slack"
            " AND said < :first AND (file = :file OR NOT EXISTS"
            f" (SELECT 1 FROM prompts WHERE file IN ({_FILES}) AND time < :time - :slack AND said <= p.said))"
        )
        named = {"agent": call.agent, "session": session, "time": heard.time, "slack": _SLOW_HOOKS}
        return heard if self._db.execute(query, named | {"first": call.first, "file": call.file}).fetchone() else None

    def turn_ends(self, file: int, start: int) -> list[tuple[int, int]]:
        """Returns the time and entry of the file's first few turn ends from `start` on."""
        query = "SELECT time, said FROM turn_ends WHERE file = ? AND time >= ? ORDER BY time LIMIT 4"
        return self._db.execute(query, (file, start)).fetchall()

    def listening_over(self, channel: str, start: int, end: int) -> int | None:
        """The entry that shows that the daemon received that channel all this time."""
        db = self._db
        query = "SELECT entry, channels FROM listening WHERE time <= ? ORDER BY entry DESC LIMIT 1"
        entry, channels = db.execute(query, (start,)).fetchone() or (0, "")
        query = "SELECT entry, time, what FROM runs WHERE entry > ? AND what IN ('started', 'stopped') ORDER BY entry"
        last, until, how = db.execute(query, (entry,)).fetchone() or (FOREVER, FOREVER, None)
        if how == "started":  # it had been killed
            until = self.sealed_at(last - 1)
        query = "SELECT 1 FROM listening WHERE entry BETWEEN ? AND ? AND time <= ? AND NOT instr(channels, ?)"
        unbroken = end <= until and not db.execute(query, (entry, last, end, channel)).fetchone()
        return int(entry) if channel in channels.split() and unbroken else None

    def gap_over(self, session: str, channel: str, sender: str | None, start: int, end: int) -> Gap | None:
        """Finds a gap in the session's reports in that time. With no `sender`, any sender's lost reports count."""
        query = (
            "SELECT entry, start, end, what, why FROM witness_gaps WHERE end >= ?1 AND start <= ?2 AND (whose = ?3"
            " OR what = 'lost' AND channel = ?4 AND coalesce(whose = ?5, 1))"
        )
        row = self._db.execute(query, (start, end, stream_of(session).hex(), channel, sender)).fetchone()
        return Gap(*row) if row else None

    def gaps_since(self, entry: int) -> list[Gap]:
        query = "SELECT entry, start, end, what, why FROM witness_gaps WHERE entry >= ? AND what != 'erased'"
        return [Gap(*row) for row in self._db.execute(query, (entry,))]

    def found_gone(self, agent: str, since: int, read: int) -> int | None:
        """Returns an entry after `since` which shows that the agent had no process when files were read at `read`."""
        query = "SELECT entry, agents FROM gone WHERE time <= ? AND entry > ? ORDER BY time DESC LIMIT 1"
        entry, agents = self._db.execute(query, (read + SECOND, since)).fetchone() or (None, "")
        later = self._db.execute("SELECT agents FROM gone WHERE time BETWEEN ? AND ?", (read, read + _SLOW_LOOK))
        return entry if all(agent in each.split() for (each,) in [(agents,), *later]) else None

    def found_unhooked(self, agent: str, since: int, start: int, end: int) -> int | None:
        """Returns an entry after `since` which shows a process of the agent, in that time, not expected to report."""
        query = (
            "SELECT entry, unhooked FROM gone WHERE entry > ?1 AND time <= ?3"
            " AND time >= coalesce((SELECT max(time) FROM gone WHERE time <= ?2), 0) ORDER BY time"
        )
        rows = self._db.execute(query, (since, start, end))
        return next((entry for entry, agents in rows if agent in agents.split()), None)

    def growths(self, stream: bytes) -> list[int]:
        """The entries that hold a file's bytes."""
        return [part.number for part in self._ledger.parts(stream)]

    def configurations(self) -> list[Configuration]:
        return [Configuration(*row) for row in self._db.execute("SELECT * FROM configurations ORDER BY entry")]

    def sealed_at(self, entry: int) -> int:
        head = self._ledger.head(entry)
        return head.time if head else FOREVER

    def _select(self, condition: str, *values: object) -> list[Witnessed]:
        return [Witnessed(*row) for row in self._db.execute(f"{_WITNESSED} WHERE {condition}", values)]

    def _heard(self, condition: str, *values: object) -> Heard | None:
        row = self._db.execute(f"{_SIGNAL} {condition} LIMIT 1", values).fetchone()
        return Heard(*row) if row else None


def _among(signals: Sequence[Signal]) -> str:
    """The SQL condition for these signals. It rules out calls by name, so that the index without them can be used."""
    names = ", ".join(f"'{each}'" for each in signals)
    return f"AND what IN ({names})" + ("" if Signal.CALL in signals else " AND what != 'call'") if names else ""
