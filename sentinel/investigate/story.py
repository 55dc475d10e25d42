"""Tells one incident: who did what, what is safe, and what to run next."""

import re
import shlex
import sqlite3
from collections.abc import Iterator, Sequence

from sentinel.agents.framing import GONE
from sentinel.agents.naming import command_line, named_process
from sentinel.index import listing
from sentinel.index.clues import Clue
from sentinel.investigate.leads import SessionReader
from sentinel.investigate.records import Story
from sentinel.investigate.wording import next_steps, shell_id
from sentinel.model.findings import CHANGES, LOSSES, Severity
from sentinel.model.text import counted, short_id, shorten
from sentinel.model.views import FindingView, IncidentView, Remark

_EFFECTS, _FINDINGS, _COMMAND = 5, 100, 1000
_POINTER = re.compile(r" (See|Run|To restore it, run): sentinel [^`]*$")
_RULE = re.compile(r"\. (?:Session \S+|Process \d+|A call) matched this rule.*? with (?:its .*? on )?`", re.DOTALL)
_NAMED = re.compile(r" (?:Files|Hosts): `[^`]*`(?:, `[^`]*`)*\.")  # by a rule's finding
_EARLIER_CALL = re.compile(r"\bcall \S+ had ")


def tell(
    db: sqlite3.Connection,
    reader: SessionReader,
    incident: IncidentView,
    clues: Sequence[Clue],
    cause: Clue,
    agent: str | None,
) -> Story:
    """Builds an incident's story. `clues` begin with the most severe, and `agent` is the acting agent's title."""
    session, blame = incident.cause.session if incident.cause else None, cause.blame
    time = blame.time if blame else cause.finding.time
    call = reader.call(session, blame.call, time) if session and blame else None
    command = call.text if call else incident.command
    asked = incident.cause.prompt if incident.cause else _asked_of_victim(reader, clues)
    findings = [view for clue in clues[:_FINDINGS] for view in listing.finding_numbered(db, clue.id)]
    # Of a session whose own file is gone, or was never written, the host's record is all that there is.
    sealed = {each for each in incident.sessions if listing.streams_of(db, each)}
    effects = list(dict.fromkeys(_effects(clues, command)))
    is_act = cause.finding.kind != "unbacked-claim"  # in that finding, the command is only the run that failed
    return Story(
        incident=incident,
        who=_who(cause, agent),
        asked=asked,
        tool=call.tool if call else blame.tool if blame else None,
        command=command and shorten(command, _COMMAND),
        searched=bool(is_act and session and command and asked),
        lead=reader.lead(session, call, command, time, incident.project) if is_act and session and command else None,
        effects=(*effects[:_EFFECTS], *([f"And {len(effects) - _EFFECTS:,} more."] if effects[_EFFECTS:] else ())),
        safe=_safe(clues, bool(sealed)),
        next=tuple(dict.fromkeys(_steps(incident, clues, findings, sealed)))[:2],
        findings=tuple(findings),
    )


def command_of(cause: Clue, clues: Sequence[Clue]) -> str | None:
    """The call's command. Where no transcript has the call, the host may have seen it."""
    if cause.blame and cause.blame.command:
        return shorten(cause.blame.command, _COMMAND)
    finding = cause.finding
    if finding.job:
        return shorten(finding.job.command, _COMMAND)
    if not finding.actor or finding.kind not in (*CHANGES, "cleaner-loop"):
        quoted = (command for clue in (cause, *clues) for command in clue.finding.commands[:1])
        return None if finding.kind in CHANGES else next(quoted, None)
    line = [command_line(each.exe, each.argv) for each in (finding.actor.process, *finding.actor.ancestors)]
    unrecorded = {each for clue in clues if clue.finding.kind == "unrecorded-command" for each in clue.finding.commands}
    # A shell's redirection shows only in the script that made it.
    named = (each for each in line[:3] if finding.paths and finding.paths[0].rpartition("/")[2] in each)
    return shorten(next((each for each in line if each in unrecorded), None) or next(named, line[0]), _COMMAND)


