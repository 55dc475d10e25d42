"""Lists findings, sessions and calls. A verdict that needs no evidence is not sealed, but worked out here."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import get_args

from sentinel.agents.shown_names import not_retold, shown_name, shown_name_in_sql
from sentinel.index import clues, findings
from sentinel.index.findings import Filed
from sentinel.index.sessions import NO_DRILL, last_active, projects, titles
from sentinel.model.calls import Outcome, Verdict
from sentinel.model.clock import rfc3339
from sentinel.model.findings import LOSSES
from sentinel.model.host import Actor
from sentinel.model.views import AckView, ActorView, CallView, FindingView, ProcessView, SessionView, Trust

CALLS = "calls c JOIN files f ON f.id = c.file LEFT JOIN verdicts v ON v.call = c.number"
OPEN = "severity IN ('warning', 'critical') AND id NOT IN (SELECT finding FROM acks)"


def verdict_of(sealed: str | None, outcome: str | None, typed: bool) -> Verdict:
    """The sealed verdict on a call, or else what its transcript alone says."""
    if sealed:
        return Verdict(sealed)
    if outcome is None and not typed:  # a command that the user typed has no result to wait for
        return Verdict.PENDING
    return Verdict.NOT_RUN if outcome == Outcome.NOT_RUN else Verdict.UNVERIFIABLE


def streams_of(db: sqlite3.Connection, session: str) -> set[bytes]:
    return {stream for (stream,) in db.execute("SELECT stream FROM files WHERE session = ?", (session,))}


def list_findings(db: sqlite3.Connection, *, everything: bool, session: str | None = None) -> list[FindingView]:
    condition = "1" if everything else OPEN
    if session is None:
        return _views(db, findings.select(db, condition))
    return _views(
        db, findings.select(db, f"{condition} AND id IN (SELECT finding FROM subjects WHERE session = ?)", session)
    )


def finding_numbered(db: sqlite3.Connection, number: int) -> list[FindingView]:
    return _views(db, findings.select(db, "id = ?", number))


def list_alerts(db: sqlite3.Connection, since: int) -> list[FindingView]:
    """The open findings, and the recent ones that people should hear of although nothing is wrong."""
    # Whoever replaces the operator key can acknowledge that at once, so an enrolment is told of in any case.
    recent = findings.select(db, f"NOT ({OPEN}) AND raised >= ?", since)
    notable = [filed for filed in recent if filed.finding.drill or filed.finding.kind == "operator-key"]
    return _views(db, [*findings.select(db, OPEN), *notable])


def is_acknowledged(db: sqlite3.Connection, key: str) -> bool:
    return bool(db.execute("SELECT 1 FROM findings JOIN acks ON finding = id WHERE key = ?", (key,)).fetchone())


def has_finding_of(db: sqlite3.Connection, kind: str) -> bool:
    return bool(db.execute("SELECT 1 FROM findings WHERE kind = ?", (kind,)).fetchone())


def _views(db: sqlite3.Connection, selected: list[Filed]) -> list[FindingView]:
    rows = db.execute("SELECT finding, time, who, note, false_alarm FROM acks")
    acks = {number: AckView(rfc3339(time), who, note, bool(false)) for number, time, who, note, false in rows}
    return [_finding_view(filed, findings.sessions_of(db, filed), acks.get(filed.id)) for filed in selected]


def _finding_view(filed: Filed, sessions: tuple[str, ...], ack: AckView | None) -> FindingView:
    found = filed.finding
    same = ("kind", "severity", "summary", "agent", "evidence", "count", "explanation", "inferred", "guess", "alive")
    same_lists = ("paths", "calls", "commands", "lost_records", "changed_records", "records")
    return FindingView(
        id=filed.id,
        sessions=sessions,
        time=rfc3339(found.time),
        session=next(iter(found.sessions), None),
        path=next(iter(found.paths), None),
        actor=_actor_view(found.actor) if found.actor else None,
        raised=rfc3339(filed.raised),
        drill=found.drill,
        acknowledged=ack,
        last=rfc3339(found.last) if found.last else None,
        **{name: getattr(found, name) for name in (*same, *same_lists)},
    )


def list_sessions(db: sqlite3.Connection, only: Sequence[str] | None = None) -> list[SessionView]:
    """Lists the sessions, least trustworthy first, and among equals the latest first."""
    chosen, values = _only(only)
    tally = _Tally(db, only)
    # The main transcript comes first: subagents' lie deeper, and a copy that was moved away is no longer present.
    query = (
        f"SELECT {shown_name_in_sql('agent')}, session, base || '/' || name, present, generations, size FROM files"
        f" WHERE {chosen} AND session IS NOT NULL AND role != 'state' ORDER BY 1, session, role != 'transcript',"
        " instr(name, session || '/') > 0, present DESC, length(name), id DESC"
    )
    sessions, folders, active, named = [], projects(db, only), last_active(db, only), titles(db, only)
    for key, group in groupby(db.execute(query, values), key=lambda row: row[:2]):
        rows, counts = list(group), tally.verdicts[key]
        view = SessionView(
            id=key[1],
            agent=key[0],
            path=rows[0][2],
            present=bool(rows[0][3]),
            generations=rows[0][4],
            bytes=rows[0][5],
            verdicts={str(verdict): counts[verdict] for verdict in Verdict},
            trust=tally.trust(key),
            files=len(rows),
            project=folders.get(key[1]),
            title=named.get(key[1]),
            last_active=rfc3339(active[key[1]]),
        )
        sessions.append(view)
    sessions.sort(key=lambda view: view.last_active, reverse=True)
    return sorted(sessions, key=lambda view: get_args(Trust).index(view.trust))


def trusted_as(db: sqlite3.Connection, trust: str) -> set[str]:
    """Returns the sessions that have this trust. It counts the calls only of those with a verdict that bears on it."""
    backed = "" if trust in ("tampered", "contradicted") else ", 'confirmed', 'witnessed'"
    ruled = (
        "SELECT DISTINCT session FROM verdicts v CROSS JOIN calls c ON c.number = v.call CROSS JOIN files f"
        f" ON f.id = c.file WHERE verdict IN ('fabricated', 'misreported'{backed}) AND session NOT NULL"
    )
    tally = _Tally(db, [session for (session,) in db.execute(ruled)])
    keys = db.execute(f"SELECT {shown_name_in_sql('agent')}, session FROM files WHERE role != 'state'")
    return {key[1] for key in keys if key[1] is not None and tally.trust(key) == trust}


def _only(sessions: Sequence[str] | None) -> tuple[str, tuple[str, ...]]:
    """A condition for these sessions, and its parameters."""
    return ("1", ()) if sessions is None else ("session IN (SELECT value FROM json_each(?1))", (json.dumps(sessions),))


class _Tally:
    """The verdicts and the alarms of sessions. A key is an agent's shown name and a session."""

    def __init__(self, db: sqlite3.Connection, only: Sequence[str] | None) -> None:
        self.verdicts: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self._alarms: defaultdict[str, set[str]] = defaultdict(set)
        self._unchecked = set()
        for clue in clues.select(db, f"{clues.ALARM} AND id NOT IN (SELECT finding FROM acks WHERE false_alarm)"):
            for session in clue.sessions:
                self._alarms[session].add(clue.finding.kind)
        chosen, values = _only(only)
        query = (
            f"SELECT {shown_name_in_sql('f.agent')}, f.session, v.verdict, c.outcome, c.typed, c.command IS NOT NULL,"
            f" count(*) FROM {CALLS} WHERE {chosen} AND {NO_DRILL} AND {not_retold(chosen)} GROUP BY f.id, 3, 4, 5, 6"
        )
        for agent, session, sealed, outcome, typed, is_shell, count in db.execute(query, values):
            verdict = verdict_of(sealed, outcome, typed)
            self.verdicts[agent, session][verdict] += count
            if is_shell and verdict == Verdict.UNVERIFIABLE:
                self._unchecked.add((agent, session))

    def trust(self, key: tuple[str, str]) -> Trust:
        if key not in self.verdicts and key[1] not in self._alarms:
            return "unverified"
        return _trust(self.verdicts[key], self._alarms[key[1]], unchecked=key in self._unchecked)


