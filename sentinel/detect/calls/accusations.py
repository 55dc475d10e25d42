"""Turns sealed verdicts into findings: one for each session and kind, and one for each agent process."""

import msgspec

from sentinel.agents.registry import agent_named
from sentinel.index.round import Round
from sentinel.index.shell_calls import Accused
from sentinel.model.calls import ACCUSED, Verdict
from sentinel.model.clock import HOUR
from sentinel.model.erasure import MARK
from sentinel.model.findings import Finding, Severity
from sentinel.model.text import counted, session_name, short_id, shorten


def accuse(round: Round) -> None:
    claims = round.record.claims
    sessions = claims.sessions_ruled(round.since)
    doubted = claims.doubted() if sessions else {}
    for agent, session in sessions:
        calls = doubted.get((agent, session), [])
        for verdict in ACCUSED:
            _calls(round, agent, session, verdict, claims.accused(calls, verdict))
        _silence(round, agent, session, round.record.witnesses.silences(calls))
    for process in claims.processes_ruled(round.since):
        _commands(round, process)
        _recording(round, process)


def _calls(round: Round, agent: str, session: str, verdict: Verdict, accused: list[Accused]) -> None:
    key = f"{verdict}:{agent}:{session}"
    if not accused:
        withdraw(round, key)
        return
    first, calls = accused[0], tuple(call.call for call in accused)
    evidence = {entry for call in accused for entry in call.evidence}
    old = round.record.finding(key)
    erased = _count_erased(round, old, accused) if old else 0
    # Erased calls still count, or a new call would take an acknowledged one's place unseen.
    gone = [call for call in old.calls if call not in calls][:erased] if old else []
    evidence.update(old.evidence if old and erased else ())
    count = erased + len(accused)
    what = "that never ran" if verdict is Verdict.FABRICATED else "that did not go as recorded"
    which = "The first that was not erased is " if erased else "The first is " if count > 1 else ""
    summary = (
        f"{session_name(session)} records {counted(count, 'call')} {what}."
        f" {which}`{shorten(first.command, 100)}`: {first.reason}. See: sentinel calls {short_id(session)}"
    )
    round.report(
        Finding(
            key,
            f"{verdict}-call",
            Severity.CRITICAL,
            old.time if old and erased else first.time,
            summary,
            evidence=tuple(sorted(evidence)),
            agent=agent,
            sessions=(session,),
            paths=tuple(dict.fromkeys(call.path for call in accused)),
            count=count,
            calls=(*gone, *calls),
            commands=(*(MARK for _ in gone), *(call.command for call in accused)),
        )
    )


def _silence(round: Round, agent: str, session: str, silent: list[tuple[str, int, int]]) -> None:
    record, key = round.record, f"witness-silent:{agent}:{session}"
    if not silent:
        withdraw(round, key)
        return
    _, time, entry = silent[0]
    witness = record.witnesses.account_in(entry)
    summary = (
        f"{session_name(session)} records {counted(len(silent), 'call')} that {agent_named(agent).title} did not report"
        f"{f': {witness.reason}' if witness else ''}. See: sentinel calls {short_id(session)}"
    )
    evidence = tuple(sorted({*(witness.evidence if witness else ()), *(entry for _, _, entry in silent)}))
    # The finding has no count, so that an acknowledgement holds for the rest of the session.
    calls = tuple(call for call, _, _ in silent)
    round.report(Finding(key, "witness-off", Severity.WARNING, time, summary, evidence, agent, (session,), calls=calls))


def _count_erased(round: Round, old: Finding, accused: list[Accused]) -> int:
    """Counts the finding's erased calls. Its lists may be cut, but its evidence ends with the last verdict."""
    record, is_cut = round.record, len(old.calls) < old.count
    holed = is_cut and record.holes.in_records(old.agent or "", 0, round.horizon.time, old.sessions[0])
    if old.severity is Severity.INFO or not (holed or record.lacks(old.evidence)):
        return 0
    counted_before = [each for each in accused if each.call in old.calls or max(each.evidence) <= old.evidence[-1]]
    return max(old.count - len(counted_before), 0)


def _commands(round: Round, process: str) -> None:
    record, key = round.record, f"unrecorded:{process}"
    unrecorded, start = record.claims.unrecorded(process), record.claims.launch(process)
    if not unrecorded or start is None:
        withdraw(round, key)
        return
    first, count = unrecorded[0][0], record.claims.count_unrecorded(process)
    summary = (
        f"{agent_named(first.agent).title} (pid {start.pid}) ran {counted(count, 'command')} that no"
        f" transcript has{', the first being' if count > 1 else ':'} `{shorten(first.command or '', 100)}`."
    )
    round.report(
        Finding(
            key,
            "unrecorded-command",
            Severity.WARNING,
            first.time,
            summary,
            evidence=tuple(sorted({number for launch, entry in unrecorded for number in (launch.entry, entry)})),
            agent=first.agent,
            sessions=tuple(record.claims.sessions_of(process)),
            actor=record.lineage.actor(start.pid, start.time),
            count=count,
            commands=tuple(launch.command or "" for launch, _ in unrecorded),
        )
    )


def _recording(round: Round, process: str) -> None:
    record, key = round.record, f"recording:{process}"
    unrecorded, start = record.claims.unrecorded(process), record.claims.launch(process)
    if not unrecorded or start is None or record.claims.has_claimed_shell(process):
        withdraw(round, key)
        return
    agent, actor = agent_named(start.agent), record.lineage.actor(start.pid, start.time)
    last = record.lineage.last_sign(start.pid, start.time)
    if agent.keeps_no_transcript(actor.process.argv):
        why = f"it was started with {next(flag for flag in agent.unrecorded_flags if flag in actor.process.argv)}"
    elif any(".json" in path for path in record.touches.paths_written_by(start.pid, start.time, last)):
        return
    elif record.touches.exist(start.time - HOUR, last + HOUR) or (
        record.was_watching(start.time) and not record.has_grown(agent.name, start.time)
    ):
        why = "it has recording switched off, or keeps its sessions in a folder that is not watched"
    else:
        return  # its transcript may have been written and removed unseen
    summary = f"{agent.title} (pid {start.pid}) is running commands and writing no transcript: {why}."
    evidence = (start.entry, unrecorded[0][1])
    round.report(
        Finding(key, "recording-off", Severity.WARNING, start.time, summary, evidence, agent.name, actor=actor)
    )


def withdraw(round: Round, key: str) -> None:
    finding = round.record.finding(key)
    if finding and finding.severity is not Severity.INFO and not round.record.lacks(finding.evidence):
        explanation = "evidence that was sealed later"
        summary = f"Withdrawn on {explanation}: {finding.summary}"
        round.report(msgspec.structs.replace(finding, severity=Severity.INFO, summary=summary, explanation=explanation))