def _asked_of_victim(reader: SessionReader, clues: Sequence[Clue]) -> str | None:
    sessions = {session for clue in clues for session in clue.sessions}
    return reader.prompt(sessions.pop(), clues[0].finding.time) if len(sessions) == 1 else None


def _who(cause: Clue, agent: str | None) -> str | None:
    finding, blame = cause.finding, cause.blame
    actor = finding.actor if finding.kind in (*CHANGES, "cleaner-loop", "rule-match") else None
    if blame and blame.guessed:
        return f"Probably {agent or 'an agent'}: this call fits, but no host evidence shows who did it."
    if blame:
        seen = " The host's record shows it." if actor and actor.call else ""
        return f"{agent or 'An agent'}, by this call.{seen}"
    if actor and agent:
        return f"{agent}, by a command that no transcript has. The host's record shows it."
    if actor:
        program = actor.process.exe or "a program"
        return f"Process {actor.process.pid} ({program}). No agent is known to have started it."
    if finding.kind in ("fabricated-call", "misreported-call"):
        return "Not known: nothing shows who made the record false."
    if finding.job:
        return "Not known: no recorded call set this job up."
    if finding.kind in (*CHANGES, "cleaner-loop"):
        process = finding.guess if finding.guess and not finding.guess.startswith("call ") else None  # which misfits
        return f"Perhaps {process}. That is a guess." if process else "Not known: nothing shows who did it."
    return f"{agent}, as pid {finding.actor.process.pid}." if agent and finding.actor else None


def _effects(clues: Sequence[Clue], command: str | None) -> Iterator[str]:
    kinds = {clue.finding.kind for clue in clues}
    for kind in LOSSES:
        if losses := [clue for clue in clues if clue.finding.kind == kind]:
            yield _losses(kind.removeprefix("transcript-"), losses)
    for clue in clues:
        finding = clue.finding
        summary = _EARLIER_CALL.sub("an earlier call had ", _POINTER.sub("", finding.summary))
        if clue.blame:
            summary = summary.replace(f"Call {clue.blame.call} ", "A call ")
        if finding.kind == "foreign-write" and kinds.isdisjoint(LOSSES):
            yield f"{_files([clue])} written to, and not by the agent's own recording."
            if finding.severity is Severity.WARNING:
                yield "If that was you or your editor, close this with --false-alarm."
        elif finding.kind == "cleaner-loop" and finding.actor:
            state = "was still running when last seen" if finding.alive else "has ended"
            struck = f"struck {counted(finding.count, 'time')}" if finding.count else "has not struck yet"
            yield f"The cleaner, {named_process(finding.actor.process)}, {struck}, and {state}."
        elif finding.kind == "rule-match":
            if finding.commands == (command,):
                summary = _RULE.split(summary)[0] + "." + "".join(_NAMED.findall(summary))
            yield f"A rule matched: {_RULE.sub(': `', summary)}"
        elif finding.kind not in CHANGES:
            yield summary.partition(" Stop it with: ")[0] if finding.job else summary


def _losses(how: str, clues: Sequence[Clue]) -> str:
    findings = [clue.finding for clue in clues]
    amounts = {
        "lost": sum(each.lost_records for each in findings),
        "changed or inserted": sum(each.changed_records for each in findings),
    }
    harm = [f"{counted(count, 'record')} {fate}" for fate, count in amounts.items() if count]
    if how == "truncated" and all(each.inferred for each in findings):
        how = "emptied or overwritten"  # the host shows only that it was opened so
    text = f"{_files(clues)} {how}" + (f": {', '.join(harm)}." if harm else ".")
    # A doubt says why this may be, or only looks like, the agent's own housekeeping.
    doubt = re.search(r"\. ((?:It|The agent|That) (?!process was).*?\.)(?= A guess| The sealed)", findings[0].summary)
    return f"{text} {doubt[1]}" if doubt else text


