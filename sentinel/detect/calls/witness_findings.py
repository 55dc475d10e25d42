"""The findings that rest on reports alone: calls that no transcript has, and a witness that was switched off."""

from sentinel.agents.base import Role
from sentinel.agents.registry import agent_named
from sentinel.agents.witnessing import Signal
from sentinel.detect.calls.accusations import withdraw
from sentinel.detect.calls.unreported import GRACE, Connections
from sentinel.index.round import Round
from sentinel.index.shell_calls import SLACK
from sentinel.index.unsynced import Unsynced
from sentinel.index.witnessed_calls import Configuration, Witnessed
from sentinel.model.clock import DAY, MINUTE, SECOND, readable
from sentinel.model.findings import Culprit, Finding, Severity
from sentinel.model.host import Actor
from sentinel.model.text import counted, short_id, shorten
from sentinel.system.number_set import NumberSet

_ROW_DELAY = 10 * MINUTE  # a result's record may wait for the other calls of its batch
_STATES = {"absent": "was removed from its settings", "disabled": "is disabled", "unreadable": "may be off"}
_FLOODS = {"flood": "too many connections came at once", "rate": "they came too fast"}


def on_unrecorded(round: Round, name: str, session: str, taken: NumberSet) -> None:
    """Reports the session's calls that no transcript has. `taken` has the reports that this round's verdicts used."""
    record, agent = round.record, agent_named(name)
    keys = f"unrecorded:{name}:{session}", f"recording:{name}:{session}"
    owed = [each for each in record.witnesses.unclaimed(session) if each.number not in taken]
    report = record.witnesses.report(owed[0].entry) if owed else None
    flag = next((each for each in agent.unrecorded_flags if report and each in report.sender.argv), None)
    files = [*record.files_of(name, session), *record.files_of(name, session[:8])] if owed else []
    has_transcript = any(file.place.role is Role.TRANSCRIPT for file in files)
    # A process that serves many sessions also keeps some for itself, such as the one that sorts its memories.
    own = (
        owed
        and agent.server_words
        and not has_transcript
        and record.witnesses.serves_a_recorded_session(owed[0].sender)
    )
    old = record.finding(keys[0]) or record.finding(keys[1])
    told = old.evidence if old and old.severity is not Severity.INFO else ()
    missing = [each for each in owed if flag or (not own and _is_missing(round, each, told))]
    if not report or not missing:
        for key in keys:
            withdraw(round, key)
        return
    actor, who = Actor(report.sender), f"{agent.title} (pid {report.sender.pid})"
    if not has_transcript:
        why = f"it was started with {flag}" if flag else "it has recording switched off, or its transcript was removed"
        summary = f"{who} is making calls in session {short_id(session)} and writing no transcript: {why}."
        evidence = (missing[0].entry,)
        round.report(
            Finding(
                keys[1],
                "recording-off",
                Severity.WARNING,
                missing[0].time,
                summary,
                evidence,
                name,
                (session,),
                actor=actor,
            )
        )
    else:
        withdraw(round, keys[1])
    # A command that host evidence has already reported is not reported twice.
    if not (missing := [each for each in missing if not _host_has(round, each)]):
        return
    acts = [each.act for each in missing]
    texts = tuple(act.command or " ".join((act.tool, *act.paths[:1])) for act in acts)
    summary = (
        f"{who} reported {counted(len(acts), 'call')} that no transcript of session {short_id(session)} has"
        f"{', the first being' if len(acts) > 1 else ':'} `{shorten(texts[0], 100)}`."
    )
    round.report(
        Finding(
            keys[0],
            "unrecorded-command",
            Severity.WARNING,
            acts[0].start,
            f"{summary} See: sentinel show {short_id(session)}",
            evidence=tuple(sorted({entry for each in missing for entry in each.entries})),
            agent=name,
            sessions=(session,),
            actor=actor,
            count=len(acts),
            calls=tuple(act.id for act in acts),
            commands=texts,
        )
    )


