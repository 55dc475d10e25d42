"""Gathers what a report says, within bounds that keep the page quick."""

import heapq
import sqlite3
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice

from msgspec.structs import replace

from sentinel.agents.naming import without_wrappers
from sentinel.index import findings, runs
from sentinel.index.history import Threads
from sentinel.index.sessions import Scope
from sentinel.investigate import filters
from sentinel.investigate.conversation import SessionTurns, session_turns
from sentinel.investigate.diff import changes
from sentinel.investigate.evidence import evidence_of
from sentinel.investigate.footprint import Footprint, folded
from sentinel.investigate.named_calls import named_calls
from sentinel.investigate.records import (
    Act,
    Dossier,
    FieldChange,
    Flagged,
    Footstep,
    Happening,
    Moment,
    RecordChange,
    ReportPart,
    Turn,
)
from sentinel.investigate.timeline import READ_SESSIONS, Timeline
from sentinel.ledger.reader import Reader
from sentinel.model.calls import ACCUSED, Fate, Says, Verdict
from sentinel.model.findings import Severity
from sentinel.model.text import counted, shorten
from sentinel.model.views import CallView, FindingView, Selection
from sentinel.system.spill import Spool

MOST_MOMENTS, MOST_CHANGES, MOST_FLAGGED, MOST_FINDINGS = 60_000, 500, 200, 300
MOST_STEPS, MOST_COMMANDS, MOST_GAPS = 1000, 3000, 10
_BATCH = 200  # moments
_TEXT, _LINE = 3000, 600


class _Tally:
    """What a report needs of the calls, from one pass over them."""

    def __init__(self, calls: Iterable[CallView]) -> None:
        self.shell: Counter[str] = Counter()  # by verdict
        self.doubts: Counter[str] = Counter()
        self.latest: deque[int] = deque(maxlen=MOST_COMMANDS)  # the numbers of shell calls
        self.accused: list[CallView] = []
        self.others = self.more_accused = 0
        for call in calls:
            if call.command is None:
                self.others += 1
            else:
                self.shell[str(call.verdict)] += 1
                self.latest.append(call.number)
                if call.verdict is Verdict.UNVERIFIABLE:
                    self.doubts[call.reason] += 1
            if call.verdict in ACCUSED and len(self.accused) < MOST_FLAGGED:
                self.accused.append(call)
            elif call.verdict in ACCUSED:
                self.more_accused += 1


def compile_dossier(
    db: sqlite3.Connection, ledger: Reader, selection: Selection, protection: str
) -> Iterator[ReportPart]:
    """A kind, a severity or a verdict chooses sessions, and the report then tells all about them."""
    sessions, chosen = filters.sessions(db, selection), filters.whole_sessions(db, selection)
    found = sorted(filters.findings(db, chosen, everything=True), key=lambda each: -each.severity.rank)
    calls = _Tally(filters.calls(db, ledger, chosen))
    alarms = (each for each in found if each.severity is not Severity.INFO)

    @lru_cache(READ_SESSIONS)  # three parts of the report ask
    def said(session: str) -> Spool[Turn]:
        found = session_turns(db, ledger, session)
        return Spool(Turn, (replace(turn, text=shorten(turn.text, _TEXT)) for turn in found))

    marked = frozenset(number for _, number in named_calls(db, ledger, alarms, said))
    moments, total = _moments(Timeline(db, ledger, chosen, footprint=False, said=said), marked)
    steps, caveats = _footprint(Footprint(db, ledger, chosen), {*calls.latest, *marked})
    gaps = (each for each in moments if each.kind is Happening.GAP)
    threads, started = Threads(db, ledger), runs.last_start(db)
    changed, lost = _changes(threads, found, Scope(db, chosen))
    skipped = db.execute("SELECT agent, path || ': ' || reason FROM skips ORDER BY path LIMIT 50")
    agents = {each.agent for each in sessions}
    dossier = Dossier(
        home=started.home if started else None,
        protection=protection,
        sources=tuple(source for (source,) in db.execute("SELECT DISTINCT source FROM spans ORDER BY 1")),
        sessions=tuple(sessions),
        findings=tuple(map(without_wrappers, found[:MOST_FINDINGS])),
        shell_calls=dict(calls.shell),
        other_calls=calls.others,
        doubts=dict(calls.doubts.most_common(10)),
        flagged=tuple(_flagged(db, ledger, said, calls.accused, moments)),
        marked=marked,
        changes=tuple(changed),
        gaps=tuple(islice(gaps, MOST_GAPS)),
        deeds={each.id: each.finding.deed for each in findings.select(db, "kind = 'rule-match'") if each.finding.deed},
        footprint=tuple(replace(step, target=shorten(step.target, _LINE)) for step in steps[:MOST_STEPS]),
        caveats=tuple(caveats),
        skipped=tuple(text for agent, text in skipped if agent in agents and not chosen.sessions),
        omitted={
            "findings": max(len(found) - MOST_FINDINGS, 0),
            "flagged": calls.more_accused,
            "gaps": sum(1 for _ in gaps),
            "changes": lost - len(changed),
            "footprint": max(len(steps) - MOST_STEPS, 0),
            "moments": total - len(moments),
        },
    )
    yield ReportPart(dossier)
    rest = iter(moments)
    while batch := tuple(islice(rest, _BATCH)):
        yield ReportPart(moments=batch)


