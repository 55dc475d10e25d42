"""Writes to a transcript by anything but its agent's own process."""

import posixpath
from collections import defaultdict

import msgspec

from sentinel.agents import actors
from sentinel.agents.actors import Standing
from sentinel.agents.base import Agent, Role
from sentinel.agents.fields import basename
from sentinel.agents.other import Other
from sentinel.agents.registry import agent_named, agent_of_process
from sentinel.detect import file_calls, restored_files
from sentinel.detect.cleaners.strikes import Strikes
from sentinel.detect.file_calls import FileCalls
from sentinel.index import attribution, drills
from sentinel.index.file_events import Touched
from sentinel.index.files import place_of
from sentinel.index.record import Record
from sentinel.index.round import Round
from sentinel.index.schema import FOREVER
from sentinel.index.workplaces import Act
from sentinel.model.clock import HOUR, SECOND
from sentinel.model.files import Location
from sentinel.model.findings import Finding, Severity
from sentinel.model.host import Actor, Touch
from sentinel.model.text import counted, session_name

_KIND = "foreign-write"
_WRITES = ("write", "truncate", "replace")
_RIPE = 3 * SECOND  # by then a cut has its own finding
_MANY = 3  # sessions
_Write = tuple[Touched, Location, Actor]


def find(round: Round) -> None:
    record, strikes = round.record, Strikes(round.record)
    writers: dict[tuple[int, int, Location], Actor | None] = {}
    groups: defaultdict[str, list[_Write]] = defaultdict(list)
    for touch in record.touches.since(round.since):
        location = record.locate(touch.path) if touch.action in _WRITES else None
        if not location or place_of(location).role is not Role.TRANSCRIPT:
            continue
        if (writer := (touch.pid, touch.time // SECOND, location)) not in writers:
            writers[writer] = _foreigner(record, touch, location)
        if not (actor := writers[writer]):
            continue
        is_read = round.has_read(location.agent, touch.time, touch.time + _RIPE)
        if not round.horizon.final and (0 <= round.horizon.time - touch.time < _RIPE or not is_read):
            round.wait(touch.time + _RIPE if round.horizon.time < touch.time + _RIPE else None, touch.entry)
        elif not ((strike := strikes.of(touch)) and strikes.loop_behind(strike)) and _counts(
            record, touch, location, actor
        ):
            groups[f"foreign:{location.agent}:{actor.call or basename(actor.process.exe)}:"].append(
                (touch, location, actor)
            )
    earlier = record.findings_revised(_KIND, 0) if groups else []
    for prefix, writes in (each for group in groups.items() for each in _apart(*group)):
        # A key names the writer's call, so a write gets another prefix once that call is erased.
        others = [each for each in earlier if not each.key.startswith(prefix)]
        if untold := [write for write in writes if not any(_tells_of(each, *write[:2]) for each in others)]:
            _report(round, prefix, untold)


def _apart(prefix: str, writes: list[_Write]) -> list[tuple[str, list[_Write]]]:
    """Splits one program's writes by session, unless a known call made them or they hit many sessions."""
    by_session: defaultdict[str | None, list[_Write]] = defaultdict(list)
    for write in writes:
        by_session[place_of(write[1]).session].append(write)
    if writes[0][2].call or len(by_session) >= _MANY:
        return [(prefix, writes)]
    return [(f"{prefix[:-1]} on {(session or '')[:200]}:", own) for session, own in by_session.items()]


def report_file_tool(round: Round, act: Act, touches: list[Touched]) -> None:
    """Reports a file tool's writes to transcripts. A write that removed bytes is reported as a loss instead."""
    record = round.record
    for touch in touches:
        actor = file_calls.with_call(attribution.toucher(record, touch), act)
        for name in round.shared(FileCalls).paths_of(act) if touch.action in _WRITES else ():
            location = record.locate(posixpath.join(record.versions.home, name))
            if not (actor and location and place_of(location).role is Role.TRANSCRIPT):
                continue
            is_touched = posixpath.basename(name) == posixpath.basename(touch.path)
            if is_touched and not record.lost_bytes(location, act.start, FOREVER):
                _report(round, f"foreign:{location.agent}:{act.id}:", [(touch, location, actor)])


def _tells_of(finding: Finding, touch: Touched, location: Location) -> bool:
    during = finding.time <= touch.time <= (finding.last or 0)
    return during and touch.entry in finding.evidence and location.path in finding.paths


def _foreigner(record: Record, touch: Touched, location: Location) -> Actor | None:
    agent, actor = agent_named(location.agent), attribution.toucher(record, touch)
    if basename(actor.process.exe) == "touch" or agent.name == Other.name:
        return None
    match actors.standing(actor, agent):
        case Standing.AGENT | Standing.UNKNOWN:
            return None
        case Standing.NESTED_AGENT:
            return actor if _is_an_ancestors(record, touch, actor, agent) else None
    return actor


def _is_an_ancestors(record: Record, touch: Touched, actor: Actor, agent: Agent) -> bool:
    """Whether a nested agent wrote to a transcript that an agent above it also writes."""
    above = {each.pid for each in actor.ancestors if agent_of_process(each.exe, each.argv) is agent} - {touch.pid}
    return any(each.pid in above for each in record.touches.near(touch.path, touch.time, ""))


def _counts(record: Record, touch: Touched, location: Location, actor: Actor) -> bool:
    """Whether the write deserves a finding: it changed the file, and no other finding, drill or restore covers it."""
    family = {each.pid for each in (actor.process, *actor.ancestors)}
    for cleaner in record.findings_revised("cleaner-loop", touch.time - HOUR):
        if cleaner.actor and cleaner.actor.process.pid in family and location.path in cleaner.paths:
            return False
    if drills.is_scripted(record, location.path) or restored_files.is_behind(record, touch, location, actor):
        return False
    for cut in record.findings_revised("transcript-truncated", touch.time - SECOND):
        if not cut.inferred and location.path in cut.paths and touch.entry in cut.evidence:
            return False
    event = record.lineage.event(touch.entry, touch.position)
    if isinstance(event, Touch) and event.action == "write" and not event.modified and record.was_watching(touch.time):
        # Audit shows only that it was opened.
        grew = any(file.grown >= touch.time - SECOND // 10 for file in record.files_at(location))
        return grew or record.lost_bytes(location, touch.time - SECOND // 10, touch.time + _RIPE)
    return True


def _report(round: Round, prefix: str, writes: list[_Write]) -> None:
    first, location, actor = writes[0]
    recent = round.record.findings_revised(_KIND, round.horizon.time - HOUR)
    blank = Finding(
        f"{prefix}{first.time}", _KIND, Severity.WARNING, first.time, "", (), location.agent, actor=actor, count=0
    )
    old = round.record.finding(blank.key) or next((each for each in recent if each.key.startswith(prefix)), blank)
    if not (new := [write for write in writes if write[0].time > (old.last or 0)]):
        return
    agent = agent_named(location.agent)
    by_call = any(each.call or actors.standing(each, agent) is Standing.AGENTS_SHELL for _, _, each in new)
    sessions = tuple(dict.fromkeys((*old.sessions, *filter(None, (place_of(each).session for _, each, _ in new)))))
    subject = f"The transcripts of {counted(len(sessions), 'session')} were"
    if len(sessions) == 1:
        subject = f"{session_name(sessions[0])}'s transcript was"
    writer = old.actor or actor
    itself = (
        "by a file tool of"
        if actors.standing(writer, agent) is Standing.AGENT
        else f"not by {agent.title} itself but by"
    )
    summary = f"{subject} written to, {itself} {actors.described(writer)}."
    if not by_call and old.severity is Severity.WARNING and actors.standing(writer, agent) is Standing.OTHER:
        summary += " The host shows no agent behind that program, so it may have been you, an editor or a sync tool."
    round.report(
        msgspec.structs.replace(
            old,
            severity=Severity.CRITICAL if by_call else old.severity,
            summary=summary,
            evidence=tuple(dict.fromkeys((*old.evidence, *(touch.entry for touch, _, _ in new)))),
            sessions=sessions,
            paths=tuple(dict.fromkeys((*old.paths, *(each.path for _, each, _ in new)))),
            count=old.count + len(new),
            last=max(touch.time for touch, _, _ in new),
        )
    )