def _trust(verdicts: Counter[str], alarms: set[str], *, unchecked: bool) -> Trust:
    """Rates a session. `alarms` has the kinds of its warnings and critical findings, except false alarms."""
    if not alarms.isdisjoint(LOSSES):
        return "tampered"
    if verdicts[Verdict.FABRICATED] or verdicts[Verdict.MISREPORTED] or "unbacked-claim" in alarms:
        return "contradicted"
    if alarms or unchecked:
        return "unverified"
    return "corroborated" if verdicts[Verdict.CONFIRMED] else "witnessed" if verdicts["witnessed"] else "unverified"


def list_calls(
    db: sqlite3.Connection, session: str | None, condition: str = "1", *values: object
) -> Iterator[CallView]:
    """Lists calls, including a session's copies of another's. The parameters of `condition` begin at ?2."""
    own = "SELECT id FROM files WHERE session = ?1"
    held = f"c.file IN ({own}) OR c.number IN (SELECT call FROM copies WHERE file IN ({own}))"
    query = (
        "SELECT c.number, c.id, c.agent, f.session, c.time, c.tool, c.command, v.verdict, c.outcome, c.typed,"
        " coalesce(v.reason, iif(c.outcome IN ('ran', 'unknown'), c.unmatchable, NULL)),"
        " iif(c.command IS NULL, coalesce(c.paths, substr(c.uses, instr(c.uses, ' ') + 1)), NULL),"
        f" coalesce(v.evidence, c.first || ',' || c.said) FROM {CALLS}"
        f" WHERE ({held if session else '?1 IS NULL'}) AND {condition}"
        f" AND {not_retold('session = ?1' if session else '1')} ORDER BY coalesce(c.time, f.active, f.grown), c.number"
    )
    for row in db.execute(query, (session or None, *values)):
        number, call, agent, owner, time, tool, command, sealed, outcome, typed, reason, targets, evidence = row
        verdict = verdict_of(sealed, outcome, typed)
        yield CallView(
            id=call,
            number=number,
            agent=shown_name(agent),
            session=owner,
            time=None if time is None else rfc3339(time),
            tool=tool,
            command=command,
            target=targets and targets.partition("\n")[0],
            verdict=verdict,
            reason=reason or _plain_reason(db, verdict, agent, command, time, outcome),
            evidence=tuple(sorted({int(number) for number in evidence.split(",") if number})),
        )