def _files(clues: Sequence[Clue]) -> str:
    sessions = list(dict.fromkeys(session for clue in clues for session in clue.sessions))
    if len(sessions) > 1:
        return f"The transcripts of {len(sessions):,} sessions were"
    if sessions:
        return f"The transcript of session {short_id(sessions[0])} was"
    return f"{next(iter(clues[0].finding.paths), 'A file')} was"


def _safe(clues: Sequence[Clue], sealed: bool) -> str | None:
    losses = [clue.finding for clue in clues if clue.finding.kind in LOSSES]
    if any(clue.finding.kind == "store-tampered" for clue in clues):
        return "Rely on nothing in the store until it has been verified."
    if losses and all(each.inferred for each in losses):
        return "This was before Sentinel had sealed the file, so what it held is not kept. The host's record is sealed."
    if any(note.label.startswith(tuple(GONE.values())) for each in losses for note in each.records):
        return "Sentinel has a copy from before the change, but parts of it were erased or not kept."
    if losses:
        rest = " Some files were lost before it had." if any(each.inferred for each in losses) else ""
        return f"Sentinel keeps every record that it had sealed before the change, and can put them back.{rest}"
    if any(clue.finding.deed for clue in clues):
        return "The record is. Sentinel blocks nothing, so replace any credential that left, and undo what was planted."
    if sealed:
        return "The transcript is sealed as Sentinel saw it, and no sealed record was lost."
    if any(clue.finding.kind == "unrecorded-command" for clue in clues):
        return "The commands are sealed. What the agent was asked, and what it said, is in no transcript."
    return "No transcript is known to have been harmed." if clues[0].finding.kind == "cleaner-loop" else None


def _steps(
    incident: IncidentView, clues: Sequence[Clue], findings: Sequence[FindingView], sealed: set[str]
) -> Iterator[Remark]:
    """Yields the steps to take next, the most urgent first."""
    for finding in (clue.finding for clue in clues if clue.finding.alive):
        stop = finding.job.stop if finding.job else f"kill {finding.actor.process.pid}" if finding.actor else None
        yield Remark("Stop the cleaner first.", stop)
    if any(clue.finding.deed for clue in clues):
        yield Remark("See what was read, changed and contacted.", f"sentinel footprint --incident {incident.id}")
    if any(clue.finding.kind == "witness-off" for clue in clues):
        yield Remark("Have the agent report its calls again.", "sentinel connect")
    harmed = [clue for clue in clues if clue.finding.kind in LOSSES and not clue.finding.inferred]
    victims = list(dict.fromkeys(session for clue in harmed for session in clue.sessions))
    own = f"--incident {incident.id}"
    if len(victims) == 1:
        session = shell_id(victims[0])
        yield Remark("See which records went.", f"sentinel diff {session}")
        yield Remark("Put them back, with the agent stopped.", f"sentinel restore {session} --in-place")
    elif victims:
        yield Remark("See which sessions suffered.", f"sentinel sessions {own}")
        if all(clue.finding.kind == "transcript-deleted" for clue in harmed):
            yield Remark("Put them back.", "sentinel restore --missing --in-place")
    elif findings[0].kind.startswith(("memory-", "store-", "monitor-", "rule-broken")):
        yield from (step for step in next_steps(findings[0])[:1] if step.fix and "sentinel ack" not in step.fix)
    elif session := next((each for each in incident.sessions if each in sealed), ""):
        if any(each.kind == "rule-match" and _NAMED.search(each.summary) for each in findings):
            yield Remark("See all that it touched.", f"sentinel footprint {shell_id(session)}")
        yield Remark("Read the session.", f"sentinel show {shell_id(session)}")
    if sealed:
        yield Remark("Write it up for somebody else.", f"sentinel report {own} --out report.html")
    else:
        yield Remark("See the evidence.", shlex.join(["sentinel", "findings", str(_fullest(findings).id)]))


def _fullest(findings: Sequence[FindingView]) -> FindingView:
    return max(findings, key=lambda each: len(each.commands))
