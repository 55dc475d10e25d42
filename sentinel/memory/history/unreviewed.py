"""Raises `memory-unreviewed`: one finding for all that a session wrote straight into memory."""

from collections import defaultdict

from sentinel.agents.registry import agent_named
from sentinel.index.memory_changes import UNREVIEWED, Change
from sentinel.index.round import Round
from sentinel.model.findings import Finding, Severity
from sentinel.model.text import counted, short_id


def find(round: Round) -> None:
    changes, policy = round.record.changes, round.record.versions.policy
    if not policy or not changes.has_news(round.since):
        return
    sessions: defaultdict[tuple[str, str | None], list[Change]] = defaultdict(list)
    for change in changes.all():
        sessions[change.author.agent or "", change.author.session].append(change)
    for (agent, session), own in sessions.items():
        pending = [change for change in own if not change.decision]
        grave = pending and any(each.finding.severity is Severity.CRITICAL for each in changes.concerns(session))
        severity = max(policy.unreviewed, Severity.WARNING if grave else Severity.INFO, key=lambda each: each.rank)
        versions = sorted((each for change in own for each in change.versions), key=lambda each: each.entry)
        paths = tuple(dict.fromkeys(change.versions[0].path for change in pending or own))
        who = agent_named(agent).title if agent else "A writer that the sensor did not see"
        if session:
            who += f", in session {short_id(session)},"
        likely = "probably " if all(change.author.inferred for change in pending or own) else ""
        summary = f"{who} {likely}changed {paths[0] if len(paths) == 1 else counted(len(paths), 'memory file')}"
        if pending:
            warning = " That session has a critical finding." if grave else ""
            summary += f" without review.{warning} See: sentinel memory review"
        else:
            summary += ". A person has reviewed that."
        round.report(
            Finding(
                key=f"unreviewed:{agent}:{(session or '')[:200]}",
                kind=UNREVIEWED,
                severity=severity if pending else Severity.INFO,
                time=versions[0].time,
                summary=summary,
                evidence=tuple(each.entry for each in versions),
                agent=agent or None,
                sessions=(session,) if session else (),
                paths=paths,
                calls=tuple(dict.fromkeys(each.author.call for each in versions if each.author and each.author.call)),
                explanation=None if pending else "a person's review",
                count=len(versions),
                last=versions[-1].time if len(versions) > 1 else None,
            )
        )