def _footprint(footprint: Footprint, wanted: set[int]) -> tuple[list[Footstep], list[str]]:
    """Returns the footprint, sensitive rows first, and its caveats. Parsing is slow, so only `wanted` is read."""
    unread = 0

    def is_read(call: CallView) -> bool:
        nonlocal unread
        unread += (is_left := call.command is not None and call.number not in wanted)
        return not is_left

    steps = folded(footprint.steps(is_read))
    caveats = [each.text for each in footprint.caveats()]
    if unread:
        caveats.append(f"This leaves out {counted(unread, 'earlier command')}. See: `sentinel footprint`")
    order = (Act.CONNECT, Act.DELETE, Act.WRITE, Act.READ)
    return sorted(steps, key=lambda step: (not step.sensitive, step.own, order.index(step.action))), caveats


def _moments(timeline: Iterable[Moment], marked: frozenset[int]) -> tuple[Spool[Moment], int]:
    """Returns the moments that fit, and the total. Ordinary processes are dropped first, then ordinary calls."""
    ranks: list[Spool[tuple[int, Moment]]] = [Spool(tuple[int, Moment]) for _ in range(3)]
    total = 0
    for total, moment in enumerate(timeline, 1):
        ordinary = moment.kind in (Happening.CALL, Happening.PROCESS) and moment.depth != 0
        ordinary = ordinary and moment.call_number not in marked
        rank = ranks[0 if not ordinary else 1 if moment.kind is Happening.CALL else 2]
        if len(rank) < MOST_MOMENTS:
            rank.append((total, replace(moment, text=shorten(moment.text, _LINE if ordinary else _TEXT), evidence=())))
    rooms = (max(MOST_MOMENTS - sum(map(len, ranks[:place])), 0) for place in range(len(ranks)))
    return Spool(Moment, (moment for _, moment in heapq.merge(*map(islice, ranks, rooms)))), total


def _changes(threads: Threads, found: Sequence[FindingView], scope: Scope) -> tuple[list[RecordChange], int]:
    """Returns the changed records, and their total. Removed records with no text are given only if that is all."""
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
    db: sqlite3.Connection, ledger: Reader, said: SessionTurns, accused: Sequence[CallView], moments: Iterable[Moment]
) -> Iterable[Flagged]:
    wanted = {call.number for call in accused}
    outputs: dict[int | None, str] = {}
    for session in {call.session for call in accused if call.session}:
        for turn in said(session):
            if turn.kind is Says.RESULT and turn.call_number in wanted:
                outputs[turn.call_number] = turn.text
    beneath: defaultdict[int | None, list[Moment]] = defaultdict(list)
    for moment in moments if wanted else ():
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
