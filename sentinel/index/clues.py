"""Findings with what the index knows of their causes, from which incidents are grouped. It loads no parser."""

import re
import sqlite3
from collections.abc import Sequence
from fnmatch import fnmatchcase

import msgspec

from sentinel.index import findings
from sentinel.index.findings import Filed
from sentinel.model.findings import Finding, Severity

ALARM = "severity IN ('warning', 'critical')"
_GUESSED_CALL = re.compile(r"call (\S+), `")
_EARLIER_CALL = re.compile(r"call (\S+) had ")  # in the reason for a verdict: it planted a stand-in or a function
_ONE_FILE = re.compile(r"(?<![\w*?$}\]-])[\w-]+\.jsonl")


class Blame(msgspec.Struct, frozen=True, gc=False):
    """The call that caused a finding."""

    call: str
    session: str | None
    time: int
    tool: str | None = None
    command: str | None = None  # or the files that a file tool wrote
    guessed: bool = False


class Clue(msgspec.Struct, frozen=True, gc=False):
    id: int
    raised: int
    finding: Finding
    sessions: tuple[str, ...]
    blame: Blame | None = None
    acknowledged: int | None = None  # the time of the acknowledgement

    @property
    def end(self) -> int:
        return max(self.finding.time, self.finding.last or 0)

    @property
    def is_open(self) -> bool:
        return self.acknowledged is None and self.finding.severity is not Severity.INFO


def select(db: sqlite3.Connection, condition: str = ALARM, *values: object) -> list[Clue]:
    acks = dict(db.execute("SELECT finding, time FROM acks"))
    return [
        Clue(each.id, each.raised, each.finding, _sessions(db, each), _blame(db, each.finding), acks.get(each.id))
        for each in findings.select(db, condition, *values)
    ]


def _sessions(db: sqlite3.Connection, filed: Filed) -> tuple[str, ...]:
    """Returns the finding's full session ids. Host events know only a file's name, which may hold part of an id."""
    sessions = findings.sessions_of(db, filed)
    if not filed.finding.actor or filed.finding.kind == "rule-match":
        return sessions
    named = {each: each for each in sessions}
    for path in filed.finding.paths:
        parts = path.split("/")
        names = ["/".join(parts[start:]) for start in range(1, len(parts))]
        query = f"SELECT session FROM files WHERE name IN ({', '.join('?' * len(names))}) AND base || '/' || name = ?"
        for (session,) in db.execute(f"{query} AND named", (*names, path)):
            named |= {each: session for each in sessions if each in parts[-1]} if session not in named else {}
    return tuple(dict.fromkeys(named.values()))


def _blame(db: sqlite3.Connection, finding: Finding) -> Blame | None:
    if finding.actor and finding.actor.call:
        return _call(db, finding.actor.call, finding.actor.session, finding.time)
    if culprit := finding.culprit:
        return _call(db, culprit.call, culprit.session, culprit.time)
    if finding.kind == "rule-match" and finding.calls:
        # Of a sequence, such as a read and then an upload, the last step does the harm.
        call = finding.calls[-1 if finding.deed or finding.severity is Severity.CRITICAL else 0]
        return _call(db, call, next(iter(finding.sessions), None), finding.time)
    if finding.kind == "misreported-call" and (earlier := _EARLIER_CALL.findall(finding.summary.rpartition("`: ")[2])):
        return _call(db, earlier[0], next(iter(finding.sessions), None), finding.time)
    if guess := _GUESSED_CALL.match(finding.guess or ""):
        return _guessed(_call(db, guess[1], None, finding.time), finding)
    return None


def _guessed(blame: Blame, finding: Finding) -> Blame | None:
    """Weighs a guessed call: it is certain if it names the lost file, and dropped if it names only other files."""
    command, leaves = blame.command or "", {path.rpartition("/")[2] for path in finding.paths}
    if any(leaf in command for leaf in leaves):
        return blame
    missed = aims_elsewhere(command, finding.paths) or names_only_others(command, finding.paths)
    return None if missed else msgspec.structs.replace(blame, guessed=True)


def aims_elsewhere(command: str, paths: Sequence[str]) -> bool:
    """Whether the command has paths or globs in the agent's folder, and none of them covers any of these files."""
    from sentinel.shell import unparsed  # here, since `status` seldom needs it

    tops = {f"{path.partition('/')[0]}/" for path in paths if not path.startswith("/")}
    words = unparsed.as_globs(command)
    aims = {word[word.index(top) :].rstrip("/") for word in words for top in tops if top in word}
    return bool(aims) and not any(fnmatchcase(path, f"{aim}*") for aim in aims for path in paths)


def names_only_others(command: str, paths: Sequence[str]) -> bool:
    """Whether the command names specific transcripts, and none of these. After a `cd`, a name has no folder."""
    is_named = any(path.rpartition("/")[2] in command for path in paths)
    return bool(_ONE_FILE.search(command)) and "*" not in command and not is_named


def _call(db: sqlite3.Connection, call: str, session: str | None, near: int) -> Blame:
    """Finds the last call with that id by the time `near`, since ids repeat. A lost call is sought in reports."""
    query = (
        "SELECT f.session, coalesce(time, ?3), tool, coalesce(command, paths) FROM calls c JOIN files f"
        " ON f.id = c.file WHERE c.id = ?1 AND (?2 IS NULL OR +f.session = ?2)"
        " ORDER BY time > ?3, abs(time - ?3) LIMIT 1"
    )
    reported = (
        "SELECT session, time, tool, coalesce(command, paths) FROM witnessed"
        " WHERE session = ?2 AND (id = ?1 OR time = ?3) ORDER BY abs(time - ?3) LIMIT 1"
    )
    values = (call, session or None, near)
    row = db.execute(query, values).fetchone() or db.execute(reported, values).fetchone()
    return Blame(call, *(row or (session, near)))