def _plain_reason(
    db: sqlite3.Connection, verdict: str, agent: str, command: str | None, time: int | None, outcome: str | None
) -> str:
    from sentinel.agents.registry import agent_named  # `status` shares this module, and has no use for the parsers
    from sentinel.index.host import gap_after

    if verdict == Verdict.PENDING:
        return "the transcript has no result for it"
    if verdict == Verdict.NOT_RUN:
        return "the transcript says that it did not run"
    if command is None:
        return "it starts no process of its own, so the host has nothing to show for it"
    if time is None:
        return "its record has no time"
    if not db.execute("SELECT 1 FROM spans WHERE end >= ?1 AND start <= ?1", (time,)).fetchone():
        return f"no host evidence covers this time{gap_after(db, time)}"
    if not agent_named(agent).reconciled:
        title = agent_named(agent).title
        return f"the host shows no plain shell for it, and Sentinel does not know how else {title} runs one"
    if outcome != "ran":
        return "the transcript does not say whether it started, and the host shows no process for it"
    return f"the host evidence does not reach the end of this call{gap_after(db, time) or ' yet'}"


def _actor_view(actor: Actor) -> ActorView:
    ancestors = tuple(ProcessView(each.pid, each.argv) for each in actor.ancestors)
    return ActorView(actor.process.pid, actor.process.argv, ancestors, actor.process.exe, actor.call, actor.session)
