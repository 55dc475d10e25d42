"""What agents reported in prose, and the calls that came before."""

import sqlite3
from dataclasses import dataclass

from sentinel.agents.tools import SCRIPTED
from sentinel.model.calls import Deed, Outcome, Report

_LOOKED_AT = 300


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


@dataclass(frozen=True, slots=True)
class Act:
    tool: str
    command: str | None
    outcome: Outcome | None
    statuses: tuple[int, ...]
    is_script: bool  # whose commands are calls of their own


def add_report(db: sqlite3.Connection, file: int, entry: int, report: Report) -> None:
    row = (file, report.time, str(report.deed), report.text, report.printed, entry)
    db.execute("INSERT OR IGNORE INTO reports VALUES (?, ?, ?, ?, ?, ?)", row)


class Reports:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def since(self, entry: int) -> list[Reported]:
        query = (
            "SELECT agent, session, base || '/' || name, deed, time, text, printed, entry FROM reports"
            " JOIN files ON id = file WHERE entry >= ? AND session IS NOT NULL ORDER BY time DESC"
        )
        rows = self._db.execute(query, (entry,))
        return [Reported(agent, session, path, Deed(deed), *rest) for agent, session, path, deed, *rest in rows]

    def acts_before(self, report: Reported) -> list[Act] | None:
        """Newest first. None if there are too many to look through, or the record does not go back to a prompt."""
        own = "SELECT id FROM files WHERE agent = ?1 AND session = ?2"
        values = (report.agent, report.session, report.time)
        if not self._db.execute(f"SELECT 1 FROM prompts WHERE file IN ({own}) AND time <= ?3", values).fetchone():
            return None
        query = (
            "SELECT coalesce(time, 0), number, tool, command, outcome, statuses, script IS NOT NULL FROM calls"
            f" WHERE (file IN ({own}) OR number IN (SELECT call FROM copies WHERE file IN ({own})))"
            f" AND coalesce(time, 0) <= ?3 AND unmatchable IS NOT ?4 LIMIT {_LOOKED_AT}"
        )
        # Sorted here, since SQLite would sort the whole session for each report, even around a subquery's limit.
        rows = sorted(self._db.execute(query, (*values, SCRIPTED)), reverse=True)
        acts = [
            Act(
                tool,
                command,
                outcome and Outcome(outcome),
                tuple(map(int, filter(None, (statuses or "").split(",")))),
                script,
            )
            for _, _, tool, command, outcome, statuses, script in rows
        ]
        return acts if 0 < len(acts) < _LOOKED_AT else None