def _is_missing(round: Round, reported: Witnessed, told: tuple[int, ...]) -> bool:
    """Whether the call's record is overdue. A killed agent loses unwritten records, so that needs a later report."""
    record, horizon, witnesses = round.record, round.horizon, round.record.witnesses
    if reported.channel == "otlp":  # the call's record is written before it runs
        due = witnesses.sealed_at(reported.entry) + GRACE
        entry = reported.entry
    elif later := witnesses.heard_after(
        reported.session, reported.ended, Signal.IDLE, Signal.END
    ) or witnesses.heard_after(reported.session, reported.ended + _ROW_DELAY):
        if later.sender != reported.sender:
            return False
        due, entry = later.time + GRACE + agent_named(reported.agent).writing_seconds * SECOND, later.entry
    else:
        return False
    if round.shared(Unsynced).may_hold_call(reported.time, due) and reported.entry not in told:
        return False
    settled = bool(told) and reported.entry <= told[-1]
    is_read = round.has_read_session(reported.agent, reported.session, due)
    if not settled and (not is_read or (horizon.time < due and not horizon.final)):
        round.wait(due if horizon.time < due else None, max(entry, round.since))
        return False
    erased = record.holes.in_records(reported.agent, reported.time, reported.ended, reported.session)
    return not erased and not witnesses.awaits_verdict(reported)


def _host_has(round: Round, reported: Witnessed) -> bool:
    command = reported.command and agent_named(reported.agent).as_run(reported.command)
    launches = round.record.claims.launches_during(reported.time - SLACK, reported.ended) if command else []
    return any(each.command == command and round.record.claims.is_reported(each.key) for each in launches)


def on_coverage(round: Round) -> None:
    record = round.record
    last: dict[tuple[str, str], Configuration] = {}
    for each in round.shared(Connections).all:
        before, last[each.agent, each.base] = last.get((each.agent, each.base)), each
        if each.entry >= round.since and before and before.state == "connected" and each.state != "connected":
            _switched_off(round, before, each)
    floods: dict[str, Finding] = {}
    for gap in record.witnesses.gaps_since(round.since):
        if gap.what == "refused":
            severity, summary = Severity.INFO, f"A report was refused, because {gap.why}. It witnesses nothing."
        elif gap.why in _FLOODS:
            severity, summary = Severity.WARNING, f"Reports were lost, because {_FLOODS[gap.why]}."
            summary += f" A call from about {readable(gap.start)} may lack its witness."
        else:
            continue
        key = f"witness-{gap.what}:{gap.start // DAY}"  # one a day
        if not record.finding(key):
            floods.setdefault(key, Finding(key, "witness-off", severity, gap.start, summary, (gap.entry,)))
    for finding in floods.values():
        round.report(finding)


def _switched_off(round: Round, before: Configuration, now: Configuration) -> None:
    agent = agent_named(now.agent)
    words = ("sentinel", *agent.hook_files)
    start = max(now.since, now.time - MINUTE) - SECOND
    acts = [each.act for each in round.record.witnesses.during(start, now.time)]
    act = next((each for each in reversed(acts) if any(word in f"{each.command} {each.paths}" for word in words)), None)
    summary = f"{agent.title}'s witness {_STATES.get(now.state, 'is off')}, so its calls are no longer checked."
    summary += f" {now.why}" if now.why else ""
    summary += (
        f" Call {act.id} was running then: `{shorten(act.command or act.paths[0], 100)}`."
        if act and (act.command or act.paths)
        else ""
    )
    round.report(
        Finding(
            f"witness-off:{now.entry}",
            "witness-off",
            Severity.WARNING,
            now.time,
            f"{summary} To restore it, run: sentinel connect",
            evidence=(before.entry, *([act.entry] if act else []), now.entry),
            agent=now.agent,
            sessions=(act.session,) if act and act.session else (),
            culprit=Culprit(act.id, act.session, act.start) if act else None,
        )
    )
