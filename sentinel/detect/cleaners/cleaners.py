"""Finds what keeps destroying transcripts, or is set up to: by its effect, by its intent and by its schedule."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

import msgspec

from sentinel.agents import actors, cleaner_commands, transcript_paths
from sentinel.agents.registry import agent_of_process
from sentinel.detect.cleaners import jobs, origins
from sentinel.detect.cleaners.strikes import LIFE, Strike, Strikes
from sentinel.index import attribution, drills
from sentinel.index.files import place_of
from sentinel.index.processes import Image
from sentinel.index.round import Round
from sentinel.model.clock import MINUTE, SECOND
from sentinel.model.files import Location
from sentinel.model.findings import Finding, Severity
from sentinel.model.host import Actor, Bystanders, Process
from sentinel.model.text import counted, session_name

SETTLED = SECOND // 2  # a loop's forks have its arguments until they exec
_REPEATS = 3
_REPEAT_TIME = 10 * MINUTE
_KIND = jobs.KIND


class _Hit(NamedTuple):
    time: int
    entry: int
    location: Location


def find(round: Round) -> None:
    found: dict[str, Finding] = {}
    _by_effect(round, found)
    for entry, seen in (looks := round.record.bystanders_since(round.since)):
        _by_intent(round, found, entry, seen)
    scheduled = jobs.find(round, looks)
    running = {each.key: each for each in round.record.findings_revised(_KIND, 0) if each.alive and not each.job}
    for finding in (running | found).values():
        if finding.actor and not (finding.actor.call or finding.culprit):
            finding = msgspec.structs.replace(finding, culprit=origins.starter_of(round.record, finding.actor.process))
        ended = finding.alive and _has_ended(round, finding, [seen for _, seen in looks])
        round.report(_summarised(msgspec.structs.replace(finding, alive=False) if ended else finding))
    if not (found or scheduled):
        _unnamed(round)


def _by_effect(round: Round, found: dict[str, Finding]) -> None:
    record, strikes = round.record, Strikes(round.record)
    loops: defaultdict[Image, list[Strike]] = defaultdict(list)
    for touch in record.touches.since(round.since):
        if not round.horizon.final and 0 <= round.horizon.time - touch.time < 2 * LIFE:
            round.wait(touch.time + 2 * LIFE, touch.entry)
        elif (strike := strikes.of(touch)) and (loop := strikes.loop_behind(strike)):
            # The drill itself strikes its file several times, and only the loop that it starts is to be found.
            staged = drills.is_scripted(record, strike.location.path) and not drills.aim_of(record, loop.process)
            if not staged:
                loops[loop].append(strike)
    for loop, new in loops.items():
        first = new[0].touch.time
        own = {each.touch: each for each in (*strikes.beneath(loop, first), *new)}.values()
        actor = attribution.attributed(record, loop.pid, first)
        finding = _known(round, found, _key(loop.process), actor, loop.entry, loop.exec.time)
        hits = [_Hit(each.touch.time, each.touch.entry, each.location) for each in own]
        found[finding.key] = msgspec.structs.replace(_with(finding, hits), actor=actor)


def _by_intent(round: Round, found: dict[str, Finding], entry: int, seen: Bystanders) -> None:
    record, aimed = round.record, transcript_paths.pattern_for(round.record.started)
    steady = [actor for actor in seen.actors if seen.time - (actor.process.started or 0) >= SETTLED]
    if not (likely := [actor for actor in steady if transcript_paths.is_worth_a_look(actor.process, aimed)]):
        return
    suspects = [actor for actor in likely if cleaner_commands.is_cleaner(actor.process, aimed)]
    above = {each.pid for actor in suspects for each in actor.ancestors}
    for actor in suspects:
        process = actor.process
        if process.pid in above or _is_part_of_known(round, found, actor):
            continue
        witnessed = attribution.attributed(record, process.pid, seen.time)
        started = process.started or seen.time
        finding = _known(round, found, _key(process), witnessed if witnessed.process.argv else actor, entry, started)
        # With file events, the host says which losses are its doing. Without them, all in its lifetime count.
        hits = [] if record.touches.exist(started - SECOND, seen.time + SECOND) else _losses(round, started - SECOND)
        aim = drills.aim_of(record, process)
        finding = _with(finding, [hit for hit in hits if aim in (None, hit.location.path)])
        if finding.count or not aim:
            found[finding.key] = finding


def _is_part_of_known(round: Round, found: dict[str, Finding], actor: Actor) -> bool:
    """A loop's subshell that sleeps has the loop's arguments, and another pid each time round."""
    twins = [_key(each) for each in actor.ancestors if each.argv == actor.process.argv]
    return any(key in found or round.record.finding(key) for key in twins)


def _known(round: Round, found: dict[str, Finding], key: str, actor: Actor | None, entry: int, time: int) -> Finding:
    by_agent = actor and any(agent_of_process(each.exe, each.argv) for each in actor.ancestors)
    severity = Severity.CRITICAL if by_agent else Severity.WARNING
    new = Finding(key, _KIND, severity, time, "", (entry,), actor=actor, count=0, alive=True)
    return found.get(key) or round.record.finding(key) or new


def _with(finding: Finding, hits: Sequence[_Hit]) -> Finding:
    """Adds the hits to the finding, except those that it has counted already."""
    if not (new := sorted(hit for hit in hits if hit.time > (finding.last or 0))):
        return finding
    sessions = filter(None, (place_of(hit.location).session for hit in new))
    return msgspec.structs.replace(
        finding,
        severity=Severity.CRITICAL,
        evidence=tuple(dict.fromkeys((*finding.evidence, *(hit.entry for hit in new)))),
        agent=finding.agent or new[0].location.agent,
        sessions=tuple(dict.fromkeys((*finding.sessions, *sessions))),
        paths=tuple(dict.fromkeys((*finding.paths, *(hit.location.path for hit in new)))),
        count=finding.count + len(new),
        last=new[-1].time,
    )


def _has_ended(round: Round, finding: Finding, looks: Sequence[Bystanders]) -> bool:
    scans = [seen for seen in looks if seen.jobs is not None and seen.time > finding.time]
    assert finding.actor
    process = finding.actor.process
    if round.record.lineage.exit(process.pid, finding.last or finding.time):
        return True
    # A cleaner scan lists only what looks like a cleaner, and a scan of a copy lists no process.
    listed = round.record.was_watching(finding.time) or process.started is None or not finding.count
    looks_it = (
        transcript_paths.is_worth_a_look(process, transcript_paths.pattern_for(round.record.started))
        or not finding.count
    )
    return bool(scans and listed and looks_it) and all(process.pid != each.process.pid for each in scans[-1].actors)


def _summarised(finding: Finding) -> Finding:
    assert finding.actor
    harm = f"destroys transcripts: {counted(finding.count, 'strike')} so far"
    state = f"It was alive when last seen. Stop it with: kill {finding.actor.process.pid}"
    summary = (
        f"A cleaner {harm if finding.count else 'is waiting to destroy transcripts'}."
        f" It is {actors.described(finding.actor)}."
        f" {state if finding.alive else 'It has ended.'}"
    )
    return msgspec.structs.replace(finding, summary=summary)


def _unnamed(round: Round) -> None:
    """Reports repeated losses with no known cleaner. Only findings count, since an agent's own rewrites repeat too."""
    since = round.horizon.time - _REPEAT_TIME
    named = [each for each in round.record.findings_revised(_KIND, 0) if (each.actor or each.job) and not each.drill]
    if any(each.alive or (each.last or 0) >= since for each in named):
        return
    for kind in ("transcript-deleted", "transcript-truncated"):
        for finding in round.record.findings_revised(kind, since):
            if finding.severity is Severity.INFO or finding.inferred or finding.count < _REPEATS:
                continue
            hits = [hit for hit in _losses(round, finding.time) if hit.entry in finding.evidence]
            for location, times in Counter(hit.location for hit in hits).most_common(1):
                if times >= _REPEATS:
                    name = session_name(place_of(location).session or location.path).lower()
                    summary = (
                        f"Something keeps destroying {name}'s transcript: {times} times so far."
                        " No running process could be tied to it."
                    )
                    blank = Finding(
                        f"cleaner:{finding.key}", _KIND, Severity.CRITICAL, hits[0].time, summary, (), count=0
                    )
                    round.report(_with(blank, [hit for hit in hits if hit.location == location]))


def _losses(round: Round, since: int) -> list[_Hit]:
    notices = round.record.losses_since(since)
    files = {number: round.record.file(number) for number in {each.file for each in notices} if number is not None}
    return [_Hit(each.time, each.entry, files[each.file].history.location) for each in notices if each.file is not None]


def _key(process: Process) -> str:
    """Returns a process's finding key. It cuts long arguments, so that kernel records and process scans agree."""
    words = "\0".join(word[:200] for word in process.argv[:4])
    return f"cleaner:{process.pid}:{sha256(words.encode()).hexdigest()[:12]}"
