"""The lists of findings, sessions and calls, narrowed by a selection."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from sentinel.index import listing
from sentinel.index.sessions import Scope
from sentinel.ledger.reader import Reader
from sentinel.model.clock import LAST_MOMENT, parse_time
from sentinel.model.errors import SentinelError
from sentinel.model.findings import KINDS, Severity
from sentinel.model.text import shorten
from sentinel.model.views import CallView, FindingView, Selection, SessionView

SHELL = "shell"


def check_kinds(wanted: Iterable[str], known: Collection[str]) -> None:
    """Raises SentinelError for an unknown kind, so that a typo does not look like a clean record."""
    if unknown := next((kind for kind in wanted if kind not in known), None):
        raise SentinelError(f"There is no kind `{shorten(unknown, 60)}` here. There are: {', '.join(sorted(known))}.")


def finding_kinds(db: sqlite3.Connection) -> set[str]:
    return {*KINDS, *(kind for (kind,) in db.execute("SELECT DISTINCT kind FROM findings"))}


def findings(db: sqlite3.Connection, selection: Selection, *, everything: bool) -> list[FindingView]:
    check_kinds(selection.kinds, finding_kinds(db))
    scope, accusing = Scope(db, selection), {f"{verdict}-call" for verdict in selection.verdicts}
    return [
        each
        for each in listing.list_findings(db, everything=everything or Severity.INFO in selection.severities)
        if _is_like(each, selection)
        and (not accusing or each.kind in accusing)
        and scope.has_finding(each)
        and selection.covers(parse_time(each.time), parse_time(each.last))
    ]


def sessions(db: sqlite3.Connection, selection: Selection) -> list[SessionView]:
    """Lists the selected sessions. A kind or severity selects by their findings, and a verdict by their calls."""
    check_kinds(selection.kinds, finding_kinds(db))
    scope, flagged = Scope(db, selection), _flagged(db, selection)
    named = None if flagged is None else {session for each in flagged for session in each.sessions}
    began = _beginnings(db) if selection.is_timed else {}
    return [
        each
        for each in listing.list_sessions(db)
        if scope.has(each.agent, each.id)
        and (named is None or each.id in named)
        and (not selection.verdicts or any(each.verdicts[verdict] for verdict in selection.verdicts))
        and selection.covers(began.get(each.id) or parse_time(each.last_active), parse_time(each.last_active))
    ]


def marked_sessions(db: sqlite3.Connection, selection: Selection) -> set[str] | None:
    """Returns the sessions with the selected severity or verdict, or None if the selection names neither."""
    narrowing = Selection(severities=selection.severities, verdicts=selection.verdicts)
    return None if narrowing == Selection() else {each.id for each in sessions(db, narrowing)}


def whole_sessions(db: sqlite3.Connection, selection: Selection) -> Selection:
    """Replaces a selection's kinds, severities and verdicts by the sessions that they choose."""
    plain = replace(selection, kinds=(), severities=(), verdicts=())
    if plain == selection:
        return plain
    if not (chosen := sessions(db, selection)):
        raise SentinelError("No session matches that. See: sentinel sessions")
    return replace(plain, findings=(), sessions=tuple(each.id for each in chosen))


def calls(db: sqlite3.Connection, ledger: Reader, selection: Selection) -> Iterator[CallView]:
    """Yields the selected calls. A kind is a tool's name, `shell`, or the kind of a finding that names the call."""
    tools = {tool.lower() for (tool,) in db.execute("SELECT DISTINCT tool FROM calls")} if selection.kinds else set()
    kinds, of_findings = {kind.lower() for kind in selection.kinds}, finding_kinds(db)
    check_kinds(kinds, {SHELL, *tools, *of_findings})
    own_kinds = kinds - of_findings
    scope, named = Scope(db, selection), None
    if (flagged := _flagged(db, replace(selection, kinds=tuple(kinds & of_findings)))) is not None:
        from sentinel.investigate.named_calls import named_calls  # brings in the parsers

        named = {number for _, number in named_calls(db, ledger, flagged)}
    for each in in_scope(db, scope):
        if (
            (not selection.verdicts or each.verdict in selection.verdicts)
            and (not own_kinds or each.tool.lower() in own_kinds or (SHELL in own_kinds and each.command is not None))
            and (named is None or each.number in named)
            and (not selection.is_timed or selection.covers(parse_time(each.time)))
        ):
            yield each


def in_scope(db: sqlite3.Connection, scope: Scope) -> Iterator[CallView]:
    """Yields the calls in scope. A single session includes its copied calls; a call with no time is in any period."""
    timely = ("(c.time IS NULL OR max(min(c.time, ?4), 0) BETWEEN ?2 AND ?3)", *scope.period, LAST_MOMENT)
    if scope.sessions and len(scope.sessions) == 1:
        (session,) = scope.sessions
        return (each for each in listing.list_calls(db, session, *timely) if scope.has(each.agent, session))
    return (each for each in listing.list_calls(db, None, *timely) if scope.has(each.agent, each.session))


def _is_like(finding: FindingView, selection: Selection) -> bool:
    of_kind = not selection.kinds or finding.kind in selection.kinds
    return of_kind and (not selection.severities or finding.severity in selection.severities)


def _flagged(db: sqlite3.Connection, selection: Selection) -> list[FindingView] | None:
    if not (selection.kinds or selection.severities):
        return None
    return [each for each in listing.list_findings(db, everything=True) if _is_like(each, selection)]


def _beginnings(db: sqlite3.Connection) -> dict[str, int]:
    said = "SELECT file, time FROM prompts UNION ALL SELECT file, time FROM calls WHERE NOT copied"
    began = "min(min(time, coalesce(active, grown)))"
    query = f"SELECT session, {began} FROM ({said}) JOIN files ON id = file GROUP BY session"
    return dict(db.execute(query))
