"""Gathers what a report says, within bounds that keep the page quick."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice

from msgspec.structs import replace

from sentinel.agents.naming import without_wrappers
from sentinel.index import findings, listing, runs
from sentinel.index.history import Threads
from sentinel.index.sessions import Scope
from sentinel.investigate import filters
from sentinel.investigate.conversation import turns
from sentinel.investigate.diff import changes
from sentinel.investigate.evidence import evidence_of
from sentinel.investigate.footprint import Footprint, folded
from sentinel.investigate.named_calls import named_calls
from sentinel.investigate.records import Act, Dossier, FieldChange, Flagged, Footstep, Happening, Moment, RecordChange
from sentinel.investigate.timeline import Timeline
from sentinel.ledger.reader import Reader
from sentinel.model.calls import ACCUSED, Fate, Says, Verdict
from sentinel.model.findings import Severity
from sentinel.model.text import counted, shorten
from sentinel.model.views import CallView, FindingView, Selection

MOST_MOMENTS, MOST_CHANGES, MOST_FLAGGED, MOST_FINDINGS = 60_000, 500, 200, 300
MOST_STEPS, MOST_COMMANDS = 1000, 3000
_TEXT, _LINE = 3000, 600


def compile_dossier(db: sqlite3.Connection, ledger: Reader, selection: Selection, protection: str) -> Dossier:
    """A kind, a severity or a verdict chooses sessions, and the report then tells all about them."""
    sessions, chosen = filters.sessions(db, selection), filters.whole_sessions(db, selection)
    found = sorted(filters.findings(db, chosen, everything=True), key=lambda each: -each.severity.rank)
    calls = list(filters.calls(db, ledger, chosen))
    shell = [call for call in calls if call.command is not None]
    accused = [call for call in calls if call.verdict in ACCUSED]
    alarms = (each for each in found if each.severity is not Severity.INFO)
    marked = frozenset(number for _, number in named_calls(db, ledger, alarms))
    moments, total = _moments(Timeline(db, ledger, chosen, footprint=False), marked)
    steps, caveats = _footprint(Footprint(db, ledger, chosen), shell, marked)
    threads, started = Threads(db, ledger), runs.last_start(db)
    changed, lost = _changes(threads, found, Scope(db, chosen))
    skipped = db.execute("SELECT agent, path || ': ' || reason FROM skips ORDER BY path LIMIT 50")
    agents = {each.agent for each in sessions}
    return Dossier(
        home=started.home if started else None,
        protection=protection,
        sources=tuple(source for (source,) in db.execute("SELECT DISTINCT source FROM spans ORDER BY 1")),
        sessions=tuple(sessions),
        findings=tuple(map(without_wrappers, found[:MOST_FINDINGS])),
        shell_calls=dict(Counter(str(call.verdict) for call in shell)),
        other_calls=len(calls) - len(shell),
        doubts=dict(Counter(call.reason for call in shell if call.verdict is Verdict.UNVERIFIABLE).most_common(10)),
        flagged=tuple(_flagged(db, ledger, threads, accused[:MOST_FLAGGED], moments)),
        marked=marked,
        changes=tuple(changed),
        moments=tuple(moments),
        deeds={each.id: each.finding.deed for each in findings.select(db, "kind = 'rule-match'") if each.finding.deed},
        footprint=tuple(replace(step, target=shorten(step.target, _LINE)) for step in steps[:MOST_STEPS]),
        caveats=tuple(caveats),
        skipped=tuple(text for agent, text in skipped if agent in agents and not chosen.sessions),
        omitted={
            "findings": max(len(found) - MOST_FINDINGS, 0),
            "flagged": max(len(accused) - MOST_FLAGGED, 0),
            "changes": lost - len(changed),
            "footprint": max(len(steps) - MOST_STEPS, 0),
            "moments": total - len(moments),
        },
    )


def _footprint(
    footprint: Footprint, shell: Sequence[CallView], marked: frozenset[int]
) -> tuple[list[Footstep], list[str]]:
    """The sensitive rows first, then hosts, then changes. Parsing is slow, so only the latest commands are read."""
    unread = {call.number for call in shell[:-MOST_COMMANDS]} - marked
    steps = folded(footprint.steps(lambda call: call.number not in unread))
    caveats = [each.text for each in footprint.caveats()]
    if unread:
        caveats.append(f"This leaves out {counted(len(unread), 'earlier command')}. See: `sentinel footprint`")
    order = (Act.CONNECT, Act.DELETE, Act.WRITE, Act.READ)
    return sorted(steps, key=lambda step: (not step.sensitive, step.own, order.index(step.action))), caveats


def _moments(timeline: Iterable[Moment], marked: frozenset[int]) -> tuple[list[Moment], int]:
    """Where there are too many, ordinary processes give way first, and then ordinary calls."""
    ranks: tuple[list[Moment], ...] = ([], [], [])
    total = 0
    for total, moment in enumerate(timeline, 1):  # noqa: B007
        ordinary = moment.kind in (Happening.CALL, Happening.PROCESS) and moment.depth != 0
        ordinary = ordinary and moment.call_number not in marked
        rank = ranks[0 if not ordinary else 1 if moment.kind is Happening.CALL else 2]
        if len(rank) < MOST_MOMENTS:
            rank.append(replace(moment, text=shorten(moment.text, _LINE if ordinary else _TEXT), evidence=()))
    kept = [*ranks[0], *ranks[1], *ranks[2]][:MOST_MOMENTS]
    return sorted(kept, key=lambda moment: moment.time), total


def _changes(threads: Threads, found: Sequence[FindingView], scope: Scope) -> tuple[list[RecordChange], int]:
    """Of the sessions that have such a finding, the gravest first. Records that say something go before the others."""
    harmed = (each for finding in found if finding.kind.startswith("transcript-") for each in finding.sessions)
    telling: list[RecordChange] = []
    mute: list[RecordChange] = []
    total = 0
    for session in islice((each for each in dict.fromkeys(harmed) if each in (scope.sessions or [each])), MOST_CHANGES):
        for thread in threads.of_session(session):
            for change in changes(thread, threads.withdrawn(thread)) if thread.is_evidence else ():
                total += 1
                group = telling if change.text or change.fate not in (Fate.REMOVED, Fate.RESTORED) else mute
                if len(group) < MOST_CHANGES:
                    group.append(_cut(change))
    return telling or mute[:20], total


def _cut(change: RecordChange) -> RecordChange:
    fields = tuple(
        FieldChange(each.field, *(text and shorten(text, _TEXT) for text in (each.before, each.after)))
        for each in change.fields[:8]
    )
    return replace(change, text=shorten(change.text, _TEXT), record="", fields=fields)


def _flagged(
    db: sqlite3.Connection, ledger: Reader, threads: Threads, accused: Sequence[CallView], moments: Sequence[Moment]
) -> Iterable[Flagged]:
    wanted = {call.number for call in accused}
    outputs: dict[int | None, str] = {}
    for session in {call.session for call in accused if call.session}:
        calls = list(listing.list_calls(db, session))
        for thread in threads.of_session(session):
            for turn in turns(thread, calls, {}, everything=False) if thread.is_transcript else ():
                if turn.kind is Says.RESULT and turn.call_number in wanted:
                    outputs[turn.call_number] = shorten(turn.text, _TEXT)
    beneath: defaultdict[int | None, list[Moment]] = defaultdict(list)
    for moment in moments:
        if moment.kind is Happening.PROCESS and moment.call_number in wanted:
            beneath[moment.call_number].append(moment)
    for call in accused:
        query = "SELECT outcome, statuses FROM calls WHERE number = ?"
        outcome, statuses = db.execute(query, (call.number,)).fetchone()
        recorded = {"ran": "It ran", "not-run": "It did not run"}.get(outcome, "It may have run")
        recorded += f", and exited with status {statuses.replace(',', ' or ')}." if statuses else "."
        short = replace(call, command=shorten(call.command or "", _TEXT))
        processes = tuple(beneath[call.number][:20])
        if not processes and call.verdict is Verdict.MISREPORTED:  # as in a bundle
            processes = evidence_of(db, ledger, call).processes
        yield Flagged(short, recorded, outputs.get(call.number), processes)
