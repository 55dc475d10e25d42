"""Finds the calls that a finding is about. A finding lists at most 100 ids, and gateways give many calls one id."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator

from sentinel.index import listing
from sentinel.index.findings import is_cut
from sentinel.investigate.conversation import SessionTurns, session_turns
from sentinel.investigate.records import Turn
from sentinel.ledger.reader import Reader
from sentinel.model.calls import ACCUSED
from sentinel.model.views import ActorView, CallView, FindingView

_COMPARED = 100  # characters of a command, which a finding may have shortened


def named_calls(
    db: sqlite3.Connection, ledger: Reader, findings: Iterable[FindingView], said: SessionTurns | None = None
) -> Iterator[tuple[int, int]]:
    """Pairs of a finding's id and a call's number. A caller that reads the transcripts anyway passes `said`."""
    by_session: defaultdict[str | None, list[FindingView]] = defaultdict(list)
    for finding in findings:
        if (number := actor_call(db, finding.actor)) is not None:
            yield finding.id, number
        if finding.calls:
            for session in finding.sessions or (None,):
                by_session[session].append(finding)
    for session, found in by_session.items():
        ids, own = {each for finding in found for each in finding.calls}, listing.list_calls(db, session)
        calls = [call for call in own if (session or not call.session) and (call.id in ids or call.verdict in ACCUSED)]
        changed = None
        for finding in found:
            listed = _listed(finding, calls)
            is_plain = not is_cut(finding.calls) and all(len(namesakes) == 1 for namesakes in listed)
            if (verdict := finding.kind.removesuffix("-call")) in ACCUSED:
                numbers = {call.number for call in calls if call.verdict == verdict}
            elif session and finding.kind.startswith("transcript-") and not is_plain:
                changed = changed or _changed(said(session) if said else session_turns(db, ledger, session))
                numbers = changed[finding.id]
            else:
                numbers = {call.number for namesakes in listed for call in _likeliest(finding, namesakes)}
            yield from ((finding.id, number) for number in sorted(numbers))


def actor_call(db: sqlite3.Connection, actor: ActorView | None) -> int | None:
    """The call whose shell is the actor, or one of its ancestors."""
    if not actor or not actor.call:
        return None
    query = (
        "SELECT c.number, l.pid FROM calls c JOIN files f ON f.id = c.file LEFT JOIN verdicts v ON v.call = c.number"
        " LEFT JOIN launches l ON l.key = v.launch WHERE c.id = ? AND f.session IS ?"
    )
    namesakes = db.execute(query, (actor.call, actor.session)).fetchall()
    pids = {each.pid for each in (actor, *actor.ancestors)}
    return next((int(number) for number, pid in namesakes if pid in pids or len(namesakes) == 1), None)


def _listed(finding: FindingView, calls: list[CallView]) -> list[list[CallView]]:
    """Returns, for each call id that the finding lists, the calls that have that id."""
    by_id: dict[str, list[CallView]] = {each: [] for each in finding.calls}
    for call in calls:
        if call.id in by_id:
            by_id[call.id].append(call)
    return [namesakes for namesakes in by_id.values() if namesakes]


def _likeliest(finding: FindingView, namesakes: list[CallView]) -> list[CallView]:
    """Of calls with one id, picks those whose command the finding quotes, or else those running at its time."""
    commands = {command[:_COMPARED] for command in finding.commands}
    if quoted := [call for call in namesakes if call.command and call.command[:_COMPARED] in commands]:
        return quoted
    began = max((call.time for call in namesakes if call.time and call.time <= finding.time), default="")
    return [call for call in namesakes if began <= (call.time or "") <= (finding.last or finding.time)] or namesakes


def _changed(turns: Iterable[Turn]) -> defaultdict[int | None, set[int]]:
    """By finding, the calls whose records it removed, altered or inserted."""
    numbers: defaultdict[int | None, set[int]] = defaultdict(set)
    for turn in turns:
        if turn.cause and turn.call_number is not None:
            numbers[turn.cause.finding].add(turn.call_number)
    return numbers
