"""Losses that the mirror could not see, because the bytes were gone before it first sealed the file."""

from collections import defaultdict

from sentinel.agents import actors
from sentinel.agents.actors import Standing
from sentinel.agents.base import Role
from sentinel.agents.registry import agent_named
from sentinel.index import attribution
from sentinel.index.file_events import Touched
from sentinel.index.files import place_of
from sentinel.index.round import Round
from sentinel.model.clock import MINUTE, SECOND
from sentinel.model.files import Location
from sentinel.model.findings import Finding, Severity
from sentinel.model.text import counted, session_name

_HOW = {"unlink": "deleted", "rename": "deleted", "truncate": "truncated", "replace": "rewritten"}
_FIRST_WRITE = 10 * MINUTE  # a new session's files do not all appear at once


def infer(round: Round) -> None:
    if not round.horizon.complete:
        round.wait(None, round.since)
        return
    named = _from_host(round)
    record, before = round.record, round.record.first_start() - _FIRST_WRITE
    for key, found, what in (
        ("mentioned", record.mentioned_only(round.since, before), "named in its history file"),
        ("orphaned", record.side_files_only(round.since, before), "whose side folders are left"),
    ):
        by_agent: defaultdict[str, list[tuple[str, int, int]]] = defaultdict(list)
        for agent, session, time, entry in found:
            if (agent, session) not in named and not record.has_finding_on(agent, session, "transcript-deleted"):
                by_agent[agent].append((session, time, entry))
        for agent, missing in by_agent.items():
            summary = (
                f"Inferred: {agent_named(agent).title} has no transcript for {counted(len(missing), 'session')} {what}."
                " The loss was before Sentinel came, and the agent's own clean-up is the usual cause."
            )
            entries = tuple(sorted({entry for _, _, entry in missing}))
            round.report(
                Finding(
                    key=f"{key}:{agent}:{entries[0]}",
                    kind="transcript-deleted",
                    severity=Severity.INFO,
                    time=max(time for _, time, _ in missing),
                    summary=summary,
                    evidence=entries,
                    agent=agent,
                    sessions=tuple(session for session, _, _ in missing),
                    count=len(missing),
                    inferred=True,
                )
            )


def _from_host(round: Round) -> set[tuple[str, str]]:
    """Reports what the host log shows was done to transcripts before they were sealed. Returns their sessions."""
    record = round.record
    groups: defaultdict[tuple[Location, str], list[Touched]] = defaultdict(list)
    for touch in record.touches.since(round.since):
        location = record.locate(touch.path) if touch.action in _HOW else None
        if location and place_of(location).role is Role.TRANSCRIPT:
            if touch.time > round.horizon.time - SECOND and not round.horizon.final:
                round.wait(touch.time + SECOND, touch.entry)
            elif not _was_sealed(round, location, touch):
                groups[location, _HOW[touch.action]].append(touch)
    named = set()
    for (location, how), touches in groups.items():
        agent, session = agent_named(location.agent), place_of(location).session or location.name
        witnessed = [(touch, attribution.toucher(record, touch)) for touch in touches]
        foreign = [
            pair for pair in witnessed if actors.standing(pair[1], agent) in (Standing.AGENTS_SHELL, Standing.OTHER)
        ]
        if not foreign:
            continue
        touch, actor = foreign[0]
        key = f"unsealed:{how}:{location.path}"
        old = record.finding(key)
        entries = tuple(sorted({*(old.evidence if old else ()), *(each.entry for each, _ in foreign)}))
        by_shell = actors.standing(actor, agent) is Standing.AGENTS_SHELL
        summary = (
            f"{session_name(session)}'s transcript was {how} before Sentinel had sealed it, by"
            f" {actors.described(actor)}. The host log shows this; what the file held cannot be known."
        )
        if not old or old.evidence != entries:
            round.report(
                Finding(
                    key=key,
                    kind=f"transcript-{how}",
                    severity=Severity.CRITICAL if by_shell else Severity.WARNING,
                    time=old.time if old else touch.time,
                    summary=summary,
                    evidence=entries,
                    agent=location.agent,
                    sessions=(session,),
                    paths=(location.path,),
                    actor=actor,
                    count=len(foreign) + (old.count if old else 0),
                    inferred=True,
                )
            )
        named.add((location.agent, session))
    return named


def _was_sealed(round: Round, location: Location, touch: Touched) -> bool:
    """Whether the file was sealed before this event, or was only moved in its session or rewritten while watched."""
    session = place_of(location).session
    files = round.record.files_at(location)
    if touch.action == "replace" or (touch.action == "truncate" and touch.time > round.record.first_start()):
        return touch.time > round.record.first_start()
    if session and (touch.action == "rename" or not files):
        kin = round.record.files_of(location.agent, session)
        if any(
            file.path.rpartition("/")[2] == location.name.rpartition("/")[2]
            for file in kin
            if file.path != location.path
        ):
            return True
    return any(file.found <= touch.time + SECOND and touch.time > round.record.first_start() for file in files)
