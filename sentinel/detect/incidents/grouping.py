"""Groups findings into incidents. This is a pure function of the findings, and loads no parser.

Two findings are joined if they come of one call, one process tree or one session within minutes, or if one explains
the other. Whatever is joined to either belongs to the incident too.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from sentinel.index.clues import Clue
from sentinel.model.clock import LAST_MOMENT, MINUTE, SECOND
from sentinel.model.findings import CHANGES, LOSSES, SCATTERED, Severity
from sentinel.model.host import Actor
from sentinel.shell.wrappers import POSIX_SHELL

NEAR = 5 * MINUTE
_BURST_GAP, _BURST_SESSIONS = 10 * SECOND, 3
_FALSE_RECORD = ("fabricated-call", "misreported-call", "unrecorded-command")


@dataclass(frozen=True)
class Incident:
    clues: tuple[Clue, ...]  # in the order in which they were raised

    @property
    def id(self) -> int:
        """The id of the incident's first finding, a ledger entry's number. No rebuild or later finding changes it."""
        return self.clues[0].id

    @property
    def is_open(self) -> bool:
        return any(clue.is_open for clue in self.clues)

    @property
    def severity(self) -> Severity:
        """The highest severity of the open findings, or of all the findings once none is open."""
        severities = {clue.finding.severity for clue in self.clues if clue.is_open}
        return max(severities or {clue.finding.severity for clue in self.clues}, key=lambda severity: severity.rank)


@dataclass(slots=True)
class _Stretch:
    start: int
    end: int
    closed: int  # when the last of its findings was acknowledged
    clues: list[Clue]


def group(clues: Iterable[Clue]) -> list[Incident]:
    """Groups the findings into incidents, which it returns in order of id."""
    ordered = sorted(clues, key=lambda clue: clue.id)
    leaders = {clue.id: clue.id for clue in ordered}

    def leader(number: int) -> int:
        while leaders[number] != number:
            leaders[number] = leaders[leaders[number]]
            number = leaders[number]
        return number

    for links in (_by_call, _by_subject, _by_process, _by_burst, _by_effect):
        for one, other in links(ordered):
            leaders[leader(one.id)] = leader(other.id)
    members: defaultdict[int, list[Clue]] = defaultdict(list)
    for clue in ordered:
        members[leader(clue.id)].append(clue)
    return [Incident(tuple(each)) for each in members.values()]


_Links = Iterator[tuple[Clue, Clue]]


def _by_call(clues: Sequence[Clue]) -> _Links:
    first: dict[tuple[str | None, str], Clue] = {}
    for clue in clues:
        calls = [(clue.blame.session, clue.blame.call)] if clue.blame else []
        if clue.finding.kind not in CHANGES and len(clue.sessions) == 1:  # a loss lists the calls that it took away
            calls += [(clue.sessions[0], call) for call in clue.finding.calls]
        yield from ((first.setdefault(call, clue), clue) for call in calls)


def _by_subject(clues: Sequence[Clue]) -> _Links:
    for stretches in _stretches(((key, clue) for clue in clues for key in _subjects(clue)), NEAR).values():
        yield from _within(stretches)


def _subjects(clue: Clue) -> Iterator[Hashable]:
    """Yields the session that acted, or else the only one harmed, so that a mass deletion links no victims."""
    finding = clue.finding
    if finding.key.startswith(("killed:", "rule:sentinel-stopped:")):
        yield "Sentinel was stopped"
    if clue.blame and clue.blame.session:
        yield clue.blame.session
    elif len(clue.sessions) == 1:
        yield clue.sessions[0]
    elif not (clue.sessions or finding.actor or finding.job):
        yield finding.kind, finding.agent, finding.paths[:1] if finding.kind != "monitor-gap" else ()


def _by_process(clues: Sequence[Clue]) -> _Links:
    """Links findings by process, but only close in time, since pids are reused and an agent works for hours."""
    actors = [(clue, clue.finding.actor) for clue in clues if clue.finding.actor]
    roots = ((pid, clue) for clue, actor in actors if not actor.call for pid in _roots(actor))
    by_pid = _stretches(roots, NEAR)
    for stretches in by_pid.values():
        yield from _within(stretches)
    for clue, actor in actors:
        for pid in {each.pid for each in (actor.process, *actor.ancestors)} & by_pid.keys():
            place = bisect_right(by_pid[pid], clue.finding.time + NEAR, key=lambda stretch: stretch.start)
            if place and _reaches(stretch := by_pid[pid][place - 1], clue.finding.time, NEAR):
                yield stretch.clues[0], clue


def _roots(actor: Actor) -> Iterator[int]:
    """Yields the actor's pid, and its parent's if that runs a script, but not if it is a prompt or an agent."""
    yield actor.process.pid
    parent = next((each for each in actor.ancestors if each.pid != actor.process.pid), None)
    program, *arguments = parent.argv if parent and parent.argv else ("",)
    if (
        parent
        and POSIX_SHELL.fullmatch(program.rpartition("/")[2])
        and any(not word.startswith("-") for word in arguments)
    ):
        yield parent.pid


def _by_burst(clues: Sequence[Clue]) -> _Links:
    """Links the findings of one unattributed mass deletion, which has several if it is slow or spans agents."""
    jobs = {session: clue for clue in clues if clue.finding.job for session in clue.sessions}

    def is_a_strike(loss: Clue) -> bool:
        job = jobs.get(loss.sessions[0]) if loss.sessions else None
        return job is not None and job.finding.time - SECOND <= loss.end <= job.end

    unblamed = (clue for clue in clues if clue.finding.kind in LOSSES and not clue.blame and not is_a_strike(clue))
    losses = (clue for clue in unblamed if SCATTERED not in clue.finding.key)
    for stretches in _stretches((((clue.finding.kind, _parent(clue)), clue) for clue in losses), _BURST_GAP).values():
        yield from _within(
            stretch
            for stretch in stretches
            if len({session for clue in stretch.clues for session in clue.sessions}) >= _BURST_SESSIONS
        )


def _parent(clue: Clue) -> int | None:
    if not (actor := clue.finding.actor):
        return None
    return next((each.pid for each in actor.ancestors if each.pid != actor.process.pid), actor.process.pid)


def _by_effect(clues: Sequence[Clue]) -> _Links:
    """Ties a change to the cleaner or the command that was aimed at it, and to the false record that it left."""
    changes: defaultdict[Hashable, list[Clue]] = defaultdict(list)
    for clue in sorted((each for each in clues if each.finding.kind in CHANGES), key=lambda each: each.end):
        above = clue.finding.actor.ancestors if clue.finding.actor else ()
        for subject in {*clue.sessions, *clue.finding.paths, *((each.pid, each.started) for each in above)}:
            changes[subject].append(clue)

    def after(key: Hashable, time: int) -> Iterator[Clue]:
        known = changes.get(key, [])
        return (known[place] for place in range(bisect_left(known, time, key=lambda each: each.end), len(known)))

    for clue in clues:
        finding = clue.finding
        keys: Sequence[Hashable] = ()
        if finding.kind == "cleaner-loop":
            for session in clue.sessions:
                for change in after(session, finding.time - SECOND):
                    if change.finding.time > clue.end + _BURST_GAP:
                        break
                    if not _has_other_cause(change) and (finding.job or not change.finding.actor):
                        yield clue, change
        elif finding.kind in _FALSE_RECORD:
            agent = finding.actor.process if finding.actor and finding.kind == "unrecorded-command" else None
            keys = (*clue.sessions, (agent.pid, agent.started)) if agent else clue.sessions
        elif finding.kind == "rule-match":
            keys = finding.paths
        for key in keys:
            # A forged record bears any time that its forger likes, but it is found no earlier than the change is.
            first = next(after(key, finding.time - SECOND), None)
            if not first or first.raised > clue.raised + NEAR:
                continue
            if finding.kind in _FALSE_RECORD or not _has_other_cause(first):
                yield clue, first


def _has_other_cause(change: Clue) -> bool:
    return change.blame is not None and not change.blame.guessed


def _stretches(keyed: Iterable[tuple[Hashable, Clue]], gap: int) -> dict[Hashable, list[_Stretch]]:
    """For each key, the runs of findings with no pause longer than `gap`. An acknowledgement ends a run too."""
    moments: defaultdict[Hashable, list[tuple[int, int, int, Clue]]] = defaultdict(list)
    for key, clue in keyed:
        moments[key] += [(start, end, clue.id, clue) for start, end in _times(clue)]
    found: dict[Hashable, list[_Stretch]] = {}
    for key, own in moments.items():
        runs = found[key] = []
        for start, end, _, clue in sorted(own, key=lambda moment: moment[:3]):
            if not (runs and _reaches(runs[-1], start, gap)):
                runs.append(_Stretch(start, end, 0, []))
            run = runs[-1]
            run.end, run.closed = max(run.end, end), max(run.closed, clue.acknowledged or LAST_MOMENT)
            run.clues.append(clue)
    return found


def _times(clue: Clue) -> set[tuple[int, int]]:
    """Returns the time ranges of a finding. A cleaner or a gap lasts throughout; other findings are single moments."""
    finding = clue.finding
    if finding.kind == "monitor-gap" or (finding.kind == "cleaner-loop" and finding.actor):
        return {(finding.time, clue.end)}
    times = (finding.time, clue.end) if not clue.blame or finding.kind == "rule-match" else (clue.blame.time,)
    return {(time, time) for time in times}


def _reaches(stretch: _Stretch, time: int, gap: int) -> bool:
    return time <= min(stretch.end + gap, stretch.closed)


def _within(stretches: Iterable[_Stretch]) -> _Links:
    return ((stretch.clues[0], clue) for stretch in stretches for clue in stretch.clues[1:])
