"""What agents reported in prose, and the calls that came before."""

import sqlite3
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from sentinel.agents import framing
from sentinel.agents.parts import Part
from sentinel.agents.reading import Reader as RecordReader
from sentinel.agents.reading import Unreadable
from sentinel.agents.tools import SCRIPTED
from sentinel.index import files
from sentinel.index.shell_calls import SLACK
from sentinel.ledger.reader import Reader
from sentinel.model.calls import Deed, Outcome, Report, Says, Verdict
from sentinel.model.runs import Limits
from sentinel.model.session_steps import Opened

_LOOKED_AT = 300  # calls before a report
_KEPT_TEXT = 40_000
_ACT = (
    "SELECT coalesce(c.time, 0), c.ended, c.id, c.digest, c.file, c.said, c.tool, c.command, c.cwd, c.outcome,"
    " c.statuses, c.script IS NOT NULL, c.paths IS NOT NULL, v.verdict, v.launch, c.unmatchable"
    " FROM {} LEFT JOIN verdicts v ON v.call = c.number WHERE {} DESC"
)
_OWN = _ACT.format("calls c", "c.file = ? ORDER BY c.number")
_COPIED = _ACT.format("copies k JOIN calls c ON c.number = k.call", "k.file = ? ORDER BY k.call")


@dataclass(frozen=True, slots=True)
class Reported:
    agent: str
    session: str
    path: str
    deed: Deed
    time: int
    text: str
    printed: bool
    entry: int
    file: int
    timed: bool  # if not, `time` is when its file last grew
    listed: int = 0  # the entry at which it was parsed


@dataclass(frozen=True, slots=True)
class Act:
    time: int
    ended: int
    id: str
    digest: str
    file: int
    entry: int
    tool: str
    command: str | None
    cwd: str | None
    outcome: Outcome | None
    statuses: tuple[int, ...]
    is_script: bool = False  # whose commands are calls of their own
    edits: bool = False
    fabricated: bool = False
    launch: str | None = None
    is_only_spelled: bool = False  # by a script, with no record that it ran


def add_report(db: sqlite3.Connection, file: int, entry: int, said: int, report: Report) -> None:
    row = (file, report.time, str(report.deed), report.text, report.printed, entry, said)
    db.execute("INSERT OR IGNORE INTO reports VALUES (?, ?, ?, ?, ?, ?, ?)", row)


class Reports:
    def __init__(self, db: sqlite3.Connection, ledger: Reader, limits: Limits) -> None:
        self._db, self._ledger, self._limits = db, ledger, limits

    def since(self, entry: int) -> list[Reported]:
        """Returns new reports and those after a call with a new verdict, by session and oldest first."""
        query = (
            "SELECT agent, session, base || '/' || name, deed, iif(time, time, grown), text, printed, said,"
            " file, time > 0, entry"
            " FROM reports JOIN files ON id = file WHERE session IS NOT NULL AND reports.rowid IN"
            " (SELECT rowid FROM reports WHERE entry >= ?1 UNION SELECT r.rowid FROM (SELECT file, min(time) AS time"
            " FROM verdicts v CROSS JOIN calls c ON c.number = v.call WHERE v.entry >= ?1 GROUP BY +file) judged"
            " CROSS JOIN reports r ON r.file = judged.file AND r.time >= judged.time) ORDER BY 1, 2, 5"
        )
        rows = self._db.execute(query, (entry,))
        return [Reported(agent, session, path, Deed(deed), *rest) for agent, session, path, deed, *rest in rows]

    def with_acts(self, reports: Sequence[Reported]) -> Iterator[tuple[Reported, list[Act], bool]]:
        """Yields each of a session's reports with its latest calls, newest first, and whether those are all it had."""
        if not reports:
            return
        key = (reports[0].agent, reports[0].session)
        found: dict[str, Act] = {}
        own = "SELECT id FROM files WHERE agent = ? AND session = ?"
        for (file,) in self._db.execute(own, key).fetchall():
            for query in (_OWN, _COPIED):
                found |= {act.digest: act for act in self._back_to(query, file, reports[0].time)}
        acts = list(reversed(found.values()))
        acts.sort(key=lambda act: act.time)
        (first_prompt,) = self._db.execute(f"SELECT min(time) FROM prompts WHERE file IN ({own})", key).fetchone()
        for report in reports:
            end = bisect_right(acts, report.time, key=lambda act: act.time)
            prompted = not report.timed or (first_prompt is not None and first_prompt <= report.time)
            # A call that began earlier may have ended later.
            latest = sorted(acts[max(end - _LOOKED_AT, 0) : end], key=lambda act: _end_of(act, report))
            yield report, latest[::-1], prompted and end < _LOOKED_AT

    def confirmed(self, agent: str, session: str, call: str) -> Act | None:
        """The session's only call with that id, if the host confirms it."""
        mine = "+c.file IN (SELECT id FROM files WHERE agent = ? AND session = ?)"
        query = _ACT.format("calls c", f"c.id = ? AND {mine} ORDER BY c.number")
        rows = self._db.execute(query, (call, agent, session)).fetchall()
        return _act(rows[0]) if len(rows) == 1 and rows[0][-3] == Verdict.CONFIRMED else None

    def output(self, act: Act) -> str:
        """Returns the call's output, or "" if it has none or another call in its file has the same id."""
        twins = "SELECT count(*) FROM (SELECT 1 FROM calls WHERE id = ? AND +file = ? LIMIT 2)"
        if act.outcome is None or self._db.execute(twins, (act.id, act.file)).fetchone()[0] > 1:
            return ""
        (file,) = files.select(self._db, "id = ?", act.file)
        wanted = act.id.encode(errors="replace")

        def results(records: Iterable[framing.Record]) -> list[str]:
            reader = RecordReader(file.agent)
            spoken = (reader.spoken(each) for each in records if isinstance(each, bytes) and wanted in each)
            return [
                part.text for each in spoken for part in each.parts if part.says is Says.RESULT and part.call == act.id
            ]

        # The entry that ended the call holds its record, unless that began in the one before, or is no plain line.
        found = results((self._ledger.body(act.entry) or b"").split(b"\n"))
        return max(found or results(file.records(self._ledger, file.last, self._limits)), key=len, default="")

    def conversation(self, number: int) -> Iterator[tuple[int, Part]]:
        """Yields the file's messages with their times. This reads the whole file, so use it only before accusing."""
        (file,) = files.select(self._db, "id = ?", number)
        reader, time = RecordReader(file.agent), 0
        for record in file.records(self._ledger, file.last, self._limits):
            spoken = reader.spoken(record)
            for part in spoken.parts:
                time = part.time or spoken.time or time
                yield time, Part(part.says, part.text[-_KEPT_TEXT:])

    def may_lack_calls(self, report: Reported) -> bool:
        """Whether calls may be missing: the session has records of unknown shape, or is a fork of another session."""
        unknown = "SELECT 1 FROM files JOIN unknowns ON file = id WHERE agent = ? AND session = ?"
        if self._db.execute(unknown, (report.agent, report.session)).fetchone():
            return True
        (file,) = files.select(self._db, "id = ?", report.file)
        header = islice(file.records(self._ledger, file.last, self._limits), 1)
        try:
            steps = list(RecordReader(file.agent).steps(report.session, header)) if file.agent.teaches else []
        except Unreadable:
            return True
        return any(isinstance(step, Opened) and step.parent is not None for step in steps)

    def turn_start(self, file: int, time: int) -> int:
        query = "SELECT max(time) FROM prompts WHERE file = ? AND time <= ?"
        return int(self._db.execute(query, (file, time)).fetchone()[0] or 0)

    def launch_of(self, act: Act) -> str | None:
        """Returns the key of the call's shell. Before a verdict, that is the only shell with its command and time."""
        query = "SELECT DISTINCT key FROM launches WHERE time BETWEEN ? AND ? AND command = ? LIMIT 2"
        if act.launch or not act.time or act.outcome is None:
            return act.launch
        keys = self._db.execute(query, (act.time - SLACK, act.ended + SLACK, act.command)).fetchall()
        return str(keys[0][0]) if len(keys) == 1 else None

    def warnings_at(self, prefix: str, time: int) -> list[str]:
        query = "SELECT key FROM findings WHERE key >= ?1 AND key < ?1 || '~' AND time = ?2 AND +severity = 'warning'"
        return [key for (key,) in self._db.execute(query, (prefix, time))]

    def _back_to(self, query: str, file: int, time: int) -> Iterator[Act]:
        """The file's calls, newest first, until enough lie before that time."""
        before = 0
        for row in self._db.execute(query, (file,)):
            yield _act(row)
            if (before := before + (row[0] <= time)) >= _LOOKED_AT:
                return


def _act(selected: Sequence[Any]) -> Act:
    *row, outcome, statuses, script, edits, verdict, launch, why = selected
    answer = outcome and Outcome(outcome), tuple(map(int, filter(None, (statuses or "").split(","))))
    return Act(*row, *answer, script, edits, verdict == Verdict.FABRICATED, launch, why == SCRIPTED)  # type: ignore[call-arg]


def _end_of(act: Act, report: Reported) -> int:
    """Returns when the call ended, at most the report's time. A call with no result counts from its start."""
    return min(max(act.ended, act.time), report.time) if act.outcome else act.time
